"""An unsupported drafter or deployment is predicted but not selected, and has a remedy."""

import pytest

from draftwise.advisor.sweep.answer import sweep
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.model.packaging import Packaging
from draftwise.formats.draft_config import read_draft_config
from draftwise.formats.hf_config import read_architecture
from draftwise.schema.sweep import SweepRequest
from tests.launch.launch_builders import (
    ENGINES,
    build_launch,
    build_named_model,
    get_schedule_error,
    parse_flags,
)
from tests.request_builders import (
    CONFIG,
    LLAMA_70B,
    build_dense_model,
    build_request,
    get_recommendation,
    get_warning_codes,
)

QWEN_8B, QWEN_32B = "Qwen/Qwen3-8B", "Qwen/Qwen3-32B"
QWEN_FP8 = {"model": "Qwen/Qwen3-235B-A22B-FP8", "concurrency": 64, "input_tokens": 8000}
V4 = {"model": "deepseek-ai/DeepSeek-V4-Flash", "gpu": "b200"}
NVFP4_QWEN = {"model": "nvidia/Qwen3.6-27B-NVFP4", "gpu": "b200", "kv_dtype": "fp8"}
WIDE_GLM = {"model": "zai-org/GLM-5.2-FP8", "gpu": "h200"} | dict.fromkeys(
    ("tensor_parallel", "expert_parallel", "attention_data_parallel"), 32
)
NEMOTRON = "nvidia/Llama-3_3-Nemotron-Super-49B-v1"
HEAD = {"hidden_size": 4096, "num_hidden_layers": 1, "num_attention_heads": 32}


def get_message(answer, code):
    return next(warning.message for warning in answer.warnings if warning.code == code)


def test_sglang_skips_speculators_format_head():
    answers = {engine: get_recommendation(QWEN_32B, engine=engine) for engine in ("vllm", "sglang")}
    red_hat = {
        engine: next(
            candidate
            for candidate in answer.candidates
            if "RedHatAI" in (candidate.checkpoint or "")
        )
        for engine, answer in answers.items()
    }
    assert red_hat["vllm"].available
    assert not red_hat["sglang"].available
    assert "speculators format" in red_hat["sglang"].reason
    assert answers["sglang"].recommendation.speedup > 1
    assert "RedHatAI" not in answers["sglang"].launch.shell


def test_explicit_unloadable_head_warns_with_alternatives():
    forced = {"method": "eagle3", "checkpoint": "RedHatAI/Qwen3-32B-speculator.eagle3"}
    answer = get_recommendation(QWEN_32B, engine="sglang", drafters=[forced])
    assert answer.recommendation.method == "none"
    assert max(point.speedup for point in answer.candidates[0].curve) > 1.2
    assert "AngelSlim/Qwen3-32B_eagle3" in get_message(answer, "drafter_not_loaded")
    assert "vLLM" in get_message(answer, "drafter_not_loaded")


@pytest.mark.parametrize(
    ("checkpoint", "loaded_by"),
    [
        ("RedHatAI/Qwen3-8B-speculator.eagle3", {"vllm"}),
        ("RedHatAI/Qwen3-8B-speculator.dflash", {"vllm"}),
        ("RedHatAI/Kimi-K3-speculator.dspark", {"vllm", "sglang", "trtllm"}),
        ("RedHatAI/Qwen3.6-35B-A3B-speculator.dspark", {"vllm", "trtllm"}),
        ("deepseek-ai/dflash_qwen3_8b_block7", set()),
        ("deepseek-ai/eagle3_qwen3_8b_ttt7", set()),
        ("deepseek-ai/dspark_qwen3_8b_block7", {"vllm", "sglang", "trtllm"}),
        ("deepseek-ai/dspark_gemma4_12b_block7", {"vllm"}),
        ("yuhuili/EAGLE3-LLaMA3.1-Instruct-8B", {"vllm", "trtllm"}),
        ("yuhuili/EAGLE-LLaMA3.1-Instruct-8B", {"vllm"}),
        ("lmsys/sglang-EAGLE-LLaMA3-Instruct-8B", {"sglang"}),
        ("z-lab/Qwen3-8B-DFlash-b16", {"vllm", "sglang", "trtllm"}),
    ],
)
def test_head_availability_by_class_and_format(checkpoint, loaded_by):
    entry = load_builtin_catalog().find_drafter(checkpoint)
    drafters = [{"method": entry.method, "checkpoint": checkpoint}]
    answers = {
        engine: get_recommendation(entry.targets[0], "b300", engine=engine, drafters=drafters)
        for engine in ENGINES
    }
    assert {engine for engine in ENGINES if answers[engine].candidates[0].available} == loaded_by


@pytest.mark.parametrize(
    ("engine", "version", "method", "fields", "reason"),
    [
        ("sglang", None, "ngram", V4, "only with MTP or DSpark"),
        ("sglang", None, "dspark", WIDE_GLM, "DeepEP"),
        ("sglang", "0.5.10", "dflash", {"model": QWEN_8B}, "from 0.5.11"),
        ("vllm", "0.14.1", "external", {"model": QWEN_32B}, "from 0.15.0"),
        ("vllm", "0.19.1", "dflash", {"model": QWEN_8B}, "from 0.20.0"),
        ("vllm", "0.26.0", "dflash", NVFP4_QWEN, "fp8 KV cache"),
        ("vllm", "0.11.0", "suffix", {}, "from 0.11.1"),
        ("trtllm", None, "mtp", {"model": "Qwen/Qwen3-Next-80B-A3B-Instruct"}, "no speculative"),
        ("trtllm", None, "suffix", {"model": "google/gemma-4-12B-it"}, "no speculative"),
        ("trtllm", None, "dspark", V4 | {"model": V4["model"] + "-DSpark"}, "model.name"),
        ("trtllm", "1.2.1", "suffix", {}, "from 1.3.0"),
    ],
)
def test_unsupported_method_is_unavailable(engine, version, method, fields, reason):
    answer = get_recommendation(
        **fields, engine=engine, engine_version=version, drafters=[{"method": method}]
    )
    assert not answer.candidates[0].available
    assert reason in answer.candidates[0].reason
    assert answer.launch.speculative_config is None


def test_vllm_block_drafter_with_fp8_cache_from_0_27():
    answer = get_recommendation(
        **NVFP4_QWEN, engine_version="0.27.0", drafters=[{"method": "dflash"}]
    )
    assert answer.launch.speculative_config["method"] == "dflash"


def test_trtllm_loads_bundled_dspark_from_directory():
    shape = load_builtin_catalog().find_model(V4["model"] + "-DSpark").architecture
    model, drafter = (
        {"name": "/v4", "architecture": shape},
        {"method": "dspark", "checkpoint": "/v4"},
    )
    assert (
        get_recommendation(model, "b200", engine="trtllm", drafters=[drafter])
        .candidates[0]
        .available
    )


@pytest.mark.parametrize(
    ("engine", "version", "model", "gpu", "reason"),
    [
        ("vllm", None, "deepseek-ai/DeepSeek-V3.2", "a100", "Hopper or Blackwell"),
        ("sglang", None, "zai-org/GLM-5", "a100", "Hopper or Blackwell"),
        ("vllm", "0.23.0", "nvidia/GLM-5-NVFP4", "rtx-pro-6000", "from 0.24.0"),
        ("vllm", "0.16.0", "Qwen/Qwen3.5-27B", "h100", "from 0.17.0"),
        ("sglang", "0.5.12", "nvidia/Qwen3-235B-A22B-NVFP4", "h200", "nvfp4"),
        ("trtllm", None, QWEN_8B, "mi300x", "NVIDIA"),
        ("trtllm", None, V4["model"], "h200", "B200"),
        ("trtllm", None, "moonshotai/Kimi-K3", "h200", "B200"),
        ("trtllm", None, "Qwen/Qwen3-32B-FP8", "a100", "fp8"),
        ("trtllm", "1.1.0", "Qwen/Qwen3-VL-8B-Instruct", "h100", "from 1.2.0"),
        *(
            ("trtllm", None, model, "h200", "would start on vLLM")
            for model in (
                "XiaomiMiMo/MiMo-7B-Base",
                "google/gemma-2-9b-it",
                "inclusionAI/Ling-flash-2.0",
                "zai-org/GLM-4.7-Flash",
                "zai-org/GLM-4-9B-0414",
                "deepseek-ai/DeepSeek-V2-Lite-Chat",
            )
        ),
    ],
)
def test_unsupported_model_has_prediction_without_command(engine, version, model, gpu, reason):
    answer = get_recommendation(
        model, gpu, engine=engine, engine_version=version, drafters=[{"method": "ngram"}]
    )
    assert answer.baseline.tpot_ms > 0
    assert answer.launch is None
    assert reason in get_message(answer, "launch_not_expressible")


@pytest.mark.parametrize("engine", ENGINES)
def test_unaligned_fp8_experts_default_to_expert_parallelism(engine):
    assert 1536 / 8 % 128 != 0
    answer = get_recommendation(**QWEN_FP8, engine=engine)
    assert (answer.deployment.tensor_parallel, answer.deployment.expert_parallel) == (8, 8)
    assert "launch_not_expressible" not in get_warning_codes(answer)
    assert get_recommendation(QWEN_FP8["model"], engine=engine).deployment.expert_parallel == 1


@pytest.mark.parametrize(
    ("version", "code"), [("0.28.0", "launch_not_expressible"), ("0.29.0", "launch_may_not_start")]
)
def test_explicit_tp_with_unaligned_fp8_experts_warns(version, code):
    answer = get_recommendation(**QWEN_FP8, tensor_parallel=8, engine_version=version)
    assert answer.deployment.expert_parallel == 1
    assert "expert-parallel size to 8" in get_message(answer, code)


def test_unaligned_dense_mlp_needs_attention_dp():
    assert 18432 / 32 % 128 != 0
    wide = {"model": "deepseek-ai/DeepSeek-R1", "gpu": "gb200", "engine": "sglang"}
    wide |= {"tensor_parallel": 32, "expert_parallel": 32}
    assert "size 16 at most" in get_message(get_recommendation(**wide), "launch_not_expressible")
    grouped = get_recommendation(**wide, attention_data_parallel=32, concurrency=64)
    assert parse_flags(grouped.launch.command)["--moe-dense-tp-size"] == "1"


def test_frontier_excludes_unsupported_tp_size():
    fields = build_request(
        QWEN_FP8["model"], engine_version="0.22.0", drafters=[{"method": "ngram"}]
    )
    vary = {"tensor_parallel": [4, 8], "concurrency": [1, 8]}
    answer = sweep(SweepRequest(**fields, vary=vary), load_builtin_catalog())
    assert [series.plan.launch is None for series in answer.series] == [False, True]
    assert {point.tensor_parallel for point in answer.frontiers[0].speculative} == {4}


def test_default_tp_size_is_independent_of_drafters():
    large = {"method": "external", "model": "meta-llama/Llama-3.1-70B"}
    lists = (None, [{"method": "ngram"}], [large])
    assert {
        get_recommendation(LLAMA_70B, "h200", drafters=drafters).deployment.tensor_parallel
        for drafters in lists
    } == {2}


def test_kimi_k25_defaults_to_eight_h200s():
    assert get_recommendation("moonshotai/Kimi-K2.5", "h200").deployment.tensor_parallel == 8


def test_sglang_refuses_schedule_for_multi_layer_mtp():
    assert get_schedule_error(
        "sglang", {"method": "mtp"}, model="XiaomiMiMo/MiMo-V2-Flash", gpu="h200"
    )


@pytest.mark.parametrize(
    ("fields", "subject"),
    [
        ({"model": build_dense_model()}, "names no class"),
        ({"model": {"hf_config": CONFIG | {"architectures": ["NewLM"]}}}, "transformers library"),
        ({"drafters": [{"method": "eagle3", "checkpoint": "org/head"}]}, "org/head"),
        ({"drafters": [{"method": "suffix"}], "engine_version": "0.22"}, "arctic-inference"),
    ],
)
def test_unknown_support_warns_with_command(fields, subject):
    answer = get_recommendation(**fields, domain="coding")
    assert answer.launch
    assert subject in get_message(answer, "launch_may_not_start")


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_known_model_and_head_have_no_launch_warning(engine):
    assert not [
        code
        for code in get_warning_codes(get_recommendation(QWEN_8B, engine=engine))
        if code.startswith("launch")
    ]


def test_head_config_determines_availability():
    config = HEAD | {"architectures": ["LlamaForCausalLMEagle3"], "draft_vocab_size": 32000}
    speculators = {"speculators_config": {"algorithm": "eagle3"}, "transformer_layer_config": HEAD}
    assert read_draft_config(speculators, "eagle3").packaging == Packaging(format="speculators")
    for pasted, loads in ((config, True), (speculators, False)):
        drafters = [{"method": "eagle3", "checkpoint": "org/head", "hf_config": pasted}]
        answer = get_recommendation(engine="sglang", drafters=drafters)
        assert answer.candidates[0].available == loads
        assert "launch_may_not_start" not in get_warning_codes(answer)


@pytest.mark.parametrize(
    ("engine", "flag"),
    [
        ("vllm", "--trust-remote-code"),
        ("sglang", "--trust-remote-code"),
        ("trtllm", "--trust_remote_code"),
    ],
)
def test_remote_code_needs_explicit_trust(engine, flag):
    untrusted, trusted = (
        get_recommendation(NEMOTRON, engine=engine, trust_remote_code=trust)
        for trust in (False, True)
    )
    assert "launch_needs_remote_code" in get_warning_codes(untrusted) - get_warning_codes(trusted)
    assert flag not in untrusted.launch.shell
    assert flag in trusted.launch.command
    assert flag in trusted.launch.baseline_command


@pytest.mark.parametrize(("model_type", "needed"), [("internlm3", True), ("phi3", False)])
def test_remote_code_needed_only_for_unregistered_model_type(model_type, needed):
    config = CONFIG | {"model_type": model_type, "auto_map": {"AutoConfig": "configuration.Own"}}
    assert read_architecture(config).packaging.remote_code == needed


def test_sglang_enables_metrics():
    assert "--enable-metrics" in set(build_launch("sglang").command) & set(
        build_launch("sglang").baseline_command
    )


@pytest.mark.parametrize("input_tokens", [1000, 4000, 12000])
def test_context_limit_warns_without_headroom(input_tokens):
    model = {"name": "acme/chat-AWQ", "base_model": "Qwen/Qwen3.6-27B"}
    answer = get_recommendation(model, "rtx-4090", input_tokens=input_tokens, output_tokens=500)
    limit = int(parse_flags(answer.launch.command)["--max-model-len"])
    assert limit >= input_tokens + 500
    assert ("launch_context_limit" in get_warning_codes(answer)) == (
        limit < 2 * (input_tokens + 500)
    )


def test_context_limit_warning_gives_cause():
    tight = get_recommendation(gpu="l4", tensor_parallel=1, input_tokens=20000, output_tokens=1000)
    assert "Memory" in get_message(tight, "launch_context_limit")
    assert "40,960" in get_message(
        get_recommendation(QWEN_8B, input_tokens=30000), "launch_context_limit"
    )


def test_long_context_warns_if_model_limit_is_unknown():
    model = build_named_model("org/model", max_context_tokens=None)
    assert "launch_may_not_start" not in get_warning_codes(
        get_recommendation(model, input_tokens=1000)
    )
    assert "context limit" in get_message(
        get_recommendation(model, input_tokens=5000), "launch_may_not_start"
    )


def test_builtin_models_have_packaging():
    assert not [
        entry.name for entry in load_builtin_catalog().models if not entry.architecture.packaging
    ]


def test_user_command_can_trust_remote_code():
    answer = get_recommendation(None, command=f"vllm serve {NEMOTRON} -tp 2 --trust-remote-code")
    assert "--trust-remote-code" in answer.launch.command
    assert "launch_needs_remote_code" not in get_warning_codes(answer)


@pytest.mark.parametrize("engine", ["vllm", "trtllm"])
def test_draft_length_fits_explicit_step_limit(engine):
    fields = {"engine": engine, "drafters": [{"method": "dflash"}]}
    assert get_recommendation(QWEN_8B, **fields).recommendation.draft_length > 6
    assert get_recommendation(QWEN_8B, max_step_tokens=8, **fields).recommendation.draft_length == 6


def test_sglang_warns_of_unaligned_prefill_chunk():
    assert "multiple of 256" in get_message(
        get_recommendation(engine="sglang", max_step_tokens=1000, **V4), "launch_may_not_start"
    )
    for fine in ({"max_step_tokens": 1024}, {"max_step_tokens": 1000, "role": "decode"}):
        assert "launch_may_not_start" not in get_warning_codes(
            get_recommendation(engine="sglang", **fine, **V4)
        )


def test_gemma_4_step_limit_holds_video_tokens():
    """An A100's default step has 2,048 tokens, and a video 2,496."""
    fields = {"model": "google/gemma-4-31B-it", "gpu": "a100", "engine_version": "0.20"}
    started = get_recommendation(role="decode", **fields).launch
    for argv in (started.command, started.baseline_command, started.prefill_command):
        assert int(argv[argv.index("--max-num-batched-tokens") + 1]) >= 2496
    assert "2,496" in get_message(
        get_recommendation(max_step_tokens=1024, **fields), "launch_may_not_start"
    )


@pytest.mark.parametrize(
    ("model", "gpu", "fine_gpu", "cause"),
    [
        ("nvidia/DeepSeek-R1-FP4", "mi355x", "b200", "NVIDIA's format"),
        ("deepseek-ai/DeepSeek-R1", "a100", "h200", "fp8 experts"),
    ],
)
def test_unsupported_weight_dtype_warns(model, gpu, fine_gpu, cause):
    assert cause in get_message(
        get_recommendation(model, gpu, engine="sglang"), "launch_may_not_start"
    )
    assert "launch_may_not_start" not in get_warning_codes(
        get_recommendation(model, fine_gpu, engine="sglang")
    )
