"""Multi-head latent attention (MLA): all heads share one small cached vector per token."""

from typing import Annotated, Literal

from pydantic import Field

from draftwise.core.dtypes import BYTES_PER_VALUE, KvDtype
from draftwise.core.errors import InvalidInputError
from draftwise.core.kernels.backends import PACKED
from draftwise.core.model.layers.base import Matrix, Mixer, Placement, compute_mean_keys
from draftwise.core.model.layers.sparse import SparseSelection, count_kv_reads
from draftwise.core.model.parallelism import Parallelism, find_head_split_error
from draftwise.core.values import Array, Count, Size


class LatentAttention(Mixer):
    """Multi-head latent attention."""

    kind: Literal["latent_attention"] = "latent_attention"
    """The kind of layer."""
    query_heads: Count
    """Query heads."""
    query_rank: Size | None = None
    """Rank of the query projection; null for a full one."""
    kv_rank: Count = 512
    """Size of the cached latent."""
    rope_head_dim: Annotated[int, Field(ge=0, le=4096)] = 64
    """The rotary part of a key, cached beside the latent."""
    nope_head_dim: Count = 128
    """The rest of a query or key head."""
    value_head_dim: Count = 128
    """Size of a value head."""
    output_gate: bool = False
    """A gate as wide as the values scales the output."""
    sparse: SparseSelection | None = None
    """Present where each token attends to a selection of keys."""

    small_kernels = 5

    def find_sharding_error(self, parallelism: Parallelism) -> InvalidInputError | None:
        return find_head_split_error(self.query_heads, "query heads", parallelism)

    def list_matrices(self, hidden_size: int, tp_size: int) -> list[Matrix]:
        heads = self.query_heads / tp_size
        query_inputs = self.query_rank or hidden_size
        gate = (
            [Matrix(heads * self.value_head_dim, hidden_size, self.dtype)]
            if self.output_gate
            else []
        )
        return [
            Matrix((self.query_rank or 0) + self._latent_dim, hidden_size, self.dtype),
            Matrix(heads * (self.nope_head_dim + self.rope_head_dim), query_inputs, self.dtype),
            Matrix(heads * self.nope_head_dim, self.kv_rank, self.dtype),
            Matrix(heads * self.value_head_dim, self.kv_rank, self.dtype),
            Matrix(hidden_size, heads * self.value_head_dim, self.dtype),
            *gate,
            *(
                self.sparse.list_matrices(hidden_size, query_inputs, self.dtype)
                if self.sparse
                else []
            ),
        ]

    def compute_cache_bytes(self, tp_size: int, kv_dtype: KvDtype, context_tokens: float) -> float:
        """Return the latent cache size, which is replicated on every tensor-parallel rank."""
        index_bytes = self.sparse.compute_cache_bytes(context_tokens) if self.sparse else 0.0
        return context_tokens * self._latent_dim * BYTES_PER_VALUE[kv_dtype] + index_bytes

    def get_group_size(self, tp_size: int) -> int:
        return max(1, self.query_heads // tp_size)

    def estimate_decode_s(
        self, placement: Placement, batch: Array, query_tokens: Array, context_tokens: float
    ) -> Array:
        keys = min(context_tokens, self.sparse.selected_tokens) if self.sparse else context_tokens
        reads, tokens_per_read = count_kv_reads(batch, query_tokens, self.sparse)
        heads = self.get_group_size(placement.parallelism.attention_tp_size)
        backend = PACKED if self.sparse else placement.backends.latent
        seconds = placement.timer.estimate_latent_attention_s(
            placement.kv_dtype,
            reads,
            keys,
            tokens_per_read,
            heads,
            self._latent_dim,
            self.kv_rank,
            backend,
        )
        if self.sparse:
            return seconds + self.sparse.estimate_decode_s(
                placement, batch, query_tokens, context_tokens
            )
        return seconds

    def estimate_prefill_s(
        self, placement: Placement, new_tokens: float, prompt_tokens: float
    ) -> float:
        """Return the time of plain multi-head attention, since prefill expands the latent."""
        keys = compute_mean_keys(
            new_tokens, prompt_tokens, self.sparse.selected_tokens if self.sparse else None
        )
        heads = self.get_group_size(placement.parallelism.attention_tp_size)
        head_dim = (self.nope_head_dim + self.rope_head_dim + self.value_head_dim) / 2
        seconds = float(
            placement.timer.estimate_prefill_attention_s(
                placement.kv_dtype, 1, new_tokens, keys, heads, heads, head_dim
            )
        )
        if self.sparse:
            return seconds + self.sparse.estimate_prefill_s(
                placement, new_tokens, prompt_tokens - new_tokens / 2
            )
        return seconds

    @property
    def _latent_dim(self) -> int:
        return self.kv_rank + self.rope_head_dim
