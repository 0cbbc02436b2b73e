"""Mamba2 or attention, then a feed-forward block, in every layer: Granite 4 and Bamba."""

from draftwise.core.model.layers import AnyLayer, Mlp, Recurrent
from draftwise.formats.hf_config.attention import read_full_attention
from draftwise.formats.hf_config.config_section import MAX_COUNT
from draftwise.formats.hf_config.feed_forward import has_experts, read_feed_forwards
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames, zip_blocks
from draftwise.formats.hf_config.recurrent_state import read_state_dtype

MARKER_KEYS = ("mamba_n_heads",)

MODULE_NAMES = ModuleNames(
    recurrent=("mamba",),
    mlp=("shared_mlp", "feed_forward"),
    experts=("block_sparse_moe", "block_sparse_moe.experts"),
    shared_experts=("shared_mlp",),
)
IS_MAMBA = {"mamba": True, "linear_attention": True, "attention": False, "full_attention": False}


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    full, mamba = read_full_attention(model), read_mamba_layer(model)
    mixers = [mamba if is_mamba else full for is_mamba in _read_mamba_mask(model)]
    return LayerPlan(
        zip_blocks(mixers, _read_granite_feed_forwards(model)), mtp_block=(), names=MODULE_NAMES
    )


def read_mamba_layer(model: ModelConfig) -> Recurrent:
    heads = model.get_count("mamba_n_heads")
    expanded_channels = model.get_count("mamba_expand", default=2) * model.hidden_size
    channels = model.get_size("mamba_d_ssm", default=expanded_channels)
    model.find_key("mamba_d_head", "mamba_chunk_size")  # Redundant: mark as accessed.
    return Recurrent(
        count=1,
        key_heads=model.get_count("mamba_n_groups", default=1),
        value_heads=heads,
        key_head_dim=model.get_count("mamba_d_state", default=256),
        value_head_dim=model.validate_int("mamba_n_heads", channels // heads, 1, MAX_COUNT),
        convolution_tokens=model.get_count("mamba_d_conv", default=4),
        state_dtype=read_state_dtype(model),
    )


def _read_mamba_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer is a Mamba2 layer."""
    key = model.find_key("layer_types", "layers_block_type", "attn_layer_indices")
    if key is None:
        raise model.make_missing_error("layer_types")
    if key != "attn_layer_indices":
        return model.map_layers(key, model.num_layers, IS_MAMBA)
    attention_indices = model.get_indices(key)
    return [index not in attention_indices for index in range(model.num_layers)]


def _read_granite_feed_forwards(model: ModelConfig) -> list[AnyLayer]:
    """Return each layer's MLP or MoE. Without routed experts, Granite keeps its shared expert."""
    if has_experts(model) or not model.get_int("shared_intermediate_size"):
        return [*read_feed_forwards(model)]
    model.find_key("intermediate_size")
    return [
        Mlp(count=1, intermediate_size=model.get_size("shared_intermediate_size"))
    ] * model.num_layers
