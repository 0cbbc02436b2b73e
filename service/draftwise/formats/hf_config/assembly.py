"""Build an `Architecture` from a layer plan and a quantization scheme."""

from collections import Counter
from collections.abc import Hashable, Sequence

from draftwise.core.model.architecture import MAX_LAYER_KINDS, Architecture, MtpHead
from draftwise.core.model.layers import AnyLayer
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import Block, LayerPlan
from draftwise.formats.hf_config.quantization import LayerPosition, QuantizationScheme
from draftwise.formats.hf_config.weight_memory import (
    count_vision_tower_parameters,
    read_int4_group_size,
)

MTP_KEYS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers")
MAX_MTP_MODULES = 64


def build_architecture(
    model: ModelConfig, plan: LayerPlan, scheme: QuantizationScheme
) -> Architecture:
    layers = _count_distinct_layers(model, plan, scheme, plan.blocks)
    mtp = _build_mtp_head(model, plan, scheme)
    if scheme.has_mixed_layers:
        model.add_approximation(
            "A layer that is only partly quantized is priced in the format of most of its weights."
        )
    hidden_size, vocab_size = model.hidden_size, model.get_size("vocab_size", "padded_vocab_size")
    if model.defaulted_sizes:
        sizes = ", ".join(f"{key} {size}" for key, size in sorted(model.defaulted_sizes.items()))
        model.add_approximation(
            f"The config omits some sizes, which take the defaults of {model.type_name} in"
            f" transformers: {sizes}. If the file was cut short, send all of it."
        )
    is_int4 = any(layer.dtype == "int4" for layer in layers)
    return Architecture(
        hidden_size=hidden_size,
        vocab_size=vocab_size,
        layers=layers,
        tied_embeddings=model.get_bool("tie_embedding", "tie_word_embeddings"),
        head_dtype=scheme.head_dtype,
        residual_streams=plan.residual_streams,
        mtp=mtp,
        kv_dtype=plan.kv_dtype or scheme.kv_dtype,
        max_context_tokens=model.max_context_tokens,
        approximations=tuple(model.approximations),
        tower_parameters=count_vision_tower_parameters(model.root),
        int4_group_size=read_int4_group_size(model.root, model) if is_int4 else None,
    )


def _build_mtp_head(
    model: ModelConfig, plan: LayerPlan, scheme: QuantizationScheme
) -> MtpHead | None:
    """Return the MTP head, or None if the checkpoint has no MTP weights."""
    section = model if model.find_key(*MTP_KEYS) else model.root.get_section("mtp_config")
    module_count = section.get_int(*MTP_KEYS, maximum=MAX_MTP_MODULES)
    # A built-in DSpark drafter replaces the MTP weights, but the config keeps their count.
    has_dspark_drafter = bool(model.get("dspark_target_layer_ids"))
    if (
        model.type.mtp == "unpublished"
        or has_dspark_drafter
        or not model.is_known_type
        or not plan.mtp_block
    ):
        return None
    if model.type.mtp == "undeclared" and not model.find_key(*MTP_KEYS):
        module_count = 1
        model.add_approximation(
            "The config declares no MTP head, but one is assumed because this family's main"
            " checkpoints ship one; set num_nextn_predict_layers to 0 or 1 to settle it."
        )
    if not module_count:
        return None
    return MtpHead(
        layers=_count_distinct_layers(model, plan, scheme, [plan.mtp_block], is_mtp=True),
        modules=module_count,
    )


def _count_distinct_layers(
    model: ModelConfig,
    plan: LayerPlan,
    scheme: QuantizationScheme,
    blocks: Sequence[Block],
    *,
    is_mtp: bool = False,
) -> tuple[AnyLayer, ...]:
    """Apply `scheme` to `blocks`, and return each distinct sublayer with its `count`.

    Blocks with the same sublayers and quantization rules are resolved once.
    """
    groups: dict[Hashable, list[int]] = {}
    for index, block in enumerate(blocks):
        groups.setdefault((*map(id, block), scheme.get_layer_signature(index)), []).append(index)
    counts: Counter[AnyLayer] = Counter()
    for indices in groups.values():
        position = LayerPosition(len(plan.blocks) if is_mtp else indices[0], is_mtp)
        for layer in blocks[indices[0]]:
            counts[scheme.apply_to_layer(layer, position, plan.names)] += len(indices)
    if not 1 <= len(counts) <= MAX_LAYER_KINDS:
        feature = (
            f"covers {len(counts)} kinds of layer, outside the range of 1 to {MAX_LAYER_KINDS}"
        )
        raise model.make_unsupported_error("num_hidden_layers", feature)
    return tuple(layer.model_copy(update={"count": count}) for layer, count in counts.items())
