"""Select the attention backend, limits and drafter of a scenario."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.current import CurrentSetting, price_current, resolve_current
from draftwise.advisor.scenario import Scenario, build_scenario, require_scenario
from draftwise.advisor.startup_log_defaults import update_deployment
from draftwise.catalog.catalog import Catalog
from draftwise.core.engines.attention import list_attention_backends
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.planning.server_config import (
    ServerConfig,
    build_server_config,
    select_step_tokens,
)
from draftwise.core.planning.speedups import compute_speedup
from draftwise.core.serving.sizing import CannotRun
from draftwise.schema.observations import Observation
from draftwise.schema.request import RecommendRequest

# Raising a step's tokens moves the prediction a little, which can move D once more.
_MAX_REPRICINGS = 2


class Evaluation(NamedTuple):
    scenario: Scenario
    ranking: Ranking
    """Evaluated under the limits of `config`."""
    current: CurrentSetting | None = None

    @property
    def keeps_current(self) -> bool:
        current = self.ranking.current
        return current is not None and self.ranking.choice is current.setting

    @property
    def config(self) -> ServerConfig:
        """The choice, with every setting explicit."""
        replica, _, curve = self.ranking.choice
        if self.keeps_current and self.current and (config := self.current.config):
            return config
        if curve is None:
            return build_server_config(replica)
        return build_server_config(replica, curve.candidate, curve.best_length)


def evaluate(
    request: RecommendRequest, catalog: Catalog, scope: Sequence[Observation] = ()
) -> Evaluation:
    """Decide at the request's own load. Raise the error of a set-up that cannot run."""
    request, command = resolve_command(request, catalog)
    scenario = require_scenario(request, catalog, scope, command)
    current = resolve_current(scenario)
    # Only the optional parts of an answer show the unavailable drafters.
    return evaluate_scenario(scenario if request.include else scenario.drop_unavailable(), current)


def evaluate_scenario(scenario: Scenario, current: CurrentSetting | None = None) -> Evaluation:
    """Rank `scenario` at its own load, on the best backend, with `current` as a candidate."""
    loads = [scenario.replica.workload.concurrency]
    (first,) = scenario.rank(loads)
    best = converge_step_limit(*select_backend(scenario, loads, [first]))
    if current is None or current.unknown_reason:
        return best._replace(current=current)
    best = Evaluation(best.scenario, price_current(best.scenario, best.ranking, current), current)
    if best.keeps_current and best.scenario is not scenario:
        # Nothing is changed, so the other candidates are shown on the server as it is.
        unchanged = Evaluation(scenario, price_current(scenario, first, current), current)
        return unchanged if unchanged.keeps_current else best
    return best


def rank_per_load(
    scenario: Scenario, loads: Sequence[int], candidates: Sequence[DrafterCandidate] = ()
) -> list[Ranking]:
    """Return a ranking for each of the ascending `loads`, under the limits selected for it.

    Loads with the same KV cache size are evaluated in one call.
    """
    scenario = replace(scenario, candidates=candidates or scenario.candidates)
    workload, rankings = scenario.replica.workload, []
    plans = [scenario.plan_for_load(workload.with_concurrency(load)) for load in loads]
    for _, group in groupby(plans, key=lambda plan: plan.replica.memory):
        same_memory = list(group)
        group_rankings = same_memory[-1].rank(
            [plan.replica.workload.concurrency for plan in same_memory]
        )
        rankings += [
            converge_step_limit(plan, [replace(ranking, replica=plan.replica)]).ranking
            for plan, ranking in zip(same_memory, group_rankings, strict=True)
        ]
    return rankings


def converge_step_limit(
    scenario: Scenario,
    rankings: Sequence[Ranking],
    choose: Callable[[Ranking], Ranking] = lambda ranking: ranking,
) -> Evaluation:
    """Raise `max_step_tokens` and rank again until the chosen D fits in a step.

    `rankings` has one load. `choose` can override the decision of each ranking.
    """
    evaluation = Evaluation(scenario, choose(rankings[0]))
    for _ in range(_MAX_REPRICINGS):
        _, _, curve = evaluation.ranking.choice
        step_tokens = select_step_tokens(
            scenario.replica,
            curve.candidate if curve else None,
            int(evaluation.ranking.chosen.draft_length),
        )
        if step_tokens == scenario.replica.chunk_tokens:
            break
        scenario = replace(
            scenario, replica=scenario.replica.with_limits(max_step_tokens=step_tokens)
        )
        (ranking,) = scenario.rank([scenario.replica.workload.concurrency])
        evaluation = Evaluation(scenario, choose(ranking))
    return evaluation


def select_backend(
    scenario: Scenario, loads: Sequence[int], rankings: Sequence[Ranking]
) -> tuple[Scenario, Sequence[Ranking]]:
    """Return the scenario on the attention backend that is best at `loads`, and its rankings.

    The engine's default stays unless another gains clearly.
    """
    if not can_search_backends(scenario):
        return scenario, rankings
    replica = scenario.replica
    best, best_gain = (scenario, rankings), MIN_DEPLOY_SPEEDUP
    for name in list_other_backends(scenario):
        other = change_deployment(scenario, attention_backend=name)
        if other is None:
            continue
        other = other.plan_for_load(replica.workload, int(replica.limits.planned_requests))
        other_rankings = other.rank(loads)
        gain = max(map(compute_gain, other_rankings, rankings))
        if gain >= best_gain:
            best, best_gain = (other, other_rankings), gain
    return best


def can_search_backends(scenario: Scenario) -> bool:
    """Return False if the request fixes the attention backend or every draft length."""
    drafters = scenario.request.drafters
    is_fixed = drafters is not None and all(drafter.draft_lengths for drafter in drafters)
    return not (is_fixed or scenario.replica.deployment.attention_backend)


def list_other_backends(scenario: Scenario) -> list[str]:
    """Return the engine's other attention backends, if verification is slow on the present one."""
    replica = scenario.replica
    target = replica.target
    if target.get_attention_backend(replica.workload.context_tokens).shares_kv_reads:
        return []
    backends = list_attention_backends(
        replica.engine, replica.timer, target.architecture, target.placement.kv_dtype
    )
    return [name for name in backends if name != replica.attention_backend]


def change_deployment(scenario: Scenario, **fields: object) -> Scenario | None:
    """Return the scenario on the same GPUs with these `fields`, or None if it would not start."""
    gpus, expert_parallel, _ = scenario.replica.parallelism
    fields = {"tensor_parallel": gpus, "expert_parallel": expert_parallel} | fields
    request = update_deployment(scenario.request, **fields)
    other = build_scenario(request, scenario.catalog, scenario.scope, scenario.command)
    if isinstance(other, CannotRun) or other.start_error:
        return None
    return replace(other, observed=scenario.observed, logged=scenario.logged)


def compute_gain(ranking: Ranking, reference: Ranking) -> float:
    """Return how much better the choice of `ranking` is than that of `reference`, by its metric."""
    metrics, reference_metrics = ranking.chosen.metrics, reference.chosen.metrics
    return float(compute_speedup(metrics, reference_metrics, reference.by_latency))
