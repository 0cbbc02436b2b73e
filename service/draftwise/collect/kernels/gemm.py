"""A linear layer, with its weight stored n × k as in a checkpoint."""

from functools import partial

import torch
from torch.nn.functional import linear

from draftwise.collect.device import Call, Device
from draftwise.collect.shapes import GemmShape

FP8 = torch.float8_e4m3fn


def build_gemm_calls(kernel: GemmShape, device: Device) -> list[Call]:
    """Build one GEMM call for each copy of the weight.

    All calls share one input, because in a model the previous kernel has just written it.
    """
    dtype = FP8 if kernel.dtype == "fp8" else torch.bfloat16
    copy_count = device.count_input_copies(kernel.n * kernel.k * dtype.itemsize)
    weights = device.allocate_random(copy_count, kernel.n, kernel.k).to(dtype)
    inputs = device.allocate_random(kernel.m, kernel.k)
    if kernel.dtype == "fp8":
        scale = torch.ones((), dtype=torch.float32, device=device.torch_device)
        return [partial(_run_fp8_linear, inputs, weight, scale) for weight in weights]
    return [partial(linear, inputs, weight) for weight in weights]


def _run_fp8_linear(
    inputs: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor
) -> torch.Tensor:
    """Quantize `inputs` to fp8 and multiply by `weight`.

    cuBLASLt requires a column-major second operand, and n and k that are multiples of 16.
    """
    return torch._scaled_mm(
        inputs.to(FP8), weight.t(), scale, scale, out_dtype=torch.bfloat16, use_fast_accum=True
    )
