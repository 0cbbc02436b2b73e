"""The registry of model families. To add one, write a module here and list it in `FAMILIES`."""

from collections.abc import Callable

from draftwise.formats.hf_config.families import (
    block_sparse,
    chunked,
    compressed,
    delta_latent,
    gated_delta,
    latent,
    local_global,
    mamba2,
    mamba2_blocks,
    mamba2_parallel,
    per_layer,
    short_convolution,
    standard,
    window_heads,
)
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan

# The first family that has one of its `MARKER_KEYS` set in the config reads it.
FAMILIES: tuple[tuple[tuple[str, ...], Callable[[ModelConfig], LayerPlan]], ...] = (
    (per_layer.MARKER_KEYS, per_layer.read_layer_plan),
    (short_convolution.MARKER_KEYS, short_convolution.read_layer_plan),
    (mamba2_parallel.MARKER_KEYS, mamba2_parallel.read_layer_plan),
    (mamba2_blocks.MARKER_KEYS, mamba2_blocks.read_layer_plan),
    (mamba2.MARKER_KEYS, mamba2.read_layer_plan),
    (delta_latent.MARKER_KEYS, delta_latent.read_layer_plan),
    (gated_delta.MARKER_KEYS, gated_delta.read_layer_plan),
    (compressed.MARKER_KEYS, compressed.read_layer_plan),
    (latent.MARKER_KEYS, latent.read_layer_plan),
    (block_sparse.MARKER_KEYS, block_sparse.read_layer_plan),
    (local_global.MARKER_KEYS, local_global.read_layer_plan),
    (window_heads.MARKER_KEYS, window_heads.read_layer_plan),
    (chunked.MARKER_KEYS, chunked.read_layer_plan),
)


def read_plan(model: ModelConfig) -> LayerPlan:
    """Read `model` with the first matching family in `FAMILIES`, or else the standard one."""
    for marker_keys, read_family in FAMILIES:
        is_disabled = marker_keys is latent.MARKER_KEYS and model.get("use_mla") is False
        if not is_disabled and any(model.values.get(key) for key in marker_keys):
            return read_family(model)
    return standard.read_layer_plan(model)
