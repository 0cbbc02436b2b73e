import pytest

from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Attention, LatentAttention, Recurrent
from draftwise.formats.hf_config import read_architecture
from tests.models.samples import (
    EMBEDDINGS,
    GQA,
    MLP,
    SAMPLES,
    build_config,
    build_family_config,
    compute_cache_bytes,
    count_moe_parameters,
    drop_keys,
)


@pytest.mark.parametrize("name", SAMPLES)
def test_parameter_count_and_cache_bytes(name: str) -> None:
    architecture = read_architecture(SAMPLES[name].config)
    assert architecture.total_parameters == SAMPLES[name].parameters
    assert compute_cache_bytes(architecture) == SAMPLES[name].cache_bytes


def test_active_parameters_count_only_routed_experts() -> None:
    per_layer = GQA + 64 * 8 + 2 * 3 * 64 * 128
    assert (
        read_architecture(build_family_config("mixtral")).active_parameters
        == EMBEDDINGS + 4 * per_layer
    )


def test_gemma3_text_config_uses_type_defaults() -> None:
    text = {
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
        "sliding_window": 1024,
    }
    architecture = read_architecture({"model_type": "gemma3", "text_config": text})
    assert architecture.total_parameters == pytest.approx(3.88e9, rel=0.002)
    assert compute_cache_bytes(architecture, 4096) == (5 * 4096 + 29 * 1024) * 2 * 4 * 256 * 2


def test_mistral_has_sliding_window_unless_null() -> None:
    windowed, plain = (
        read_architecture(build_config("mistral")),
        read_architecture(build_config("mistral", sliding_window=None)),
    )
    assert compute_cache_bytes(plain, 8192) == 2 * compute_cache_bytes(windowed, 8192)


def test_multimodal_wrapper_does_not_change_architecture() -> None:
    wrapped = read_architecture({"model_type": "internvl_chat", "llm_config": build_config()})
    bare = read_architecture(build_config())
    assert wrapped.model_copy(update={"packaging": bare.packaging}) == bare


def test_per_layer_config_matches_hub_keys() -> None:
    overrides = {"3": {"head_dim": 32, "num_key_value_heads": 1}}
    saved = drop_keys(
        build_family_config("gemma4", per_layer_config=overrides),
        "global_head_dim",
        "num_global_key_value_heads",
    )
    assert read_architecture(saved) == read_architecture(build_family_config("gemma4"))


def test_index_topk_freq_matches_indexer_types() -> None:
    listed = build_family_config("glm_moe_dsa", indexer_types=["full", "full", "shared", "full"])
    periodic = drop_keys(listed, "indexer_types") | {"index_topk_freq": 2}
    assert read_architecture(periodic) == read_architecture(listed)


def test_yarn_extends_max_context() -> None:
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}
    assert read_architecture(build_config(rope_scaling=yarn)).max_context_tokens == 32768


def test_recurrent_state_dtype_follows_config() -> None:
    def get_state_bytes(**keys: str) -> float:
        layer = read_architecture(build_family_config("nemotron_h", **keys)).layers[0]
        assert isinstance(layer, Recurrent)
        return layer.compute_state_bytes(1)

    assert get_state_bytes() - get_state_bytes(mamba_ssm_cache_dtype="float16") == 16 * 8 * 16 * 2


def list_mtp_layer_kinds(architecture: Architecture) -> list[str]:
    return [layer.kind for layer in architecture.mtp.layers] if architecture.mtp else []


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("llama", []),
        ("glm4_moe", ["attention", "moe"]),
        ("deepseek_v3", ["latent_attention", "moe"]),
        ("deepseek_v4", ["compressed_attention", "moe"]),
        ("qwen3_5", ["attention", "mlp"]),
        ("qwen3_next", ["attention", "moe"]),
        ("nemotron_h", ["attention", "moe"]),
        ("step3p5", ["attention", "mlp"]),
        ("minimax_m3", []),
    ],
)
def test_mtp_head_layer_kinds(name: str, kinds: list[str]) -> None:
    assert list_mtp_layer_kinds(read_architecture(build_family_config(name))) == kinds


def test_undeclared_mtp_head_is_assumed_unless_count_is_zero() -> None:
    assumed = read_architecture(build_family_config("qwen3_next"))
    assert (assumed.mtp.modules, len(assumed.approximations)) == (1, 1)
    disabled = read_architecture(build_family_config("qwen3_next", num_nextn_predict_layers=0))
    assert (disabled.mtp, disabled.approximations) == (None, ())


def test_builtin_dspark_drafter_replaces_mtp_head() -> None:
    assert (
        read_architecture(build_family_config("deepseek_v4", dspark_target_layer_ids=[1, 2])).mtp
        is None
    )


def test_mtp_module_has_indexer_when_last_layer_shares_one() -> None:
    head = read_architecture(build_family_config("glm_moe_dsa")).mtp
    assert head is not None
    assert isinstance(layer := head.layers[0], LatentAttention)
    assert layer.sparse is not None
    assert layer.sparse.index_heads == 2


def test_step3p5_mtp_modules_have_sliding_window() -> None:
    head = read_architecture(build_family_config("step3p5")).mtp
    assert head is not None
    assert isinstance(layer := head.layers[0], Attention)
    assert (head.modules, layer.window_tokens, layer.query_heads) == (3, 16, 12)


def test_compressed_attention_uses_fp8_kv_cache() -> None:
    architecture = read_architecture(build_family_config("deepseek_v4"))
    assert (architecture.kv_dtype, architecture.residual_streams) == ("fp8", 4)


@pytest.mark.parametrize(
    ("config", "keyword"),
    [
        (build_family_config("llama4"), "Chunked"),
        (build_family_config("kimi_linear"), "delta attention"),
        (build_family_config("kimi_linear", attn_res_block_size=2), "residuals"),
        (build_family_config("deepseek_v4", num_hash_layers=1), "hash"),
        (build_family_config("minimax_m3"), "blocks of keys"),
        (build_config("new_model", rope_theta=1e6, rms_norm_eps=1e-6, note="text"), "new_model"),
    ],
)
def test_approximation_is_reported(config: dict[str, object], keyword: str) -> None:
    assert any(
        keyword in approximation for approximation in read_architecture(config).approximations
    )


def test_unused_keys_accept_any_value() -> None:
    noisy = build_config(
        time_step_limit=[0.0, float("inf")], rope_theta=float("nan"), anything={"a": [None]}
    )
    assert read_architecture(noisy) == read_architecture(build_config())


@pytest.mark.parametrize(
    ("vision_config", "expected"),
    [
        ({"depth": 2, "hidden_size": 16, "intermediate_size": 48}, 2 * (4 * 16 * 16 + 2 * 16 * 48)),
        ({"depth": "2"}, 27 * (4 * 1152 * 1152 + 2 * 1152 * 4304)),
        (None, 0),
    ],
)
def test_vision_tower_parameter_count(vision_config, expected):
    config = {"text_config": build_config(), "vision_config": vision_config}
    assert read_architecture(config).tower_parameters == expected


def test_explicit_layer_type_lists_match_implicit_layout():
    listed = drop_keys(build_family_config("deepseek_v3"), "first_k_dense_replace") | {
        "layer_types": ["full_attention"] * 4,
        "mlp_layer_types": ["dense", "sparse", "sparse", "sparse"],
    }
    assert read_architecture(listed) == read_architecture(build_family_config("deepseek_v3"))


def test_gemma4_without_moe_block_has_dense_mlps():
    architecture = read_architecture(build_family_config("gemma4", enable_moe_block=False))
    expected = SAMPLES["gemma4"].parameters - 4 * count_moe_parameters(8, 16, 128) + 4 * MLP
    assert architecture.total_parameters == expected
