"""Mamba2 and attention on the same input, then an MLP, in every layer: Falcon-H1."""

from draftwise.formats.hf_config.attention import read_full_attention
from draftwise.formats.hf_config.families.mamba2_blocks import read_mamba_layer
from draftwise.formats.hf_config.feed_forward import read_mlp
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames

MARKER_KEYS = ("mamba_d_ssm", "ssm_out_multiplier")

MODULE_NAMES = ModuleNames(recurrent=("mamba",), mlp=("feed_forward",))


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    block = (read_mamba_layer(model), read_full_attention(model), read_mlp(model))
    return LayerPlan([block] * model.num_layers, mtp_block=(), names=MODULE_NAMES)
