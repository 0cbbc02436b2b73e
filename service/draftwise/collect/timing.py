"""Measures the latency of one kernel on one device."""

import warnings
from collections.abc import Callable
from functools import partial

from torch.nn.attention import sdpa_kernel

from draftwise.collect.device import Call, Device
from draftwise.collect.errors import get_first_line
from draftwise.collect.kernels.attention import build_prefill_calls, build_verification_calls
from draftwise.collect.kernels.gemm import build_gemm_calls
from draftwise.collect.kernels.moe import build_moe_calls
from draftwise.collect.kernels.paged_attention import build_paged_calls
from draftwise.collect.shapes import AttentionShape, GemmShape, MoeShape, SingleGpuKernel

DEVICE_BENCHMARK_BUDGET_S = 0.5
LAUNCH_COUNT = 256


def build_calls(kernel: SingleGpuKernel, device: Device) -> list[Call]:
    """Build one call of `kernel` for each copy of its inputs."""
    if isinstance(kernel, GemmShape):
        return build_gemm_calls(kernel, device)
    if isinstance(kernel, MoeShape):
        return build_moe_calls(kernel, device)
    if not isinstance(kernel, AttentionShape):
        return build_prefill_calls(kernel, device)
    if device.paged_kernel:
        return build_paged_calls(kernel, device, device.paged_kernel)
    return build_verification_calls(kernel, device)


def measure_latency_s(
    kernel: SingleGpuKernel, device: Device, budget_s: float, add_note: Callable[[str], None]
) -> float:
    """Time `kernel` for about `budget_s`, reporting failed attention backends to `add_note`."""
    calls = build_calls(kernel, device)
    is_paged = isinstance(kernel, AttentionShape) and device.paged_kernel
    if is_paged or isinstance(kernel, GemmShape | MoeShape):
        return device.measure_call_time_s(calls, budget_s)
    return _measure_fastest_backend_s(
        calls, device, budget_s / len(device.attention_backends), add_note
    )


def _measure_fastest_backend_s(
    calls: list[Call], device: Device, budget_s: float, add_note: Callable[[str], None]
) -> float:
    """Time `calls` on each SDPA backend of `device`, and return the minimum.

    One backend is enabled at a time, so PyTorch never falls back to unfused attention.
    """
    times_s, failures = [], []
    for backend in device.attention_backends:
        try:
            # A backend that rejects a shape also emits a warning for each disabled backend.
            with sdpa_kernel(backend), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                times_s.append(device.measure_call_time_s(calls, budget_s))
        except RuntimeError as error:
            failures.append(f"{backend.name}: {get_first_line(error)}")
    if not times_s:
        raise RuntimeError("; ".join(failures))
    for failure in failures:
        add_note(f"timed without {failure}")
    return min(times_s)


def measure_memory_bandwidth_gb_per_s(device: Device) -> float:
    """Measure the bandwidth of a large copy, counting bytes read plus bytes written."""
    source, target = device.allocate_random(2, device.rotated_bytes)
    moved_bytes: int = source.nbytes + target.nbytes
    return (
        moved_bytes
        / device.measure_call_time_s([partial(target.copy_, source)], DEVICE_BENCHMARK_BUDGET_S)
        / 1e9
    )


def measure_launch_us(device: Device) -> float:
    """Measure the time of a one-element kernel inside a CUDA graph."""
    return (
        device.measure_call_time_s(
            [device.allocate_random(1).neg_] * LAUNCH_COUNT, DEVICE_BENCHMARK_BUDGET_S
        )
        * 1e6
    )
