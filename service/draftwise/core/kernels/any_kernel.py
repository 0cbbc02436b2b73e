"""The union of all kernel shapes, and their batched evaluation. Shapes are per GPU."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from draftwise.core.kernels.all_reduce import AllReduceKernel
from draftwise.core.kernels.decode_attention import AttentionKernel
from draftwise.core.kernels.gemm import GemmKernel
from draftwise.core.kernels.latent_attention import LatentAttentionKernel
from draftwise.core.kernels.moe import MoeKernel
from draftwise.core.kernels.prefill_attention import PrefillAttentionKernel
from draftwise.core.kernels.recurrent import RecurrentPrefillKernel, RecurrentStateKernel
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.values import Array

Kernel = Annotated[
    GemmKernel
    | AttentionKernel
    | LatentAttentionKernel
    | PrefillAttentionKernel
    | MoeKernel
    | RecurrentStateKernel
    | RecurrentPrefillKernel
    | AllReduceKernel,
    Field(discriminator="kernel"),
]

# The fields that select a fit, and so are equal within a batch. The others become arrays.
_SELECTOR_FIELDS = ("dtype", "gpus")
_ESTIMATORS: dict[str, Callable[..., Array]] = {
    "gemm": KernelTimer.estimate_gemm_s,
    "attention": KernelTimer.estimate_attention_s,
    "latent_attention": KernelTimer.estimate_latent_attention_s,
    "prefill_attention": KernelTimer.estimate_prefill_attention_s,
    "moe": KernelTimer.estimate_moe_s,
    "recurrent_state": KernelTimer.estimate_recurrent_s,
    "recurrent_prefill": KernelTimer.estimate_recurrent_prefill_s,
    "all_reduce": lambda timer, gpus, bytes: timer.estimate_all_reduce_s(gpus, bytes),
}


def estimate_latencies_s(timer: KernelTimer, kernels: Sequence[Kernel]) -> Array:
    """Return the time of each of `kernels`, in order."""
    batches: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for index, kernel in enumerate(kernels):
        batches[kernel.kernel, *map(vars(kernel).get, _SELECTOR_FIELDS)].append(index)
    times_s = np.empty(len(kernels))
    for indices in batches.values():
        times_s[indices] = _estimate_batch_s(timer, [kernels[index] for index in indices])
    return times_s


def _estimate_batch_s(timer: KernelTimer, batch: Sequence[Kernel]) -> Array:
    """Return the times of `batch`, whose kernels share one fit, in one vectorized call."""
    arguments = {
        name: (
            value
            if name in _SELECTOR_FIELDS
            else np.array([getattr(kernel, name) for kernel in batch], float)
        )
        for name, value in batch[0]
        if name != "kernel"
    }
    return _ESTIMATORS[batch[0].kernel](timer, **arguments)
