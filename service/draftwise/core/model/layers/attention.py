"""Multi-head and grouped-query attention, full, windowed or sparse."""

from typing import Literal, Self

from pydantic import model_validator

from draftwise.core.dtypes import BYTES_PER_VALUE, KvDtype
from draftwise.core.errors import InvalidInputError
from draftwise.core.kernels.backends import PACKED
from draftwise.core.message_templates import build_phrase
from draftwise.core.model.layers.base import Matrix, Mixer, Placement, compute_mean_keys
from draftwise.core.model.layers.sparse import SparseSelection, count_kv_reads
from draftwise.core.model.parallelism import Parallelism, find_head_split_error
from draftwise.core.values import Array, Count, Size


class Attention(Mixer):
    """Multi-head or grouped-query attention."""

    kind: Literal["attention"] = "attention"
    """The kind of layer."""
    query_heads: Count
    """Query heads."""
    kv_heads: Count
    """KV heads, a divisor of the query heads."""
    head_dim: Count
    """Size of a query or key head."""
    value_head_dim: Count | None = None
    """Size of a value head, if it differs."""
    window_tokens: Size | None = None
    """The sliding window; null for the whole context."""
    output_gate: bool = False
    """A gate as wide as the queries scales the output."""
    keys_are_values: bool = False
    """One projection gives both keys and values, though both are cached."""
    sparse: SparseSelection | None = None
    """Present where each token attends to a selection of keys."""

    small_kernels = 3

    @model_validator(mode="after")
    def _check_kv_heads(self) -> Self:
        if self.query_heads % self.kv_heads:
            raise ValueError(
                f"{self.kv_heads} KV heads do not divide {self.query_heads} query heads"
            )
        return self

    def find_sharding_error(self, parallelism: Parallelism) -> InvalidInputError | None:
        if error := find_head_split_error(self.query_heads, "query heads", parallelism):
            return error
        if (
            self.kv_heads % parallelism.attention_tp_size
            and parallelism.attention_tp_size % self.kv_heads
        ):
            return InvalidInputError(
                f"The model's {self.kv_heads} KV heads can be neither split nor copied evenly over"
                f" {parallelism.attention_tp_size} GPUs.",
                "deployment.tensor_parallel",
                remedy=build_phrase(
                    "Set {deployment.tensor_parallel} to a divisor or a multiple of {heads}.",
                    heads=self.kv_heads,
                ),
            )
        return None

    def list_matrices(self, hidden_size: int, tp_size: int) -> list[Matrix]:
        query_heads, kv_heads, _ = self._get_local_shape(tp_size)
        value_dim = self.value_head_dim or self.head_dim
        queries = query_heads * (self.head_dim + self.output_gate * value_dim)
        keys_and_values = kv_heads * (self.head_dim + (0 if self.keys_are_values else value_dim))
        return [
            Matrix(queries + keys_and_values, hidden_size, self.dtype),
            Matrix(hidden_size, query_heads * value_dim, self.dtype),
            *(
                self.sparse.list_matrices(hidden_size, hidden_size, self.dtype)
                if self.sparse
                else []
            ),
        ]

    def compute_cache_bytes(self, tp_size: int, kv_dtype: KvDtype, context_tokens: float) -> float:
        _, kv_heads, head_dim = self._get_local_shape(tp_size)
        tokens = min(context_tokens, self.window_tokens or context_tokens)
        index_bytes = self.sparse.compute_cache_bytes(tokens) if self.sparse else 0.0
        return tokens * 2 * kv_heads * head_dim * BYTES_PER_VALUE[kv_dtype] + index_bytes

    def get_group_size(self, tp_size: int) -> int:
        query_heads, kv_heads, _ = self._get_local_shape(tp_size)
        return max(1, round(query_heads / kv_heads))

    def estimate_decode_s(
        self, placement: Placement, batch: Array, query_tokens: Array, context_tokens: float
    ) -> Array:
        keys = min(context_tokens, self._max_keys or context_tokens)
        reads, tokens_per_read = count_kv_reads(batch, query_tokens, self.sparse)
        heads = self._get_local_shape(placement.parallelism.attention_tp_size)
        backend = PACKED if self.sparse else placement.backends.grouped
        if self.window_tokens and backend.windowed:
            backend = backend.windowed
        seconds = placement.timer.estimate_attention_s(
            placement.kv_dtype, reads, keys, tokens_per_read, *heads, backend
        )
        if self.sparse:
            return seconds + self.sparse.estimate_decode_s(
                placement, batch, query_tokens, context_tokens
            )
        return seconds

    def estimate_prefill_s(
        self, placement: Placement, new_tokens: float, prompt_tokens: float
    ) -> float:
        keys = compute_mean_keys(new_tokens, prompt_tokens, self._max_keys)
        seconds = float(
            placement.timer.estimate_prefill_attention_s(
                placement.kv_dtype,
                1,
                new_tokens,
                keys,
                *self._get_local_shape(placement.parallelism.attention_tp_size),
            )
        )
        if self.sparse:
            return seconds + self.sparse.estimate_prefill_s(
                placement, new_tokens, prompt_tokens - new_tokens / 2
            )
        return seconds

    @property
    def _max_keys(self) -> int | None:
        return self.sparse.selected_tokens if self.sparse else self.window_tokens

    def _get_local_shape(self, tp_size: int) -> tuple[float, float, float]:
        """Return one GPU's query heads, KV heads and mean head size.

        KV heads are replicated if `tp_size` exceeds their count.
        """
        head_dim = (self.head_dim + (self.value_head_dim or self.head_dim)) / 2
        return max(1.0, self.query_heads / tp_size), max(1.0, self.kv_heads / tp_size), head_dim
