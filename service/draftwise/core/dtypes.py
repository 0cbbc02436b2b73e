"""Number formats and their sizes."""

from typing import Literal

WeightDtype = Literal["bf16", "fp16", "fp8", "nvfp4", "mxfp4", "int8", "int4", "fp32"]
KvDtype = Literal["bf16", "fp16", "fp8", "fp32"]

# One weight format can run on different kernels: fp8 with a scale per 128 × 128 block is not fp8
# with a scale per tensor, and weight-only nvfp4 does its arithmetic in 16 bits.
KernelDtype = Literal[WeightDtype, "fp8_block", "nvfp4_weight_only"]

ACTIVATION_BYTES = 2.0

# Scales included: nvfp4 has a byte per 16 values, mxfp4 one per 32, int4 typically 2.5 per 128.
BYTES_PER_VALUE: dict[KernelDtype, float] = {
    "bf16": 2.0,
    "fp16": 2.0,
    "fp32": 4.0,
    "fp8": 1.0,
    "fp8_block": 1.0,
    "int8": 1.0,
    "nvfp4": 0.5 + 1 / 16,
    "nvfp4_weight_only": 0.5 + 1 / 16,
    "mxfp4": 0.5 + 1 / 32,
    "int4": 0.5 + 2.5 / 128,
}


def get_weight_dtype(dtype: KernelDtype) -> WeightDtype:
    """Return the checkpoint format that the kernel format `dtype` implements."""
    if dtype == "fp8_block":
        return "fp8"
    return "nvfp4" if dtype == "nvfp4_weight_only" else dtype
