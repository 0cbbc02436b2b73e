"""Evaluate every design of a space over all loads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby, product, repeat
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from draftwise.advisor.codesign.designs import build_design_scenario, resize_candidate
from draftwise.advisor.codesign.drafters import CandidateBuilder, DesignDrafter
from draftwise.advisor.scenario import Scenario
from draftwise.core.errors import DraftwiseError, InvalidInputError
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.sharded import shard_model
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.codesign import (
    DesignParameter,
    build_target_variant,
    get_feed_forward_width,
    is_target_parameter,
)
from draftwise.core.planning.load_choices import LoadChoice, LoadChoices, choose_per_load
from draftwise.core.planning.pareto import select_pareto_items
from draftwise.core.serving.memory import compute_capacity, compute_max_concurrency
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.sizing import CannotRun
from draftwise.core.serving.workload import MAX_CONCURRENCY, list_doubling_loads
from draftwise.core.values import Method
from draftwise.schema.codesign import CodesignRequest, Design, DesignScore, FrontierPoint, Metric

# A drafter takes cache from the requests, so its frontier ends below the baseline's capacity.
_CAPACITY_FRACTIONS = (0.7, 0.85)
_MAX_BATCH_COLUMNS = 2048

Combination = dict[DesignParameter, int]


class DesignResult(NamedTuple):
    design: Design
    choices: dict[Metric, LoadChoice]
    """The frontier's point that is nearest to each score."""


def evaluate_designs(
    request: CodesignRequest, base: Scenario, drafters: Sequence[DesignDrafter]
) -> Iterator[DesignResult]:
    """Yield every design in row-major order. Designs with one target share one prediction call."""
    axes, builder = request.design_space.axes, CandidateBuilder(drafters)
    combinations = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    for _, group in groupby(
        combinations, lambda values: [values[name] for name in axes if is_target_parameter(name)]
    ):
        yield from _evaluate_target(request, base, builder, list(group))


def _evaluate_target(
    request: CodesignRequest,
    base: Scenario,
    builder: CandidateBuilder,
    combinations: Sequence[Combination],
) -> list[DesignResult]:
    """Evaluate `combinations`, which differ only in the drafter's size."""
    first, design = combinations[0], Design(parameters={})
    try:
        model = build_target_variant(base.replica.target, first, request.hold_constant)
        design = Design(
            parameters={},
            total_parameters=model.total_parameters,
            active_parameters=model.active_parameters,
            intermediate_size=get_feed_forward_width(model),
        )
        scenario, loads = _plan_server(request, base, model, first.get("tensor_parallel"))
        _require_start(scenario, base, first)
    except DraftwiseError as error:
        return [_build_failure(design, values, error) for values in combinations]
    replica = scenario.replica
    runnable = design.model_copy(update={"tensor_parallel": replica.parallelism.gpus})
    candidates = builder.build_candidates(scenario, first.get("mtp_layers"))
    results: dict[int, DesignResult] = {}
    candidate_sets: list[tuple[int, list[DrafterCandidate]]] = []
    for index, values in enumerate(combinations):
        try:
            resized = [resize_candidate(scenario, candidate, values) for candidate in candidates]
            candidate_sets.append((index, resized))
        except InvalidInputError as error:
            results[index] = _build_failure(design, values, error)
    batch_size = ceil(_MAX_BATCH_COLUMNS / sum(len(item.draft_lengths) for item in candidates))
    for start in range(0, len(candidate_sets), batch_size):
        indices, batch = zip(*candidate_sets[start : start + batch_size], strict=True)
        chosen = choose_per_load(replica, batch, request.objective, loads, scenario.corrector)
        for index, choices in zip(indices, chosen, strict=True):
            values = combinations[index]
            results[index] = _build_result(runnable, values, choices, loads, request.tpot_limit_ms)
    return [results[index] for index in range(len(combinations))]


def _plan_server(
    request: CodesignRequest, base: Scenario, model: Architecture, gpus: int | None
) -> tuple[Scenario, list[int]]:
    """Return one server for all loads of `model`, and those loads. Raise if it cannot run."""
    gpus = gpus or request.deployment.tensor_parallel
    requested = base.request.deployment.model_copy(update={"tensor_parallel": gpus})
    scenario = build_design_scenario(base, model, requested if gpus else base.replica.deployment)
    if isinstance(scenario, CannotRun) and not gpus:
        scenario = build_design_scenario(base, model, requested)
    if isinstance(scenario, CannotRun):
        raise scenario.error
    # Planning for the capacity at the default limits saves a search down from `MAX_CONCURRENCY`.
    unlimited = scenario.replica.with_limits(
        max_requests=MAX_CONCURRENCY, reserves_for_default_requests=True
    )
    peak_requests = min(int(compute_capacity(unlimited)) or MAX_CONCURRENCY, MAX_CONCURRENCY)
    scenario = scenario.plan_for_load(peak_requests=peak_requests)
    max_load = compute_max_concurrency(scenario.replica)
    near_capacity = (ceil(max_load * fraction) for fraction in _CAPACITY_FRACTIONS)
    return scenario, sorted({*list_doubling_loads(max_load), *near_capacity})


def _require_start(scenario: Scenario, base: Scenario, values: Combination) -> None:
    """Raise if the engine would not start the design of `values`.

    An adjusted width is nominal, so the design is checked at the width of `base`.
    """
    width = get_feed_forward_width(scenario.model.architecture)
    if width != get_feed_forward_width(base.model.architecture):
        model, replica = build_target_variant(base.replica.target, values), scenario.replica
        scenario = replace(
            scenario,
            model=scenario.model.model_copy(update={"architecture": model}),
            replica=replace(replica, target=shard_model(model, replica.target.placement)),
        )
    if start_error := scenario.start_error:
        raise InvalidInputError(start_error)


def _build_failure(design: Design, values: Combination, error: DraftwiseError) -> DesignResult:
    return DesignResult(design.model_copy(update={"parameters": values, "error": str(error)}), {})


class _Point(NamedTuple):
    row: int
    speeds: tuple[float, float]
    """Tokens/s per user and per GPU."""
    setting: tuple[DrafterCandidate, int] | None
    concurrency: int
    fits: bool


def _build_result(
    design: Design,
    values: Combination,
    choices: LoadChoices,
    loads: Sequence[int],
    tpot_limit_ms: float | None,
) -> DesignResult:
    min_speed = 1e3 / tpot_limit_ms if tpot_limit_ms else 0.0

    def list_points(
        prediction: Prediction, settings: Iterable[tuple[DrafterCandidate, int] | None]
    ) -> list[_Point]:
        per_user = 1 / prediction.metrics.tpot_s
        per_gpu = prediction.metrics.tokens_per_s / (design.tensor_parallel or 1)
        speeds = zip(per_user.tolist(), per_gpu.tolist(), strict=True)
        return list(map(_Point, count(), speeds, settings, loads, prediction.fits.tolist()))

    def select_frontier(points: Sequence[_Point]) -> list[_Point]:
        return select_pareto_items(points, lambda point: point.speeds)

    def compute_score(points: Sequence[_Point]) -> DesignScore:
        speeds, outputs = zip(
            *(point.speeds for point in select_frontier(points)[::-1]), strict=True
        )
        output = float(np.interp(min_speed, speeds, outputs, right=0.0))
        return DesignScore(tokens_per_s_per_user=speeds[-1], tokens_per_s_per_gpu=output)

    baselines = list_points(choices.baselines, repeat(None))
    chosen = (
        point if point.setting else baselines[point.row]
        for point in list_points(choices.points, choices.settings)
    )
    # Loads that queue repeat the point of a full cache. The highest is kept, as the curve's end.
    frontier = select_frontier([item for item in chosen if item.fits or item.row == len(loads) - 1])
    within_limit = [point for point in frontier if point.speeds[0] >= min_speed]
    fields = {
        "parameters": values,
        "score": compute_score([*frontier, *baselines]),
        "baseline_score": compute_score(baselines),
        "frontier": list(map(_build_point, within_limit)),
    }
    return DesignResult(
        design.model_copy(update=fields),
        {
            "tokens_per_s_per_user": LoadChoice(choices, frontier[0].row),
            "tokens_per_s_per_gpu": LoadChoice(choices, (within_limit or frontier[:1])[-1].row),
        },
    )


def _build_point(point: _Point) -> FrontierPoint:
    method: Method | Literal["none"] = "none"
    draft_length, length, low, high = 0, 1.0, 1.0, 1.0
    if point.setting:
        candidate, index = point.setting
        method, estimate = candidate.config.method, candidate.acceptance
        draft_length = int(candidate.draft_lengths[index])
        length, low, high = estimate.lengths[index], estimate.low[index], estimate.high[index]
    return FrontierPoint(
        concurrency=point.concurrency,
        method=method,
        draft_length=draft_length,
        acceptance_length=length,
        acceptance_length_interval=(low, high),
        tokens_per_s_per_user=point.speeds[0],
        tokens_per_s_per_gpu=point.speeds[1],
    )
