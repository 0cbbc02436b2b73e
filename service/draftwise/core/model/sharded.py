"""One GPU's shard of a whole model."""

from functools import cached_property, lru_cache

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.kernels.backends import PACKED, AttentionBackend
from draftwise.core.model.architecture import Architecture, count_layer_parameters
from draftwise.core.model.layers import AnyLayer, Attention, LatentAttention
from draftwise.core.model.layers.base import Mixer, Placement, sum_cache_bytes
from draftwise.core.model.stack import Stack
from draftwise.core.model.weights import compute_extra_weight_bytes


class ShardedModel:
    def __init__(self, architecture: Architecture, placement: Placement) -> None:
        self.architecture = architecture
        self.placement = placement
        self.stack = Stack(
            architecture.layers,
            placement,
            hidden_size=architecture.hidden_size,
            vocab_size=architecture.vocab_size,
            head_dtype=architecture.head_dtype,
            residual_streams=architecture.residual_streams,
        )
        embedding = (
            architecture.vocab_size
            / placement.parallelism.attention_tp_size
            * architecture.hidden_size
        )
        self.embedding_bytes = embedding * ACTIVATION_BYTES * (1 + placement.is_float32)
        head_bytes = 0.0 if architecture.tied_embeddings else self.stack.head.weight_bytes
        self.vocabulary_bytes = self.embedding_bytes + head_bytes
        extra_bytes = compute_extra_weight_bytes(architecture, placement.parallelism)
        self.weight_bytes = self.stack.weight_bytes + self.vocabulary_bytes + extra_bytes

    @cached_property
    def largest_layer(self) -> AnyLayer:
        """The layer type with the most parameters."""
        return max(
            self.architecture.layers,
            key=lambda layer: count_layer_parameters((layer,), self.architecture.hidden_size),
        )

    def find_dominant_attention(self, context_tokens: float) -> Mixer | None:
        """Return the layer type that reads the most KV bytes at `context_tokens`, if any."""
        tp_size, kv_dtype = self.placement.parallelism.attention_tp_size, self.placement.kv_dtype
        kv_layers = [layer for layer in self.stack.mixers if layer.get_group_size(tp_size)]
        return max(
            kv_layers,
            key=lambda layer: (
                layer.count * layer.compute_cache_bytes(tp_size, kv_dtype, context_tokens)
            ),
            default=None,
        )

    def get_attention_backend(self, context_tokens: float) -> AttentionBackend:
        """Return the attention backend of the layer type that reads the most KV bytes."""
        layer, backends = self.find_dominant_attention(context_tokens), self.placement.backends
        if isinstance(layer, Attention | LatentAttention) and not layer.sparse:
            return backends.grouped if isinstance(layer, Attention) else backends.latent
        return PACKED

    def get_group_size(self, context_tokens: float) -> int | None:
        """Return the query heads per KV head of the layer type that reads the most KV bytes."""
        layer = self.find_dominant_attention(context_tokens)
        return layer.get_group_size(self.placement.parallelism.attention_tp_size) if layer else None

    def compute_kv_bytes_per_token(self, context_tokens: float) -> float:
        """Return the unsharded model's KV cache bytes per token, averaged over `context_tokens`."""
        mixers, kv_dtype = self.stack.mixers, self.placement.kv_dtype
        return sum_cache_bytes(mixers, 1, kv_dtype, context_tokens) / context_tokens


@lru_cache(maxsize=256)
def shard_model(architecture: Architecture, placement: Placement) -> ShardedModel:
    """Build a `ShardedModel`.

    It is cached: building costs more than evaluating, and does not depend on the load.
    """
    return ShardedModel(architecture, placement)
