"""Fit the two models to the runs, and predict every study from the others."""

from collections.abc import Callable, Sequence
from functools import cache
from math import exp, log
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from draftwise.advisor.training.generation import build_generation_replica
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.catalog.training_fit import TrainingFit
from draftwise.core.model.architecture import Architecture
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.training.cost import (
    CostFit,
    compute_flops_per_token,
    estimate_gpu_hours,
    estimate_target_rates,
)
from draftwise.core.training.learning_curve import (
    LearningCurve,
    estimate_prior_level,
    estimate_traffic_shift,
    resize_level,
)
from draftwise.core.training.plan import complete_head_shape
from draftwise.core.values import Array
from tools.training.runs import UNLISTED_TARGETS, TrainingRun

INTERVAL_COVERAGE = 0.8
_TYPICAL_VOCAB_SIZE = 151_936

Parameters = dict[str, float]


class Case(NamedTuple):
    """One measurement, on the scale of the fit: a level, or the logarithm of GPU-hours."""

    run: TrainingRun
    measured: float
    predict: Callable[[Parameters], float]


class Prior(NamedTuple):
    """A parameter's starting value and bounds. All are estimates."""

    value: float
    low: float
    high: float


COST_PRIORS = {
    "flops_utilization": Prior(0.3, 0.05, 0.6),
    "generation_efficiency": Prior(0.5, 0.05, 1.0),
}
CURVE_PRIORS = {
    "serial_headroom": Prior(0.5, 0.05, 1.5),
    "block_headroom": Prior(0.5, 0.05, 1.5),
    "deficit": Prior(0.7, 0.1, 2.0),
    "exponent": Prior(0.3, 0.1, 0.8),
    "repeat_epochs": Prior(4.0, 0.5, 15.0),
    "adaptation_weight": Prior(1.0, 0.5, 30.0),
}
# The cost of moving a parameter by a factor of e, against the mean squared error of one study.
_PRIOR_WEIGHT = 0.01


class Residual(NamedTuple):
    """A prediction of `case` by a fit to the other studies, and that fit's 80% half-width."""

    case: Case
    predicted: float
    spread: float

    @property
    def is_covered(self) -> bool:
        return abs(self.predicted - self.case.measured) <= self.spread


def list_cost_cases(runs: Sequence[TrainingRun]) -> list[Case]:
    return [
        _build_cost_case(run, run.gpu, run.gpu_hours) for run in runs if run.gpu and run.gpu_hours
    ]


def list_acceptance_cases(runs: Sequence[TrainingRun]) -> list[Case]:
    return [
        _build_acceptance_case(run, run.draft_length, run.acceptance_length)
        for run in runs
        if run.draft_length and run.acceptance_length
    ]


def fit_parameters(cases: Sequence[Case], priors: dict[str, Prior]) -> Parameters:
    """Minimize the squared error of `cases`, near `priors`. Studies have equal weight."""
    start, low, high = np.log(list(priors.values())).T
    scales = np.sqrt(compute_study_weights(cases))

    def compute_residuals(point: Array) -> Array:
        parameters = dict(zip(priors, np.exp(point).tolist(), strict=True))
        errors = np.array([case.predict(parameters) - case.measured for case in cases])
        return np.concatenate([scales * errors, _PRIOR_WEIGHT**0.5 * (point - start)])

    point = least_squares(compute_residuals, start, bounds=(low, high)).x
    return dict(zip(priors, np.exp(point).tolist(), strict=True))


def cross_validate(cases: Sequence[Case], priors: dict[str, Prior]) -> list[Residual]:
    """Predict each study from the others. Its interval is from the other studies' errors."""
    studies = dict.fromkeys(case.run.study for case in cases)
    fits = {
        study: fit_parameters([case for case in cases if case.run.study != study], priors)
        for study in studies
    }
    residuals = [Residual(case, case.predict(fits[case.run.study]), 0.0) for case in cases]
    spreads = {
        study: compute_spread([other for other in residuals if other.case.run.study != study])
        for study in studies
    }
    return [residual._replace(spread=spreads[residual.case.run.study]) for residual in residuals]


def compute_spread(residuals: Sequence[Residual]) -> float:
    """Return the half-width of the 80% interval of a normal error, with equal weight per study."""
    errors = np.array([residual.predicted - residual.case.measured for residual in residuals])
    weights = compute_study_weights([residual.case for residual in residuals])
    z_score = NormalDist().inv_cdf((1 + INTERVAL_COVERAGE) / 2)
    return z_score * float(np.sqrt(np.average(errors**2, weights=weights)))


def compute_study_weights(cases: Sequence[Case]) -> Array:
    """Return one weight per case, such that those of a study sum to 1."""
    studies = [case.run.study for case in cases]
    return np.array([1 / studies.count(study) for study in studies])


def fit_training(costs: Sequence[Residual], levels: Sequence[Residual]) -> TrainingFit:
    """Fit to all runs. The intervals are from the cross-validated `costs` and `levels`."""
    cost = fit_parameters([residual.case for residual in costs], COST_PRIORS)
    curve = fit_parameters([residual.case for residual in levels], CURVE_PRIORS)
    cost["interval_factor"], curve["spread"] = exp(compute_spread(costs)), compute_spread(levels)
    return TrainingFit(
        cost=CostFit(**{name: round(value, 3) for name, value in cost.items()}),
        curve=LearningCurve(**{name: round(value, 3) for name, value in curve.items()}),
    )


def compute_acceptance_length(run: TrainingRun, level: float) -> float:
    curve = _build_priors(run.study).curves[run.method]
    return float(curve.compute_lengths(np.array([level]), run.draft_length or 1)[0, -1])


def _build_cost_case(run: TrainingRun, gpu: str, gpu_hours: float) -> Case:
    dataset, model = run.dataset, _find_architecture(run)
    assert model
    replica = build_generation_replica(
        model,
        gpu,
        Deployment(),
        dataset,
        load_builtin_catalog(),
    )
    shape = HeadShape(layers=run.layers, vocab_size=run.draft_vocab_size)
    shape = complete_head_shape(run.method, shape, replica.target)
    flops, rates = compute_flops_per_token(shape, replica.target), estimate_target_rates(replica)

    def predict_log_hours(parameters: Parameters) -> float:
        hours = estimate_gpu_hours(dataset, flops, rates, CostFit(**parameters, interval_factor=1))
        return log(hours.training + run.generated_share * hours.generation)

    return Case(run, log(gpu_hours), predict_log_hours)


def _build_acceptance_case(run: TrainingRun, draft_length: int, acceptance_length: float) -> Case:
    priors, model = _build_priors(run.study), _find_architecture(run)
    curve, dataset = priors.curves[run.method], run.dataset
    workload = Workload(domain=run.domain, temperature=run.temperature)
    reference = estimate_prior_level(priors, run.method, workload)
    initial_level = None
    if run.initial_acceptance_length:
        initial_level = curve.solve_level(draft_length, run.initial_acceptance_length)
        reference += estimate_traffic_shift(initial_level, reference, is_reused=run.is_fine_tune)
    shape = HeadShape(layers=run.layers, vocab_size=run.draft_vocab_size)
    vocab_size = model.vocab_size if model else _TYPICAL_VOCAB_SIZE
    reference = resize_level(reference, curve, run.method, shape, vocab_size)

    def predict_level(parameters: Parameters) -> float:
        return LearningCurve(**parameters, spread=0).predict_level(
            run.method, reference, dataset, initial_level
        )

    return Case(run, curve.solve_level(draft_length, acceptance_length), predict_level)


def _find_architecture(run: TrainingRun) -> Architecture | None:
    entry = load_builtin_catalog().find_model(run.target or "")
    return entry.architecture if entry else UNLISTED_TARGETS.get(run.target or "")


@cache
def _build_priors(study: str) -> AcceptancePriors:
    """Return the acceptance priors without the measurements of `study`."""
    catalog = load_builtin_catalog()
    others = [measurement for measurement in catalog.acceptance if measurement.study != study]
    if len(others) == len(catalog.acceptance):
        return catalog.priors
    return AcceptancePriors(others, catalog.drafters)
