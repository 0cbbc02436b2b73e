"""Acceptance over time: recency, change points and eviction."""

from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pytest

from draftwise.advisor.observe import build_observation
from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.observations.change_point import find_change_points
from draftwise.observations.retention import MIN_MONITORED_RUNS, select_evicted_run
from draftwise.observations.scope import MAX_ACCEPTANCE_RUNS, MAX_TIMED_RUNS
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import RecommendRequest
from draftwise.store import observations
from tests.learning.runs import DRAFTER, LOAD
from tests.request_builders import build_drafter, build_request, get_warning_codes

START = datetime(2025, 6, 1, tzinfo=UTC)


@cache
def build_template(length_is_near_1, is_pair, draft_length, **workload):
    runs = {"speculative": {"acceptance_length": 1.0 if length_is_near_1 else 2.0}}
    if is_pair:
        runs["baseline"] = {"tpot_ms": 7.5}
    body = build_request(drafter=DRAFTER, draft_length=draft_length, **runs, **LOAD | workload)
    return build_observation(ObservationRequest(**body), load_builtin_catalog())


def build_run(hour, length, *, steps=None, is_pair=False, has_time=True, draft_length=3, **fields):
    run = build_template(length < 1.05, is_pair, draft_length, **fields)
    time = START + timedelta(hours=hour)
    measured = run.speculative.model_copy(update={"acceptance_length": length, "steps": steps})
    times = {"observed_at": time} | ({} if has_time else {"created_at": time})
    return run.model_copy(update={"id": f"{hour}-{length}", "speculative": measured} | times)


def build_hourly_runs(lengths, **fields):
    return [build_run(hour, float(length), **fields) for hour, length in enumerate(lengths)]


def format_time(hour):
    return (START + timedelta(hours=hour)).isoformat()


def get_answer(scope, **fields):
    request = RecommendRequest(**build_request(**{"drafters": [DRAFTER]} | LOAD | fields))
    return recommend(request, load_builtin_catalog(), scope)


def get_estimate(scope, draft_length=3, **fields):
    """Return the AL at `draft_length`, and whether the answer warns of drift."""
    answer = get_answer(scope, **fields)
    length = answer.candidates[0].curve[draft_length - 1].acceptance_length
    return length, "acceptance_drift" in get_warning_codes(answer)


@pytest.mark.parametrize(
    ("lengths", "expected", "has_drift"),
    [
        ([2.8] * 14 + [1.2] * 2, 1.2, True),
        ([1.6] * 14 + [2.8] * 2, 2.8, True),
        ([2.8] * 100 + [2.5] * 6, 2.5, True),
        ([2.8] * 14 + [1.2] * 3 + [2.8] * 2, 2.8, True),
        ([2.8] * 14 + [1.01] * 2, 1.01, True),
        ([2.8] * 14 + [1.2] * 180, 1.2, False),
        ([2.8] * 14 + [1.2], 2.68, False),
        ([2.8] * 14 + [1.01], 2.8, False),
        ([2.8] * 14 + [1.2, 2.8], 2.69, False),
        ([2.8, 2.5], 2.65, False),
    ],
)
def test_estimate_follows_confirmed_change(lengths, expected, has_drift):
    estimate = get_estimate(build_hourly_runs(lengths))
    assert estimate == (pytest.approx(expected, rel=0.01), has_drift)


def test_short_runs_are_no_evidence_of_change():
    scope = build_hourly_runs([2.8] * 14) + [build_run(hour, 1.2, steps=10) for hour in (14, 15)]
    assert get_estimate(scope) == (pytest.approx(2.8, rel=0.01), False)


@pytest.mark.parametrize("other", [{"domain": "coding"}, {"input_tokens": 30000}])
def test_other_traffic_is_no_change(other):
    scope = build_hourly_runs([2.8] * 14) + [build_run(hour, 1.2, **other) for hour in (14, 15)]
    assert get_estimate(scope) == (pytest.approx(2.8, rel=0.01), False)


def test_collapse_at_new_draft_length_replaces_old_length():
    scope = build_hourly_runs([2.8] * 14) + [build_run(h, 1.2, draft_length=5) for h in (14, 15)]
    assert get_estimate(scope) == (pytest.approx(1.2, rel=0.02), True)


def test_weight_halves_in_a_week():
    old, new = build_run(0, 2.8), build_run(7 * 24, 2.5)
    assert get_estimate([new, old]) == (pytest.approx((2.8 + 2 * 2.5) / 3, rel=0.003), False)


def test_drift_is_reported_when_another_drafter_leads():
    answer = get_answer(build_hourly_runs([2.8] * 14 + [1.2] * 2), drafters=None)
    assert answer.recommendation.checkpoint != DRAFTER["checkpoint"]
    assert "acceptance_drift" in get_warning_codes(answer)


def get_levels(scope, drafters):
    """Return the level at D = 3 of each of `drafters`, with every other drafter unobserved."""
    curves = load_builtin_catalog().priors.curves
    candidates = [get_answer(scope, drafters=[drafter]).candidates[0] for drafter in drafters]
    return np.array(
        [curves[item.method].solve_level(3, item.curve[2].acceptance_length) for item in candidates]
    )


@pytest.mark.parametrize(("first", "last"), [(3.2, 3.2), (1.8, 1.8), (2.8, 1.2)])
def test_other_head_gets_share_of_residual_and_of_change(first, last):
    drafters = [DRAFTER, *map(build_drafter, ["dflash", "external", "ngram"])]
    published = get_levels([], drafters)
    shifts = get_levels(build_hourly_runs([first] * 14 + [last] * 2), drafters) - published
    curve = load_builtin_catalog().priors.curves["eagle3"]
    first_level, last_level = (curve.solve_level(3, length) for length in (first, last))
    expected = 0.5 * (first_level - published[0]) + 0.9 * (last_level - first_level)
    assert shifts[1:] == pytest.approx([expected, 0, 0], abs=0.02)


@pytest.mark.parametrize("lengths", [[2.8] * 14 + [1.2] * 2, [1.2] * 2])
def test_unobserved_sibling_gains_no_lead_from_collapse(lengths):
    sibling, scope = build_drafter(checkpoint="acme/sibling"), build_hourly_runs(lengths)
    lead_before, lead = (np.diff(get_levels(runs, [DRAFTER, sibling]))[0] for runs in ([], scope))
    assert lead <= max(lead_before, 0) + 0.01
    before, after = (
        get_answer(runs, drafters=[sibling]).candidates[0].curve[2] for runs in ([], scope)
    )
    assert after.speedup_interval[1] == pytest.approx(before.speedup_interval[1], rel=0.1)


def test_poor_private_head_does_not_rule_out_published_one(api):
    api.observe(
        drafter=build_drafter(checkpoint="acme/poor"), speculative={"acceptance_length": 1.2}
    )
    assert api.get_point()["acceptance_length"] > 1.4


def test_diagnosis_of_collapse_recommends_no_other_head(api):
    for length in (2.8, 2.81, 1.2, 1.21):
        observed = api.observe(speculative={"acceptance_length": length}, concurrency=64)
    assert observed["diagnosis"]["recommendation"]["method"] in ("none", "ngram", "suffix")


@pytest.mark.parametrize("shape", [np.sin, lambda phase: np.sign(np.sin(phase) + 0.5)])
def test_daily_cycle_is_no_change_at_any_hour(shape):
    for seed in range(6):
        rng, hours = np.random.default_rng(seed), np.arange(56)
        levels = 0.35 * shape(2 * np.pi * (hours + 4 * seed + 0.5) / 24) + rng.normal(0, 0.04, 56)
        for end in range(2, len(hours)):
            assert not find_change_points(levels[:end], np.full(end, 1e-3), hours[:end]), seed


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        (np.arange(20), []),
        (np.arange(26), [14]),
        (np.arange(20) / 60, [14]),
        (np.arange(20) * 50, [14]),
    ],
    ids=["first_day", "second_day", "posted_together", "days_apart"],
)
def test_moderate_shift_needs_daily_cycle_ruled_out(hours, expected):
    levels = np.where(np.arange(len(hours)) < 14, 1.3, 0.6)
    assert find_change_points(levels, np.full(len(hours), 1e-3), hours) == expected


def generate_levels(seed, noise, cycle_amplitude, count):
    rng, hours = np.random.default_rng(seed), np.arange(count)
    cycle = cycle_amplitude * np.sin(2 * np.pi * (hours / 24 + rng.random()))
    return cycle + rng.normal(0, noise, count)


@pytest.mark.parametrize(
    ("noise", "cycle_amplitude", "run_counts"),
    [
        (0.03, 0, (2, 5, 16)),
        (0.15, 0, (2, 5, 16)),
        (0.3, 0, (5, 16, 72)),
        (0.05, 0.3, (8, 16, 30, 72)),
    ],
)
def test_noise_rarely_has_change_point(noise, cycle_amplitude, run_counts):
    series = [
        generate_levels(seed, noise, cycle_amplitude, count)
        for seed in range(50)
        for count in run_counts
    ]
    false_alarms = [
        bool(find_change_points(levels, np.full(len(levels), 1e-3), np.arange(len(levels))))
        for levels in series
    ]
    assert np.mean(false_alarms) <= 0.02


@pytest.mark.parametrize(("shift", "noise", "run_count"), [(-2, 0.2, 2), (0.4, 0.08, 6)])
def test_shift_in_noise_is_found(shift, noise, run_count):
    for seed in range(50):
        levels = generate_levels(seed, noise, 0, 24 + run_count)
        levels[24:] += shift
        found = find_change_points(levels, np.full(len(levels), 1e-3), np.arange(len(levels)))
        assert found == [pytest.approx(24, abs=2)], seed


def test_hourly_series_does_not_evict_benchmark():
    benchmark = build_run(-1, 3.4, is_pair=True, has_time=False, domain="coding")
    scope = [benchmark, *build_hourly_runs([2.5] * 300, steps=100, is_pair=True)]
    used_ids = get_answer(scope, domain="coding").evidence.observations
    assert benchmark.id in used_ids
    assert MAX_TIMED_RUNS < len(used_ids) == MAX_ACCEPTANCE_RUNS


@pytest.mark.parametrize("lengths", [[2.8, 1.2], [2.8, 2.81, 2.79, 1.2, 1.21]])
def test_collapse_without_times_is_learned(api, lengths):
    *_, last = [api.observe(speculative={"acceptance_length": length}) for length in lengths]
    explicit = build_drafter(checkpoint=DRAFTER["checkpoint"], lengths={3: 1.2})
    expected = api.get_point(drafters=[explicit])["speedup"]
    assert api.get_point()["speedup"] == pytest.approx(expected, rel=0.02)
    assert [warning["code"] for warning in last["warnings"]] == ["acceptance_drift"]

    repeated = api.post(speculative={"acceptance_length": lengths[0]}).json()
    assert repeated["diagnosis"]["recommendation"] == last["diagnosis"]["recommendation"]


def test_id_depends_on_instant_not_on_offset(api):
    times = None, "2025-06-01T12:00:00Z", "2025-06-01T13:00:00Z", "2025-06-01T14:00:00+02:00", None
    responses = [api.post(speculative={"acceptance_length": 2}, observed_at=time) for time in times]
    assert [response.status_code for response in responses] == [201, 201, 201, 200, 200]
    assert responses[0].json()["observed_at"] == responses[0].json()["created_at"]
    assert responses[3].json()["observed_at"] == times[1]


@pytest.mark.parametrize(
    "time",
    ["2025-06-01T12:00:00", "2999-01-01T00:00:00Z", "0001-01-01T00:00:00+05:00", 2025, "now"],
)
def test_invalid_time_is_rejected(api, time):
    response = api.post(speculative={"acceptance_length": 2}, observed_at=time)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "observed_at")


def test_full_scope_evicts_oldest_monitored_run(api, client, monkeypatch):
    def post_run(hour):
        return api.post(speculative={"acceptance_length": 2.5}, observed_at=format_time(hour))

    monkeypatch.setattr(observations, "MAX_IN_SCOPE", MIN_MONITORED_RUNS + 2)
    first = api.observe(speculative={"acceptance_length": 2.4})
    monitored = [post_run(hour).json()["id"] for hour in range(MIN_MONITORED_RUNS + 2)]
    last = api.observe(speculative={"acceptance_length": 2.6})
    expired = post_run(0)
    assert (expired.status_code, expired.json()["warnings"][0]["code"]) == (
        200,
        "observation_expired",
    )
    items = client.get("/observations", params={"scope": api.scope}).json()["items"]
    assert [item["id"] for item in items] == [*monitored[2:], first["id"], last["id"]]


@pytest.mark.parametrize("kind", [{"has_time": False}, {"is_pair": True}])
def test_benchmark_series_yields_only_to_itself(kind):
    stored = build_hourly_runs([2.5] * MAX_ACCEPTANCE_RUNS, **kind)
    assert select_evicted_run(stored, build_run(500, 2.5)) is None
    assert select_evicted_run(stored[1:], build_run(500, 2.5, **kind)) is None
    assert select_evicted_run(stored, build_run(500, 2.5, **kind)) is stored[0]


def test_noisy_step_times_do_not_move_other_predictions():
    def get_speedup(noise, seed):
        rng, scope = np.random.default_rng(seed), []
        for hour in range(24):
            run = build_run(hour, length := rng.normal(2.6, 0.1), is_pair=True)
            times = {"tpot_ms": 10.5 / length * rng.lognormal(0, noise)}
            fields = {
                "speculative": run.speculative.model_copy(update=times),
                "workload": run.workload.model_copy(update={"input_tokens": 400 + 10 * hour}),
                "teaches": (*run.teaches, "speculative_time"),
            }
            scope.append(run.model_copy(update=fields))
        answer = get_answer(scope, drafters=[build_drafter("dflash", draft_lengths=[7])])
        return answer.recommendation.speedup

    expected = get_speedup(0, seed=0)
    assert [get_speedup(0.08, seed) for seed in range(4)] == pytest.approx([expected] * 4, rel=0.05)
