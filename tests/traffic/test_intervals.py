"""The intervals of simulated percentiles, and the limits that use them."""

from math import exp, hypot

import pytest

from tests.traffic.simulation_builders import build_trace, run_simulation

SINGLE_REQUEST = build_trace((0, 1000, 100))


def test_idle_replica_interval_combines_step_and_tail_errors():
    run = run_simulation(trace=SINGLE_REQUEST).baseline
    factor = exp(hypot(0.2, 0.15))
    assert run.tpot_p99_interval_ms == pytest.approx(
        (run.tpot_ms.p99 / factor, run.tpot_ms.p99 * factor)
    )
    assert run.ttft_p99_interval_ms[0] < run.ttft_ms.p99 < run.ttft_p99_interval_ms[1]


def test_speculation_widens_tpot_interval():
    answer = run_simulation(trace=SINGLE_REQUEST)
    baseline_ratio, speculative_ratio = (
        run.tpot_p99_interval_ms[1] / run.tpot_ms.p99
        for run in (answer.baseline, answer.candidates[0])
    )
    assert speculative_ratio > 1.01 * baseline_ratio


def test_queue_near_saturation_widens_ttft_interval():
    alone = run_simulation(trace=SINGLE_REQUEST).baseline
    gap_s = 1.05 * (alone.ttft_ms.mean + 99 * alone.tpot_ms.mean) / 1000
    trace = build_trace(*((index * gap_s, 1000, 100) for index in range(30)))
    run = run_simulation(trace=trace, max_requests=1).baseline
    assert run.ttft_ms.p99 == pytest.approx(alone.ttft_ms.p99, rel=0.01)
    assert run.ttft_p99_interval_ms[1] > 10 * run.ttft_ms.p99


@pytest.mark.parametrize("metric", ["tpot", "ttft"])
@pytest.mark.parametrize(("factor", "expected"), [(0.99, False), (1.01, True)])
def test_limit_applies_to_upper_end(metric, factor, expected):
    run = run_simulation(trace=SINGLE_REQUEST).baseline
    limits = {f"{metric}_p99_ms": factor * getattr(run, f"{metric}_p99_interval_ms")[1]}
    assert run_simulation(trace=SINGLE_REQUEST, limits=limits).baseline.meets_limits is expected
