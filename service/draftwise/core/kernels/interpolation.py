"""Interpolation between built-in calibrations, so that times are continuous in the datasheet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from draftwise.core.dtypes import KernelDtype
from draftwise.core.hardware.gpu import Gpu, Tflops
from draftwise.core.kernels.all_reduce import AllReduceFit, find_fitted_gpu_count
from draftwise.core.kernels.base import Fit
from draftwise.core.kernels.calibration import (
    Fits,
    KernelCalibration,
    compute_gpu_distance,
    to_calibration_fields,
)
from draftwise.core.kernels.factors import KernelFactors, scale_fit
from draftwise.core.kernels.fallbacks import (
    DEQUANTIZATION_COMPUTE_FACTOR,
    DEQUANTIZATION_MEMORY_FACTOR,
    get_default_all_reduce_fits,
    is_weight_only,
    select_fitted_dtype,
)

# An estimate. A calibration's weight reaches 0 at this `compute_gpu_distance` beyond the nearest
# one. That is about the distance between the H100 and the H200.
DISTANCE_MARGIN = 0.4

_DEQUANTIZATION = KernelFactors(
    bandwidth=DEQUANTIZATION_MEMORY_FACTOR, arithmetic=DEQUANTIZATION_COMPUTE_FACTOR
)

F = TypeVar("F", bound=Fit)


class Neighbor(NamedTuple):
    """A built-in calibration, its GPU, and its weight in an interpolation. Weights sum to 1."""

    calibration: KernelCalibration
    gpu: Gpu
    weight: float


def find_neighbors(
    gpu: Gpu, selected: KernelCalibration, calibrations: Iterable[KernelCalibration]
) -> list[Neighbor]:
    """Return the `calibrations` to interpolate for `gpu`, nearest first, weighted by 1 / distance.

    The list is empty unless `gpu` borrows the built-in `selected` and has several neighbors.
    """
    if not selected.is_builtin or selected.get_timing_basis(gpu) != "transferred":
        return []
    candidates = [
        (compute_gpu_distance(gpu, calibration.gpu), calibration, calibration.gpu)
        for calibration in calibrations
        if calibration.is_builtin
        and calibration.engine == selected.engine
        and calibration.gpu
        and calibration.gpu.generation == gpu.generation
    ]
    candidates.sort(key=lambda candidate: candidate[0])
    distances = np.array([distance for distance, _, _ in candidates])
    if len(candidates) < 2 or distances[0] == 0:
        return []
    weights = np.maximum(1 - (distances - distances[0]) / DISTANCE_MARGIN, 0) / distances
    neighbors = [
        Neighbor(calibration, calibrated_gpu, float(weight / weights.sum()))
        for (_, calibration, calibrated_gpu), weight in zip(candidates, weights, strict=True)
        if weight > 0
    ]
    return neighbors if len(neighbors) > 1 else []


def interpolate_calibrations(gpu: Gpu, neighbors: Sequence[Neighbor]) -> KernelCalibration:
    """Return the weighted mean of the coefficients of `neighbors`, under the nearest one's id."""
    weights = [neighbor.weight for neighbor in neighbors]
    keys = dict.fromkeys(
        (kernel, variant)
        for neighbor in neighbors
        for kernel, variant, _ in neighbor.calibration.iter_fits()
        if kernel != "all_reduce"
    )
    fits: Fits = {
        (kernel, variant): _average_fits(
            [_get_fit(gpu, neighbor.calibration, kernel, variant) for neighbor in neighbors],
            weights,
        )
        for kernel, variant in keys
    }
    all_reduce = {
        gpus: _average_fits(
            [_get_all_reduce_fit(gpu, neighbor, gpus) for neighbor in neighbors], weights
        )
        for gpus in get_default_all_reduce_fits(gpu)
    }
    return neighbors[0].calibration.model_copy(
        update=to_calibration_fields(fits)
        | {"all_reduce": all_reduce, "gpu": _average_datasheets(gpu, neighbors)}
    )


def _get_fit(gpu: Gpu, calibration: KernelCalibration, kernel: str, variant: Any) -> Fit:
    """Return the fit that `calibration` alone would use on `gpu` for `kernel` and `variant`."""
    if not variant:
        fit: Fit = getattr(calibration, kernel)
        return fit
    fits: Mapping[KernelDtype, Fit] = getattr(calibration, kernel)
    dtype = variant if variant in fits else select_fitted_dtype(gpu, variant, fits)
    if dtype == "bf16" and is_weight_only(gpu, variant):
        return scale_fit(fits[dtype], _DEQUANTIZATION)
    return fits[dtype]


def _get_all_reduce_fit(gpu: Gpu, neighbor: Neighbor, gpu_count: int) -> AllReduceFit:
    """Return the fit of `neighbor` for `gpu_count`, or the default if its link type differs."""
    measured = neighbor.calibration.all_reduce if neighbor.gpu.link == gpu.link else None
    fits = measured or get_default_all_reduce_fits(gpu)
    return fits[find_fitted_gpu_count(fits, gpu_count)]


def _average_fits(fits: Sequence[F], weights: Sequence[float]) -> F:
    """Return the mean of the coefficients of `fits` under `weights`, with the first's source."""
    changes = {}
    for name in type(fits[0]).model_fields.keys() - Fit.model_fields.keys():
        mean = np.dot(weights, [getattr(fit, name) for fit in fits]).tolist()
        changes[name] = tuple(mean) if isinstance(mean, list) else mean
    return fits[0].model_copy(update=changes)


def _average_datasheets(gpu: Gpu, neighbors: Sequence[Neighbor]) -> Gpu:
    """Return the datasheet that the mean coefficients refer to, with the link type of `gpu`."""
    weights = [neighbor.weight for neighbor in neighbors]
    bandwidths = [neighbor.gpu.memory_bandwidth_gb_per_s for neighbor in neighbors]
    peaks = {
        dtype: sum(weight * (getattr(other.tflops, dtype) or 0) for _, other, weight in neighbors)
        for dtype in Tflops.model_fields
    }
    return neighbors[0].gpu.model_copy(
        update={
            "memory_bandwidth_gb_per_s": float(np.dot(weights, bandwidths)),
            "tflops": neighbors[0].gpu.tflops.model_copy(update=peaks),
            "interconnect": gpu.link,
        }
    )
