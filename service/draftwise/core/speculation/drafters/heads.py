"""A draft head's layers, with unspecified dimensions taken from the target."""

from math import gcd

from draftwise.core.model.layers import AnyLayer, Attention, LatentAttention, Mlp
from draftwise.core.model.layers.base import Matrix
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.speculation.checkpoints import HeadShape

# Typical of published heads whose target has no dense layer to copy.
TYPICAL_HEAD_DIM = 128
TYPICAL_KV_HEADS = 8
TYPICAL_EXPANSION = 3


def build_head_layers(
    shape: HeadShape, target: ShardedModel, typical_layers: int
) -> list[AnyLayer]:
    """Build the layers of `shape`. `typical_layers` is the count if `shape.layers` is unset."""
    count = shape.layers or typical_layers
    if shape.like_target:
        attention, feed_forward = copy_target_layer(target)
    else:
        attention, feed_forward = _build_attention(shape, target), _build_mlp(shape, target)
    windowed = 0
    if shape.window_tokens and "window_tokens" in type(attention).model_fields:
        windowed = count if shape.windowed_layers is None else min(count, shape.windowed_layers)
    changes: list[tuple[AnyLayer, dict[str, int | None]]] = [
        (attention, {"count": count - windowed}),
        (attention, {"count": windowed, "window_tokens": shape.window_tokens}),
        (feed_forward, {"count": count}),
    ]
    return [layer.model_copy(update=change) for layer, change in changes if change["count"]]


def build_fusion_matrix(shape: HeadShape, target: ShardedModel, default_taps: int) -> Matrix:
    """Build the projection from the target's tapped hidden states to the head's hidden size."""
    target_size = target.architecture.hidden_size
    taps = shape.feature_taps or default_taps
    return Matrix(shape.hidden_size or target_size, taps * target_size, "bf16")


def copy_target_layer(target: ShardedModel) -> tuple[AnyLayer, AnyLayer]:
    """Return one attention layer and one feed-forward layer of the target's most common types."""
    model = target.architecture
    layers = model.mtp.layers if model.mtp else model.layers
    attentions = [layer for layer in layers if layer.kind.endswith("attention")]
    feed_forwards = [layer for layer in layers if layer.kind in ("mlp", "moe")]
    attention = max(attentions, key=lambda layer: layer.count, default=None) or _build_attention(
        HeadShape(), target
    )
    feed_forward = max(feed_forwards, key=lambda layer: layer.count, default=None) or _build_mlp(
        HeadShape(), target
    )
    return attention.model_copy(update={"count": 1}), feed_forward.model_copy(update={"count": 1})


def _build_attention(shape: HeadShape, target: ShardedModel) -> AnyLayer:
    model = target.architecture
    latent = next((layer for layer in model.layers if isinstance(layer, LatentAttention)), None)
    if shape.latent_attention and latent:
        return latent.model_copy(update={"dtype": "bf16", "sparse": None})
    target_attention = next((layer for layer in model.layers if isinstance(layer, Attention)), None)
    typical_heads = min(128, max(1, model.hidden_size // TYPICAL_HEAD_DIM))
    query_heads = shape.query_heads or (
        target_attention.query_heads if target_attention else typical_heads
    )
    kv_heads = shape.kv_heads or (
        target_attention.kv_heads if target_attention else TYPICAL_KV_HEADS
    )
    head_dim = shape.head_dim or (
        target_attention.head_dim if target_attention else TYPICAL_HEAD_DIM
    )
    return Attention(
        count=1, query_heads=query_heads, kv_heads=gcd(query_heads, kv_heads), head_dim=head_dim
    )


def _build_mlp(shape: HeadShape, target: ShardedModel) -> Mlp:
    model = target.architecture
    widths = [layer.intermediate_size for layer in model.layers if isinstance(layer, Mlp)]
    typical = max(widths, default=min(TYPICAL_EXPANSION * model.hidden_size, 2**24))
    return Mlp(count=1, intermediate_size=shape.intermediate_size or typical)
