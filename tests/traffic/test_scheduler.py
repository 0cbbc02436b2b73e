"""The simulator, against queueing theory and arithmetic on round kernel times."""

from dataclasses import replace
from statistics import fmean

import pytest

from draftwise.core.serving.memory import compute_request_bytes
from draftwise.core.serving.simulator.admission import AdmissionPolicy, RetractionPolicy
from draftwise.core.serving.simulator.decoding import DecodingBatch, SimulatedRequest
from draftwise.core.serving.simulator.event_counter import EventCounter
from draftwise.core.serving.simulator.request_queue import RequestQueue
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.simulator.simulation import simulate
from draftwise.core.serving.simulator.traffic import Arrival, Traffic, build_traffic
from draftwise.core.speculation.drafters.base import Drafter
from tests.serving.round_replica import (
    LAYER_GEMMS,
    LAYERS,
    US,
    build_round_replica,
    compute_gemms_us,
)

BASELINE = Setting()


def apply_limits(server, **limits):
    deployment = server.deployment.model_copy(update=limits)
    return replace(server, deployment=deployment, limits=deployment.limits)


def limit_kv_cache(server, tokens):
    return apply_limits(server, kv_cache_gib=float(compute_request_bytes(server, tokens)) / 2**30)


def replay_requests(server, *requests, setting=BASELINE, block_tokens=512):
    arrivals = [Arrival(*entry) for entry in requests]
    return simulate(
        server, setting, Traffic(server.workload, range(len(arrivals)), arrivals, block_tokens)
    )


def compute_prefill_s(tokens):
    return (compute_gemms_us(LAYER_GEMMS, tokens) + LAYERS * tokens / 10) * US


def compute_ttft_s(prefill_s, input_tokens):
    return prefill_s + 5000 * US + 3 * input_tokens * US


def compute_step_s(requests, context_tokens):
    return (
        compute_gemms_us(LAYER_GEMMS + 1, requests) + LAYERS * requests * context_tokens / 100
    ) * US


def test_single_request_takes_prefill_plus_one_step_per_token():
    result = replay_requests(build_round_replica(), (5.0, 900, 201))
    assert list(result.ttft_s) == pytest.approx([compute_ttft_s(compute_prefill_s(900), 900)])
    assert list(result.tpot_s) == pytest.approx([compute_step_s(1, 1000.5)])


def test_prompt_beyond_token_budget_is_chunked():
    result = replay_requests(
        apply_limits(build_round_replica(), max_step_tokens=2048), (0.0, 5000, 1)
    )
    assert list(result.ttft_s) == pytest.approx(
        [compute_ttft_s(2 * compute_prefill_s(2048) + compute_prefill_s(904), 5000)]
    )


@pytest.mark.parametrize(("engine", "fixed_us"), [("vllm", 0), ("sglang", 100)])
def test_new_prompt_stalls_running_request(engine, fixed_us):
    alone = replay_requests(build_round_replica(engine), (0.0, 100, 101)).tpot_s[0]
    stalled = replay_requests(build_round_replica(engine), (0.0, 100, 101), (0.1, 2000, 1)).tpot_s[
        0
    ]
    stall_us = LAYER_GEMMS * (fixed_us + 2000) + LAYERS * 200
    assert 100 * (stalled - alone) == pytest.approx(stall_us * US, rel=1e-3)


@pytest.mark.parametrize(
    ("burstiness", "output_sd", "wait_in_services"),
    [(1, 0, 0.5), (1, 50, 0.5 * (1 + 0.5**2)), (1e6, 0, 0)],
    ids=["M/D/1", "M/G/1", "D/D/1"],
)
def test_single_slot_queue_wait_matches_pollaczek_khinchine(
    burstiness, output_sd, wait_in_services
):
    service_s = compute_prefill_s(10) + 99 * compute_step_s(1, 60)
    load = {"request_rate_per_s": 0.5 / service_s, "burstiness": burstiness, "total_requests": 6000}
    server = build_round_replica(
        input_tokens=10, output_tokens=100, output_tokens_sd=output_sd, **load
    )
    result = simulate(
        apply_limits(server, max_requests=1), BASELINE, build_traffic(server.workload, 1)
    )
    wait_s = fmean(result.ttft_s) - compute_ttft_s(compute_prefill_s(10), 10)
    assert wait_s / service_s == pytest.approx(wait_in_services, rel=0.1, abs=1e-3)


def test_closed_loop_satisfies_littles_law():
    server = build_round_replica(
        concurrency=24, input_tokens=300, output_tokens=100, input_tokens_sd=200
    )
    result = simulate(server, BASELINE, build_traffic(server.workload, 24))
    lifetime_s = fmean(result.ttft_s) + 99 * fmean(result.tpot_s)
    assert result.tokens_per_s / 100 * lifetime_s == pytest.approx(24, rel=0.01)


def test_prefix_cache_hits_only_common_prefix():
    first, same_start, other_start = (1, 2, 3, 4), (1, 2, 8, 9), (7, 2, 3, 4)
    requests = [
        (index, 2048, 1, blocks) for index, blocks in enumerate([first, same_start, other_start])
    ]
    result = replay_requests(build_round_replica(), *requests)
    assert result.cached_tokens == 1024
    assert list(result.ttft_s) == pytest.approx(
        [compute_ttft_s(compute_prefill_s(n), 2048) for n in (2048, 1024, 2048)]
    )


def test_prefix_blocks_are_evicted_last_first():
    first, other = (1, 2, 3, 4), (5, 6, 7, 8)
    requests = [(index, 2048, 1, blocks) for index, blocks in enumerate([first, other, first])]
    assert (
        replay_requests(limit_kv_cache(build_round_replica(), 3200), *requests).cached_tokens
        == 1024
    )


def test_shared_prefix_is_stored_once():
    server, blocks = limit_kv_cache(build_round_replica(), 3000), (1, 2, 3, 4)
    assert replay_requests(server, *[(0.0, 2048, 100, blocks)] * 4).peak_requests == 4
    assert replay_requests(server, *[(0.0, 2048, 100)] * 4).peak_requests == 1


@pytest.mark.parametrize(("engine", "preempted"), [("vllm", 1), ("trtllm", 0)])
def test_requests_are_preempted_unless_engine_reserves_output(engine, preempted):
    result = replay_requests(
        limit_kv_cache(build_round_replica(engine), 3000), (0.0, 500, 1500), (0.0, 500, 1500)
    )
    assert (result.preempted_requests, len(result.tpot_s)) == (preempted, 2)


def test_oversized_request_is_rejected_and_others_are_served():
    requests = (0.0, 9000, 10), (0.0, 100, 10), (0.0, 9000, 10)
    for server in (
        limit_kv_cache(build_round_replica(), 3000),
        apply_limits(build_round_replica(), max_context_tokens=4096),
    ):
        result = replay_requests(server, *requests)
        assert (result.rejected_requests, len(result.ttft_s)) == (2, 1)


def test_per_request_acceptance_varies_around_mean():
    server = build_round_replica(
        input_tokens=10, output_tokens=400, overheads={"acceptance_spread": 0.3}
    )
    setting = Setting(Drafter(), [(1, 3)], {3: 2.5})
    tpot_s = simulate(server, setting, build_traffic(server.workload, 1)).tpot_s
    verify_s = (compute_gemms_us(LAYER_GEMMS + 1, 4) + LAYERS * 2.1) * US
    assert fmean(tpot_s) == pytest.approx(verify_s / 2.5, rel=0.02)
    assert max(tpot_s) > 1.5 * min(tpot_s)


def test_schedule_disables_speculation_only_during_burst():
    schedule = Setting(Drafter(), [(2, 3), (8, 0)], {3: 4.0})
    requests = [(0.0, 10, 201)] * 8 + [(100.0, 10, 201)]
    baseline, scheduled = (
        replay_requests(build_round_replica(), *requests, setting=entry)
        for entry in (BASELINE, schedule)
    )
    assert list(scheduled.tpot_s[:8]) == pytest.approx(list(baseline.tpot_s[:8]))
    assert scheduled.tpot_s[8] < 0.35 * baseline.tpot_s[8]


@pytest.mark.parametrize(("engine", "expected_index"), [("vllm", 1), ("sglang", 0)])
def test_preempted_request_depends_on_engine(engine, expected_index):
    """vLLM preempts the newest request, and SGLang the longest prompt of the least advanced."""
    batch, queue = DecodingBatch(0.0), RequestQueue(iter(()), None, 2)
    for index, input_tokens in enumerate((900, 100)):
        batch.add(SimulatedRequest(index, 0.0, input_tokens, 50, (), 0.0, generated_tokens=1))
    policy_class = RetractionPolicy if engine == "sglang" else AdmissionPolicy
    assert policy_class(0.1).preempt_request(batch, queue, 0.0).index == expected_index


def test_retracted_request_queues_behind_earlier_arrivals():
    retracted, early, late = (
        SimulatedRequest(index, arrival_s, 10, 50, (), 0.0)
        for index, arrival_s in enumerate((0.0, 1.0, 3.0))
    )
    batch, queue = DecodingBatch(0.0), RequestQueue(iter((early, late)), None, 3)
    batch.add(retracted)
    RetractionPolicy(0.1).preempt_request(batch, queue, 2.0)
    assert [queue.peek() and queue.pop() for _ in range(4)] == [early, retracted, late, None]


def test_sglang_reserves_whole_output_of_requests_admitted_together():
    requests = [(0.0, 100, 1000)] * 4
    peaks = [
        replay_requests(limit_kv_cache(build_round_replica(engine), 2500), *requests).peak_requests
        for engine in ("sglang", "vllm")
    ]
    assert peaks[0] < peaks[1] == 4


def test_sglang_retries_admission_after_first_prefill():
    """Three requests reserve 3 · 1,100 tokens together, and 2 · 800 + 1,100 once two decode."""
    server = limit_kv_cache(build_round_replica("sglang"), 2800)
    result = replay_requests(server, *[(0.0, 100, 1000)] * 3)
    prefill_s = compute_prefill_s(200) + compute_prefill_s(100)
    assert max(result.ttft_s) == pytest.approx(compute_ttft_s(prefill_s, 100), rel=0.01)


def test_preempted_vllm_request_reuses_its_cached_blocks():
    """Only the blocks that the first request's last 100 tokens evicted are recomputed."""
    server = limit_kv_cache(build_round_replica(), 8208)
    result = replay_requests(server, (0.0, 4000, 200), (0.0, 4000, 200))
    assert result.preempted_requests == 1
    resumed_s = 199 * (result.tpot_s[1] - result.tpot_s[0]) - 100 * compute_step_s(1, 4150)
    assert abs(resumed_s) < compute_prefill_s(4100) / 4


def test_draft_model_takes_one_slot_of_step_budget():
    setting = Setting(Drafter(), [(1, 3)], {3: 2.0}, method="external")
    events = {}
    for step_tokens in (100, 101):
        server = apply_limits(build_round_replica(), max_step_tokens=step_tokens)
        events[step_tokens] = counter = EventCounter()
        traffic = Traffic(server.workload, range(1), [Arrival(0.0, 100, 1)])
        simulate(server, setting, traffic, events=counter)
    assert events[100].event_count == events[101].event_count + 1


@pytest.mark.parametrize("seed", range(3))
def test_short_job_arrives_at_requested_mean_rate(seed):
    workload = build_round_replica(request_rate_per_s=2, total_requests=100).workload
    *_, last = build_traffic(workload, 1).generate_arrivals(seed)
    assert 47 < last.arrival_s <= 50
