"""Closed-loop metrics and KV capacity, against arithmetic on round kernel times."""

from math import exp, floor

import numpy as np
import pytest

from draftwise.core.errors import DoesNotFitError, InvalidInputError
from draftwise.core.serving.loads.steady_load import build_steady_load
from draftwise.core.serving.memory import compute_capacity
from draftwise.core.serving.sizing import CannotRun
from draftwise.core.speedup import (
    compute_decode_speedup,
    compute_speedup_interval,
    solve_break_even_length,
)
from tests.serving.round_replica import (
    LAYER_GEMMS,
    LAYERS,
    US,
    build_round_replica,
    compute_gemms_us,
)

LENGTHS = {"input_tokens": 900, "output_tokens": 200}
PREFILL_S = (compute_gemms_us(LAYER_GEMMS, 900) + LAYERS * 90) * US


def compute_step_s(requests):
    """Return the step time of `requests` at the mean context of 1,000 tokens."""
    return (compute_gemms_us(LAYER_GEMMS + 1, requests) + LAYERS * requests * 10) * US


def test_single_request_takes_prefill_plus_one_step_per_token():
    metrics = build_steady_load(build_round_replica(**LENGTHS), 1).compute_metrics(1.0)
    assert metrics.ttft_s == pytest.approx(PREFILL_S + (5000 + 3 * 900) * US)
    assert metrics.tpot_s == pytest.approx(compute_step_s(1))
    assert metrics.tokens_per_s == pytest.approx(200 / (PREFILL_S + 199 * compute_step_s(1)))


def test_acceptance_divides_steps_with_last_step_loss():
    steps = 198.5 / 2.5 + 0.5
    tpot_s = build_steady_load(build_round_replica(**LENGTHS), 1).compute_metrics(2.5).tpot_s
    assert tpot_s == pytest.approx(steps * compute_step_s(1) / 199)


def test_prefill_stall_counts_one_prompt_per_other_request():
    """A step's first prompt shares its GEMMs. Further prompts cost their share of a full step."""
    first_s = (LAYER_GEMMS * 900 + LAYERS * 90) * US
    further_s = (compute_gemms_us(LAYER_GEMMS, 8192) * 900 / 8192 + LAYERS * 90) * US
    prompts_per_step = 31 / 199
    stalled = 1 - exp(-prompts_per_step)
    stall_s = stalled * first_s + (prompts_per_step - stalled) * further_s
    tpot_s = build_steady_load(build_round_replica(**LENGTHS), 32).compute_metrics(1.0).tpot_s
    assert tpot_s == pytest.approx(compute_step_s(32) + stall_s)


def test_requests_beyond_capacity_queue_without_throughput_gain():
    server = build_round_replica(input_tokens=100_000, output_tokens=200)
    max_requests = float(compute_capacity(server))
    full, twice = (
        build_steady_load(server, load).predict() for load in (max_requests, 2 * max_requests)
    )
    assert (full.fits, twice.fits, twice.requests) == (True, False, max_requests)
    assert twice.metrics.tokens_per_s == pytest.approx(full.metrics.tokens_per_s)
    lifetime_s = max_requests * 200 / full.metrics.tokens_per_s
    assert twice.metrics.ttft_s == pytest.approx(full.metrics.ttft_s + lifetime_s)


def test_single_request_job_matches_request_time():
    job = build_steady_load(build_round_replica(**LENGTHS, total_requests=1), 64).compute_metrics(
        1.0
    )
    assert job.tokens_per_s == pytest.approx(200 / (PREFILL_S + 199 * compute_step_s(1)))


def test_capacity_equals_pool_bytes_over_request_bytes():
    layer_weights = 4096 * (32 + 2 * 8) * 128 + 4096 * 4096 + 3 * 4096 * 14336
    weight_bytes = 2 * (LAYERS * layer_weights + 2 * 32000 * 4096)
    peak_bytes = 8192 * 2 * (4 * 4096 + 3 * 14336)
    runtime_bytes = (0.47 + 0.5 + 0.2) * 2**30 + LAYERS * 23 * 2**20 + peak_bytes + 2**30
    pool_bytes = 79.647 * 2**30 - runtime_bytes - weight_bytes
    request_bytes = 69 * 16 * LAYERS * 2 * 8 * 128 * 2
    assert compute_capacity(build_round_replica(**LENGTHS)) == floor(pool_bytes / request_bytes)


@pytest.mark.parametrize(
    ("setup", "error_type", "value"),
    [
        ({"gpus": 3}, InvalidInputError, "32"),
        ({"input_tokens": 2_000_000}, DoesNotFitError, "81.9 GB"),
    ],
)
def test_invalid_setup_returns_cannot_run(setup, error_type, value):
    result = build_round_replica(**setup)
    assert isinstance(result, CannotRun)
    assert isinstance(result.error, error_type)
    assert result.error.field == "deployment.tensor_parallel"
    assert value in str(result.error)


def test_decode_speedup_and_break_even_length():
    assert compute_decode_speedup(0.010, verify_s=0.012, draft_s=0.003, acceptance_length=3) == 2
    draft_s = np.array([0.003, 0.028])
    lengths = solve_break_even_length(
        lambda al: compute_decode_speedup(0.010, 0.012, draft_s, al), np.ones(2)
    )
    assert lengths == pytest.approx([1.5, 4.0])


def test_timing_and_acceptance_errors_add_in_quadrature():
    low, high = compute_speedup_interval(2.0, 2 * exp(-0.4), 2.0, error=0.3, max_speedup=4.0)
    assert (low, high) == pytest.approx((2 * exp(-0.5), 2 * exp(0.3)))
