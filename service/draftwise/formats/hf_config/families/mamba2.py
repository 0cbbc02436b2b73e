"""Mamba2 hybrids with one mixer or one feed-forward sublayer per layer: Nemotron-H and -3."""

from collections.abc import Callable

from draftwise.core.model.layers import AnyLayer, Recurrent
from draftwise.formats.hf_config.attention import read_full_attention
from draftwise.formats.hf_config.config_section import MAX_LAYERS
from draftwise.formats.hf_config.feed_forward import read_mlp, read_moe
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames
from draftwise.formats.hf_config.recurrent_state import read_state_dtype

MARKER_KEYS = ("hybrid_override_pattern", "layers_block_type", "mamba_num_heads")

MODULE_NAMES = ModuleNames(
    ("mixer",), ("mixer",), ("mixer",), ("mixer.experts",), ("mixer.shared_experts",)
)


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    key = model.find_key("layers_block_type", "hybrid_override_pattern", "layer_types")
    if key is None:
        raise model.make_missing_error("hybrid_override_pattern")
    model.find_key("num_hidden_layers")  # The pattern's length overrides it.
    mtp_key = model.find_key("mtp_layers_block_type", "mtp_hybrid_override_pattern")
    has_mtp = model.get_int("num_nextn_predict_layers") > 0
    mtp_block = tuple(_read_layers(model, mtp_key)) if mtp_key and has_mtp else ()
    return LayerPlan([(layer,) for layer in _read_layers(model, key)], mtp_block, MODULE_NAMES)


def _read_mamba_layer(model: ModelConfig) -> Recurrent:
    return Recurrent(
        count=1,
        key_heads=model.get_count("n_groups", "mamba_n_groups", default=8),
        value_heads=model.get_count("mamba_num_heads"),
        key_head_dim=model.get_count("ssm_state_size", "mamba_state_dim", default=128),
        value_head_dim=model.get_count("mamba_head_dim", default=64),
        convolution_tokens=model.get_count("conv_kernel", "mamba_d_conv", default=4),
        state_dtype=read_state_dtype(model),
    )


READERS: dict[str, Callable[[ModelConfig], AnyLayer]] = {
    **dict.fromkeys(("M", "mamba", "linear_attention"), _read_mamba_layer),
    **dict.fromkeys(("*", "attention", "full_attention"), read_full_attention),
    **dict.fromkeys(("-", "mlp"), read_mlp),
    **dict.fromkeys(("E", "moe"), read_moe),
}


def _read_layers(model: ModelConfig, key: str) -> list[AnyLayer]:
    """Return one sublayer for each item of the pattern at `key`."""
    num_layers = len(
        model.get_string(key) if isinstance(model.get(key), str) else model.get_list(key)
    )
    if not 1 <= num_layers <= MAX_LAYERS:
        raise model.make_invalid_error(
            key, f"needs from 1 to {MAX_LAYERS} layers, not {num_layers}"
        )
    readers = model.map_layers(key, num_layers, READERS)
    layers = {reader: reader(model) for reader in dict.fromkeys(readers)}
    return [layers[reader] for reader in readers]
