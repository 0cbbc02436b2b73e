"""Evaluate co-design variants, each with one parameter of the target or drafter changed."""

from dataclasses import replace
from math import isnan
from typing import get_args

from draftwise.advisor.codesign.designs import (
    build_design_scenario,
    check_parameters_apply,
    resize_candidate,
)
from draftwise.advisor.points import build_baseline, build_best_choice
from draftwise.advisor.scenario import Scenario
from draftwise.core.errors import DoesNotFitError, prefix_error_field
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.codesign import (
    Parameter,
    Parameters,
    build_target_variant,
    is_target_parameter,
)
from draftwise.core.planning.grid import Grid
from draftwise.core.planning.optimizer import Curve
from draftwise.core.planning.speedups import predict_speedups
from draftwise.core.serving.sizing import CannotRun
from draftwise.schema.sweep import SweepRequest, Variant


def evaluate_variants(request: SweepRequest, scenario: Scenario) -> list[Variant]:
    """Return the unchanged design, then one variant per architecture value in `request.vary`."""
    changes = [
        (name, value) for name in get_args(Parameter) for value in getattr(request.vary, name) or ()
    ]
    if not changes:
        return []
    requested_load = {"concurrency": request.workload.concurrency}
    workload = scenario.replica.workload.model_copy(update=requested_load)
    names = [name for name, _ in changes]
    check_parameters_apply(scenario, scenario.candidates, names, "vary")
    base = replace(scenario, replica=replace(scenario.replica, workload=workload))
    candidate = select_reference_drafter(base)
    unchanged = _evaluate_variant(base, candidate, {})
    variants, speedup = [unchanged], unchanged.best.speedup if unchanged.best else None
    for name, value in changes:
        with prefix_error_field(f"vary.{name}", overwrite=True):
            target_speedup = None if is_target_parameter(name) else speedup
            variant = _evaluate_variant(base, candidate, {name: value}, target_speedup)
        variants.append(variant.model_copy(update={"parameter": name, "value": value}))
    return variants


def select_reference_drafter(scenario: Scenario) -> DrafterCandidate:
    """Return the best drafter, trained or not, preferring one with layers on the GPU."""
    (ranking,) = scenario.rank([scenario.replica.workload.concurrency])
    return max(ranking.curves, key=lambda curve: bool(curve.candidate.drafter.depth)).candidate


def _evaluate_variant(
    base: Scenario,
    candidate: DrafterCandidate,
    parameters: Parameters,
    target_speedup: float | None = None,
) -> Variant:
    """Evaluate the design of `parameters`, and the AL that it needs for `target_speedup`."""
    model = build_target_variant(base.replica.target, parameters)
    empty_variant = Variant(
        parameter=None,
        value=None,
        total_parameters=model.total_parameters,
        group_size=None,
        baseline=None,
        best=None,
        required_acceptance_length=None,
    )
    scenario = build_design_scenario(base, model, base.replica.deployment)
    if isinstance(scenario, CannotRun):
        if isinstance(scenario.error, DoesNotFitError):
            return empty_variant
        raise scenario.error
    scenario = scenario.plan_for_load()
    candidate = replace(candidate, drafter=scenario.replica.build_drafter(candidate.config))
    candidate = resize_candidate(scenario, candidate, parameters)
    (ranking,) = scenario.rank([scenario.replica.workload.concurrency], [candidate])
    if not ranking.leader.best.capacity:
        return empty_variant
    fields = {
        "group_size": ranking.regime.group_size,
        "baseline": build_baseline(ranking.baseline),
        "best": build_best_choice(ranking.leader),
        "required_acceptance_length": target_speedup
        and _solve_required_acceptance_length(scenario, ranking.leader, target_speedup),
    }
    return empty_variant.model_copy(update=fields)


def _solve_required_acceptance_length(
    scenario: Scenario, curve: Curve, target_speedup: float
) -> float | None:
    replica, objective = scenario.replica, scenario.request.objective
    grid = Grid([curve.candidate], [replica.workload.concurrency])
    _, points = predict_speedups(replica, grid, objective, scenario.corrector, target_speedup)
    length = float(points.break_even_length[0, curve.best_index])
    return None if isnan(length) else length
