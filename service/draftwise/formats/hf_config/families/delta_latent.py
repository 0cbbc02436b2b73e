"""Kimi delta attention interleaved with latent attention: Kimi-Linear and Kimi-K3."""

from draftwise.core.model.layers import Recurrent
from draftwise.formats.hf_config.families.gated_delta import IS_RECURRENT
from draftwise.formats.hf_config.families.latent import read_latent_attention
from draftwise.formats.hf_config.feed_forward import read_feed_forwards
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames, zip_blocks
from draftwise.formats.hf_config.recurrent_state import read_state_dtype

MARKER_KEYS = ("linear_attn_config", "linear_num_heads")

MODULE_NAMES = ModuleNames(recurrent=("self_attn",))


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    latent, recurrent = read_latent_attention(model), _read_delta_attention(model)
    model.add_approximation(
        "Kimi delta attention is priced as Gated DeltaNet: its decay gate for each channel is left"
        " out, and its output gate is taken as full rank."
    )
    if model.get_int("attn_res_block_size"):
        model.add_approximation(
            "Attention residuals, which mix earlier blocks' outputs, are priced as plain ones."
        )
    mixers = [recurrent if is_recurrent else latent for is_recurrent in _read_recurrent_mask(model)]
    blocks = zip_blocks(mixers, read_feed_forwards(model))
    return LayerPlan(blocks, mtp_block=(latent, blocks[-1][1]), names=MODULE_NAMES)


def _read_delta_attention(model: ModelConfig) -> Recurrent:
    """Read the keys nested in `linear_attn_config` (Hub files) or flat (saved by transformers)."""
    nested = model.get_section("linear_attn_config")
    heads = nested.get_count("num_heads") if nested.values else model.get_count("linear_num_heads")
    head_dim = nested.get_count("head_dim") if nested.values else model.get_count("linear_head_dim")
    convolution = model.get_count("linear_conv_kernel_dim", default=4)
    return Recurrent(
        count=1,
        key_heads=heads,
        value_heads=heads,
        key_head_dim=head_dim,
        value_head_dim=head_dim,
        convolution_tokens=nested.get_count("short_conv_kernel_size", default=convolution),
        state_dtype=read_state_dtype(model),
    )


def _read_recurrent_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer is recurrent."""
    if model.find_key("layer_types"):
        return model.map_layers("layer_types", model.num_layers, IS_RECURRENT)
    nested = model.get_section("linear_attn_config")
    if not nested.find_key("kda_layers"):
        raise nested.make_missing_error("kda_layers")
    one_based_indices = nested.get_indices("kda_layers")
    return [index + 1 in one_based_indices for index in range(model.num_layers)]
