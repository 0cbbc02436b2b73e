"""The indexer of sparse attention, which selects the top-k keys for each query token."""

from typing import Annotated

import numpy as np
from pydantic import Field

from draftwise.core.dtypes import KernelDtype
from draftwise.core.model.layers.base import Matrix, Placement
from draftwise.core.values import Array, Count, Size, Value

# Scoring needs its own rotary embedding, quantization and top-k.
INDEX_SMALL_KERNELS = 4


class SparseSelection(Value):
    """A lightweight indexer that scores every key and selects the top-k for each query token."""

    selected_tokens: Size
    """Keys that one query token attends to."""
    index_heads: Annotated[int, Field(ge=0, le=4096)]
    """Heads of the index; 0 where the layer reuses an earlier layer's selection."""
    index_head_dim: Count = 128
    """Size of an index head, and of the one-byte index key that each token leaves."""

    def list_matrices(
        self, hidden_size: int, query_inputs: int, dtype: KernelDtype
    ) -> list[Matrix]:
        """Return the indexer's projections, which are replicated on every rank."""
        if not self.index_heads:
            return []
        return [
            Matrix(self.index_heads * self.index_head_dim, query_inputs, dtype),
            Matrix(self.index_head_dim + self.index_heads, hidden_size, dtype),
        ]

    def compute_cache_bytes(self, keys: float) -> float:
        """Return the size of the index cache for `keys` keys."""
        return keys * self.index_head_dim if self.index_heads else 0.0

    def estimate_decode_s(
        self, placement: Placement, batch: Array, query_tokens: Array, keys: float
    ) -> Array:
        """Return the indexer's decode time.

        Scoring is attention without values, so it is timed as a head of half the size.
        """
        if not self.index_heads:
            return np.zeros_like(batch)
        heads, half_dim = self.index_heads, self.index_head_dim / 2
        scoring_s = placement.timer.estimate_attention_s(
            "fp8", batch, keys, query_tokens, heads, 1, half_dim
        )
        return scoring_s + INDEX_SMALL_KERNELS * placement.timer.launch_s

    def estimate_prefill_s(self, placement: Placement, new_tokens: float, keys: float) -> float:
        """Return the indexer's time to score `keys` keys for each of `new_tokens`."""
        if not self.index_heads:
            return 0.0
        heads, half_dim = self.index_heads, self.index_head_dim / 2
        return float(
            placement.timer.estimate_prefill_attention_s(
                "fp8", 1, new_tokens, keys, heads, 1, half_dim
            )
        )


def count_kv_reads(
    batch: Array, query_tokens: Array, sparse: SparseSelection | None
) -> tuple[Array, Array]:
    """Return the number of separate KV cache reads, and the query tokens that share each.

    A sparse kernel gathers keys per query token at any context length, so draft tokens share no
    read.
    """
    return (batch * query_tokens, np.ones_like(query_tokens)) if sparse else (batch, query_tokens)
