"""Linear attention and state-space layers, which keep a fixed-size state and no KV cache."""

from typing import Literal

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.errors import InvalidInputError
from draftwise.core.model.layers.base import Matrix, Mixer, Placement
from draftwise.core.model.parallelism import Parallelism, find_head_split_error
from draftwise.core.values import Array, Count


class Recurrent(Mixer):
    """Gated DeltaNet, Kimi delta attention or Mamba2.

    For Mamba2, the key heads are its groups and the key head size is its state size.
    """

    kind: Literal["recurrent"] = "recurrent"
    """The kind of layer."""
    key_heads: Count
    """Query and key heads."""
    value_heads: Count
    """Value heads, each with a state of `key_head_dim` × `value_head_dim`."""
    key_head_dim: Count
    """Size of a query or key head."""
    value_head_dim: Count
    """Size of a value head."""
    convolution_tokens: Count = 4
    """Length of the short convolution."""
    state_dtype: Literal["bf16", "fp32"] = "fp32"
    """The format of the state."""

    small_kernels = 3

    def find_sharding_error(self, parallelism: Parallelism) -> InvalidInputError | None:
        return find_head_split_error(self.value_heads, "linear-attention heads", parallelism)

    def list_matrices(self, hidden_size: int, tp_size: int) -> list[Matrix]:
        values = self.value_heads * self.value_head_dim / tp_size
        return [
            Matrix(self._count_conv_channels(tp_size) + values, hidden_size, self.dtype),
            Matrix(2 * self.value_heads / tp_size, hidden_size, "bf16"),
            Matrix(hidden_size, values, self.dtype),
        ]

    def compute_state_bytes(self, tp_size: int) -> float:
        heads, key_dim, value_dim = self._get_local_shape(tp_size)
        convolution_bytes = (
            self._count_conv_channels(tp_size) * (self.convolution_tokens - 1) * ACTIVATION_BYTES
        )
        return heads * key_dim * value_dim * self._value_bytes + convolution_bytes

    def estimate_decode_s(
        self, placement: Placement, batch: Array, query_tokens: Array, context_tokens: float
    ) -> Array:
        return placement.timer.estimate_recurrent_s(
            batch,
            query_tokens,
            *self._get_local_shape(placement.parallelism.attention_tp_size),
            self._value_bytes,
        )

    def estimate_prefill_s(
        self, placement: Placement, new_tokens: float, prompt_tokens: float
    ) -> float:
        return float(
            placement.timer.estimate_recurrent_prefill_s(
                new_tokens, *self._get_local_shape(placement.parallelism.attention_tp_size)
            )
        )

    @property
    def is_state_space(self) -> bool:
        """Whether it has Mamba2's shape, whose state size exceeds its head size."""
        return self.key_head_dim > self.value_head_dim

    @property
    def has_untimed_verification(self) -> bool:
        """Whether it is a Gated DeltaNet with grouped key heads, which no public timing covers.

        Mamba2 has groups too, but verifies with its decode kernel in a loop over the tokens.
        """
        return self.key_heads < self.value_heads and not self.is_state_space

    @property
    def _value_bytes(self) -> float:
        return 4.0 if self.state_dtype == "fp32" else 2.0

    def _count_conv_channels(self, tp_size: int) -> float:
        """Count one GPU's query, key and value channels, which pass through the convolution."""
        keys = max(1.0, self.key_heads / tp_size) * self.key_head_dim
        return 2 * keys + self.value_heads * self.value_head_dim / tp_size

    def _get_local_shape(self, tp_size: int) -> tuple[float, float, float]:
        """Return one GPU's value heads, key head size and value head size."""
        return max(1.0, self.value_heads / tp_size), self.key_head_dim, self.value_head_dim
