"""Gated short convolutions interleaved with full attention: LFM2."""

from math import ceil

from draftwise.core.model.layers import Mlp, Recurrent
from draftwise.formats.hf_config.attention import read_full_attention
from draftwise.formats.hf_config.config_section import MAX_COUNT, MAX_SIZE
from draftwise.formats.hf_config.feed_forward import read_feed_forwards
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames, zip_blocks

MARKER_KEYS = ("conv_L_cache",)

MODULE_NAMES = ModuleNames(
    recurrent=("conv",), mlp=("feed_forward",), experts=("feed_forward.experts",)
)
IS_CONVOLUTION = {"conv": True, "full_attention": False}


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    full, convolution = read_full_attention(model), _read_convolution(model)
    mixers = [
        convolution if is_convolution else full for is_convolution in _read_convolution_mask(model)
    ]
    blocks = (
        [_read_adjusted_mlp(model)] * model.num_layers
        if _has_adjusted_width(model)
        else read_feed_forwards(model)
    )
    return LayerPlan(zip_blocks(mixers, blocks), mtp_block=(), names=MODULE_NAMES)


def _read_convolution(model: ModelConfig) -> Recurrent:
    """Model the convolution as a recurrent layer with H/2 keys, which has the same weights.

    Both have a 3H × H and an H × H matrix.
    """
    model.add_approximation(
        "Gated short convolutions are priced as recurrent layers with the same matrices and almost"
        " no state."
    )
    hidden_size, heads = (
        model.get_size("hidden_size", maximum=MAX_COUNT),
        model.get_count("num_attention_heads"),
    )
    return Recurrent(
        count=1,
        key_heads=ceil(hidden_size / 2),
        key_head_dim=1,
        value_heads=heads,
        value_head_dim=ceil(hidden_size / heads),
        convolution_tokens=model.get_count("conv_L_cache"),
        state_dtype="bf16",
    )


def _read_convolution_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer is a convolution."""
    if model.find_key("layer_types", "full_attn_idxs") != "full_attn_idxs":
        return model.map_layers("layer_types", model.num_layers, IS_CONVOLUTION)
    attention_indices = model.get_indices("full_attn_idxs")
    return [index not in attention_indices for index in range(model.num_layers)]


def _has_adjusted_width(model: ModelConfig) -> bool:
    return model.get_bool("block_auto_adjust_ff_dim") or model.find_key("block_ff_dim") is not None


def _read_adjusted_mlp(model: ModelConfig) -> Mlp:
    """Return the MLP. `block_auto_adjust_ff_dim` scales a two-matrix width by 2/3 for three."""
    width = model.get_size("block_ff_dim", "intermediate_size")
    if model.get_bool("block_auto_adjust_ff_dim"):
        factor = model.get("block_ffn_dim_multiplier") or 1
        if not (isinstance(factor, int | float) and 0 < factor <= MAX_COUNT):
            raise model.make_type_error(
                "block_ffn_dim_multiplier", f"above 0 and at most {MAX_COUNT}"
            )
        multiple = model.get_size("block_multiple_of", default=256)
        width = multiple * ceil(int(factor * (2 * width // 3)) / multiple)
    return Mlp(
        count=1, intermediate_size=model.validate_int("intermediate_size", width, 1, MAX_SIZE)
    )
