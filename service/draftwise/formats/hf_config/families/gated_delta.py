"""Gated DeltaNet interleaved with full attention: Qwen3-Next and Qwen3.5 onward."""

from draftwise.core.model.layers import Recurrent
from draftwise.formats.hf_config.attention import read_full_attention
from draftwise.formats.hf_config.feed_forward import read_feed_forwards
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, zip_blocks
from draftwise.formats.hf_config.recurrent_state import read_state_dtype

MARKER_KEYS = ("linear_num_value_heads", "linear_num_key_heads", "full_attention_interval")

IS_RECURRENT = {"linear_attention": True, "full_attention": False}


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    full = read_full_attention(model)
    recurrent = Recurrent(
        count=1,
        key_heads=model.get_count("linear_num_key_heads"),
        value_heads=model.get_count("linear_num_value_heads"),
        key_head_dim=model.get_count("linear_key_head_dim", default=128),
        value_head_dim=model.get_count("linear_value_head_dim", default=128),
        convolution_tokens=model.get_count("linear_conv_kernel_dim", default=4),
        state_dtype=read_state_dtype(model),
    )
    mixers = [recurrent if is_recurrent else full for is_recurrent in _read_recurrent_mask(model)]
    blocks = zip_blocks(mixers, read_feed_forwards(model))
    return LayerPlan(blocks, mtp_block=(full, blocks[-1][1]))


def _read_recurrent_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer is recurrent."""
    if model.find_key("layer_types", "full_attention_interval") == "layer_types":
        return model.map_layers("layer_types", model.num_layers, IS_RECURRENT)
    interval = model.get_count("full_attention_interval")
    return [(index + 1) % interval != 0 for index in range(model.num_layers)]
