"""Sliding-window layers with separate head counts, and dense MTP: MiMo-V2, Step-3.5, Inkling."""

from draftwise.formats.hf_config.attention import (
    apply_layer_overrides,
    apply_sliding_window,
    override_heads,
    read_full_attention,
    read_window_mask,
)
from draftwise.formats.hf_config.feed_forward import read_feed_forwards, read_mlp
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, zip_blocks

MARKER_KEYS = (
    *("hybrid_layer_pattern", "swa_num_key_value_heads", "attention_other_setting"),
    *("share_expert_dim", "share_expert_dims"),
)


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    full, window_mask = read_full_attention(model), _read_hybrid_window_mask(model)
    local = override_heads(
        override_heads(full, model, "swa_"), model.get_section("attention_other_setting")
    )
    local = apply_sliding_window(model, local) if any(window_mask) else full
    mixers = apply_layer_overrides(
        model, [local if has_window else full for has_window in window_mask]
    )
    if model.find_truthy_key("d_rel"):
        model.add_approximation(
            "Attention's relative-position projection and short convolutions are left out."
        )
    return LayerPlan(
        zip_blocks(mixers, read_feed_forwards(model)), mtp_block=(local, read_mlp(model))
    )


def _read_hybrid_window_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer has the sliding window."""
    if model.find_key("hybrid_layer_pattern"):
        return model.map_layers("hybrid_layer_pattern", model.num_layers, {0: False, 1: True})
    if model.find_key("local_layer_ids"):
        windowed_layers = model.get_indices("local_layer_ids")
        return [index in windowed_layers for index in range(model.num_layers)]
    return read_window_mask(model)
