"""The layers that a model family reads from a config, before quantization is applied."""

from collections.abc import Sequence
from typing import NamedTuple

from draftwise.core.dtypes import KvDtype
from draftwise.core.model.layers import AnyLayer

Block = tuple[AnyLayer, ...]
"""The sublayers under one layer index of the checkpoint. Each has `count=1`."""


class ModuleNames(NamedTuple):
    """The checkpoint's module names for each sublayer, as quantization configs use them."""

    attention: tuple[str, ...] = ("self_attn", "attention")
    recurrent: tuple[str, ...] = ("linear_attn",)
    mlp: tuple[str, ...] = ("mlp",)
    experts: tuple[str, ...] = ("mlp.experts", "block_sparse_moe.experts", "moe")
    shared_experts: tuple[str, ...] = (
        "mlp.shared_experts",
        "mlp.shared_expert",
        "block_sparse_moe.shared_experts",
        "share_expert",
    )


class LayerPlan(NamedTuple):
    blocks: Sequence[Block]
    """In checkpoint order. Equal sublayers are one object, so each is processed once."""
    mtp_block: Block
    """The sublayers of an MTP module, if the model turns out to have one."""
    names: ModuleNames = ModuleNames()
    residual_streams: int = 1
    kv_dtype: KvDtype | None = None
    """Set if the engines serve this architecture with only one KV cache dtype."""


def zip_blocks(mixers: Sequence[AnyLayer], feed_forwards: Sequence[AnyLayer]) -> list[Block]:
    """Pair each layer's mixer (attention or recurrent) with its feed-forward sublayer."""
    return list(zip(mixers, feed_forwards, strict=True))
