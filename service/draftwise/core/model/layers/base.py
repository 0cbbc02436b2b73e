"""The interface between layer types and the forward-pass model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from draftwise.core.dtypes import BYTES_PER_VALUE, KernelDtype, KvDtype
from draftwise.core.errors import InvalidInputError
from draftwise.core.kernels.backends import AttentionBackends
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.values import Array, Count, Value

if TYPE_CHECKING:
    from draftwise.core.kernels.timer import KernelTimer


class Matrix(NamedTuple):
    """One GPU's shard of a weight matrix."""

    outputs: float
    inputs: float
    dtype: KernelDtype

    @property
    def weight_bytes(self) -> float:
        return self.outputs * self.inputs * BYTES_PER_VALUE[self.dtype]


class Placement(NamedTuple):
    """The GPU, parallel layout, KV dtype and attention backends that layers run with."""

    timer: KernelTimer
    parallelism: Parallelism
    kv_dtype: KvDtype
    backends: AttentionBackends = AttentionBackends()
    has_native_all_to_all: bool = False
    """Whether the engine dispatches tokens with its own NVLink kernels, at any EP size."""
    is_float32: bool = False
    """Whether the engine upcasts every 16-bit weight, those of a drafter included."""


class Layer(Value):
    """One residual block: a norm, an operation and, across GPUs, an all-reduce."""

    count: Count
    """How many such layers the model has."""
    dtype: KernelDtype = "bf16"
    """The format of its weights."""

    small_kernels: ClassVar[int]
    """The count of launch-bound kernels: norms, activations, rotary embeddings and the like."""

    def list_matrices(self, hidden_size: int, tp_size: int) -> list[Matrix]:
        """Return one GPU's shards of the matrices that every token passes through."""
        raise NotImplementedError

    def find_sharding_error(self, parallelism: Parallelism) -> InvalidInputError | None:
        """Return an error if `parallelism` cannot shard this layer, else None."""
        return None


class Mixer(Layer):
    """A token-mixing layer, which keeps a KV cache or a recurrent state per request."""

    def compute_cache_bytes(self, tp_size: int, kv_dtype: KvDtype, context_tokens: float) -> float:
        """Return the size of one request's KV cache, for one layer on one GPU."""
        return 0.0

    def compute_state_bytes(self, tp_size: int) -> float:
        """Return the size of one copy of a request's recurrent state, for one layer on one GPU."""
        return 0.0

    def get_group_size(self, tp_size: int) -> int | None:
        """Return the query heads per KV head on one GPU, or None without a KV cache."""
        return None

    @property
    def shares_kv_reads(self) -> bool:
        """Whether a request's query tokens share one read of its KV cache."""
        return getattr(self, "sparse", None) is None

    def estimate_decode_s(
        self, placement: Placement, batch: Array, query_tokens: Array, context_tokens: float
    ) -> Array:
        """Return one layer's token-mixing time for `batch` requests of `query_tokens` each."""
        raise NotImplementedError

    def estimate_prefill_s(
        self, placement: Placement, new_tokens: float, prompt_tokens: float
    ) -> float:
        """Return one layer's token-mixing time for the last `new_tokens` of one prompt.

        The earlier tokens are cached.
        """
        raise NotImplementedError


def sum_cache_bytes(
    layers: Iterable[Layer], tp_size: int, kv_dtype: KvDtype, context_tokens: float
) -> float:
    """Return the size of one request's KV cache on one GPU, summed over `layers`."""
    return sum(
        layer.count * layer.compute_cache_bytes(tp_size, kv_dtype, context_tokens)
        for layer in layers
        if isinstance(layer, Mixer)
    )


def compute_mean_keys(new_tokens: float, prompt_tokens: float, limit_tokens: float | None) -> float:
    """Return the mean keys per prefilled token under causal attention, capped at `limit_tokens`."""
    cached = prompt_tokens - new_tokens
    knee = prompt_tokens if limit_tokens is None else min(max(limit_tokens, cached), prompt_tokens)
    uncapped_keys = (knee**2 - cached**2) / 2
    capped_keys = (prompt_tokens - knee) * (limit_tokens or 0.0)
    return max(1.0, (uncapped_keys + capped_keys) / new_tokens)
