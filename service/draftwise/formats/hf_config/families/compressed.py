"""A short window over a compressed history, with hyper-connections: DeepSeek-V4."""

from draftwise.core.model.layers import CompressedAttention
from draftwise.formats.hf_config.families.latent import read_sparse_index
from draftwise.formats.hf_config.feed_forward import read_feed_forwards
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.plan import LayerPlan, ModuleNames, zip_blocks

MARKER_KEYS = ("compress_ratios", "compress_rates", "o_lora_rank")

MODULE_NAMES = ModuleNames(
    attention=("attn", "self_attn"),
    experts=("ffn.experts", "mlp.experts"),
    shared_experts=("ffn.shared_experts", "mlp.shared_experts"),
)
INDEXED, HEAVY = "compressed_sparse_attention", "heavily_compressed_attention"
LAYER_TYPES = {
    0: "",
    "sliding_attention": "",
    4: INDEXED,
    INDEXED: INDEXED,
    128: HEAVY,
    HEAVY: HEAVY,
}


def read_layer_plan(model: ModelConfig) -> LayerPlan:
    attention_types = _read_attention_types(model)
    key = model.find_key("compress_ratios", "layer_types")
    if key is None:
        raise model.make_missing_error("compress_ratios")
    mixers = [
        attention_types[name] for name in model.map_layers(key, model.num_layers, LAYER_TYPES)
    ]
    if model.get_int("num_hash_layers") or "hash_moe" in model.get_list("mlp_layer_types"):
        model.add_approximation(
            "The first layers pick experts by a hash of the token, but are priced as routed ones."
        )
    blocks = zip_blocks(mixers, read_feed_forwards(model))
    streams = model.get_count("hc_mult", default=1)
    return LayerPlan(
        blocks,
        (attention_types[""], blocks[-1][1]),
        MODULE_NAMES,
        residual_streams=streams,
        kv_dtype="fp8",
    )


def _read_attention_types(model: ModelConfig) -> dict[str, CompressedAttention]:
    """Return the attention layer for each value of `LAYER_TYPES`."""
    window = CompressedAttention(
        count=1,
        query_heads=model.get_count("num_attention_heads"),
        head_dim=model.get_count("head_dim"),
        query_rank=model.get_size("q_lora_rank"),
        output_groups=model.get_count("o_groups"),
        output_rank=model.get_size("o_lora_rank"),
        window_tokens=model.get_size("sliding_window"),
    )
    rates = model.get_section("compress_rates")
    indexed = {
        "tokens_per_entry": rates.get_count(INDEXED, default=4),
        "sparse": read_sparse_index(model),
    }
    heavy = {"tokens_per_entry": rates.get_count(HEAVY, default=128)}
    return {
        "": window,
        INDEXED: window.model_copy(update=indexed),
        HEAVY: window.model_copy(update=heavy),
    }
