"""Peak datasheet rates for each number format."""

from typing import NamedTuple

from draftwise.core.dtypes import BYTES_PER_VALUE, KernelDtype
from draftwise.core.hardware.gpu import Gpu

# PyTorch multiplies fp32 matrices without tensor cores by default. These are estimates of that rate
# over the dense bf16 rate, by compute capability, from one datasheet each: A100 19.5 / 312, H100
# 67 / 989 and B200 75 / 2,250. Workstation GPUs have 1/4 to 1/2, and an MI300X 163 / 1,307.
_FP32_SHARES = {80: 1 / 16, 90: 1 / 15, 100: 1 / 30, 103: 1 / 30, None: 1 / 8}
_WORKSTATION_FP32_SHARE = 1 / 4


class PeakRates(NamedTuple):
    """The peak rates that a fit's efficiencies are fractions of."""

    memory_bytes_per_s: float
    flops_per_s: float
    link_bytes_per_s: float
    value_bytes: float


def get_peak_rates(gpu: Gpu, dtype: KernelDtype = "bf16") -> PeakRates:
    """Return the peak bandwidth, FLOPS and link rate of `gpu` for kernels in `dtype`."""
    flops_per_s = (get_low_precision_tflops(gpu, dtype) or gpu.tflops.bf16) * 1e12
    if dtype == "fp32":
        flops_per_s *= _FP32_SHARES.get(gpu.compute_capability, _WORKSTATION_FP32_SHARE)
    return PeakRates(
        gpu.memory_bytes_per_s, flops_per_s, gpu.interconnect_gb_per_s * 1e9, BYTES_PER_VALUE[dtype]
    )


def get_low_precision_tflops(gpu: Gpu, dtype: KernelDtype) -> float | None:
    """Return the 8- or 4-bit peak TFLOPS of `dtype`, or None if `gpu` computes it in 16 bits."""
    peaks = gpu.tflops
    if dtype in ("fp8", "fp8_block"):
        return peaks.fp8
    if dtype == "int8":  # Ampere has int8 tensor cores, at twice the bf16 rate, but no fp8.
        return peaks.fp8 or (2 * peaks.bf16 if gpu.generation == "ampere" else None)
    compute_dtype = gpu.platform.fp4_compute_dtypes.get(dtype)
    if not (compute_dtype and peaks.fp4):
        return None
    return peaks.fp4 if compute_dtype == "fp4" else peaks.fp8
