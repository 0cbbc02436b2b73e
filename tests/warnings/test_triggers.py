"""Requests that trigger the warning codes that no test of another subject checks."""

import json

import pytest

from tests.calibration.synthetic_samples import (
    attach_latencies,
    build_gemm_kernels,
    get_latencies_us,
    post_calibration,
)
from tests.request_builders import (
    LLAMA_70B,
    build_drafter,
    build_request,
    get_recommendation,
    get_warning_codes,
)

QWEN = "Qwen/Qwen3-8B"
NGRAM = [build_drafter("ngram", rate=0.7, draft_lengths=[3])]


def post_for_codes(client, route, body):
    response = client.post(route, json=body)
    assert response.is_success, response.text
    return {warning["code"] for warning in response.json()["warnings"]}


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        ("approximated_architecture", {"model": {"name": "acme/chat-AWQ", "base_model": QWEN}}),
        ("model_assumed_copy", {"model": "models/Qwen3-8B"}),
        ("weights_converted", {"weight_dtype": "fp8"}),
        ("no_native_dtype", {"gpu": "a100-sxm-80gb", "weight_dtype": "fp8"}),
        ("transferred_timings", {"gpu": "h100-pcie"}),
        ("spans_nodes", {"model": LLAMA_70B, "tensor_parallel": 16}),
        ("decode_worker_only", {"role": "decode"}),
        ("launch_needs_router", {"role": "decode"}),
        ("may_be_slower", {"drafters": [build_drafter("ngram", rate=0.15, draft_lengths=[1])]}),
        (
            "capacity_reduced",
            {"model": "Qwen/Qwen3.5-27B", "drafters": [build_drafter("mtp", draft_lengths=[4])]},
        ),
        (
            "draft_length_not_allowed",
            {
                "engine": "trtllm",
                "max_step_tokens": 64,
                "drafters": [build_drafter("dflash", draft_lengths=[100])],
            },
        ),
    ],
)
def test_recommendation_has_warning(code, fields):
    assert code in get_warning_codes(get_recommendation(**fields))
    assert code not in get_warning_codes(get_recommendation())


def test_unnamed_copy_warns_of_relative_with_drafters(client):
    architecture = client.get(f"/models/{QWEN}").json()["architecture"]
    body = build_request({"name": "acme/chat", "architecture": architecture})
    assert "no_published_drafters" in post_for_codes(client, "/recommend", body)


@pytest.mark.parametrize(("utilization", "expected"), [(0.3, set()), (0.97, {"rate_near_limit"})])
def test_rate_near_maximum_warns(utilization, expected):
    fields = {
        "drafters": [build_drafter("ngram", rate=0.01, draft_lengths=[8])],
        "max_requests": 64,
    }
    max_rate = get_recommendation(
        request_rate_per_s=100, **fields
    ).recommendation.max_request_rate_per_s
    answer = get_recommendation(request_rate_per_s=utilization * max_rate, **fields)
    assert get_warning_codes(answer) & {"rate_near_limit", "rate_not_sustained"} == expected


def test_simulation_with_full_cache_warns_of_preemption(client):
    trace = "arrival_s,input_tokens,output_tokens\n" + "0,100,2000\n" * 8
    body = build_request(kv_cache_gib=1, max_requests=8, drafters=NGRAM, trace={"text": trace})
    assert "requests_preempted" in post_for_codes(client, "/simulate", body)


def test_trace_of_sessions_warns(client):
    turns = [{"t": t, "type": "n", "in": 64, "out": 9, "hash_ids": [1]} for t in (0, 10)]
    session = json.dumps({"block_size": 64, "hash_id_scope": "local", "requests": turns}) + "\n"
    body = build_request(drafters=NGRAM, trace={"text": session * 2})
    assert "trace_of_sessions" in post_for_codes(client, "/simulate", body)


def test_scrape_without_histograms_warns_unless_deviations_are_set(client):
    counters = {"num_requests": 40, "prompt_tokens": 4000, "generation_tokens": 2000}
    text = "".join(f"sglang:{name}_total {count}\n" for name, count in counters.items())
    fields = {"drafters": NGRAM, "trace": {"text": text, "interval_s": 20}, "total_requests": 20}
    codes = post_for_codes(client, "/simulate", build_request(**fields))
    assert {"traffic_from_scrape", "scrape_without_spread"} <= codes
    body = build_request(input_tokens_sd=0, output_tokens_sd=0, **fields)
    assert "scrape_without_spread" not in post_for_codes(client, "/simulate", body)


def test_observed_drafter_without_checkpoint_gets_placeholder(isolated_client):
    body = build_request({"name": "acme/chat", "base_model": QWEN}, scope="team")
    run = {"drafter": {"method": "eagle"}, "draft_length": 3}
    post_for_codes(
        isolated_client, "/observations", body | run | {"speculative": {"acceptance_length": 3.5}}
    )
    answer = isolated_client.post("/recommend", json=body | {"drafters": [run["drafter"]]}).json()
    assert "launch_unnamed_drafter" in [warning["code"] for warning in answer["warnings"]]
    assert answer["launch"]["speculative_config"]["model"] == "DRAFTER"


def test_many_stored_drafters_are_shortlisted(isolated_client):
    for index in range(12):
        entry = {"method": "eagle3", "targets": [QWEN]}
        assert isolated_client.put(f"/drafters/acme/head-{index}", json=entry).is_success
    codes = post_for_codes(isolated_client, "/recommend", build_request(QWEN))
    assert "checkpoints_left_out" in codes


def test_startup_log_supplies_version_and_cache_size(isolated_client):
    log = (
        "INFO 01-01 00:00:00 [core.py:93] Initializing a V1 LLM engine (v0.19.0) with config:\n"
        "INFO 01-01 00:00:09 [gpu_worker.py:298] Available KV cache memory: 50.00 GiB\n"
    )
    body = build_request(scope="team")
    baseline = {"tpot_ms": 7, "reports": [log]}
    post_for_codes(isolated_client, "/observations", body | {"baseline": baseline})
    codes = post_for_codes(isolated_client, "/recommend", body)
    assert {"engine_version_from_log", "kv_cache_gib_from_log"} <= codes


def test_report_of_unknown_model_warns(isolated_client):
    report = {"model_id": "acme/alias", "mean_tpot_ms": 7, "median_tpot_ms": 7, "completed": 8}
    body = build_request(concurrency=1, baseline={"reports": [json.dumps(report)]})
    assert "report_names_another_model" in post_for_codes(isolated_client, "/observations", body)


@pytest.mark.parametrize(("tpot_ms", "is_conflict"), [(9, True), (7.1, False)])
def test_explicit_metric_that_contradicts_report_warns(isolated_client, tpot_ms, is_conflict):
    report = json.dumps({"mean_tpot_ms": 7, "median_tpot_ms": 7, "completed": 8})
    body = build_request(concurrency=1, baseline={"reports": [report], "tpot_ms": tpot_ms})
    codes = post_for_codes(isolated_client, "/observations", body)
    assert ("report_overridden" in codes) is is_conflict


def fit_for_codes(client, kernels, latencies_us):
    calibration = post_calibration(client, attach_latencies(kernels, latencies_us))
    return {warning["code"] for warning in calibration["warnings"]}


def test_fit_with_higher_error_warns(isolated_client):
    kernels = build_gemm_kernels()
    latencies_us = get_latencies_us(isolated_client, kernels)
    # The timings in use match two thirds exactly, and the outliers pull the new fit away.
    latencies_us[::3] *= 1.25
    assert "worse_fit" in fit_for_codes(isolated_client, kernels, latencies_us)


def test_timings_with_launch_overhead_warn(isolated_client):
    kernels = build_gemm_kernels(weights=[(512, 512), (1024, 1024), (4096, 4096), (14336, 4096)])
    latencies_us = get_latencies_us(isolated_client, kernels) + 40
    assert "suspect_timings" in fit_for_codes(isolated_client, kernels, latencies_us)
