"""A separate shape for each layer, from neural architecture search: Nemotron-NAS."""

from functools import lru_cache
from math import ceil

from draftwise.core.model.layers import Attention, Mlp
from draftwise.formats.hf_config.attention import HEAD_DIM
from draftwise.formats.hf_config.config_section import MAX_SIZE, ConfigSection
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import Block, LayerPlan

MARKER_KEYS = ("block_configs",)

WIDTH_MULTIPLE = 256
MAX_WIDTH_FACTOR = 1024
UNSUPPORTED_KEYS = ("sparsify", "mamba", "moe", "num_sink_tokens")


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    entries = model.get_list("block_configs")
    if len(entries) != model.num_layers:
        raise model.make_invalid_error(
            "block_configs", f"has {len(entries)} entries for {model.num_layers} layers"
        )
    path = f"{model.path}.block_configs"
    blocks = [_read_block(model, entry, f"{path}.{index}") for index, entry in enumerate(entries)]
    return LayerPlan(blocks, mtp_block=())


def _read_block(model: ModelConfig, entry: object, path: str) -> Block:
    block = ConfigSection.from_value(entry, path)
    sections = (
        (_read_attention, block.get_section("attention")),
        (_read_mlp, block.get_section("ffn")),
    )
    return tuple(
        reader(model, section)
        for reader, section in sections
        if _is_sublayer_present(model, section)
    )


def _is_sublayer_present(model: ModelConfig, section: ConfigSection) -> bool:
    """Return whether `section` describes a sublayer, and not a no-op or a linear replacement."""
    if key := section.find_key(*UNSUPPORTED_KEYS):
        raise section.make_unsupported_error(key, "changes the kind of a single layer")
    if section.get_bool("replace_with_linear"):
        model.add_approximation(
            "Blocks that the search replaced with a single matrix are left out."
        )
        return False
    return not section.get_bool("no_op")


def _read_attention(model: ModelConfig, section: ConfigSection) -> Attention:
    heads, group_size = (
        model.get_count("num_attention_heads"),
        section.get_count("n_heads_in_group"),
    )
    if heads % group_size:
        raise section.make_invalid_error("n_heads_in_group", f"must divide the {heads} query heads")
    head_dim = model.get_count(*HEAD_DIM, default=model.hidden_size // heads)
    return _get_cached_attention(
        heads, heads // group_size, head_dim, section.get_int("window_length") or None
    )


def _read_mlp(model: ModelConfig, section: ConfigSection) -> Mlp:
    if section.find_key("intermediate_size"):
        return _get_cached_mlp(section.get_size("intermediate_size"))
    factor = section.get("ffn_mult")
    if (
        isinstance(factor, bool)
        or not isinstance(factor, int | float)
        or not 0 < factor <= MAX_WIDTH_FACTOR
    ):
        raise section.make_type_error(
            "ffn_mult", f"a number above 0 and at most {MAX_WIDTH_FACTOR}"
        )
    width = WIDTH_MULTIPLE * ceil(int(2 * factor * model.hidden_size / 3) / WIDTH_MULTIPLE)
    return _get_cached_mlp(section.validate_int("ffn_mult", width, 1, MAX_SIZE))


@lru_cache(maxsize=64)
def _get_cached_attention(
    query_heads: int, kv_heads: int, head_dim: int, window: int | None
) -> Attention:
    """Return one object for equal shapes, as `LayerPlan.blocks` requires."""
    return Attention(
        count=1, query_heads=query_heads, kv_heads=kv_heads, head_dim=head_dim, window_tokens=window
    )


@lru_cache(maxsize=64)
def _get_cached_mlp(width: int) -> Mlp:
    return Mlp(count=1, intermediate_size=width)
