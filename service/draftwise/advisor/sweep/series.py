"""Evaluate one replica over a range of concurrencies, and plan one setting for the range."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from draftwise.advisor.evaluation import list_other_backends, rank_per_load, select_backend
from draftwise.advisor.launch import find_schedule_error, render_launch
from draftwise.advisor.points import build_baseline, build_choice
from draftwise.advisor.scenario import Scenario
from draftwise.advisor.sweep.current import compare_current
from draftwise.advisor.text.sweep import explain_plan
from draftwise.advisor.warnings import list_warnings
from draftwise.core.planning.decision import Outcome, decide
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.planning.schedules import RangePlan, build_tiers, select_best_plan
from draftwise.core.planning.server_config import build_server_config
from draftwise.core.serving.memory import compute_max_concurrency
from draftwise.core.serving.workload import MAX_CONCURRENCY, list_doubling_loads
from draftwise.core.values import Array, ResponseWarning
from draftwise.schema.sweep import LoadPoint, Plan, Series, SweepRequest, Tier


@dataclass(frozen=True)
class SeriesResult:
    scenario: Scenario
    concurrencies: Sequence[int]
    rankings: Sequence[Ranking]


def plan_for_range(request: SweepRequest, scenario: Scenario) -> Scenario:
    """Return the scenario with one server's limits and attention backend for all swept loads."""
    max_load = compute_max_concurrency(
        scenario.plan_for_load(peak_requests=MAX_CONCURRENCY).replica
    )
    loads = request.requested_concurrencies or [1, max_load]
    scenario = scenario.plan_for_load(peak_requests=loads[-1])
    if list_other_backends(scenario):
        return select_backend(scenario, loads, scenario.rank(loads))[0]
    return scenario


def select_concurrencies(request: SweepRequest, scenario: Scenario) -> list[int]:
    """Return the requested concurrencies, or else powers of two up to the replica's maximum."""
    if request.requested_concurrencies:
        return request.requested_concurrencies
    return list_doubling_loads(compute_max_concurrency(scenario.replica))


def evaluate_series(request: SweepRequest, scenario: Scenario) -> SeriesResult:
    loads = select_concurrencies(request, scenario)
    return SeriesResult(scenario, loads, rank_per_load(scenario, loads))


def build_series(
    request: SweepRequest, result: SeriesResult
) -> tuple[Series, list[ResponseWarning]]:
    weights = _compute_load_weights(request, result)
    plan, chosen, warnings = _build_plan(result, weights)
    comparison = compare_current(result.scenario, result.rankings, weights, chosen)
    points = [
        LoadPoint(
            concurrency=concurrency,
            baseline=build_baseline(ranking.baseline),
            best=build_choice(ranking),
            current=comparison.current[index] if comparison else None,
            recommended=comparison.recommended[index] if comparison else None,
        )
        for index, (concurrency, ranking) in enumerate(
            zip(result.concurrencies, result.rankings, strict=True)
        )
    ]
    replica = result.scenario.replica
    series = Series(
        gpu=replica.gpu.name,
        tensor_parallel=replica.parallelism.gpus,
        input_tokens=replica.workload.input_tokens,
        points=points,
        stops_paying_at_concurrency=_find_break_even_concurrency(result),
        plan=plan,
        assessment=comparison.assessment if comparison else None,
        current_speedup=comparison.current_speedup if comparison else None,
    )
    return series, warnings


def _find_break_even_concurrency(result: SeriesResult) -> int | None:
    """Return the concurrency from which speculation is no longer chosen, or None."""
    speculating_indices = [
        index for index, ranking in enumerate(result.rankings) if ranking.speculates
    ]
    if not speculating_indices:
        return result.concurrencies[0]
    last = speculating_indices[-1]
    if last == len(result.rankings) - 1:
        return None
    # Between two swept loads, only the leaders at those two are tried.
    leaders = list(
        dict.fromkeys(ranking.leader.candidate for ranking in result.rankings[last : last + 2])
    )

    between = range(result.concurrencies[last] + 1, result.concurrencies[last + 1])

    def is_baseline_chosen(load: int) -> bool:
        return not rank_per_load(result.scenario, [load], leaders)[0].speculates

    return between.start + bisect_left(between, True, key=is_baseline_chosen)


def _build_plan(
    result: SeriesResult, weights: Array
) -> tuple[Plan, RangePlan | None, list[ResponseWarning]]:
    """Select one drafter and D, and optionally a schedule, for all loads of `result`."""
    scenario = result.scenario
    find_error = partial(find_schedule_error, scenario)
    found = select_best_plan(result.rankings, weights, lambda drafter: not find_error(drafter))
    outcomes = [Outcome[RangePlan | None](found, found.gain)] if found else []
    chosen = decide(Outcome[RangePlan | None](None, 1.0, speculates=False), outcomes).chosen.setting
    candidate, draft_length = (chosen.candidate, chosen.draft_length) if chosen else (None, 0)
    tiers = build_tiers(result.concurrencies, chosen.schedule) if chosen and chosen.schedule else []
    config = build_server_config(scenario.replica, candidate, draft_length)
    launch, warnings = render_launch(scenario, config)
    schedule_launch = None
    if tiers:
        config = build_server_config(scenario.replica, candidate, schedule=tiers)
        schedule_launch, schedule_warnings = render_launch(scenario, config)
        warnings += [
            warning
            for warning in schedule_warnings
            if warning.code not in {known.code for known in warnings}
        ]
    plan = Plan(
        method=candidate.config.method if candidate else "none",
        checkpoint=candidate.config.checkpoint if candidate else None,
        draft_length=draft_length,
        speedup=chosen.speedup if chosen else 1.0,
        schedule=[
            Tier(max_concurrency=max_load, draft_length=length) for max_load, length in tiers
        ],
        schedule_speedup=chosen.schedule_speedup if chosen and tiers else None,
        schedule_recommended=bool(chosen and chosen.prefers_schedule),
        explanation=explain_plan(
            found, find_error(found.candidate) if found else None, is_chosen=bool(chosen)
        ),
        launch=launch,
        schedule_launch=schedule_launch,
    )
    heaviest = result.rankings[int(weights.argmax())].select_setting(candidate, draft_length)
    return plan, chosen, [*warnings, *list_warnings(scenario, heaviest)]


def _compute_load_weights(request: SweepRequest, result: SeriesResult) -> Array:
    requested = request.weight_by_concurrency
    weights = np.array(
        [requested.get(load, 0.0) if requested else 1.0 for load in result.concurrencies]
    )
    return np.asarray(weights / weights.sum())
