"""Attention over a short window plus a compressed history, with one vector as key and value."""

from typing import Literal

from draftwise.core.dtypes import BYTES_PER_VALUE, KvDtype
from draftwise.core.errors import InvalidInputError
from draftwise.core.model.layers.base import Matrix, Mixer, Placement, compute_mean_keys
from draftwise.core.model.layers.sparse import SparseSelection
from draftwise.core.model.parallelism import Parallelism, find_head_split_error
from draftwise.core.values import Array, Count, Size

# FlashMLA's sparse kernel pads the query heads to at least this many.
KERNEL_HEADS = 64


class CompressedAttention(Mixer):
    """Attention over recent tokens and a compressed history, as in DeepSeek-V4."""

    kind: Literal["compressed_attention"] = "compressed_attention"
    """The kind of layer."""
    query_heads: Count
    """Query heads, which all share one KV head."""
    head_dim: Count
    """Size of a head, and of one cached entry."""
    query_rank: Size
    """Rank of the query projection."""
    output_groups: Count
    """Groups of heads in the output projection."""
    output_rank: Size
    """Rank of each group's output projection."""
    window_tokens: Size
    """Recent tokens kept whole."""
    tokens_per_entry: Count | None = None
    """Tokens compressed into one entry of the history; null for a layer with the window alone."""
    sparse: SparseSelection | None = None
    """Present where each token attends to a selection of the history's entries."""

    small_kernels = 6

    def find_sharding_error(self, parallelism: Parallelism) -> InvalidInputError | None:
        return find_head_split_error(self.query_heads, "query heads", parallelism)

    def list_matrices(self, hidden_size: int, tp_size: int) -> list[Matrix]:
        heads, groups = self.query_heads / tp_size, max(1.0, self.output_groups / tp_size)
        # The compressor projects a value and a gate, twice over where its windows overlap for an
        # index.
        compressor = Matrix((4 if self.sparse else 2) * self.head_dim, hidden_size, "bf16")
        return [
            Matrix(self.query_rank + self.head_dim, hidden_size, self.dtype),
            Matrix(heads * self.head_dim, self.query_rank, self.dtype),
            Matrix(groups * self.output_rank, heads * self.head_dim / groups, self.dtype),
            Matrix(hidden_size, groups * self.output_rank, self.dtype),
            *([compressor] if self.tokens_per_entry else []),
            *(
                self.sparse.list_matrices(hidden_size, self.query_rank, self.dtype)
                if self.sparse
                else []
            ),
        ]

    def compute_cache_bytes(self, tp_size: int, kv_dtype: KvDtype, context_tokens: float) -> float:
        compressed_entries = self._count_compressed_entries(context_tokens)
        index_bytes = self.sparse.compute_cache_bytes(compressed_entries) if self.sparse else 0.0
        entries = min(context_tokens, self.window_tokens) + compressed_entries
        return entries * self.head_dim * BYTES_PER_VALUE[kv_dtype] + index_bytes

    @property
    def compressor_token_bytes(self) -> float:
        """The size of a token's uncompressed fp32 value and gate, doubled if entries overlap."""
        if not self.tokens_per_entry:
            return 0.0
        return 4 * (
            4 * (self.head_dim + self.sparse.index_head_dim) if self.sparse else 2 * self.head_dim
        )

    def get_group_size(self, tp_size: int) -> int:
        return max(1, self.query_heads // tp_size)

    @property
    def shares_kv_reads(self) -> bool:
        return False

    def estimate_decode_s(
        self, placement: Placement, batch: Array, query_tokens: Array, context_tokens: float
    ) -> Array:
        compressed_entries = self._count_compressed_entries(context_tokens)
        keys = min(context_tokens, self.window_tokens) + self._count_selected_entries(
            compressed_entries
        )
        # The window is also gathered per query token, so draft tokens share no KV read in any of
        # these layers.
        reads, heads = (
            batch * query_tokens,
            max(KERNEL_HEADS, self.get_group_size(placement.parallelism.attention_tp_size)),
        )
        seconds = placement.timer.estimate_latent_attention_s(
            placement.kv_dtype, reads, keys, 1.0, heads, self.head_dim, self.head_dim
        )
        if self.sparse:
            return seconds + self.sparse.estimate_decode_s(
                placement, batch, query_tokens, max(1.0, compressed_entries)
            )
        return seconds

    def estimate_prefill_s(
        self, placement: Placement, new_tokens: float, prompt_tokens: float
    ) -> float:
        compressed_entries = self._count_compressed_entries(prompt_tokens - new_tokens / 2)
        keys = compute_mean_keys(
            new_tokens, prompt_tokens, self.window_tokens
        ) + self._count_selected_entries(compressed_entries)
        heads = self.get_group_size(placement.parallelism.attention_tp_size)
        seconds = float(
            placement.timer.estimate_prefill_attention_s(
                placement.kv_dtype, 1, new_tokens, keys, heads, 1, self.head_dim
            )
        )
        if self.sparse:
            return seconds + self.sparse.estimate_prefill_s(
                placement, new_tokens, max(1.0, compressed_entries)
            )
        return seconds

    def _count_compressed_entries(self, context_tokens: float) -> float:
        return context_tokens / self.tokens_per_entry if self.tokens_per_entry else 0.0

    def _count_selected_entries(self, compressed_entries: float) -> float:
        return (
            min(compressed_entries, self.sparse.selected_tokens)
            if self.sparse
            else compressed_entries
        )
