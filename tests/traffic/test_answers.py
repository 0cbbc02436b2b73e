"""The recommendations of /simulate."""

import pytest

from draftwise.core.errors import InvalidInputError
from tests.request_builders import build_drafter, get_warning_codes
from tests.traffic.simulation_builders import build_trace, run_simulation

SHORT = {"request_rate_per_s": 6, "total_requests": 300, "output_tokens_sd": 200}


def test_answer_is_deterministic_per_seed():
    assert run_simulation(**SHORT) == run_simulation(**SHORT)
    assert run_simulation(**SHORT).baseline != run_simulation(**SHORT, seed=1).baseline


def test_every_requested_draft_length_is_simulated():
    answer = run_simulation(**SHORT, drafters=[build_drafter(draft_lengths=[1, 2, 9])])
    assert sorted(entry.draft_length for entry in answer.candidates) == [1, 2, 9]


def test_default_candidates_include_schedule():
    answer = run_simulation(**SHORT, drafters=None)
    assert 4 <= len(answer.candidates) <= 6
    assert any(entry.schedule for entry in answer.candidates)
    assert answer.recommendation.tpot_ms == answer.candidates[0].tpot_ms
    assert answer.launch.speculative_config is not None


def test_limit_filters_settings_that_miss_it():
    """A drafter shortens the time per token, and lengthens that to the first."""
    light = SHORT | {"request_rate_per_s": 0.5}
    unlimited = run_simulation(**light)
    limit_ms = (unlimited.baseline.tpot_ms.p99 + unlimited.candidates[0].tpot_ms.p99) / 2
    by_tpot = run_simulation(**light, limits={"tpot_p99_ms": limit_ms, "ttft_p99_ms": 1e4})
    assert (by_tpot.recommendation.method, by_tpot.baseline.meets_limits) == ("eagle3", False)
    limit_ms = (
        unlimited.baseline.ttft_ms.p99 + min(entry.ttft_ms.p99 for entry in unlimited.candidates)
    ) / 2
    by_ttft = run_simulation(**light, limits={"tpot_p99_ms": 1e4, "ttft_p99_ms": limit_ms})
    assert (by_ttft.recommendation.method, by_ttft.launch.speculative_config) == ("none", None)


def test_unreachable_limits_fail_every_setting():
    answer = run_simulation(**SHORT, limits={"tpot_p99_ms": 0.1})
    runs = [answer.recommendation, answer.baseline, *answer.candidates]
    assert [run.meets_limits for run in runs] == [False] * len(runs)


def test_unavailable_drafter_is_simulated_but_not_chosen():
    answer = run_simulation("microsoft/phi-4", **SHORT)
    assert answer.candidates[0].tpot_ms.mean < answer.baseline.tpot_ms.mean
    assert (answer.candidates[0].available, answer.recommendation.method) == (False, "none")


def test_trace_is_sorted_and_time_scaled():
    requests = [(1000.0 + index, 500, 20) for index in (3, 0, 2, 1)]
    unscaled, slow = (
        run_simulation(trace=build_trace(*requests, time_scale=scale)) for scale in (1, 10)
    )
    assert slow.baseline.duration_s - unscaled.baseline.duration_s == pytest.approx(27)
    assert (unscaled.requests, unscaled.workload.request_rate_per_s) == (4, 1)
    assert "few_requests" in get_warning_codes(unscaled)


def test_rate_is_not_sustained_when_prefix_cache_thrashes():
    """Every prompt recurs after 25 s, and the cache holds a third of them."""
    blocks = [list(range(20 * (index % 150), 20 * (index % 150 + 1))) for index in range(900)]
    requests = build_trace(*((index / 6, 10240, 20, entry) for index, entry in enumerate(blocks)))
    answer = run_simulation(trace=requests, tensor_parallel=1)
    assert answer.workload.prefix_cache_hit_rate > 0.8 > 0.1 > answer.baseline.prefix_cache_hit_rate
    (message,) = (entry.message for entry in answer.warnings if entry.code == "rate_not_sustained")
    assert f"{answer.recommendation.output_tokens_per_s / 20:.3g}" in message


def test_command_context_limit_covers_longest_trace_request():
    answer = run_simulation(
        trace=build_trace(*[(index, 100, 10) for index in range(300)], (5, 90_000, 10))
    )
    command = answer.launch.command
    assert int(command[command.index("--max-model-len") + 1]) >= 90_010


def test_request_beyond_model_context_is_rejected_and_fails_limits():
    answer = run_simulation(trace=build_trace((0, 100, 10), (1, 100, 10), (2, 140_000, 10)))
    assert (answer.baseline.rejected_requests, answer.baseline.meets_limits) == (1, False)
    assert "requests_rejected" in get_warning_codes(answer)
    assert {run.rejected_requests for run in answer.candidates} == {1}
    assert "few_requests" in get_warning_codes(answer)


def test_speedup_is_ratio_of_mean_tpot_without_queue():
    answer = run_simulation(trace=build_trace((0, 100, 200), (1, 100, 200)))
    best, baseline = answer.recommendation, answer.baseline
    assert best.speedup == pytest.approx(baseline.tpot_ms.mean / best.tpot_ms.mean, rel=0.005)


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"total_requests": 10**8}, "5,000,000"),
        ({"drafters": [build_drafter(draft_lengths=list(range(1, 41)))]}, r"\b32\b"),
        ({"trace": build_trace((0, 100, 10, (1, 2, 3)))}, r"\b3\b.*\b512\b"),
    ],
)
def test_oversized_or_inconsistent_request_is_rejected(fields, pattern):
    with pytest.raises(InvalidInputError, match=pattern):
        run_simulation(**fields)


def test_user_command_sets_limits_and_is_returned_edited():
    command = "vllm serve meta-llama/Llama-3.1-8B-Instruct --max-num-seqs 4 --port 9000"
    answer = run_simulation(None, command=command, concurrency=16, total_requests=32)
    assert answer.baseline.peak_concurrency == 4
    assert "--port 9000 --speculative-config" in answer.launch.edited
