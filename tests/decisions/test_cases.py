"""Set-ups in which a verdict depends on limits, queueing or the current command."""

import json
import re

import pytest

from tests.decisions.answers import (
    get_recommendation,
    get_setting,
    get_simulation,
    get_sweep,
    read_input,
    with_printed_command,
)
from tests.request_builders import build_drafter, build_request, get_warning_codes

GLM = "zai-org/GLM-5-FP8"
LONG_CONTEXT = {"input_tokens": 90_000, "output_tokens": 600, "prefix_cache_hit_rate": 0.9}
SGLANG_EAGLE3 = (
    "python -m sglang.launch_server --model-path meta-llama/Llama-3.1-8B-Instruct"
    " --speculative-algorithm EAGLE3 --speculative-num-steps 2 --speculative-eagle-topk 1"
    " --speculative-num-draft-tokens 3"
    " --speculative-draft-model-path jamesliu1/sglang-EAGLE3-Llama-3.1-Instruct-8B"
)


def build_vllm_command(arguments, **speculation):
    return f"vllm serve {arguments} --speculative-config '{json.dumps(speculation)}'"


def test_simulated_verdict_holds_for_printed_command():
    request = build_request("openai/gpt-oss-120b", engine="sglang", max_draft_length=4) | {
        "trace": {"text": read_input("burst.csv")},
        "limits": {"ttft_p99_ms": 1000, "tpot_p99_ms": 62},
    }
    first = get_simulation(request)
    second = get_simulation(with_printed_command(request, first.launch))
    assert first.recommendation.meets_limits
    assert second.assessment.status == "optimal"
    assert second.current.ttft_ms == first.recommendation.ttft_ms
    assert second.current.tpot_ms == first.recommendation.tpot_ms


def test_setting_that_rejects_requests_does_not_win():
    request = build_request("Qwen/Qwen3-8B", "rtx-4090", tensor_parallel=1) | {
        "trace": {"text": read_input("long-tail.csv")},
        "limits": {"tpot_p99_ms": 20},
    }
    answer = get_simulation(request | {"drafters": [{"method": "dspark"}, {"method": "suffix"}]})
    assert {
        candidate.rejected_requests
        for candidate in answer.candidates
        if candidate.method == "dspark"
    } == {2}
    assert answer.recommendation.method != "dspark"
    assert get_simulation(request).recommendation.rejected_requests == 0


def test_limits_that_are_met_do_not_rank():
    request = build_request("deepseek-ai/DeepSeek-V3.2", "b200", tensor_parallel=8, concurrency=8)
    request["workload"] |= LONG_CONTEXT | {"total_requests": 200}
    request |= {
        "drafters": [{"method": "mtp"}],
        "limits": {"tpot_p99_ms": 400, "ttft_p99_ms": 18000},
    }
    answer = get_simulation(request)
    assert (answer.recommendation.method, answer.baseline.meets_limits) == ("mtp", True)
    assert answer.recommendation.output_tokens_per_s > 1.1 * answer.baseline.output_tokens_per_s


def test_command_slower_than_baseline_is_harmful():
    request = {"command": read_input("regressed-d15.yaml"), "gpu": "h100"}
    answer = get_recommendation(request | {"workload": {"concurrency": 128}})
    assert answer.assessment.status == "harmful"
    assert answer.current.speedup < 0.7
    assert answer.assessment.speedup_over_current == pytest.approx(
        answer.current.tpot_ms / answer.recommendation.tpot_ms
    )


def test_eagle_head_competes_by_default():
    model = "mistralai/Mistral-Medium-3.5-128B"
    command = build_vllm_command(
        f"{model} -tp 8", method="eagle", model=f"{model}-EAGLE", num_speculative_tokens=3
    )
    request = build_request(model, "h200-sxm", tensor_parallel=8, concurrency=4)
    for body in (request, request | {"command": command}):
        assert get_recommendation(body).recommendation.checkpoint == f"{model}-EAGLE"


def test_unpublished_drafter_of_command_competes_at_other_lengths():
    command = build_vllm_command(
        "Qwen/Qwen2.5-7B-Instruct", method="eagle3", model="acme/head", num_speculative_tokens=16
    )
    answer = get_recommendation({"command": command, "gpu": "h100"})
    assert answer.recommendation.checkpoint == "acme/head"
    assert answer.recommendation.draft_length < 16


def test_refused_drafter_cannot_start():
    command = build_vllm_command(
        "Qwen/Qwen3.6-27B -tp 2 --kv-cache-dtype fp8_e5m2 --max-model-len 8192",
        method="dflash",
        model="z-lab/Qwen3.6-27B-DFlash",
        num_speculative_tokens=5,
    )
    deployment = {"engine_version": "0.20.0", "weight_dtype": "int4"}
    answer = get_recommendation({"command": command, "gpu": "rtx-3090", "deployment": deployment})
    assessment = answer.assessment
    assert (assessment.status, assessment.speedup_over_current) == ("cannot_start", None)
    assert answer.current is None
    assert (
        next(candidate.reason for candidate in answer.candidates if candidate.method == "dflash")
        in assessment.reason
    )
    assert answer.recommendation.method == "mtp"


@pytest.mark.parametrize(
    "command",
    [
        'vllm serve Qwen/Qwen3-8B -sc "$SPEC"',
        "vllm serve Qwen/Qwen3-8B -sc.method medusa",
        "sglang serve Qwen/Qwen3-8B --speculative-algorithm NGRAM",
    ],
)
def test_unpriced_speculation_is_unknown(command):
    assessment = get_recommendation({"command": command, "gpu": "h100"}).assessment
    assert (assessment.status, assessment.speedup_over_current) == ("unknown", None)


def test_current_runs_under_sglang_default_request_limit():
    deployment = {"engine_version": "1.0.1"}
    request = {"gpu": "h100", "deployment": deployment, "workload": {"concurrency": 128}}
    default, explicit = (
        get_recommendation(request | {"command": SGLANG_EAGLE3 + limit})
        for limit in ("", " --max-running-requests 48")
    )
    assert not default.current.fits
    assert default.current.tpot_ms == pytest.approx(explicit.current.tpot_ms)
    assert default.current.ttft_ms == pytest.approx(explicit.current.ttft_ms)
    assert "--max-running-requests 128" in default.launch.edited


def test_current_runs_under_command_graph_limit():
    command = build_vllm_command("Qwen/Qwen3-0.6B", method="ngram", num_speculative_tokens=3)
    default, small = (
        get_recommendation(
            {"command": command + flag, "gpu": "h100", "workload": {"concurrency": 4}}
        )
        for flag in ("", " --max-cudagraph-capture-size 8")
    )
    assert small.current.verify_ms > 2 * default.current.verify_ms


def test_choice_is_stable_where_memory_fills():
    request = build_request(GLM, "b200", tensor_parallel=8, **LONG_CONTEXT)
    capacity = get_recommendation(request).recommendation.max_concurrency
    answers = [
        get_recommendation(request | {"workload": LONG_CONTEXT | {"concurrency": load}})
        for load in range(capacity - 1, capacity + 4)
    ]
    assert {answer.recommendation.method for answer in answers} == {"mtp"}
    assert {answer.recommendation.fits for answer in answers} == {True, False}
    workload = LONG_CONTEXT | {"concurrency": capacity + 1, "total_requests": 200}
    assert get_simulation(request | {"workload": workload}).recommendation.method == "mtp"


def test_speedup_rises_with_acceptance_through_saturation():
    request = build_request(
        "Inferact/Muse-Glimmer-30B-NVFP4-W4A4", "gb200", tensor_parallel=8, kv_dtype="bf16"
    )
    request["workload"] = {"input_tokens": 68, "output_tokens": 2532, "request_rate_per_s": 17.42}
    points = [
        get_recommendation(
            request | {"drafters": [build_drafter(rate=rate / 20, draft_lengths=[4])]}
        )
        .candidates[0]
        .curve[0]
        for rate in range(2, 18, 2)
    ]
    speedups = [point.speedup for point in points]
    assert speedups == sorted(speedups)
    assert {point.fits for point in points} == {True, False}


def test_attention_backend_is_searched_and_set():
    request = build_request("Qwen/Qwen3-32B-AWQ", "rtx-3090", tensor_parallel=2, concurrency=4)
    answer = get_recommendation(request)
    assert answer.deployment.attention_backend == "FLASHINFER"
    assert "--attention-backend FLASHINFER" in answer.launch.shell
    assert answer.recommendation.speedup > 1.3
    command = "vllm serve Qwen/Qwen3-32B-AWQ -tp 2"
    assert "FLASHINFER" in get_recommendation(request | {"command": command}).launch.edited


def test_alternative_is_what_its_deployment_gives():
    request = build_request(
        GLM, "h200", tensor_parallel=8, kv_dtype="fp8", concurrency=32, **LONG_CONTEXT
    )
    answer = get_recommendation(request)
    (alternative,) = answer.alternatives
    assert alternative.deployment.attention_data_parallel == 8
    assert alternative.max_concurrency > 3 * answer.baseline.max_concurrency
    followed = get_recommendation(request | {"deployment": alternative.deployment.model_dump()})
    assert get_setting(followed.recommendation) == get_setting(alternative)
    assert alternative.speedup_over_recommendation == pytest.approx(
        followed.recommendation.output_tokens_per_s / answer.recommendation.output_tokens_per_s
    )


def test_light_load_has_no_alternatives():
    assert get_recommendation(build_request(concurrency=4)).alternatives == []


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"max_requests": 4}, ["deployment.max_requests"]), ({"kv_cache_gib": 1}, [])],
)
def test_unsustained_rate_names_binding_limit(fields, expected):
    answer = get_recommendation(build_request(tensor_parallel=1, request_rate_per_s=10, **fields))
    (warning,) = (warning for warning in answer.warnings if warning.code == "rate_not_sustained")
    assert [part.key for part in warning.parts if part.kind == "field"] == expected
    raises_limit = any(
        (alternative.deployment.max_requests or 0) > 4 for alternative in answer.alternatives
    )
    assert raises_limit == bool(expected)


def test_routes_give_same_warnings():
    request = build_request("deepseek-ai/DeepSeek-V3.2", "b200", tensor_parallel=8, **LONG_CONTEXT)
    request["workload"]["request_rate_per_s"] = 0.2
    expected = get_warning_codes(get_recommendation(request))
    assert "untested_regime" in expected
    assert expected <= get_warning_codes(get_sweep(request | {"tpot_limit_ms": 100}))
    request["workload"]["total_requests"] = 50
    assert expected <= get_warning_codes(get_simulation(request))


@pytest.mark.parametrize("include", [[], ["candidates"], ["guidelines"]])
def test_include_selects_optional_parts(include):
    answer = get_recommendation(build_request(include=include))
    assert [name for name in ("candidates", "guidelines") if getattr(answer, name)] == include
    assert answer.recommendation == get_recommendation(build_request()).recommendation


def test_diagnosis_leads_with_better_draft_length(isolated_client):
    request = build_request("openai/gpt-oss-120b", tensor_parallel=2, concurrency=32)
    head = {"method": "eagle3", "checkpoint": "nvidia/gpt-oss-120b-Eagle3-long-context"}
    run = {"drafter": head, "draft_length": 12, "speculative": {"acceptance_length": 2.9}}
    diagnosis = isolated_client.post("/observations", json=request | run).json()["diagnosis"]
    best = diagnosis["recommendation"]
    assert 0 < best["draft_length"] < 12
    assert f"{best['speedup']:.2f}×" in diagnosis["summary"].partition(". ")[0]


def test_diagnosis_leads_with_running_drafter_when_another_is_recommended(isolated_client):
    request = build_request("openai/gpt-oss-120b", tensor_parallel=2, concurrency=8)
    head = {"method": "eagle3", "checkpoint": "nvidia/gpt-oss-120b-Eagle3-v2"}
    run = {"drafter": head, "draft_length": 12, "speculative": {"acceptance_length": 2.3}}
    diagnosis = isolated_client.post("/observations", json=request | run).json()["diagnosis"]
    answer = isolated_client.post("/recommend", json=request | {"drafters": [head]}).json()
    expected = [answer["recommendation"], diagnosis["recommendation"]]
    assert [setting["method"] for setting in expected] == ["eagle3", "dflash"]
    speedups = [float(text) for text in re.findall(r"([\d.]+)×", diagnosis["headline"])]
    assert speedups[:2] == pytest.approx([setting["speedup"] for setting in expected], abs=0.01)


def test_drafter_that_fits_two_requests_fits_one():
    def get_capacity(concurrency):
        request = build_request(
            "NousResearch/Meta-Llama-3-8B-Instruct",
            "l4",
            engine="trtllm",
            tensor_parallel=1,
            concurrency=concurrency,
            drafters=[{"method": "external", "draft_lengths": [4]}],
        )
        return get_recommendation(request).candidates[0].curve[0].max_concurrency

    assert get_capacity(1) >= get_capacity(2) >= 2


def test_observation_at_arrival_rate_is_learned(isolated_client):
    request = build_request(request_rate_per_s=2, tensor_parallel=1)
    before = isolated_client.post("/recommend", json=request).json()["baseline"]["tpot_ms"]
    run = {"baseline": {"tpot_ms": 1.2 * before}}
    assert isolated_client.post("/observations", json=request | run).status_code == 201
    after = isolated_client.post("/recommend", json=request).json()["baseline"]["tpot_ms"]
    assert after == pytest.approx(1.2 * before, rel=0.05)
