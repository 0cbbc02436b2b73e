"""Configs that are easy to reject without cause, or to parse as a different architecture."""

import json

import pytest

from draftwise.core.errors import InvalidInputError, UnsupportedModelError
from draftwise.formats.draft_config import read_draft_config
from draftwise.formats.hf_config import read_architecture
from tests.models.samples import (
    EMBEDDINGS,
    GQA,
    LLAMA,
    MLP,
    TOKEN,
    build_config,
    compute_cache_bytes,
    count_moe_parameters,
    drop_keys,
)
from tests.published_data import PUBLISHED_DATA

MISREAD_DIRECTORY = PUBLISHED_DATA / "misread"
TIED = EMBEDDINGS // 2
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": "auto", "mamba_d_state": 16, "mamba_n_groups": 1}
# In: gate and input of 128 each, B and C of 16 each. Two numbers for each head. Out: 128.
MAMBA_LAYER = 64 * (2 * 128 + 2 * 16 + 2 * 8 + 128)
CONVOLUTION = 4 * 64 * 64 + 64 * 2 * 8
NO_EXPERTS = {"num_local_experts": 0, "num_experts_per_tok": 0}
ROUTED = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 16}


@pytest.mark.parametrize(
    ("config", "parameters", "attention_layers"),
    [
        pytest.param(
            build_config("lfm2", layer_types=["conv"] * 3 + ["full_attention"])
            | {"intermediate_size": 180, "block_multiple_of": 32},
            TIED + 3 * CONVOLUTION + GQA + 4 * MLP,  # Two thirds of 180, rounded up to 128.
            1,
            id="short convolutions",
        ),
        pytest.param(
            build_config("lfm2_moe", full_attn_idxs=[1, 3], **ROUTED),
            TIED + 2 * (CONVOLUTION + GQA + MLP + count_moe_parameters(8, 16)),
            2,
            id="short convolutions with experts",
        ),
        pytest.param(
            build_config("granitemoehybrid", layer_types=["mamba"] * 3 + ["attention"], **MAMBA)
            | {"num_local_experts": 8, "num_experts_per_tok": 2, "shared_intermediate_size": 32},
            EMBEDDINGS + 3 * MAMBA_LAYER + GQA + 4 * count_moe_parameters(8, 128, 32),
            1,
            id="Mamba2 before experts",
        ),
        pytest.param(
            build_config("granitemoehybrid", layer_types=["attention"] * 4, **MAMBA, **NO_EXPERTS)
            | {"intermediate_size": 16, "shared_intermediate_size": 128},
            LLAMA,
            4,
            id="a hybrid with Mamba2 and experts switched off",
        ),
        pytest.param(
            build_config("bamba", attn_layer_indices=[2], **MAMBA),
            EMBEDDINGS + 3 * MAMBA_LAYER + GQA + 4 * MLP,
            1,
            id="Mamba2 before dense blocks",
        ),
        pytest.param(
            build_config("laguna", num_attention_heads_per_layer=[8, 12, 12, 12], **ROUTED),
            EMBEDDINGS + 4 * GQA + 3 * 2 * 64 * 4 * 8 + MLP + 3 * count_moe_parameters(8, 16),
            4,
            id="query heads for each layer",
        ),
        pytest.param(
            build_config(
                "hunyuan_v1_moe", num_experts=8, moe_topk=[2] * 4, num_shared_expert=[1] * 4
            )
            | {"moe_intermediate_size": [16] * 4, "use_mla": False, "kv_lora_rank": 512},
            EMBEDDINGS + 4 * (GQA + count_moe_parameters(8, 16, 16)),
            4,
            id="sizes repeated for each layer",
        ),
    ],
)
def test_hybrid_parameter_count_and_cache_bytes(config, parameters, attention_layers):
    model = read_architecture(config)
    assert (model.total_parameters, compute_cache_bytes(model, 1)) == (
        parameters,
        attention_layers * TOKEN,
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"scale_emb": 12, "dim_model_base": 256, "scale_depth": 1.4},
        {"use_flash_attn": True, "attn_implementation": "eager", "unsloth_fixed": True},
        {"layer_rope_theta": [1e4] * 4, "mm_hidden_size": 1024, "max_window_layers": 4},
        {"use_cla": False, "cla_share_factor": 2},
        {"use_mla": False, "kv_lora_rank": 512, "qk_nope_head_dim": 128},
        {"num_experts": 0, "moe_intermediate_size": 16, "moe_layer_freq": 2},
        {"use_moe": False, "num_experts": 8, "moe_intermediate_size": 16},
        {"sparse_config": {"enabled": False, "topk": 64}, "linear_attention_type": "none"},
        {"kv_lora_rank": 0, "full_attention_interval": 0, "draft_vocab_size": 0},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_incidental_or_disabled_key_is_ignored(keys):
    assert read_architecture(build_config("novel", **keys)) == read_architecture(
        build_config("novel")
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"cla_share_factor": 2},
        {"sparse_config": {"enabled": True}},
        {"multi_query": True},
        {"window_size": 256},
        {"ffn_dims": [128, 256, 128, 256]},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_structural_key_of_unknown_model_type_is_refused(keys):
    with pytest.raises(UnsupportedModelError, match=next(iter(keys))):
        read_architecture(build_config("novel", **keys))


def test_omitted_sizes_use_type_defaults():
    model = read_architecture({"model_type": "llava", "text_config": {"model_type": "llama"}})
    assert model.total_parameters == pytest.approx(6.74e9, rel=0.001)
    assert compute_cache_bytes(model, 1) == 32 * 2 * 4096 * 2
    assert "num_hidden_layers 32" in model.approximations[0]


def test_moe_without_expert_keys_uses_default_experts():
    model = read_architecture({"model_type": "mixtral", "vocab_size": 32000})
    assert model.total_parameters == pytest.approx(46.7e9, rel=0.001)


def test_minicpm3_defaults_for_embeddings_and_value_head_dim():
    model = read_architecture(drop_keys(build_config("minicpm3", kv_lora_rank=16), "head_dim"))
    assert (model.tied_embeddings, model.layers[0].value_head_dim) == (True, 64)
    assert compute_cache_bytes(model, 1) == 4 * (16 + 32) * 2


@pytest.mark.parametrize(
    ("keys", "dtype"),
    [
        ({"quantization": {"bits": 4, "group_size": 64}}, "int4"),
        ({"quantization": {"bits": 8}, "quantization_config": {"bits": 8}}, "int8"),
        ({"quantization": {"bits": 4, "mode": "mxfp4"}}, "mxfp4"),
    ],
)
def test_mlx_quantization_applies_with_or_without_wrapper(keys, dtype):
    for config in (build_config(**keys), {"text_config": build_config(), **keys}):
        model = read_architecture(config)
        assert (model.weight_dtype, model.head_dtype) == (dtype, dtype)
        assert "MLX" in model.approximations[0]


@pytest.mark.parametrize(
    "keys",
    [{"quantization": {"bits": 3}}, {"quantization_bit": 4}, {"quantize": "w8a8_dynamic"}],
)
def test_unknown_weight_format_is_refused(keys):
    with pytest.raises(UnsupportedModelError, match=next(iter(keys))):
        read_architecture(build_config(**keys))


def test_quark_global_dtype_and_glob_overrides():
    quark = {
        "quant_method": "quark",
        "global_quant_config": {"weight": {"dtype": "fp4"}},
        "layer_quant_config": {"*self_attn*": {"weight": {"dtype": "fp8_e4m3"}}},
        "exclude": ["model.layers.0.mlp.*"],
    }
    layers = read_architecture(build_config(quantization_config=quark)).layers
    assert {(layer.kind, layer.dtype, layer.count) for layer in layers} == {
        ("attention", "fp8", 4),
        ("mlp", "bf16", 1),
        ("mlp", "mxfp4", 3),
    }


@pytest.mark.parametrize(
    "keys",
    [
        {"architectures": ["PEagleDraftModel"]},
        {"speculators_model_type": "peagle"},
        {"architectures": ["LlamaForCausalLMEagle3"], "parallel_drafting": True},
        {"ptd_token_id": 99},
        {"architectures": ["MedusaModel"]},
    ],
)
def test_parallel_draft_head_is_refused(keys):
    with pytest.raises(InvalidInputError, match="does not model"):
        read_draft_config(build_config(draft_vocab_size=32, **keys), "eagle3")


@pytest.mark.published_data("misread")
def test_published_hybrid_configs_match_published_sizes():
    rows = map(json.loads, (MISREAD_DIRECTORY / "index.jsonl").read_text().splitlines())
    model_rows = [row for row in rows if row["kind"] == "model config"]
    assert model_rows
    for row in model_rows:
        assert row["expected"], row["file"]
        model = read_architecture(json.loads((MISREAD_DIRECTORY / row["file"]).read_text()))
        actual = {
            "parameters_b": pytest.approx(model.total_parameters / 1e9, rel=0.005),
            "kv_bytes_per_token": compute_cache_bytes(model, 1),
            "weight_dtype": model.weight_dtype,
        }
        assert row["expected"] == {key: actual[key] for key in row["expected"]}, row["file"]
