"""Arrival rates, length distributions and shared prefixes in `/recommend`."""

import pytest
from pydantic import ValidationError

from draftwise.core.serving.loads import build_load
from draftwise.core.serving.workload import Workload
from tests.request_builders import (
    LLAMA_70B,
    build_drafter,
    get_curve,
    get_recommendation,
    get_warning_codes,
)
from tests.serving.round_replica import (
    LAYER_GEMMS,
    LAYERS,
    US,
    build_round_replica,
    compute_gemms_us,
)
from tests.traffic.simulation_builders import EAGLE_AT_3, run_simulation

DEEPSEEK = "deepseek-ai/DeepSeek-R1"
ROLLOUTS = {"concurrency": 256, "total_requests": 256, "input_tokens": 500, "output_tokens": 8000}


def test_open_loop_concurrency_matches_processor_sharing():
    """With steps of a + bn and S of them, a request takes S(a + b) / (1 − λSb)."""
    server = build_round_replica(input_tokens=1, output_tokens=2000, request_rate_per_s=0.4)
    a_s, b_s = compute_gemms_us(LAYER_GEMMS + 1, 0) * US, (LAYER_GEMMS + 1 + LAYERS * 10) * US
    lifetime_s = 2000 * (a_s + b_s) / (1 - 0.4 * 2000 * b_s)
    assert build_load(server, 1).predict().concurrency.item() == pytest.approx(
        0.4 * lifetime_s, rel=0.02
    )


def test_speculation_lowers_batch_size_at_fixed_rate():
    answer = get_recommendation(request_rate_per_s=8, drafters=EAGLE_AT_3)
    best, baseline = answer.recommendation, answer.baseline
    assert best.concurrency == pytest.approx(baseline.concurrency / best.speedup, rel=0.03)
    assert best.output_tokens_per_s == baseline.output_tokens_per_s == 8 * 512
    assert (
        best.speedup
        > get_curve(get_recommendation(concurrency=round(baseline.concurrency)), "eagle3")[
            3
        ].speedup
    )
    assert int(answer.launch.command[answer.launch.command.index("--max-num-seqs") + 1]) > 80


def test_unsustainable_rate_reports_max_rate():
    answer = get_recommendation(request_rate_per_s=200, tensor_parallel=1, drafters=EAGLE_AT_3)
    max_rate = answer.recommendation.max_request_rate_per_s
    assert not answer.recommendation.fits
    assert "rate_not_sustained" in get_warning_codes(answer)
    assert f"{max_rate:.3g}" in answer.recommendation.summary
    just_under = get_recommendation(
        request_rate_per_s=0.99 * max_rate, tensor_parallel=1, drafters=EAGLE_AT_3
    )
    assert just_under.recommendation.fits


def test_default_gpu_count_sustains_rate():
    sizes = [get_recommendation(LLAMA_70B, "h200", request_rate_per_s=rate) for rate in (0.5, 8)]
    assert sizes[0].deployment.tensor_parallel < sizes[1].deployment.tensor_parallel
    assert all(answer.recommendation.fits for answer in sizes)


def test_rate_and_concurrency_are_mutually_exclusive():
    with pytest.raises(ValidationError) as raised:
        Workload(request_rate_per_s=1, concurrency=1)
    remedy = raised.value.errors()[0]["ctx"]["error"].remedy
    assert {part.key for part in remedy if part.kind == "field"} == {
        "workload.concurrency",
        "workload.request_rate_per_s",
    }
    serialized = get_recommendation(request_rate_per_s=1).workload.model_dump()
    assert Workload(**serialized).request_rate_per_s == 1


def test_long_tail_lowers_job_throughput_and_raises_speedup():
    uniform, spread = (
        get_recommendation(
            **ROLLOUTS, output_tokens_sd=sd, tensor_parallel=8, objective="throughput"
        )
        for sd in (0, 6000)
    )
    assert spread.baseline.output_tokens_per_s < 0.6 * uniform.baseline.output_tokens_per_s
    assert spread.recommendation.speedup > 1.1 * uniform.recommendation.speedup


def test_shared_prefix_is_stored_and_prefilled_once():
    shared = get_recommendation(input_tokens=9000, shared_prefix_tokens=8000).baseline
    cached = get_recommendation(input_tokens=9000, prefix_cache_hit_rate=8 / 9).baseline
    unshared = get_recommendation(input_tokens=1000).baseline
    assert shared.ttft_ms == pytest.approx(cached.ttft_ms)
    assert shared.max_concurrency == pytest.approx(unshared.max_concurrency - 8000 / 1512, abs=2)


def test_head_recomputes_hybrid_prefix_block_before_vllm_0_35():
    def compute_added_ttft_ms(version, method):
        requested = [build_drafter(method, draft_lengths=[1])]
        load = {"input_tokens": 20000, "prefix_cache_hit_rate": 0.9, "engine_version": version}
        answer = get_recommendation("Qwen/Qwen3.5-27B", "h200", drafters=requested, **load)
        return get_curve(answer)[1].ttft_ms - answer.baseline.ttft_ms

    assert compute_added_ttft_ms("0.34.0", "mtp") > compute_added_ttft_ms("0.35.0", "mtp") + 30
    assert compute_added_ttft_ms("0.34.0", "ngram") == pytest.approx(0)


@pytest.mark.parametrize(
    "load",
    [
        {"concurrency": 1},
        {"concurrency": 128},
        {"concurrency": 64, "engine": "sglang", "output_tokens_sd": 400},
        {"concurrency": 16, "engine": "trtllm", "input_tokens": 20000},
        {"concurrency": 64, "tensor_parallel": 4, "attention_data_parallel": 4},
        {
            "concurrency": 16,
            "input_tokens": 8000,
            "input_tokens_sd": 8000,
            "prefix_cache_hit_rate": 0.6,
        },
        {"request_rate_per_s": 8},
    ],
    ids=str,
)
def test_simulator_matches_formulas_on_steady_load(load):
    formulas, simulation = get_recommendation(drafters=EAGLE_AT_3, **load), run_simulation(**load)
    pairs = (
        (formulas.baseline, simulation.baseline),
        (get_curve(formulas)[3], simulation.candidates[0]),
    )
    for point, run in pairs:
        assert run.tpot_ms.mean == pytest.approx(point.tpot_ms, rel=0.05)
        assert run.output_tokens_per_s == pytest.approx(point.output_tokens_per_s, rel=0.05)
        assert run.ttft_ms.mean == pytest.approx(point.ttft_ms, rel=0.1)


@pytest.mark.parametrize("load", [{"concurrency": 256}, {"request_rate_per_s": 5}], ids=str)
def test_simulator_matches_formulas_with_attention_dp_balance(load):
    groups = dict.fromkeys(("tensor_parallel", "attention_data_parallel", "expert_parallel"), 8)
    requested = {"gpu": "b200", "engine": "trtllm", **groups, **load}
    requested["drafters"] = [build_drafter("mtp", draft_lengths=[1])]
    point, run = (
        get_recommendation(DEEPSEEK, **requested).baseline,
        run_simulation(DEEPSEEK, **requested).baseline,
    )
    assert point.ttft_ms > 10 * point.tpot_ms
    assert run.ttft_ms.mean == pytest.approx(point.ttft_ms, rel=0.2)
    assert run.tpot_ms.mean == pytest.approx(point.tpot_ms, rel=0.05)


@pytest.mark.parametrize(("requests", "mean_waited_rounds"), [(8, 0), (16, 0.5), (32, 1.5)])
def test_lockstep_groups_prefill_first_wave_concurrently(requests, mean_waited_rounds):
    """A round prefills 8 prompts in 2 chunks of 1,024 tokens, and stalls the earlier rounds."""
    replica = build_round_replica(
        "sglang", gpus=8, groups=8, input_tokens=2048, output_tokens=101, total_requests=requests
    )
    round_us = 2 * (compute_gemms_us(LAYER_GEMMS, 1024) + LAYERS * 1024 / 10)
    prediction = build_load(replica, requests).predict()
    stall_s = 100 * (prediction.metrics.tpot_s - prediction.step.decode_s)
    assert stall_s == pytest.approx(mean_waited_rounds * round_us * US, abs=1e-9)


def test_simulator_matches_formulas_on_sparse_attention_job():
    model = "deepseek-ai/DeepSeek-V3.2"
    drafters = [build_drafter("mtp", lengths={3: 3.0}, draft_lengths=[3])]
    job = {"gpu": "b300", "engine": "sglang", "tensor_parallel": 8, "attention_data_parallel": 8}
    job |= {"concurrency": 64, "total_requests": 64, "input_tokens": 8192, "output_tokens": 512}
    point = get_curve(get_recommendation(model, drafters=drafters, **job))[3]
    run = run_simulation(model, drafters=drafters, **job).candidates[0]
    assert point.tpot_ms == pytest.approx(run.tpot_ms.mean, rel=0.1)


def test_simulator_matches_formulas_on_job_ttft():
    job = ROLLOUTS | {"tensor_parallel": 8}
    assert run_simulation(**job).baseline.ttft_ms.mean == pytest.approx(
        get_recommendation(**job).baseline.ttft_ms, 0.1
    )


def test_context_limit_covers_long_tail():
    server = build_round_replica(input_tokens=1000, input_tokens_sd=3000)
    assert (
        server.memory.context_tokens
        == server.workload.longest_tokens
        > 4 * server.workload.full_tokens
    )


def test_simulator_matches_formulas_on_long_tail_job():
    job = ROLLOUTS | {"output_tokens_sd": 6000, "tensor_parallel": 8}
    expected = get_recommendation(**job).baseline.output_tokens_per_s
    assert run_simulation(**job).baseline.output_tokens_per_s == pytest.approx(expected, rel=0.1)
