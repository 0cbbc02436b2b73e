"""Find the highest throughput per GPU within latency limits, with and without speculation."""

from collections.abc import Sequence
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from draftwise.advisor.evaluation import Evaluation, converge_step_limit
from draftwise.advisor.launch import render_launch
from draftwise.advisor.scenario import Scenario
from draftwise.advisor.sweep.operating_points import Operation, build_operating_point
from draftwise.advisor.warnings import list_load_warnings, list_warnings
from draftwise.core.engines.drafts import build_draft_shape
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.decision import Outcome, decide
from draftwise.core.planning.grid import Grid
from draftwise.core.planning.load_search import LimitSearch, MeanLimits
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.serving.loads.open_load import OpenLoad
from draftwise.core.serving.time_error import compute_upper_time_scale
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.core.values import ResponseWarning
from draftwise.schema.sweep import AtLimit, OperatingPoint, SweepRequest

# The search runs under one server's limits for all loads. The limits of the command for the load
# that it finds can move a time slightly, and that load is then lowered in steps of this share.
_BACKOFF_SHARE, _MAX_BACKOFFS = 0.01, 20


class _Fleet(NamedTuple):
    scenario: Scenario
    load: int
    """A concurrency or, at a rate, the replicas that share it."""
    candidate: DrafterCandidate | None
    draft_length: int


def find_best_fleets(
    request: SweepRequest, scenarios: Sequence[Scenario], price_per_hour: float | None
) -> tuple[AtLimit, list[ResponseWarning]]:
    """Return the best fleets within the limits of `request`. `scenarios` differ only in TP size."""
    limits = MeanLimits((request.tpot_limit_ms or inf) / 1e3, (request.ttft_limit_ms or inf) / 1e3)
    rate = request.workload.request_rate_per_s
    baseline_fleets, speculative_fleets = (
        _search_fleets(scenarios, limits, rate, speculating=speculating)
        for speculating in (False, True)
    )
    if not (baseline_fleets or speculative_fleets):
        return AtLimit(baseline=None, speculative=None, gpus_saved=None, gpus_saved_share=None), []
    best_baseline = max(baseline_fleets, key=lambda outcome: outcome.score, default=None)
    no_fleet = (
        Outcome(speculative_fleets[0].setting, 0.0, can_start=False)
        if speculative_fleets
        else baseline_fleets[0]
    )
    chosen = decide(best_baseline or no_fleet, speculative_fleets).chosen.setting
    evaluation, replicas = _evaluate_fleet(chosen, limits, rate)
    if rate:
        # The same replicas will do for what /recommend chooses at their rate.
        recommended = converge_step_limit(evaluation.scenario, evaluation.scenario.rank([1]))
        if _can_serve_rate(recommended.ranking, limits):
            evaluation = recommended
    speculative = _build_point(evaluation, replicas, price_per_hour)
    baseline = gain = None
    if best_baseline:
        baseline = _build_point(
            *_evaluate_fleet(best_baseline.setting, limits, rate), price_per_hour
        )
        gain = speculative.tokens_per_s_per_gpu / baseline.tokens_per_s_per_gpu
    scenario, ranking, _ = evaluation
    launch, launch_warnings = render_launch(scenario, evaluation.config)
    at_limit = AtLimit(
        baseline=baseline,
        speculative=speculative,
        gpus_saved=gain and speculative.tensor_parallel * (gain - 1),
        gpus_saved_share=gain and 1 - 1 / gain,
        replicas=speculative.replicas,
        cost_per_million_output_tokens=speculative.cost_per_million_output_tokens,
        launch=launch,
    )
    warnings = [*list_warnings(scenario, ranking), *list_load_warnings(ranking), *launch_warnings]
    return at_limit, warnings


def _search_fleets(
    scenarios: Sequence[Scenario], limits: MeanLimits, rate: float | None, *, speculating: bool
) -> list[Outcome[_Fleet]]:
    """Return each size's best fleet within `limits`, scored by its output for each GPU.

    At a rate, fleets of as many GPUs have the same output, and the fastest comes first.
    """
    found: list[tuple[float, Outcome[_Fleet]]] = []
    for scenario in scenarios:
        # The baseline is priced beside some candidate, even where none is available.
        candidates = [candidate for candidate in scenario.candidates if candidate.available]
        grid = Grid(candidates or scenario.candidates[:1], [1])
        search = LimitSearch(scenario.replica, grid, scenario.corrector, limits)
        gpus = scenario.replica.parallelism.gpus
        if rate:
            loads, tpot_s = search.find_min_replicas(rate, speculating=speculating)
            scores = rate / (gpus * loads)
        else:
            to_beat = gpus * max((outcome.score for _, outcome in found), default=0.0)
            loads, tokens_per_s = search.find_max_throughput_concurrency(
                to_beat, speculating=speculating
            )
            scores, tpot_s = tokens_per_s / gpus, np.zeros_like(loads)
        column = int(np.lexsort((tpot_s, -scores))[0])
        if scores[column]:
            candidate, length = grid.get_column(column) if speculating else (None, 0)
            fleet = _Fleet(scenario, int(loads[column]), candidate, length)
            found.append((tpot_s[column], Outcome(fleet, scores[column], speculates=speculating)))
    return [outcome for _, outcome in sorted(found, key=lambda entry: entry[0])]


def _evaluate_fleet(
    fleet: _Fleet, limits: MeanLimits, rate: float | None
) -> tuple[Evaluation, int | None]:
    """Evaluate one replica of `fleet` under its own server limits.

    Also return the replica count if `rate` is set.
    """
    workload, load = fleet.scenario.replica.workload, fleet.load
    for backoff in range(_MAX_BACKOFFS):
        if backoff:
            step = ceil(_BACKOFF_SHARE * load)
            load = load + step if rate else max(load - step, 1)
        share = workload.with_concurrency(1 if rate else load)
        if rate:
            share = share.model_copy(update={"request_rate_per_s": rate / load})
        scenario = fleet.scenario.plan_for_load(share)
        evaluation = converge_step_limit(
            scenario,
            scenario.rank([share.concurrency]),
            lambda ranking: ranking.select_setting(fleet.candidate, fleet.draft_length),
        )
        ranking = evaluation.ranking
        if _can_serve_rate(ranking, limits) if rate else limits.is_met(ranking.chosen.metrics):
            break
    return evaluation, load if rate else None


def _can_serve_rate(ranking: Ranking, limits: MeanLimits) -> bool:
    """Return whether the choice of `ranking` meets `limits` at the upper end of its step times."""
    (replica, _, curve), chosen = ranking.choice, ranking.chosen
    drafter, method = (
        (curve.candidate.drafter, curve.candidate.config.method) if curve else (NO_DRAFTER, None)
    )
    draft = build_draft_shape(
        replica.engine, method, drafter, chosen.draft_length, chosen.acceptance_length
    )
    metrics = OpenLoad(replica, drafter, draft).compute_metrics(
        chosen.acceptance_length, compute_upper_time_scale(replica, chosen.time_scale)
    )
    return bool(limits.is_met_at_upper_bound(metrics).item())


def _build_point(
    evaluation: Evaluation, replicas: int | None, price_per_hour: float | None
) -> OperatingPoint:
    scenario, ranking, _ = evaluation
    candidate = ranking.leader.candidate if ranking.speculates else None
    return build_operating_point(
        Operation(scenario, ranking.chosen, candidate, replicas), price_per_hour
    )
