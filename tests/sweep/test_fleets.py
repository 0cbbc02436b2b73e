"""Sizing across GPUs, checked against /recommend."""

from math import exp

import pytest

from draftwise.advisor.sweep.answer import sweep
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import DraftwiseError
from draftwise.core.serving.workload import Workload
from draftwise.schema.sweep import SweepRequest
from tests.request_builders import (
    LLAMA_8B,
    LLAMA_70B,
    build_drafter,
    build_request,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

EAGLE = {"drafters": [build_drafter(checkpoint="acme/head", rate=0.7)], "max_draft_length": 6}
RATE = 300
UPPER_SCALE = exp(0.2)
"""Steps that are slower by this factor behave like arrivals that are faster by it."""
FRONT_END_MS = 5 + 0.003 * Workload().input_tokens


def run_sweep(model=LLAMA_8B, **fields):
    request = SweepRequest.model_validate(build_request(model, **EAGLE | fields))
    return sweep(request, load_builtin_catalog())


def is_within_limits(point, rate, tpot_limit_ms=1e9, ttft_limit_ms=1e9):
    """Scale the times of `point` by `UPPER_SCALE`. Its `rate` must already be scaled by it."""
    ttft_ms = FRONT_END_MS + UPPER_SCALE * (point.ttft_ms - FRONT_END_MS)
    is_fast = UPPER_SCALE * point.tpot_ms <= tpot_limit_ms and ttft_ms <= ttft_limit_ms
    return is_fast and rate < point.max_request_rate_per_s


@pytest.mark.parametrize("limits", [{}, {"tpot_limit_ms": 9}, {"ttft_limit_ms": 65}], ids=str)
def test_replica_count_is_minimum_that_meets_limits(limits):
    def get_points(replicas, scale=UPPER_SCALE):
        rate = scale * RATE / replicas
        answer = get_recommendation(tensor_parallel=1, request_rate_per_s=rate, **EAGLE)
        return [answer.baseline, *get_curve(answer).values()], rate

    at_limit = run_sweep(tensor_parallel=1, request_rate_per_s=RATE, **limits).frontiers[0].at_limit
    for found, allowed in ((at_limit.baseline, slice(1)), (at_limit.speculative, slice(None))):
        points, rate = get_points(found.replicas)
        assert is_within_limits(points[found.draft_length], rate, **limits)
        points, _ = get_points(found.replicas, scale=1)
        assert points[found.draft_length].tpot_ms == pytest.approx(found.tpot_ms)
        points, rate = get_points(found.replicas - 1)
        assert not any(is_within_limits(entry, rate, **limits) for entry in points[allowed])


def test_fleet_cost_and_launch_match_recommend():
    at_limit = (
        run_sweep(request_rate_per_s=RATE, tpot_limit_ms=9, gpu_prices_per_hour={"H100": 2.5})
        .frontiers[0]
        .at_limit
    )
    size, million_tokens_per_hour = at_limit.speculative.tensor_parallel, RATE * 512 * 3600 / 1e6
    assert at_limit.cost_per_million_output_tokens == pytest.approx(
        2.5 * size * at_limit.replicas / million_tokens_per_hour
    )
    assert at_limit.baseline.cost_per_million_output_tokens == pytest.approx(
        at_limit.cost_per_million_output_tokens / (1 - at_limit.gpus_saved_share)
    )
    expected = get_recommendation(
        tensor_parallel=size, request_rate_per_s=RATE / at_limit.replicas, **EAGLE
    )
    assert at_limit.launch == expected.launch


def test_replica_size_minimizes_gpu_count():
    def count_gpus(**size):
        answer = run_sweep(LLAMA_70B, request_rate_per_s=50, tpot_limit_ms=25, **size)
        best = answer.frontiers[0].at_limit.speculative
        assert [entry.tensor_parallel for entry in answer.series] == [best.tensor_parallel]
        return best.replicas * best.tensor_parallel

    smallest, *larger = (count_gpus(tensor_parallel=size) for size in (2, 4, 8))
    assert count_gpus() == min(larger) < smallest


def test_gpus_are_ranked_by_price_and_unfit_gpu_is_omitted():
    def rank_gpus(**prices):
        vary = {"gpu": ["h200", "H200 SXM", "b200", "l40s"], "concurrency": [1]}
        answer = run_sweep(LLAMA_70B, tensor_parallel=2, vary=vary, gpu_prices_per_hour=prices)
        assert "series_does_not_fit" in get_warning_codes(answer)
        assert ("gpu_without_price" in get_warning_codes(answer)) == (len(prices) == 1)
        assert f"2 × {answer.frontiers[0].gpu}" in answer.summary
        return [entry.gpu for entry in answer.frontiers]

    assert rank_gpus() == rank_gpus(h200=3, b200=3) == ["b200", "h200-sxm"]
    assert rank_gpus(h200=3, b200=30) == rank_gpus(h200=3) == ["h200-sxm", "b200"]


def test_gpu_unsupported_by_engine_is_omitted():
    answer = run_sweep(engine="trtllm", vary={"gpu": ["mi300x", "h100"], "concurrency": [1]})
    assert [entry.gpu for entry in answer.frontiers] == ["h100-sxm"]
    assert any("AMD" in entry.message or "mi300x" in entry.message for entry in answer.warnings)


def test_summary_and_command_use_setting_at_limit():
    answer = run_sweep(LLAMA_70B, gpu="h200", tpot_limit_ms=30)
    best, launch = answer.frontiers[0].at_limit.speculative, answer.frontiers[0].at_limit.launch
    load = int(launch.command[launch.command.index("--max-num-seqs") + 1])
    length = launch.speculative_config["num_speculative_tokens"]
    assert (load, length) == (best.concurrency, best.draft_length)
    assert (
        29
        < get_curve(get_recommendation(LLAMA_70B, "h200", concurrency=load, **EAGLE))[
            length
        ].tpot_ms
        <= 30
    )
    assert answer.summary.count("D = ") == answer.summary.count(f"D = {length}") == 1


def test_ttft_limit_lowers_concurrency():
    unconstrained = run_sweep(tensor_parallel=1, tpot_limit_ms=100).frontiers[0].at_limit.baseline
    constrained = (
        run_sweep(tensor_parallel=1, ttft_limit_ms=unconstrained.ttft_ms - 3)
        .frontiers[0]
        .at_limit.baseline
    )
    loads = constrained.concurrency, constrained.concurrency + 1
    at_limit, above_limit = (
        get_recommendation(concurrency=load, tensor_parallel=1, **EAGLE).baseline for load in loads
    )
    assert at_limit.ttft_ms <= unconstrained.ttft_ms - 3 < above_limit.ttft_ms


def test_observations_change_fleet_consistently_with_recommend(isolated_client):
    request = build_request(tensor_parallel=1, request_rate_per_s=RATE, tpot_limit_ms=15, **EAGLE)

    def get_baseline():
        return isolated_client.post("/sweep", json=request).json()["frontiers"][0]["at_limit"][
            "baseline"
        ]

    before, slow = (
        get_baseline(),
        {"tpot_ms": 1.3 * get_recommendation(concurrency=32).baseline.tpot_ms},
    )
    assert isolated_client.post(
        "/observations", json=build_request(concurrency=32, baseline=slow)
    ).is_success
    replicas = get_baseline()["replicas"]
    scale = exp(0.1)
    fewer, enough = (
        isolated_client.post(
            "/recommend",
            json=build_request(tensor_parallel=1, request_rate_per_s=scale * RATE / count, **EAGLE),
        ).json()["baseline"]["tpot_ms"]
        for count in (replicas - 1, replicas)
    )
    assert scale * enough <= 15 < scale * fewer
    assert replicas > before["replicas"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"vary": {"gpu": ["h100", "h1000"]}}, "vary.gpu.1"),
        ({"gpu_prices_per_hour": {"h1000": 1}}, "gpu_prices_per_hour"),
        ({"gpu_prices_per_hour": {"h100": 1, "h100-sxm": 2}}, "gpu_prices_per_hour"),
        ({"vary": {"gpu": ["h100", "h200"]}, "kv_cache_gib": 20}, "deployment.kv_cache_gib"),
    ],
)
def test_invalid_gpu_or_price_error_has_field(fields, field):
    with pytest.raises(DraftwiseError) as raised:
        run_sweep(**fields)
    assert raised.value.field == field


def test_memory_bound_fleet_has_one_context_warning_and_no_excess_concurrency():
    answer = run_sweep(
        "deepseek-ai/DeepSeek-V3.2",
        gpu="b200",
        tensor_parallel=4,
        input_tokens=90_000,
        request_rate_per_s=5,
        tpot_limit_ms=50,
        drafters=[{"method": "suffix"}],
    )
    at_limit = answer.frontiers[0].at_limit
    assert [warning.code for warning in answer.warnings].count("launch_context_limit") == 1
    command = at_limit.launch.command
    max_requests = int(command[command.index("--max-num-seqs") + 1])
    assert at_limit.speculative.concurrency <= max_requests
