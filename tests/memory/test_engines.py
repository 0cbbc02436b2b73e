"""Each engine's memory model, against its logs and against separate arithmetic."""

import pytest

from draftwise.core.errors import DoesNotFitError
from draftwise.core.serving.memory import can_fit_context, compute_pool_bytes, compute_request_bytes
from draftwise.formats.hf_config import read_architecture
from tests.launch.launch_builders import build_scenario_and_candidate, parse_flags
from tests.request_builders import (
    CONFIG,
    LLAMA_70B,
    build_drafter,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

GIB = 2**30
QWEN = "Qwen/Qwen3-8B"
KIMI = "moonshotai/Kimi-K2.5"
LOOKUP = [{"method": "ngram", "draft_lengths": [1]}]


def build_replica(engine="vllm", **fields):
    return build_scenario_and_candidate(engine, "ngram", **fields)[0].replica


def get_pool_gib(model=QWEN, **fields):
    return get_recommendation(model, drafters=LOOKUP, **fields).baseline.kv_cache_gib


def test_documented_pool_example():
    peak_gib, graphs_gib = 3.8 * 1024 * 151_936 * 4 / GIB, 36 * 23 / 1024
    expected = 0.92 * 79.18 - 15.27 - 0.2 - peak_gib - graphs_gib
    assert get_pool_gib(engine_version="0.20.0") == pytest.approx(expected, abs=0.01)
    assert expected == pytest.approx(54.36, abs=0.01)


@pytest.mark.parametrize(("version", "fraction"), [("0.19.1", 0.9), ("0.33", 0.92), ("0.34", 1)])
def test_vllm_default_fraction_by_version(version, fraction):
    default = get_pool_gib(engine_version=version)
    assert default == get_pool_gib(engine_version=version, memory_fraction=fraction)
    assert default > get_pool_gib(engine_version=version, memory_fraction=0.89)


def test_vllm_margin_applies_only_at_high_fraction():
    assert get_pool_gib(memory_fraction=0.9) == get_pool_gib(
        memory_fraction=0.9, engine_version="0.33"
    )
    margin_gib = 0.75 * 3.8 * 1024 * 151_936 * 4 / GIB
    unguarded_gib = get_pool_gib(memory_fraction=1, engine_version="0.33")
    assert get_pool_gib() == pytest.approx(unguarded_gib - 0.5 - margin_gib)


def test_fraction_base_in_sglang_and_trtllm():
    sglang = [get_pool_gib(engine="sglang", memory_fraction=fraction) for fraction in (0.4, 0.8)]
    trtllm = [get_pool_gib(engine="trtllm", memory_fraction=fraction) for fraction in (0.4, 0.8)]
    assert sglang[1] - sglang[0] == pytest.approx(0.4 * (79.18 - 0.5), abs=0.01)
    assert trtllm[1] == pytest.approx(2 * trtllm[0])


def test_sglang_charges_head_to_pool_from_0_5_14():
    fields = {"engine": "sglang", "memory_fraction": 0.8, "drafters": [build_drafter()]}
    old, new = (
        get_recommendation(engine_version=version, **fields) for version in ("0.5.13", "0.5.14")
    )
    assert get_curve(old)[3].max_concurrency == old.baseline.max_concurrency
    taken_bytes = new.candidates[0].weight_bytes + 128_256 * 4096 * 2
    taken_gib = new.baseline.kv_cache_gib - get_curve(new)[3].kv_cache_gib
    assert taken_gib == pytest.approx(taken_bytes / GIB)


def test_old_sglang_fraction_is_lowered_for_draft_model():
    external = build_drafter("external", model="Qwen/Qwen3-0.6B", rate=0.95)
    answer = get_recommendation(
        "Qwen/Qwen3-14B", engine="sglang", engine_version="0.5.9", drafters=[external]
    )
    fraction = float(parse_flags(answer.launch.command)["--mem-fraction-static"])
    target_gib = fraction * 78.68 - 27.52
    both_gib = target_gib * (40 + 28) / 40
    assert answer.recommendation.kv_cache_gib == pytest.approx(both_gib, abs=0.2)
    assert 27.52 + 1.11 + both_gib < 78.68


def test_sglang_fraction_is_set_only_for_heavy_load():
    fields = {"engine": "sglang", "tensor_parallel": 2, "weight_dtype": "fp8"}
    light, heavy = (get_recommendation(LLAMA_70B, concurrency=load, **fields) for load in (1, 1000))
    assert "--mem-fraction-static" not in light.launch.command
    fraction = float(parse_flags(heavy.launch.command)["--mem-fraction-static"])
    assert fraction == pytest.approx(1 - 10 / 79.6, abs=0.002)
    assert "memory_setting_needed" in get_warning_codes(heavy) - get_warning_codes(light)
    assert heavy.baseline.kv_cache_gib == get_pool_gib(
        LLAMA_70B, memory_fraction=fraction, **fields
    )


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"memory_fraction": 0.999, "engine_version": "0.19"}, "memory_fraction_too_high"),
        ({"memory_fraction": 0.99, "engine": "sglang"}, "memory_fraction_too_high"),
        ({"kv_cache_gib": 55, "memory_fraction": 0.5}, "logged_cache_larger"),
    ],
)
def test_inconsistent_memory_setting_warns(fields, code):
    assert code in get_warning_codes(get_recommendation(**fields)) - get_warning_codes(
        get_recommendation(**fields | {"memory_fraction": 0.9})
    )


@pytest.mark.parametrize("setting", [{"memory_fraction": 0.15}, {"kv_cache_gib": 0.1}])
def test_too_small_pool_error_names_field(setting):
    with pytest.raises(
        DoesNotFitError, match=rf"{next(iter(setting))} leaves .* needs 0\.19"
    ) as raised:
        get_recommendation(tensor_parallel=1, **setting)
    assert raised.value.field == f"deployment.{next(iter(setting))}"


def test_logged_pool_does_not_bypass_weight_check():
    with pytest.raises(DoesNotFitError, match="weights need 141 GB"):
        get_recommendation(LLAMA_70B, tensor_parallel=1, kv_cache_gib=10)


@pytest.mark.parametrize(
    ("model", "gpus", "logged_gib"),
    [("openai/gpt-oss-120b", 1, 66.14), ("meta-llama/Llama-4-Scout-17B-16E-Instruct", 4, 53.12)],
)
def test_weight_bytes_match_logs(model, gpus, logged_gib):
    loaded = build_replica(model=model, gpu="h200-sxm", tensor_parallel=gpus).memory
    assert loaded.weight_bytes / GIB == pytest.approx(logged_gib, rel=0.01)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_kimi_does_not_fit_four_h200s(engine):
    assert build_replica(engine, model=KIMI, gpu="h200-sxm").parallelism.gpus == 8
    with pytest.raises(DoesNotFitError, match=r"weights need (59|60)\d GB"):
        get_recommendation(KIMI, "h200-sxm", engine=engine, tensor_parallel=4)


def test_config_sets_tower_parameters_and_int4_group_size():
    tower = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096}
    awq = {"quant_method": "awq", "bits": 4, "group_size": 32}
    model = read_architecture(CONFIG | {"vision_config": tower, "quantization_config": awq})
    assert (model.tower_parameters, model.int4_group_size) == (12 * 24 * 1024**2, 32)
    usual = read_architecture(CONFIG | {"quantization_config": awq | {"group_size": 128}})
    assert (usual.tower_parameters, usual.int4_group_size) == (
        0,
        None,
    )  # None is the default of 128.


@pytest.mark.parametrize(("gpu", "latent_bytes"), [("h200-sxm", 656), ("b200", 576)])
def test_sparse_latent_cache_layout_by_gpu(gpu, latent_bytes):
    glm = build_replica(model="zai-org/GLM-5.1-FP8", gpu=gpu, tensor_parallel=8, kv_dtype="fp8")
    assert compute_request_bytes(glm, 4096) == 4096 * 78 * (latent_bytes + 132)


def test_sliding_window_cache_size_by_engine():
    vllm, sglang = (
        build_replica(engine, model="openai/gpt-oss-20b") for engine in ("vllm", "sglang")
    )
    assert compute_request_bytes(vllm, 8192) == 12 * 2048 * (8192 + 128)
    assert compute_request_bytes(sglang, 8192) == pytest.approx(12 * 2048 * 8192 * 1.8)


def test_vllm_admission_includes_in_flight_window_tokens():
    """It logged a concurrency of 93.59 at this limit, with a pool of 57.22 GiB."""
    fields = {"model": "openai/gpt-oss-120b", "gpu": "h200-sxm", "engine_version": "0.22"}
    need_gib = 57.22 / 93.59
    pools = [build_replica(kv_cache_gib=share * need_gib, **fields) for share in (0.98, 1.02)]
    assert [can_fit_context(replica, 9472) for replica in pools] == [False, True]


def test_unknown_head_shape_widens_interval():
    config = {"architectures": ["LlamaForCausalLMEagle3"], "num_hidden_layers": 1}
    config |= {"hidden_size": 7168, "intermediate_size": 18432, "draft_vocab_size": 32000}
    config |= {"num_attention_heads": 56, "num_key_value_heads": 8, "head_dim": 128}
    fields = {"tensor_parallel": 8, "concurrency": 16, "input_tokens": 16000}
    unknown, typical = (
        get_recommendation(
            KIMI,
            "h200-sxm",
            drafters=[build_drafter(checkpoint="org/head", rate=0.7, **shape)],
            **fields,
        )
        for shape in ({}, {"hf_config": config})
    )
    assert "drafter_shape_unknown" in get_warning_codes(unknown) - get_warning_codes(typical)
    wide, narrow = get_curve(unknown)[3], get_curve(typical)[3]
    assert wide.speedup == pytest.approx(narrow.speedup, rel=0.01)
    assert wide.speedup_interval[0] < 0.995 * narrow.speedup_interval[0]
    token_bytes = 61 * 576 * 2 + 64 // 8 * 2 * 128 * 2
    assert wide.max_concurrency == wide.kv_cache_gib * GIB // (16512 * token_bytes)


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_prediction_and_command_have_same_pool(engine):
    scenario, candidate = build_scenario_and_candidate(engine, "dflash")
    (curve_alone,) = scenario.rank([1])[0].curves
    for_command = compute_pool_bytes(scenario.replica, candidate.drafter, candidate.draft_lengths)
    assert abs(curve_alone.points.pool_bytes - for_command).max() < 1


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_does_not_fit_error_reports_usable_memory(engine):
    with pytest.raises(DoesNotFitError, match=r"1 × l40s leave (3\d|4[0-7]) GB"):
        get_recommendation(KIMI, "l40s", engine=engine, tensor_parallel=1)


def test_does_not_fit_error_names_explicit_fraction():
    with pytest.raises(DoesNotFitError, match="memory_fraction"):
        get_recommendation(LLAMA_70B, tensor_parallel=1, memory_fraction=0.3)


def test_default_tp_size_holds_explicit_context_limit():
    """The weights and a request of 131,072 tokens take 16 GB each, and the card has 24."""
    assert get_recommendation(gpu="rtx-4090").deployment.tensor_parallel == 1
    answer = get_recommendation(gpu="rtx-4090", max_context_tokens=131072)
    assert answer.deployment.tensor_parallel == 2
    assert "--max-model-len 131072" in answer.launch.shell


def test_context_limit_above_model_limit_warns():
    answer = get_recommendation(input_tokens=100_000, max_context_tokens=200_000)
    assert "launch_context_limit" in {warning.code for warning in answer.warnings}


@pytest.mark.parametrize(
    ("model", "published_gb"),
    [("moonshotai/Kimi-K2.7-Code", 595), ("poolside/Laguna-S-2.1-INT4", 72)],
)
def test_quantized_weight_bytes_match_published_size(model, published_gb):
    loaded = build_replica(model=model, gpu="b200", tensor_parallel=4).memory
    assert 4 * loaded.weight_bytes / 1e9 == pytest.approx(published_gb, rel=0.03)
