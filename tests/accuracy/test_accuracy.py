import pytest

from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.catalog.engine_overheads import load_builtin_overheads
from draftwise.catalog.tested_regimes import load_regime_run_counts
from tests.request_builders import ROOT
from tools.accuracy import metrics
from tools.accuracy.predictions import Evaluation
from tools.accuracy.regimes import Regimes
from tools.accuracy.report import format_aisimulate_table, format_overall_table, score_all_modes
from tools.accuracy.runs import ScoredRun, load_published_runs

RUNS, CATALOG = load_published_runs(), load_builtin_catalog()
REFIT_HINT = "Run: python -m tools.accuracy"
# (mode, metric, min, max), with each author held out. No tool rewrites these literals, so a worse
# model fails even after a refit has updated the docs page.
HELD_OUT_BOUNDS = [
    ("warm", metrics.compute_mean_study_error, 0, 0.083),
    ("warm", metrics.compute_p90_error, 0, 0.20),
    ("warm", metrics.compute_regret, 0, 0.017),
    ("warm", metrics.compute_slowdown_recall, 0.74, 1),
    ("warm", metrics.compute_interval_coverage, 0.75, 0.85),
    ("warm", metrics.compute_interval_width, 0, 0.335),
    ("cold", metrics.compute_mean_study_error, 0, 0.185),
    ("cold", metrics.compute_p90_error, 0, 0.43),
    ("cold", metrics.compute_regret, 0, 0.066),
    ("cold", metrics.compute_slowdown_recall, 0.46, 1),
    ("cold", metrics.compute_interval_coverage, 0.75, 0.85),
    ("cold", metrics.compute_interval_width, 0, 0.575),
    ("learn", metrics.compute_mean_study_error, 0, 0.058),
    ("learn", metrics.compute_p90_error, 0, 0.14),
    ("learn", metrics.compute_interval_coverage, 0.77, 0.86),
    ("learn", metrics.compute_interval_width, 0, 0.265),
    ("tpot", metrics.compute_mean_study_error, 0, 0.108),
    ("tpot", metrics.compute_p90_error, 0, 0.278),
    ("fleet", metrics.compute_mean_study_error, 0, 0.148),
    ("fleet", metrics.compute_p90_error, 0, 0.38),
]
PAGE = (ROOT / "docs/appendix/accuracy.md").read_text(encoding="utf-8")


def split_cells(table):
    return [cell.strip() for cell in table.replace("\n", "").split("|") if cell.strip()]


def assert_table_in_docs(table):
    """Compare percentages within 0.25 points, since one run near a threshold can change a count."""
    header, rows = table.partition("\n")[0], table.count("\n")
    documented = "\n".join(PAGE[PAGE.index(header) :].splitlines()[:rows])
    for actual, expected in zip(split_cells(table), split_cells(documented), strict=True):
        if actual.endswith("%"):
            assert float(actual[:-1]) == pytest.approx(float(expected[:-1]), abs=0.25), REFIT_HINT
        else:
            assert actual == expected, REFIT_HINT


def test_refit_matches_builtin_overheads_docs_and_bounds():
    evaluation = Evaluation(RUNS, CATALOG)
    for engine, overheads in evaluation.refit.overheads.items():
        assert dict(load_builtin_overheads()[engine]) == pytest.approx(dict(overheads), rel=0.02), (
            REFIT_HINT
        )
    in_sample, held_out = score_all_modes(evaluation)
    assert_table_in_docs(format_overall_table(in_sample, held_out))
    assert_table_in_docs(format_aisimulate_table(held_out["warm"]))
    violations = [
        (mode, metric.__name__, value)
        for mode, metric, minimum, maximum in HELD_OUT_BOUNDS
        if not minimum <= (value := metric(held_out[mode])) <= maximum
    ]
    assert violations == []


@pytest.mark.parametrize("mode", ["warm", "cold", "tpot", "fleet"])
def test_scored_predictions_match_service(mode):
    runs = [run for run in RUNS if run.get_measurement(mode)]
    sample = Evaluation(runs[:: len(runs) // 25], CATALOG)
    scored_runs = list(sample.score_in_sample(mode, load_builtin_overheads()))
    assert scored_runs
    for scored in scored_runs:
        response = recommend(scored.run.build_request(given_acceptance=mode != "cold"), CATALOG)
        point = response.candidates[0].curve[0] if scored.run.speculation else response.baseline
        if mode in ("warm", "cold"):
            expected = (point.speedup, *point.speedup_interval)
            assert (scored.predicted, *scored.interval) == pytest.approx(expected)
        else:
            assert scored.predicted == pytest.approx(point.tpot_ms)


def test_regret_of_wrong_choice():
    sweep = [
        ScoredRun(RUNS[0], measured, predicted)
        for measured, predicted in ((2.0, 1.5), (1.5, 1.8), (1.2, 1.1))
    ]
    assert metrics.compute_regret(sweep) == 0.25


def test_studies_have_equal_weight():
    small, large = (RUNS[0].model_copy(update={"study": name}) for name in ("small", "large"))
    scored = [ScoredRun(small, 1.0, 1.3, (1.2, 1.4))] * 5
    scored += [ScoredRun(large, 1.0, 1.1, (0.9, 1.2))] * 500
    assert metrics.compute_mean_study_error(scored) == pytest.approx(0.2)
    assert metrics.compute_interval_coverage(scored) == 0.5


def test_builtin_regime_counts_match_runs():
    assert Regimes(RUNS, CATALOG).speculative_runs == load_regime_run_counts(), REFIT_HINT
