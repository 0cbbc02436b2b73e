"""Fallback fits for a number format or a GPU that has no timings."""

from collections.abc import Container

from draftwise.core.dtypes import KernelDtype
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.hardware.rates import PeakRates, get_low_precision_tflops
from draftwise.core.kernels.all_reduce import NVLINK_DEFAULTS, PCIE_DEFAULTS, AllReduceFit

# Estimates: a kernel that dequantizes weights to 16 bits reaches these fractions of a bf16 kernel's
# rates.
DEQUANTIZATION_MEMORY_FACTOR = 0.85
DEQUANTIZATION_COMPUTE_FACTOR = 0.8

# Estimates: a GPU is compute-limited below this fraction of the calibrated GPU's FLOPS per byte,
# and its tensor cores then reach at most this efficiency.
COMPUTE_LIMITED_FRACTION = 0.5
MAX_COMPUTE_EFFICIENCY = 0.9

MIN_LINK_EFFICIENCY = 0.005

_FALLBACK_DTYPES: dict[KernelDtype, tuple[KernelDtype, ...]] = {
    "fp8": ("fp8", "fp8_block"),
    "fp8_block": ("fp8_block", "fp8"),
    "int8": ("int8", "fp8", "fp8_block"),
    "nvfp4": ("nvfp4", "fp8"),
    "mxfp4": ("mxfp4", "fp8", "nvfp4"),
}


def is_weight_only(gpu: Gpu, dtype: KernelDtype) -> bool:
    """Return whether `gpu` runs the quantized `dtype` with 16-bit arithmetic.

    The format is either weight-only by design, or unsupported by the GPU.
    """
    is_quantized = dtype not in ("bf16", "fp16", "fp32")
    return is_quantized and get_low_precision_tflops(gpu, dtype) is None


def select_fitted_dtype(gpu: Gpu, dtype: KernelDtype, fitted: Container[str]) -> KernelDtype:
    """Return the format in `fitted` whose kernels are closest to those of `dtype` on `gpu`."""
    candidates = _FALLBACK_DTYPES.get(dtype, ())
    if is_weight_only(gpu, dtype):
        exact: tuple[KernelDtype, ...] = (dtype,) if dtype in ("mxfp4", "nvfp4_weight_only") else ()
        candidates = () if dtype in ("fp8", "fp8_block", "int8") else (*exact, "int4")
    elif dtype == "fp16":
        candidates = ("fp16",)
    return next((candidate for candidate in candidates if candidate in fitted), "bf16")


def apply_dequantization_cost(rates: PeakRates) -> PeakRates:
    """Return `rates` reduced by the cost of dequantizing weights."""
    return rates._replace(
        memory_bytes_per_s=rates.memory_bytes_per_s * DEQUANTIZATION_MEMORY_FACTOR,
        flops_per_s=rates.flops_per_s * DEQUANTIZATION_COMPUTE_FACTOR,
    )


def adjust_compute_limited_rates(
    rates: PeakRates, reference: PeakRates, compute_efficiency: float | tuple[float, ...]
) -> PeakRates:
    """Raise the FLOPS in `rates` for a GPU with far fewer FLOPS per byte than `reference`.

    Cut-down tensor cores, such as the H20's, reach a higher utilization than was measured on the
    calibrated GPU.
    """
    efficiency = (
        max(compute_efficiency) if isinstance(compute_efficiency, tuple) else compute_efficiency
    )
    threshold_flops_per_s = (
        COMPUTE_LIMITED_FRACTION
        * reference.flops_per_s
        * rates.memory_bytes_per_s
        / reference.memory_bytes_per_s
    )
    max_flops_per_s = rates.flops_per_s * MAX_COMPUTE_EFFICIENCY / efficiency
    return rates._replace(
        flops_per_s=max(rates.flops_per_s, min(threshold_flops_per_s, max_flops_per_s))
    )


def get_default_all_reduce_fits(gpu: Gpu) -> dict[int, AllReduceFit]:
    """Return estimated fits for the link type of `gpu`. In a mesh, n GPUs use n − 1 links each."""
    if gpu.link != "mesh":
        return NVLINK_DEFAULTS if gpu.link == "nvlink" else PCIE_DEFAULTS
    peers = max(gpu.gpus_per_node - 1, 1)
    return {
        gpus: _scale_link_efficiency(fit, min((gpus - 1) / peers, 1.0))
        for gpus, fit in NVLINK_DEFAULTS.items()
    }


def _scale_link_efficiency(fit: AllReduceFit, factor: float) -> AllReduceFit:
    efficiency = tuple(max(value * factor, MIN_LINK_EFFICIENCY) for value in fit.link_efficiency)
    return fit.model_copy(update={"link_efficiency": efficiency})
