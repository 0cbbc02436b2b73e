"""Grouped-query attention, windowed or not, with dense blocks or experts: Llama, Qwen3, gpt-oss."""

from draftwise.formats.hf_config.attention import (
    apply_layer_overrides,
    apply_sliding_window,
    read_full_attention,
    read_window_mask,
)
from draftwise.formats.hf_config.feed_forward import read_feed_forwards, read_mlp
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, zip_blocks


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    full, window_mask = read_full_attention(model), read_window_mask(model)
    local = apply_sliding_window(model, full) if any(window_mask) else full
    mixers = apply_layer_overrides(
        model, [local if has_window else full for has_window in window_mask]
    )
    blocks = zip_blocks(mixers, read_feed_forwards(model))
    return LayerPlan(blocks, (mixers[-1], read_mlp(model)) if model.type.dense_mtp else blocks[-1])
