"""Compare the running command with the plan over a range of loads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from draftwise.advisor.current import CurrentSetting, price_current, resolve_current
from draftwise.advisor.points import build_best_choice, build_choice
from draftwise.advisor.scenario import Scenario
from draftwise.advisor.text.assessment import build_assessment
from draftwise.core.planning.decision import Outcome, decide
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.planning.schedules import RangePlan, build_tiers, estimate_idle_speedup
from draftwise.core.planning.server_config import ServerConfig
from draftwise.core.values import Array
from draftwise.schema.answer import Choice
from draftwise.schema.assessment import Assessment


class RangeComparison(NamedTuple):
    assessment: Assessment
    current_speedup: float | None
    current: Sequence[Choice | None]
    """One element per load, as in `recommended`."""
    recommended: Sequence[Choice | None]


def compare_current(
    scenario: Scenario, rankings: Sequence[Ranking], weights: Array, plan: RangePlan | None
) -> RangeComparison | None:
    """Decide between `scenario.command` and `plan`, which is None for no speculation.

    `rankings` and `weights` have one element per load. Return None without a command.
    """
    if (current := resolve_current(scenario)) is None:
        return None
    outcome, speedup = None, None
    choices: Sequence[Choice | None] = [None] * len(rankings)
    if current.config and current.start_error:
        outcome = Outcome(current.config, 0.0, can_start=False)
    elif current.config and not current.unknown_reason:
        priced = [_price_at_load(scenario, ranking, current.config) for ranking in rankings]
        speedups, choices = zip(*priced, strict=True)
        speedup = float(np.prod(np.power(speedups, weights)))
        outcome = Outcome(current.config, speedup, speculates=bool(current.config.candidate))
    config = _build_planned_config(scenario, rankings, plan)
    baseline = Outcome(ServerConfig(scenario.replica), 1.0, speculates=False)
    decision = decide(baseline, [Outcome(config, plan.gain)] if plan else [], outcome)
    chosen = decision.chosen.setting
    recommended = (
        choices
        if decision.keeps_current and chosen.candidate
        else [_build_planned_choice(ranking, chosen) for ranking in rankings]
    )
    return RangeComparison(
        build_assessment(decision, current, chosen), speedup, choices, recommended
    )


def _price_at_load(
    scenario: Scenario, ranking: Ranking, config: ServerConfig
) -> tuple[float, Choice | None]:
    """Return the speedup of `config` at the load of `ranking`, and its prediction if it drafts."""
    config = replace(config, replica=replace(config.replica, workload=ranking.replica.workload))
    outcome = price_current(scenario, ranking, CurrentSetting(config)).current
    if outcome:
        curve = outcome.setting.curve
        return outcome.score, build_best_choice(curve) if curve else None
    shortest = min(length for _, length in config.schedule if length)
    drafting = CurrentSetting(replace(config, draft_length=shortest, schedule=()))
    outcome = price_current(scenario, ranking, drafting).current
    assert outcome is not None
    return estimate_idle_speedup(ranking.baseline, outcome.setting.prediction), None


def _build_planned_config(
    scenario: Scenario, rankings: Sequence[Ranking], plan: RangePlan | None
) -> ServerConfig:
    """Return the recommended setting of `plan`. Its tiers count the whole replica's requests."""
    if plan is None:
        return ServerConfig(scenario.replica)
    if not plan.prefers_schedule:
        return ServerConfig(scenario.replica, plan.candidate, plan.draft_length)
    loads = [ranking.replica.workload.concurrency for ranking in rankings]
    tiers = build_tiers(loads, plan.schedule)
    return ServerConfig(scenario.replica, plan.candidate, max(plan.schedule), tiers)


def _build_planned_choice(ranking: Ranking, config: ServerConfig) -> Choice | None:
    draft_length = config.get_draft_length(ranking.replica.workload.concurrency)
    if config.candidate and not draft_length:
        return None
    return build_choice(ranking.select_setting(config.candidate, draft_length))
