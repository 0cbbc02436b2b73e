"""Sliding-window and wider global attention, with a dense MLP beside any experts: Gemma 4."""

from draftwise.core.model.layers import Attention
from draftwise.formats.hf_config.attention import (
    apply_layer_overrides,
    apply_sliding_window,
    check_head_divisibility,
    read_full_attention,
    read_window_mask,
)
from draftwise.formats.hf_config.feed_forward import read_feed_forwards, read_mlp, read_moe
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames, zip_blocks

MARKER_KEYS = ("global_head_dim", "attention_k_eq_v")

MODULE_NAMES = ModuleNames(experts=("experts", "moe.experts"), shared_experts=("mlp",))


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    base = read_full_attention(model)
    local, global_layer = apply_sliding_window(model, base), _read_global_attention(model, base)
    mixers = apply_layer_overrides(
        model, [local if has_window else global_layer for has_window in read_window_mask(model)]
    )
    mlp = read_mlp(model)
    if not model.get_bool("enable_moe_block"):
        return LayerPlan(zip_blocks(mixers, [mlp] * model.num_layers), (), MODULE_NAMES)
    experts = read_moe(model, shared_width=mlp.intermediate_size)
    return LayerPlan(zip_blocks(mixers, read_feed_forwards(model, experts)), (), MODULE_NAMES)


def _read_global_attention(model: ModelConfig, base: Attention) -> Attention:
    keys_are_values = model.get_bool("attention_k_eq_v")
    kv_heads = (
        model.get_count("num_global_key_value_heads", default=base.kv_heads)
        if keys_are_values
        else base.kv_heads
    )
    check_head_divisibility(model, "num_global_key_value_heads", base.query_heads, kv_heads)
    head_dim = model.get_count("global_head_dim", default=base.head_dim)
    return base.model_copy(
        update={"kv_heads": kv_heads, "head_dim": head_dim, "keys_are_values": keys_are_values}
    )
