"""Grouped-query attention over the blocks of keys that an index selects: MiniMax-M3."""

from draftwise.core.model.layers import SparseSelection
from draftwise.formats.hf_config.attention import read_full_attention
from draftwise.formats.hf_config.feed_forward import read_feed_forwards
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, zip_blocks

MARKER_KEYS = ("sparse_attention_config", "index_topk_blocks")

IS_SPARSE = {0: False, 1: True, "full_attention": False, "minimax_m3_sparse": True}


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    full, sparse_mask = read_full_attention(model), _read_sparse_mask(model)
    sparse = (
        full.model_copy(update={"sparse": _read_sparse_selection(model)})
        if any(sparse_mask)
        else full
    )
    if any(sparse_mask):
        model.add_approximation(
            "Attention to selected blocks of keys is priced as attention to as many single keys."
        )
    blocks = zip_blocks(
        [sparse if is_sparse else full for is_sparse in sparse_mask], read_feed_forwards(model)
    )
    return LayerPlan(blocks, mtp_block=blocks[-1])


def _read_sparse_mask(model: ModelConfig) -> list[bool]:
    """Return whether each layer has sparse attention."""
    nested = model.get_section("sparse_attention_config")
    if not nested.values:
        return model.map_layers("layer_types", model.num_layers, IS_SPARSE)
    if not nested.get_bool("use_sparse_attention", default=True):
        return [False] * model.num_layers
    return nested.map_layers("sparse_attention_freq", model.num_layers, IS_SPARSE)


def _read_sparse_selection(model: ModelConfig) -> SparseSelection:
    """Read the keys nested in `sparse_attention_config` (Hub) or flat (saved by transformers)."""
    nested = model.get_section("sparse_attention_config")
    section = nested if nested.values else model
    block_count = section.get_count("sparse_topk_blocks", "index_topk_blocks")
    return SparseSelection(
        selected_tokens=block_count * section.get_count("sparse_block_size", "index_block_size"),
        index_heads=section.get_count("sparse_num_index_heads", "index_n_heads"),
        index_head_dim=section.get_count("sparse_index_dim", "index_head_dim"),
    )
