"""One GPU's shard of a stack of layers, which is a target model or a draft head."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache

from draftwise.core.dtypes import ACTIVATION_BYTES, BYTES_PER_VALUE, KernelDtype
from draftwise.core.model.layers import AnyLayer, Moe, Recurrent
from draftwise.core.model.layers.base import Matrix, Mixer, Placement, sum_cache_bytes
from draftwise.core.model.linear import FUSION, HEAD, LAYERS, LinearLayers

LOGIT_BYTES = 4.0


class Stack:
    def __init__(
        self,
        layers: Sequence[AnyLayer],
        placement: Placement,
        *,
        hidden_size: int,
        vocab_size: int,
        head_dtype: KernelDtype = "bf16",
        residual_streams: int = 1,
        extra: Sequence[Matrix] = (),
        fusion: Sequence[Matrix] = (),
    ) -> None:
        """Shard `layers` by `placement`.

        `extra` matrices belong to no layer. `fusion` matrices project a target's hidden states.
        """
        timer, tp_size = placement.timer, placement.parallelism.attention_tp_size
        self.placement = placement
        self.hidden_size = hidden_size
        self.vocab_size = vocab_size
        self.residual_streams = residual_streams

        self.mixers = [layer for layer in layers if isinstance(layer, Mixer)]
        self.moes = [layer for layer in layers if isinstance(layer, Moe)]
        self.blocks = sum(layer.count for layer in layers)
        recurrent = [layer for layer in layers if isinstance(layer, Recurrent)]
        self.recurrent_layers = sum(layer.count for layer in recurrent)
        self.has_linear_attention = any(not layer.is_state_space for layer in recurrent)
        has_state_timings = "recurrent_state" in timer.calibration.timed_verification
        self.has_untimed_states = not has_state_timings and any(
            layer.has_untimed_verification for layer in recurrent
        )
        self.attention_layers = sum(layer.count for layer in self.mixers) - self.recurrent_layers
        small_kernels = sum(layer.count * layer.small_kernels for layer in layers)
        self.launches_s = small_kernels * timer.launch_s
        token_bytes = self.blocks * residual_streams * hidden_size * ACTIVATION_BYTES
        self.token_activations_s = float(timer.estimate_memory_transfer_s(token_bytes))
        """The time of one pass over one token's activations in every block."""
        self._logit_s = float(timer.estimate_memory_transfer_s(LOGIT_BYTES))

        self.head = self._upcast_matrix(Matrix(vocab_size / tp_size, hidden_size, head_dtype))
        matrices = [
            (LAYERS, layer.count, matrix)
            for layer in layers
            for matrix in layer.list_matrices(hidden_size, tp_size)
        ]
        matrices += [(LAYERS, 1, matrix) for matrix in extra]
        matrices += [(FUSION, 1, matrix) for matrix in fusion]
        matrices = [(part, count, self._upcast_matrix(matrix)) for part, count, matrix in matrices]
        self._matrices = matrices
        self.linear = LinearLayers(timer, [*matrices, (HEAD, 1, self.head)])

        dense_bytes = sum(count * matrix.weight_bytes for _, count, matrix in matrices)
        self.weight_bytes = dense_bytes + self._compute_expert_bytes() / placement.parallelism.gpus
        """Without the embedding and the output head, which a drafter can share."""
        self.state_bytes = sum(
            layer.count * layer.compute_state_bytes(tp_size) for layer in self.mixers
        )
        """One copy of a request's recurrent states."""

    @property
    def token_logits_s(self) -> float:
        """The time of one pass over one token's logits."""
        return self.vocab_size * self._logit_s

    def replace_head(self, vocab_size: int, dtype: KernelDtype | None) -> "Stack":
        """Return a copy whose output head has `vocab_size` rows in `dtype`, by default its own."""
        stack, outputs = copy(self), vocab_size / self.placement.parallelism.attention_tp_size
        stack.vocab_size = vocab_size
        stack.head = self.head._replace(outputs=outputs, dtype=dtype or self.head.dtype)
        stack.linear = LinearLayers(self.placement.timer, [*self._matrices, (HEAD, 1, stack.head)])
        return stack

    def compute_cache_bytes(self, context_tokens: float) -> float:
        """Return the size of one request's KV cache on one GPU."""
        tp_size, kv_dtype = self.placement.parallelism.attention_tp_size, self.placement.kv_dtype
        return sum_cache_bytes(self.mixers, tp_size, kv_dtype, context_tokens)

    def _upcast_matrix(self, matrix: Matrix) -> Matrix:
        is_upcast = self.placement.is_float32 and matrix.dtype in ("bf16", "fp16")
        return matrix._replace(dtype="fp32") if is_upcast else matrix

    def _compute_expert_bytes(self) -> float:
        return sum(
            moe.count
            * moe.experts
            * moe.count_expert_parameters(self.hidden_size)
            * BYTES_PER_VALUE[moe.dtype]
            for moe in self.moes
        )


build_stack = lru_cache(maxsize=512)(Stack)
"""Build a `Stack` from tuples. It is cached, since one head serves many variants of a target."""
