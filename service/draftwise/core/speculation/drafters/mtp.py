"""Multi-token prediction: a layer like the target's, which shares its embedding and output head."""

from collections.abc import Sequence
from functools import partial

from draftwise.core.model.layers import AnyLayer, LatentAttention
from draftwise.core.model.layers.base import Matrix
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.model.stack import Stack
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig, Mechanism
from draftwise.core.speculation.drafters.heads import build_head_layers, copy_target_layer
from draftwise.core.speculation.drafters.serial import SerialDrafter


def build_mtp(config: DrafterConfig, target: ShardedModel) -> Drafter:
    model, shape = target.architecture, config.head
    hidden_size = shape.hidden_size or model.hidden_size
    build_stack = partial(
        Stack,
        placement=target.placement,
        hidden_size=hidden_size,
        vocab_size=shape.vocab_size or model.vocab_size,
        head_dtype=model.head_dtype,
        residual_streams=model.residual_streams,
        extra=[
            Matrix(
                hidden_size / target.placement.parallelism.attention_tp_size,
                2 * model.hidden_size,
                "bf16",
            )
        ],
    )
    layers = _select_layers(shape, target)
    stack = build_stack(layers)
    later_stack = build_stack(_remove_indexers(layers)) if _shares_indices(model.layers) else None
    is_builtin = shape == HeadShape() or (shape.like_target and not shape.intermediate_size)
    modules = model.mtp.modules if model.mtp and is_builtin else 1
    output_head_bytes = 0.0 if hidden_size == model.hidden_size else stack.head.weight_bytes
    weight_bytes = modules * stack.weight_bytes + output_head_bytes
    return SerialDrafter(
        stack,
        weight_bytes,
        modules=modules,
        has_kv_cache=not shape.reads_target_kv,
        later_stack=later_stack,
    )


def _select_layers(shape: HeadShape, target: ShardedModel) -> Sequence[AnyLayer]:
    """Return the layers of `shape` if given, else the built-in head's, else a target layer."""
    if shape != HeadShape():
        return build_head_layers(shape, target, typical_layers=1)
    built_in = target.architecture.mtp
    return built_in.layers if built_in else copy_target_layer(target)


def _shares_indices(layers: Sequence[AnyLayer]) -> bool:
    """Return whether some of `layers` reuse an earlier layer's sparse selection.

    Such configs also set `index_share_for_mtp_iteration`, with which vLLM and SGLang reuse the
    first draft pass's selection in the later ones.
    """
    return any(
        isinstance(layer, LatentAttention) and layer.sparse and not layer.sparse.index_heads
        for layer in layers
    )


def _remove_indexers(layers: Sequence[AnyLayer]) -> list[AnyLayer]:
    return [
        layer.model_copy(update={"sparse": layer.sparse.model_copy(update={"index_heads": 0})})
        if isinstance(layer, LatentAttention) and layer.sparse
        else layer
        for layer in layers
    ]


MTP = Mechanism(
    "MTP",
    build_mtp,
    training_cost="An MTP head is trained together with its target, as a part of pretraining.",
    can_be_builtin=True,
)
