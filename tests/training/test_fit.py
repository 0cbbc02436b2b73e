"""The training model's errors on studies that were left out of its fit."""

import pytest

from draftwise.catalog.training_fit import load_training_fit
from tools.training import fit
from tools.training.report import score_acceptance, score_costs
from tools.training.runs import load_runs


@pytest.fixture(scope="module")
def costs():
    return fit.cross_validate(fit.list_cost_cases(load_runs()), fit.COST_PRIORS)


@pytest.fixture(scope="module")
def levels():
    return fit.cross_validate(fit.list_acceptance_cases(load_runs()), fit.CURVE_PRIORS)


def test_gpu_hours_error_with_study_left_out(costs):
    score = score_costs(costs)
    assert score.error < 2.0
    assert score.within_tolerance > 0.6
    assert 0.65 < score.coverage < 0.95


def test_acceptance_error_with_study_left_out(levels):
    score = score_acceptance(levels)
    assert score.error < 0.10
    assert score.within_tolerance > 0.72
    assert 0.7 < score.coverage < 0.92


def test_builtin_fit_is_within_five_percent_of_refit(costs, levels):
    refit, builtin = fit.fit_training(costs, levels), load_training_fit()
    assert dict(builtin.cost) == pytest.approx(dict(refit.cost), rel=0.05)
    assert dict(builtin.curve) == pytest.approx(dict(refit.curve), rel=0.05)
