"""A tiny config for each model family, with its expected sizes computed separately.

All have `hidden_size` 64 and `vocab_size` 100, so untied embeddings have 12,800 parameters. Norms,
biases and convolutions are not counted. `cache_bytes` is one request's bf16 cache at
`CONTEXT_TOKENS`.
"""

from typing import Any, NamedTuple

from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers.base import Mixer

Config = dict[str, Any]
CONTEXT_TOKENS = 1024


class Sample(NamedTuple):
    config: Config
    parameters: int
    cache_bytes: int


def compute_cache_bytes(architecture: Architecture, context_tokens: int = CONTEXT_TOKENS) -> float:
    mixers = [layer for layer in architecture.layers if isinstance(layer, Mixer)]
    return sum(
        layer.count * layer.compute_cache_bytes(1, "bf16", context_tokens) for layer in mixers
    )


def build_config(model_type: str = "llama", **keys: Any) -> Config:
    return {
        "model_type": model_type,
        "hidden_size": 64,
        "vocab_size": 100,
        "num_hidden_layers": 4,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "intermediate_size": 128,
        "max_position_embeddings": 8192,
    } | keys


def drop_keys(config: Config, *keys: str) -> Config:
    return {key: value for key, value in config.items() if key not in keys}


def count_moe_parameters(count: int, width: int, shared_width: int = 0) -> int:
    """Return the parameters of the router, and of three matrices per routed and shared expert."""
    return 64 * count + 3 * 64 * (count * width + shared_width)


EMBEDDINGS = 2 * 100 * 64
GQA = 64 * 64 + 2 * 64 * 16 + 64 * 64
MLP = 3 * 64 * 128
TOKEN = 2 * 2 * 8 * 2  # Keys and values, two heads of 8, two bytes each.
FULL = CONTEXT_TOKENS * TOKEN
LLAMA = EMBEDDINGS + 4 * (GQA + MLP)

ROUTED = {
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "n_shared_experts": 1,
}
ROUTED_AFTER_ONE = ROUTED | {"first_k_dense_replace": 1}
ONE_DENSE_THREE_ROUTED = MLP + 3 * count_moe_parameters(8, 16, 16)

LATENT = {
    "q_lora_rank": 24,
    "kv_lora_rank": 16,
    "qk_nope_head_dim": 8,
    "qk_rope_head_dim": 4,
    "v_head_dim": 6,
}
LATENT_KV = 64 * (16 + 4) + 16 * 8 * (8 + 6) + 8 * 6 * 64
MLA = 64 * 24 + 24 * 8 * (8 + 4) + LATENT_KV
MLA_CACHE = CONTEXT_TOKENS * (16 + 4) * 2
INDEX_KEYS = {"index_topk": 32, "index_n_heads": 2, "index_head_dim": 16}
INDEX = 24 * 2 * 16 + 64 * 16 + 64 * 2

DELTA_KEYS = {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}
DELTA = 64 * (16 + 16 + 32 + 32) + 64 * 2 * 4 + 32 * 64
MAMBA_KEYS = {"mamba_num_heads": 16, "mamba_head_dim": 8, "n_groups": 2, "ssm_state_size": 16}
MAMBA = (
    64 * (2 * 128 + 2 * 2 * 16 + 2 * 16) + 128 * 64
)  # The core allows two gates a head; Mamba2 has one.

COMPRESSED_KEYS = {
    "head_dim": 16,
    "q_lora_rank": 24,
    "o_groups": 2,
    "o_lora_rank": 8,
    "sliding_window": 8,
}
COMPRESSED = 64 * 24 + 24 * 8 * 16 + 64 * 16 + 2 * (4 * 16) * 8 + 2 * 8 * 64

BLOCK_SPARSE_KEYS = {
    "sparse_attention_freq": [0, 1, 1, 1],
    "sparse_topk_blocks": 2,
    "sparse_block_size": 16,
    "sparse_num_index_heads": 2,
    "sparse_index_dim": 16,
}
NAS_BLOCKS = [
    {
        "attention": {"n_heads_in_group": 4, "no_op": False},
        "ffn": {"ffn_mult": 6.0, "no_op": False},
    },
    {
        "attention": {"n_heads_in_group": None, "no_op": True},
        "ffn": {"ffn_mult": 6.5, "no_op": False},
    },
]

SAMPLES: dict[str, Sample] = {
    "llama": Sample(build_config(), LLAMA, 4 * FULL),
    "multi-head": Sample(
        drop_keys(build_config(), "num_key_value_heads", "head_dim"),
        EMBEDDINGS + 4 * (4 * 64 * 64 + MLP),
        16 * FULL,
    ),
    "mistral": Sample(build_config("mistral", sliding_window=256), LLAMA, 4 * 256 * TOKEN),
    "mistral3": Sample(
        {"model_type": "mistral3", "text_config": build_config("mistral", sliding_window=None)},
        LLAMA,
        4 * FULL,
    ),
    "phi3": Sample(
        build_config("phi3", sliding_window=262144, tie_word_embeddings=True),
        LLAMA - 6400,
        4 * FULL,
    ),
    "qwen2": Sample(build_config("qwen2", sliding_window=16, max_window_layers=1), LLAMA, 4 * FULL),
    "qwen2-windowed": Sample(
        build_config("qwen2", sliding_window=16, use_sliding_window=True, max_window_layers=1),
        LLAMA,
        FULL + 3 * 16 * TOKEN,
    ),
    "gemma2": Sample(
        build_config("gemma2", sliding_window=16), LLAMA - 6400, 2 * FULL + 2 * 16 * TOKEN
    ),
    "chatglm": Sample(
        {"model_type": "chatglm", "hidden_size": 64, "padded_vocab_size": 100, "num_layers": 4}
        | {
            "num_attention_heads": 8,
            "multi_query_group_num": 2,
            "kv_channels": 8,
            "ffn_hidden_size": 128,
        },
        LLAMA,
        4 * FULL,
    ),
    "mixtral": Sample(
        build_config("mixtral", num_local_experts=8, num_experts_per_tok=2),
        EMBEDDINGS + 4 * (GQA + count_moe_parameters(8, 128)),
        4 * FULL,
    ),
    "qwen2_moe": Sample(
        build_config("qwen2_moe", num_experts=8, num_experts_per_tok=2, moe_intermediate_size=16)
        | {
            "shared_expert_intermediate_size": 48,
            "decoder_sparse_step": 2,
            "mlp_only_layers": [3],
        },
        EMBEDDINGS + 4 * GQA + 3 * MLP + count_moe_parameters(8, 16, 48),
        4 * FULL,
    ),
    "glm4_moe": Sample(
        build_config("glm4_moe", **ROUTED_AFTER_ONE, num_nextn_predict_layers=1),
        EMBEDDINGS + 4 * GQA + ONE_DENSE_THREE_ROUTED,
        4 * FULL,
    ),
    "bailing_moe": Sample(
        build_config("bailing_moe", num_experts=8, num_experts_per_tok=2, moe_intermediate_size=16)
        | {
            "num_shared_experts": 2,
            "moe_shared_expert_intermediate_size": 24,
        },
        EMBEDDINGS + 4 * (GQA + count_moe_parameters(8, 16, 48)),
        4 * FULL,
    ),
    "gpt_oss": Sample(
        build_config("gpt_oss", num_local_experts=8, experts_per_token=2, sliding_window=16)
        | {"layer_types": ["sliding_attention", "full_attention"] * 2},
        EMBEDDINGS + 4 * (GQA + count_moe_parameters(8, 128)),
        2 * FULL + 2 * 16 * TOKEN,
    ),
    "deepseek_v2": Sample(
        build_config("deepseek_v2", **(LATENT | {"q_lora_rank": None}), **ROUTED_AFTER_ONE),
        EMBEDDINGS + 4 * (64 * 8 * 12 + LATENT_KV) + ONE_DENSE_THREE_ROUTED,
        4 * MLA_CACHE,
    ),
    "deepseek_v3": Sample(
        build_config("deepseek_v3", **LATENT, **ROUTED_AFTER_ONE, num_nextn_predict_layers=1),
        EMBEDDINGS + 4 * MLA + ONE_DENSE_THREE_ROUTED,
        4 * MLA_CACHE,
    ),
    "glm_moe_dsa": Sample(
        build_config("glm_moe_dsa", **LATENT, **ROUTED_AFTER_ONE, **INDEX_KEYS)
        | {
            "indexer_types": ["full", "shared", "shared", "shared"],
            "num_nextn_predict_layers": 1,
        },
        EMBEDDINGS + 4 * MLA + INDEX + ONE_DENSE_THREE_ROUTED,
        4 * MLA_CACHE + CONTEXT_TOKENS * 16,
    ),
    "deepseek_v4": Sample(
        build_config("deepseek_v4", **COMPRESSED_KEYS, **ROUTED, **INDEX_KEYS)
        | {
            "compress_ratios": [0, 4, 128, 128, 0],
            "hc_mult": 4,
            "num_nextn_predict_layers": 1,
        },
        EMBEDDINGS
        + 4 * (COMPRESSED + count_moe_parameters(8, 16, 16))
        + INDEX
        + 64 * 16 * (4 + 2 + 2),
        (4 * 8 + 256 + 2 * 8) * 16 * 2 + 256 * 16,
    ),
    "qwen3_next": Sample(
        build_config(
            "qwen3_next",
            **DELTA_KEYS,
            num_experts=8,
            num_experts_per_tok=2,
            moe_intermediate_size=16,
        ),
        EMBEDDINGS + 3 * DELTA + GQA + 64 * 64 + 4 * count_moe_parameters(8, 16),
        FULL,
    ),
    "qwen3_5": Sample(
        {
            "model_type": "qwen3_5",
            "tie_word_embeddings": True,
            "text_config": (
                build_config("qwen3_5_text", **DELTA_KEYS, mtp_num_hidden_layers=1)
                | {"layer_types": ["linear_attention", "full_attention"] * 2}
            ),
        },
        6400 + 2 * DELTA + 2 * (GQA + 64 * 64) + 4 * MLP,
        2 * FULL,
    ),
    "kimi_linear": Sample(
        build_config("kimi_linear", **LATENT, **ROUTED_AFTER_ONE, mla_use_output_gate=True)
        | {"linear_attn_config": {"kda_layers": [1, 2, 3], "num_heads": 4, "head_dim": 8}},
        EMBEDDINGS + 3 * (5 * 64 * 32 + 64 * 2 * 4) + MLA + 64 * 8 * 6 + ONE_DENSE_THREE_ROUTED,
        MLA_CACHE,
    ),
    "nemotron_h": Sample(
        build_config(
            "nemotron_h",
            **MAMBA_KEYS,
            **ROUTED,
            hybrid_override_pattern="M-M*E",
            moe_latent_size=32,
        )
        | {"num_nextn_predict_layers": 1, "mtp_hybrid_override_pattern": "*E"},
        EMBEDDINGS
        + 2 * MAMBA
        + 2 * 64 * 128
        + GQA
        + 64 * 8
        + 2 * 64 * 32
        + 8 * 2 * 32 * 16
        + 2 * 64 * 16,
        FULL,
    ),
    "nemotron-nas": Sample(
        build_config(
            "nemotron-nas", num_hidden_layers=2, block_configs=NAS_BLOCKS, intermediate_size=None
        ),
        EMBEDDINGS + GQA + 3 * 64 * (256 + 512),
        FULL,
    ),
    "minimax_m3": Sample(
        build_config("minimax_m3", num_local_experts=8, num_experts_per_tok=2, intermediate_size=16)
        | {
            "dense_intermediate_size": 128,
            "shared_intermediate_size": 16,
            "moe_layer_freq": [0, 1, 1, 1],
        }
        | {"sparse_attention_config": BLOCK_SPARSE_KEYS, "num_nextn_predict_layers": 1},
        EMBEDDINGS + 4 * GQA + 3 * 64 * (2 * 16 + 16 + 2) + ONE_DENSE_THREE_ROUTED,
        4 * FULL + 3 * CONTEXT_TOKENS * 16,
    ),
    "gemma4": Sample(
        build_config(
            "gemma4_text",
            sliding_window=16,
            layer_types=["sliding_attention"] * 3 + ["full_attention"],
        )
        | {"global_head_dim": 32, "num_global_key_value_heads": 1, "attention_k_eq_v": True}
        | {
            "enable_moe_block": True,
            "num_experts": 8,
            "top_k_experts": 2,
            "moe_intermediate_size": 16,
        },
        6400 + 3 * GQA + (2 * 64 * 8 * 32 + 64 * 32) + 4 * count_moe_parameters(8, 16, 128),
        3 * 16 * TOKEN + CONTEXT_TOKENS * 2 * 32 * 2,
    ),
    "llama4": Sample(
        build_config(
            "llama4_text", num_local_experts=8, num_experts_per_tok=1, intermediate_size=16
        )
        | {
            "intermediate_size_mlp": 128,
            "interleave_moe_layer_step": 2,
            "attention_chunk_size": 256,
        },
        EMBEDDINGS + 4 * GQA + 2 * MLP + 2 * count_moe_parameters(8, 16, 16),
        FULL + 3 * 256 * TOKEN,
    ),
    "mimo_v2_flash": Sample(
        build_config("mimo_v2_flash", v_head_dim=4, swa_num_key_value_heads=4, sliding_window=16)
        | {
            "hybrid_layer_pattern": [0, 1, 1, 1],
            "attention_chunk_size": 16,
        },
        EMBEDDINGS + 4 * (64 * 8 * 12 + MLP) + 64 * 12 * (2 + 3 * 4),
        (CONTEXT_TOKENS * 2 + 3 * 16 * 4) * 12 * 2,
    ),
    "step3p5": Sample(
        drop_keys(
            build_config("step3p5", num_attention_groups=2, sliding_window=16),
            "num_key_value_heads",
        )
        | {
            "layer_types": ["full_attention"] + ["sliding_attention"] * 6,
            "num_nextn_predict_layers": 3,
        }
        | {"attention_other_setting": {"num_attention_heads": 12}, "moe_layers_enum": "1,2,3"}
        | {
            "moe_num_experts": 8,
            "moe_top_k": 2,
            "moe_intermediate_size": 16,
            "share_expert_dim": 16,
        },
        EMBEDDINGS + 4 * GQA + 3 * 2 * 64 * 4 * 8 + ONE_DENSE_THREE_ROUTED,
        FULL + 3 * 16 * TOKEN,
    ),
}


def build_family_config(name: str, **keys: Any) -> Config:
    return SAMPLES[name].config | keys
