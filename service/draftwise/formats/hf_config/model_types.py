"""The defaults that each `model_type` implies. The values are those of transformers 5.27."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple


class ModelType(NamedTuple):
    defaults: Mapping[str, Any] = {}
    """The values that transformers gives absent keys, where published configs rely on them."""
    sizes: Mapping[str, Any] = {}
    """The sizes of the type's default model. A config that needs one may be truncated."""
    gated: bool = True
    """Feed-forward blocks have three matrices rather than two."""
    mtp: Literal["declared", "undeclared", "unpublished"] = "declared"
    """Checkpoints may ship a head that the config omits, or omit one that it declares."""
    dense_mtp: bool = False
    """The MTP head has a dense MLP, although the last layer is MoE."""


def _build_sizes(
    hidden: int, layers: int, heads: int, width: int, vocabulary: int
) -> dict[str, int]:
    return {
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "intermediate_size": width,
        "vocab_size": vocabulary,
    }


def _build_expert_sizes(count: int, per_token: int, width: int | None = None) -> dict[str, int]:
    sizes = {"num_experts": count, "num_experts_per_tok": per_token}
    return sizes | ({"moe_intermediate_size": width} if width else {})


_TIED = {"tie_word_embeddings": True}
_GATED_OUTPUT = {"attn_output_gate": True}
_HEADS_OF_128 = {"head_dim": 128}
_WINDOW_3_IN_4 = {"sliding_window": 4096, "sliding_window_pattern": 4}
_QWEN = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}
_QWEN_HYBRID = _GATED_OUTPUT | {"head_dim": 256, "full_attention_interval": 4}
_GEMMA = _TIED | {
    "head_dim": 256,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "sliding_window": 4096,
}
_GEMMA_3 = _GEMMA | {
    "vocab_size": 262208,
    "max_position_embeddings": 131072,
    "sliding_window_pattern": 6,
}
_GEMMA_4 = _GEMMA_3 | {"vocab_size": 262144, "sliding_window": 512, "global_head_dim": 512}
_LLAMA_4 = _HEADS_OF_128 | {"intermediate_size_mlp": 16384, "attention_chunk_size": 8192}
_FALCON_H1 = {"num_key_value_heads": 8, "mamba_d_ssm": 1024, "ssm_out_multiplier": 1.0}
_MINICPM_3 = _TIED | {"kv_lora_rank": 256, "qk_nope_head_dim": 64, "qk_rope_head_dim": 32}
_MUSE = _GATED_OUTPUT | {"sliding_window": 2048, "sliding_window_pattern": 4}

_LLAMA = ModelType(sizes=_build_sizes(4096, 32, 32, 11008, 32000))
_MISTRAL_SIZES = _build_sizes(4096, 32, 32, 14336, 32000)
_MISTRAL = ModelType({"num_key_value_heads": 8, "sliding_window": 4096}, _MISTRAL_SIZES)
_QWEN_SIZES = _build_sizes(4096, 32, 32, 22016, 151936)
_QWEN_VL = ModelType(_QWEN, _build_sizes(8192, 80, 64, 29568, 152064))
_GEMMA_SIZES = _build_sizes(2304, 26, 8, 9216, 256000)
_GLM = ModelType(_HEADS_OF_128, _build_sizes(4096, 40, 32, 13696, 151552))
_COHERE_SIZES = _build_sizes(8192, 40, 64, 22528, 256000)
_OLMO_SIZES = _build_sizes(4096, 32, 32, 11008, 50304)

# Model types that need no defaults.
_TYPES_WITHOUT_DEFAULTS = """
    bailing_moe bamba chatglm deepseek_ref deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 glm4_moe
    glm4_moe_lite glm4v glm4v_moe glm_moe_dsa gpt_oss granitemoe granitemoehybrid granitemoeshared
    hunyuan_v1_dense hunyuan_v1_moe inkling internlm2 internlm3 kimi_k2 kimi_linear mellum mimo
    ministral mistral4 nemotron-nas nemotron_nas olmoe phi4_multimodal phi4mm phimoe qwen3_vl_moe
    step3p5 step3p7
"""

MODEL_TYPES: dict[str, ModelType] = dict.fromkeys(_TYPES_WITHOUT_DEFAULTS.split(), ModelType()) | {
    "afmoe": ModelType(_GATED_OUTPUT | _HEADS_OF_128),
    "cohere": ModelType(_TIED, _COHERE_SIZES),
    "cohere2": ModelType(_TIED | _WINDOW_3_IN_4, _COHERE_SIZES),
    "ernie4_5": ModelType(_TIED | _HEADS_OF_128),
    "ernie4_5_moe": ModelType(_TIED | {"moe_layer_start_index": 1}, dense_mtp=True),
    "exaone4": ModelType(_WINDOW_3_IN_4, _build_sizes(4096, 32, 32, 16384, 102400)),
    "falcon_h1": ModelType(_FALCON_H1),
    "gemma": ModelType(_TIED | {"head_dim": 256}, _build_sizes(3072, 28, 16, 24576, 256000)),
    "gemma2": ModelType(_GEMMA | {"vocab_size": 256000, "sliding_window_pattern": 2}, _GEMMA_SIZES),
    "gemma3": ModelType(_GEMMA_3, _GEMMA_SIZES),
    "gemma4": ModelType(_GEMMA_4),
    "gemma4_unified": ModelType(_GEMMA_4 | {"sliding_window": 1024}),
    "glm": _GLM,
    "glm4": _GLM,
    "granite": _LLAMA,
    "hy_v3": ModelType(_HEADS_OF_128 | {"first_k_dense_replace": 1}),
    "laguna": ModelType(_HEADS_OF_128 | {"mlp_only_layers": [0]}),
    "lfm2": ModelType(_TIED | {"conv_L_cache": 3, "block_auto_adjust_ff_dim": True}),
    "lfm2_moe": ModelType(_TIED | {"conv_L_cache": 3, "num_dense_layers": 2}),
    "llama": _LLAMA,
    "llama4": ModelType(_LLAMA_4, _build_sizes(5120, 48, 40, 8192, 202048)),
    "llava": _LLAMA,
    "llava_llama": _LLAMA,
    "llava_next": _LLAMA,
    "mimo_v2": ModelType(mtp="undeclared"),
    "mimo_v2_flash": ModelType(mtp="undeclared"),
    "minicpm3": ModelType(_MINICPM_3, _build_sizes(2560, 62, 40, 6400, 73448)),
    "minimax_m2": ModelType(mtp="unpublished"),
    "minimax_m3": ModelType(mtp="unpublished"),
    "minimax_m3_vl": ModelType(mtp="unpublished"),
    "ministral3": ModelType(_HEADS_OF_128, _build_sizes(4096, 34, 32, 14336, 131072)),
    "mistral": _MISTRAL,
    "mixtral": ModelType({"num_key_value_heads": 8}, _MISTRAL_SIZES | _build_expert_sizes(8, 2)),
    "muse_glimmer": ModelType(_MUSE | _HEADS_OF_128),
    "muse_spark": ModelType(_MUSE | {"head_dim": 64}),
    "nemotron": ModelType(gated=False),
    "nemotron_h": ModelType(gated=False),
    "olmo2": ModelType(sizes=_OLMO_SIZES),
    "olmo3": ModelType(_WINDOW_3_IN_4, _OLMO_SIZES),
    "phi3": ModelType(sizes=_build_sizes(3072, 32, 32, 8192, 32064)),
    "qwen2": ModelType(_QWEN, _QWEN_SIZES),
    "qwen2_5_vl": _QWEN_VL,
    "qwen2_moe": ModelType(
        _QWEN | {"shared_expert_intermediate_size": 5632},
        _build_sizes(2048, 24, 16, 5632, 151936) | _build_expert_sizes(60, 4, 1408),
    ),
    "qwen2_vl": _QWEN_VL,
    "qwen3": ModelType(_QWEN | _HEADS_OF_128, _QWEN_SIZES),
    "qwen3_5": ModelType(_QWEN_HYBRID),
    "qwen3_5_moe": ModelType(_QWEN_HYBRID),
    "qwen3_moe": ModelType(
        {"use_sliding_window": False, "num_key_value_heads": 4},
        _build_sizes(2048, 24, 32, 6144, 151936) | _build_expert_sizes(128, 8, 768),
    ),
    "qwen3_next": ModelType(_QWEN_HYBRID, mtp="undeclared"),
    "qwen3_vl": ModelType(_HEADS_OF_128, _QWEN_SIZES),
    "seed_oss": ModelType(_HEADS_OF_128, _build_sizes(4096, 64, 80, 27648, 155136)),
    "smollm3": ModelType(_TIED | {"use_sliding_window": False}),
    "starcoder2": ModelType(_TIED, gated=False),
}
