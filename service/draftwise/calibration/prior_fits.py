"""The fits that a new calibration inherits from the active one."""

from typing import Any

from draftwise.calibration.least_squares import list_coefficient_names, scale_coefficients
from draftwise.calibration.sample_table import SampleTable
from draftwise.core.dtypes import KernelDtype
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.all_reduce import find_fitted_gpu_count
from draftwise.core.kernels.base import Fit
from draftwise.core.kernels.calibration import Fits
from draftwise.core.kernels.gemm import GemmFit
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.values import Array


def inherit_fits(timer: KernelTimer) -> Fits:
    """Return the fits of `timer`, rescaled to its GPU's peak rates and marked as borrowed."""
    fits: Fits = {("all_reduce", str(gpus)): fit for gpus, fit in timer.all_reduce_fits.items()}
    for kernel, variant, fit in timer.calibration.iter_fits():
        dtype: Any = variant
        if not variant:
            fits[kernel, variant] = fit
        elif kernel != "all_reduce" and timer.select_fit(kernel, dtype)[0] == dtype:
            fits[kernel, variant] = _rescale_to_gpu(timer, kernel, dtype)
    return {
        key: fit.model_copy(update={"borrowed": fit.source is not None})
        for key, fit in fits.items()
    }


def get_active_fit(timer: KernelTimer, table: SampleTable) -> Fit:
    """Return the fit that `timer` uses for the kernel and variant of `table`."""
    if table.kernel == "all_reduce":
        return timer.all_reduce_fits[
            find_fitted_gpu_count(timer.all_reduce_fits, int(table.variant))
        ]
    if not table.variant:
        fit: Fit = getattr(timer.calibration, table.kernel)
        return fit
    return _rescale_to_gpu(timer, table.kernel, table.dtype)


def predict_latency_s(timer: KernelTimer, table: SampleTable) -> Array:
    """Predict the latency of each sample in `table` with `timer`."""
    if table.kernel == "all_reduce":
        return (
            timer.estimate_all_reduce_s(int(table["gpus"][0]), table["message_bytes"])
            if len(table)
            else table.latency_s
        )
    method = getattr(
        timer,
        "estimate_recurrent_s"
        if table.kernel == "recurrent_state"
        else f"estimate_{table.kernel}_s",
    )
    times_s: Array = (
        method(table.dtype, **table.columns) if table.variant else method(**table.columns)
    )
    return times_s


def scale_latency(fit: Fit, factor: float) -> Fit:
    """Scale the latency of `fit` by `factor`, within the coefficients' bounds."""
    # A GEMM's `passes` already scale with its `memory_efficiency`.
    time_suffixes = ("_us", "_ns") if isinstance(fit, GemmFit) else ("_us", "_ns", "passes")
    names = list_coefficient_names(fit)
    time_factors = {name: factor for name in names if name.endswith(time_suffixes)}
    return scale_coefficients(
        fit, time_factors | {name: 1 / factor for name in names if name.endswith("_efficiency")}
    )


def _rescale_to_gpu(timer: KernelTimer, kernel: str, dtype: KernelDtype) -> Fit:
    """Return the fit for `dtype`, with the timer's peak-rate adjustments in its efficiencies."""
    fitted_dtype, effective_rates = timer.select_fit(kernel, dtype)
    gpu_rates = get_peak_rates(timer.gpu, dtype)
    factors = {
        "memory_efficiency": effective_rates.memory_bytes_per_s / gpu_rates.memory_bytes_per_s,
        "compute_efficiency": effective_rates.flops_per_s / gpu_rates.flops_per_s,
    }
    fit: Fit = getattr(timer.calibration, kernel)[fitted_dtype]
    return scale_coefficients(fit, factors)
