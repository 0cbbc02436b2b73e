"""The device interface, implemented for the CPU."""

import math
import statistics
import timeit
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend

from draftwise.collect.errors import OUT_OF_MEMORY_REASON, UnsupportedKernelError

Call = Callable[[], torch.Tensor]

MAX_COPIES = 4096


class PagedKernel(NamedTuple):
    name: str
    page_tokens: int
    library: str = "torch"
    """The package whose build of the kernel is called."""


class Device:
    """The CPU, used by `--rehearse`. `CudaDevice` overrides the GPU-specific parts."""

    capability_major: int | None = None
    """The major version of the compute capability."""
    paged_kernel: PagedKernel | None = None
    """The engine's default attention kernel, set after a probe call succeeds."""
    gpu_count = 2
    sm_count = 4
    distributed_backend = "gloo"
    gemm_dtypes: tuple[str, ...] = ("bf16", "fp8")
    attention_backends: tuple[SDPBackend, ...] = (SDPBackend.FLASH_ATTENTION,)
    has_grouped_gemm = hasattr(torch, "_grouped_mm")
    rotated_bytes = 2**12
    """The bytes that a round of calls must read, so that weights and KV miss the L2 cache."""

    def __init__(self, name: str = "cpu") -> None:
        self.torch_device = torch.device(name)
        # Not the default generator, which a failed graph capture can leave unusable.
        self._generator = torch.Generator(self.torch_device).manual_seed(0)

    def count_input_copies(self, read_bytes: int) -> int:
        """Return how many input copies to rotate through if one call reads `read_bytes`."""
        return min(math.ceil(self.rotated_bytes / read_bytes), MAX_COPIES)

    def allocate_random(self, *shape: int, std: float = 1.0) -> torch.Tensor:
        """Allocate a bf16 tensor of normal samples with standard deviation `deviation`."""
        if math.prod(shape) * torch.bfloat16.itemsize > self.get_free_bytes():
            raise UnsupportedKernelError(OUT_OF_MEMORY_REASON)
        values = torch.empty(shape, dtype=torch.bfloat16, device=self.torch_device)
        return values.normal_(std=std, generator=self._generator)

    def get_free_bytes(self) -> int:
        return 2**30

    def measure_call_time_s(self, calls: Sequence[Call], budget_s: float) -> float:
        """Return the median time per call over several rounds of `calls`.

        With `budget_s` 0, the number of rounds is fixed. The CPU ignores `budget_s`.
        """
        run_calls(calls)
        return statistics.median(timeit.repeat(lambda: run_calls(calls), number=1, repeat=3)) / len(
            calls
        )

    def release_memory(self) -> None:
        """Free cached memory. Raise `RuntimeError` if an earlier error left the device unusable."""

    def describe(self) -> dict[str, Any]:
        """Return the device's fields of the output file's `environment`."""
        unknown = dict.fromkeys(("device_count", "memory_gib", "driver_version", "cuda_version"))
        return {"device_type": "cpu", "device_name": "cpu", **unknown}


def run_calls(calls: Sequence[Call]) -> None:
    """Run `calls`, dropping each result immediately so that they reuse one output buffer."""
    for call in calls:
        call()
