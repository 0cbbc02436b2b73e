"""Select the server configurations to simulate, using the analytic ranking."""

from collections.abc import Iterator
from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np

from draftwise.advisor.launch import find_schedule_error
from draftwise.advisor.scenario import Scenario
from draftwise.core.arrays import select_cases
from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.planning.schedules import build_tiers, select_best_plan
from draftwise.core.planning.server_config import ServerConfig, build_server_config
from draftwise.core.planning.speedups import SpeculativePrediction
from draftwise.core.serving.memory import compute_max_concurrency
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.workload import list_doubling_loads

MAX_DRAFTERS = 3


class Trial(NamedTuple):
    config: ServerConfig
    time_scale: float
    """The factor on step times that observations imply."""
    can_start: bool = True
    speedup_errors: tuple[float, float] = (0.0, 0.0)
    """The distances of log(speedup) to the upper and to the lower end of its interval."""

    @property
    def setting(self) -> Setting:
        config, groups = self.config, self.config.replica.lockstep_groups
        if (candidate := config.candidate) is None:
            return Setting(time_scale=self.time_scale)
        tiers = [(batch * groups, length) for batch, length in config.schedule]
        lengths = candidate.draft_lengths.astype(int).tolist()
        acceptance = dict(zip(lengths, candidate.acceptance.lengths.tolist(), strict=True))
        return Setting(
            candidate.drafter,
            tiers or [(1, config.draft_length)],
            acceptance,
            self.time_scale,
            candidate.config.method,
        )


def build_trial(config: ServerConfig, prediction: Prediction, *, can_start: bool = True) -> Trial:
    """Build the trial of `config`, with the time scale and speedup error of its `prediction`."""
    trial = Trial(config, float(prediction.time_scale), can_start)
    if not (isinstance(prediction, SpeculativePrediction) and prediction.speedup_low):
        return trial
    upward_error = log(prediction.speedup_high / prediction.speedup)
    downward_error = log(prediction.speedup / prediction.speedup_low)
    return trial._replace(speedup_errors=(upward_error, downward_error))


def list_trials(scenario: Scenario, ranking: Ranking) -> list[Trial]:
    """Return the top drafters at their best D, and the leader at two more D and on a schedule.

    Draft lengths in the request replace these.
    """
    listed = scenario.request.drafters
    curves = [curve for curve in ranking.curves if curve.points.capacity.any()]
    if not listed:
        curves = [curve for curve in curves if curve.candidate.available][:MAX_DRAFTERS]
    trials: list[Trial] = []
    for rank, curve in enumerate(curves):
        best = curve.best_length
        if listed and listed[curve.candidate.group].draft_lengths:
            trials += _build_fixed_trials(
                scenario, curve, set(curve.candidate.draft_lengths.tolist())
            )
        elif rank:
            trials += _build_fixed_trials(scenario, curve, {best})
        else:
            # A burst runs at a larger batch than the mean, and a lull at a smaller one.
            trials += _build_fixed_trials(scenario, curve, {(best + 1) // 2, best, best + 2})
            trials += _build_schedule_trial(scenario, curve)
    return trials


def _build_fixed_trials(
    scenario: Scenario, curve: Curve, draft_lengths: set[int]
) -> Iterator[Trial]:
    candidate = curve.candidate
    for index, length in enumerate(candidate.draft_lengths.astype(int).tolist()):
        if length in draft_lengths and curve.points.capacity[index]:
            config = build_server_config(scenario.replica, candidate, length)
            can_start = candidate.available and bool(candidate.engine_allows[index])
            yield build_trial(config, select_cases(curve.points, index), can_start=can_start)


def _build_schedule_trial(scenario: Scenario, curve: Curve) -> Iterator[Trial]:
    """Yield a trial whose D varies with batch size, if the engine supports schedules."""
    candidate, replica = curve.candidate, scenario.replica
    if find_schedule_error(scenario, candidate):
        return
    steady = replica.workload.with_concurrency(1).model_copy(update={"total_requests": None})
    steady_scenario = replace(scenario, replica=replace(replica, workload=steady))
    max_load = int(
        min(compute_max_concurrency(steady_scenario.replica), replica.limits.planned_requests)
    )
    loads = list_doubling_loads(max_load)
    rankings = steady_scenario.rank(loads, [candidate])
    plan = select_best_plan(rankings, np.full(len(loads), 1 / len(loads)), lambda _: True)
    if plan and len(set(plan.schedule)) > 1:
        config = build_server_config(replica, candidate, schedule=build_tiers(loads, plan.schedule))
        if config.schedule:
            yield build_trial(config, curve.best)
