"""The rule of `decide`, on outcomes with round scores."""

import pytest

from draftwise.core.planning.decision import Outcome, decide

BASELINE = Outcome("baseline", 1.0, speculates=False)


@pytest.mark.parametrize(("score", "expected"), [(1.029, "baseline"), (1.031, "drafter")])
def test_drafter_must_gain_three_percent(score, expected):
    assert decide(BASELINE, [Outcome("drafter", score)]).chosen.setting == expected


@pytest.mark.parametrize(
    "violation", [{"can_start": False}, {"rejected_requests": 1}, {"limit_ratio": 1.01}]
)
def test_filter_outranks_score(violation):
    candidates = [Outcome("fast", 3.0, **violation), Outcome("slow", 1.5)]
    assert decide(BASELINE, candidates).chosen.setting == "slow"


def test_margin_to_met_limit_does_not_rank():
    candidates = [Outcome("fast", 2.0, limit_ratio=0.99), Outcome("slow", 1.5, limit_ratio=0.1)]
    assert decide(BASELINE, candidates).chosen.setting == "fast"


def test_slower_drafter_wins_where_baseline_misses_limits():
    baseline = Outcome("baseline", 1.0, speculates=False, limit_ratio=1.2)
    assert decide(baseline, [Outcome("drafter", 0.9)]).chosen.setting == "drafter"


def test_nearest_miss_wins_where_no_setting_meets_limits():
    baseline = Outcome("baseline", 1.0, speculates=False, limit_ratio=3.0)
    candidates = [Outcome("fast", 2.0, limit_ratio=2.0), Outcome("near", 1.2, limit_ratio=1.1)]
    assert decide(baseline, candidates).chosen.setting == "near"


@pytest.mark.parametrize(
    ("current", "best_score", "expected"),
    [
        (Outcome("current", 1.5), 1.54, ("current", "optimal", 1.0)),
        (Outcome("current", 1.5), 1.8, ("best", "suboptimal", 1.2)),
        (Outcome("current", 1.01), 1.02, ("current", "optimal", 1.0)),
        (Outcome("current", 0.99), 1.01, ("baseline", "harmful", 1 / 0.99)),
        (Outcome("current", 0.5), 1.5, ("best", "harmful", 3.0)),
        (Outcome("current", 0.8, speculates=False), 1.0, ("baseline", "suboptimal", 1.25)),
        (Outcome("current", 2.0, can_start=False), 1.5, ("best", "cannot_start", None)),
        (None, 1.5, ("best", "unknown", None)),
    ],
)
def test_status_of_current_setting(current, best_score, expected):
    decision = decide(BASELINE, [Outcome("best", best_score)], current)
    actual = decision.chosen.setting, decision.status, decision.speedup_over_current
    assert actual == pytest.approx(expected)
