"""Chunked attention interleaved with global attention, and one shared expert: Llama 4."""

from draftwise.formats.hf_config.attention import apply_sliding_window, read_full_attention
from draftwise.formats.hf_config.feed_forward import has_experts, read_feed_forwards, read_moe
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames, zip_blocks

MARKER_KEYS = ("attention_chunk_size", "intermediate_size_mlp")

MODULE_NAMES = ModuleNames(
    mlp=("feed_forward",),
    experts=("feed_forward.experts",),
    shared_experts=("feed_forward.shared_expert",),
)


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    full = read_full_attention(model)
    local = (
        apply_sliding_window(model, full, ["attention_chunk_size"])
        if model.find_key("attention_chunk_size")
        else full
    )
    if local.window_tokens:
        model.add_approximation(
            "Chunked attention is priced as a sliding window of one chunk, which overstates its"
            " reads once the context is longer than that."
        )
    mixers = [local if is_chunked else full for is_chunked in _read_chunked_mask(model)]
    experts = (
        read_moe(model, shared_width=model.get_size("intermediate_size"))
        if has_experts(model)
        else None
    )
    return LayerPlan(zip_blocks(mixers, read_feed_forwards(model, experts)), (), MODULE_NAMES)


def _read_chunked_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer has chunked attention.

    Those are the layers with rotary embeddings, which `no_rope_layers` marks despite its name.
    """
    if model.find_key("layer_types"):
        return model.map_layers(
            "layer_types", model.num_layers, {"chunked_attention": True, "full_attention": False}
        )
    if model.get_list("no_rope_layers"):
        return model.map_layers("no_rope_layers", model.num_layers, {0: False, 1: True})
    interval = model.get_count("no_rope_layer_interval", "nope_layer_interval", default=4)
    return [(index + 1) % interval != 0 for index in range(model.num_layers)]
