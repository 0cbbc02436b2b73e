"""Heads of unknown shape, which are timed as typical ones and given the memory of large ones.

The bounds are the maxima over the catalog's heads of known shape.
"""

from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Attention, LatentAttention
from draftwise.core.rounding import round_up
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.speculation.drafters.heads import TYPICAL_HEAD_DIM, TYPICAL_KV_HEADS

MAX_BLOCK_LAYERS = 8


def has_unknown_shape(config: DrafterConfig) -> bool:
    """Return whether `config` names a checkpoint whose attention shape is unknown."""
    head = config.head
    knows_attention = head.kv_heads or head.like_target or head.latent_attention
    return bool(config.checkpoint) and not knows_attention


def build_max_shape(head: HeadShape, target: Architecture, *, is_serial: bool) -> HeadShape:
    """Fill the unknown fields of `head` with their upper bounds.

    If the target has no GQA layer to copy, a serial head may have a KV head per query head.
    """
    gqa = next((layer for layer in target.layers if isinstance(layer, Attention)), None)
    target_attention = gqa or next(
        (layer for layer in target.layers if isinstance(layer, LatentAttention)), None
    )
    query_heads = head.query_heads or (target_attention.query_heads if target_attention else None)
    head_dim = head.head_dim or (gqa.head_dim if gqa else TYPICAL_HEAD_DIM)
    kv_heads = max(gqa.kv_heads if gqa else 1, TYPICAL_KV_HEADS * TYPICAL_HEAD_DIM // head_dim)
    if is_serial and query_heads and not gqa:
        kv_heads = query_heads
    bounds = {
        "layers": head.layers or (1 if is_serial else MAX_BLOCK_LAYERS),
        "vocab_size": head.vocab_size or target.vocab_size,
        "query_heads": round_up(query_heads or kv_heads, kv_heads) if target_attention else None,
        "kv_heads": kv_heads,
    }
    return head.model_copy(update=bounds)
