"""Latent attention, with or without a sparse index: DeepSeek-V2 to V3.2, Kimi-K2, GLM-5."""

from draftwise.core.model.layers import LatentAttention, SparseSelection
from draftwise.formats.hf_config.config_section import MAX_COUNT
from draftwise.formats.hf_config.feed_forward import read_feed_forwards
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, zip_blocks

MARKER_KEYS = ("kv_lora_rank", "qk_nope_head_dim")

LAYER_TYPES = dict.fromkeys(("full_attention", "deepseek_sparse_attention", "indexed_attention"))
HAS_INDEX = {"full": True, "shared": False, "F": True, "S": False}


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    if model.find_key("layer_types"):
        model.map_layers("layer_types", model.num_layers, LAYER_TYPES)
    layer = read_latent_attention(model)
    mixers = [layer] * model.num_layers
    if model.find_truthy_key("index_topk", "index_n_heads"):
        index = read_sparse_index(model)
        layer_without_indexer = layer.model_copy(
            update={"sparse": index.model_copy(update={"index_heads": 0})}
        )
        layer = layer.model_copy(update={"sparse": index})
        mixers = [
            layer if has_index else layer_without_indexer for has_index in _read_indexer_mask(model)
        ]
    blocks = zip_blocks(mixers, read_feed_forwards(model))
    return LayerPlan(blocks, mtp_block=(layer, blocks[-1][1]))


def read_latent_attention(model: ModelConfig) -> LatentAttention:
    """Return the MLA layer, without a sparse index."""
    model.find_key("num_key_value_heads", "head_dim", "qk_head_dim")  # Redundant: mark as accessed.
    nope_head_dim = model.get_count("qk_nope_head_dim", default=128)
    return LatentAttention(
        count=1,
        query_heads=model.get_count("num_attention_heads"),
        query_rank=model.get_int("q_lora_rank") or None,
        kv_rank=model.get_count("kv_lora_rank"),
        rope_head_dim=(
            model.get_int("qk_rope_head_dim", maximum=MAX_COUNT)
            if model.find_key("qk_rope_head_dim")
            else 64
        ),
        nope_head_dim=nope_head_dim,
        value_head_dim=model.get_count("v_head_dim", default=nope_head_dim),
        output_gate=model.get_bool("mla_use_output_gate"),
    )


def read_sparse_index(model: ModelConfig) -> SparseSelection:
    return SparseSelection(
        selected_tokens=model.get_size("index_topk"),
        index_heads=model.get_count("index_n_heads"),
        index_head_dim=model.get_count("index_head_dim", default=128),
    )


def _read_indexer_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer has an indexer. The others reuse the previous selection."""
    period = model.get_count("index_topk_freq", default=1)
    offset = (
        model.get_int("index_skip_topk_offset") if model.find_key("index_skip_topk_offset") else 2
    )
    if key := model.find_key("indexer_types", "index_topk_pattern"):
        return model.map_layers(key, model.num_layers, HAS_INDEX)
    return [max(index - offset + 1, 0) % period == 0 for index in range(model.num_layers)]
