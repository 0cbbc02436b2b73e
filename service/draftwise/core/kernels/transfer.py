"""The transfer of quantized kernels' fits to a GPU with more arithmetic per byte of bandwidth."""

from typing import TypeVar

from draftwise.core.dtypes import KernelDtype
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.calibration import KernelCalibration
from draftwise.core.kernels.gemm import GemmFit
from draftwise.core.kernels.moe import MoeFit

F = TypeVar("F", GemmFit, MoeFit)


def transfer_quantized_fits(calibration: KernelCalibration, gpu: Gpu) -> KernelCalibration:
    """Return `calibration` with its quantized kernels' streaming overhead scaled to `gpu`.

    A quantized kernel streams weights more slowly than bf16 because its multiprocessors also
    unpack and scale them. That overhead follows FLOPS and not bandwidth, so it is a smaller share
    of the read time on a GPU with more FLOPS per byte, such as the DGX Spark.
    """
    if calibration.gpu is None:
        return calibration
    scale = _compute_flops_per_byte(calibration.gpu) / _compute_flops_per_byte(gpu)
    if scale >= 1:
        return calibration
    return calibration.model_copy(
        update={
            "gemm": _scale_overheads(calibration.gemm, scale),
            "moe": _scale_overheads(calibration.moe, scale),
        }
    )


def _compute_flops_per_byte(gpu: Gpu) -> float:
    return gpu.tflops.bf16 * 1e12 / gpu.memory_bytes_per_s


def _scale_overheads(fits: dict[KernelDtype, F], scale: float) -> dict[KernelDtype, F]:
    """Multiply by `scale` what each of `fits` takes to read a byte beyond what bf16 takes."""
    reference = fits["bf16"]

    def scale_excess(value: float, reference_value: float) -> float:
        return value - (1 - scale) * max(value - reference_value, 0.0)

    scaled = {}
    for dtype, fit in fits.items():
        byte_time = scale_excess(1 / fit.memory_efficiency, 1 / reference.memory_efficiency)
        changes = {"memory_efficiency": 1 / byte_time}
        if isinstance(fit, MoeFit):
            changes["width_overhead"] = scale_excess(fit.width_overhead, reference.width_overhead)
        scaled[dtype] = fit.model_copy(update=changes)
    return scaled
