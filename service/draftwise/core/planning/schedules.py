"""One drafter for a range of loads: a fixed D, or a schedule of D by batch size."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from draftwise.core.arrays import select_cases
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.planning.length_selection import NEAR_BEST_RATIO
from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.serving.prediction import Prediction
from draftwise.core.speculation.draft_schedule import Tiers
from draftwise.core.values import Array

# A schedule needs more CUDA graphs and has slowed some engine versions, so it must win by more than
# the error of a curve.
MIN_SCHEDULE_ADVANTAGE = 1.05
MIN_CAPACITY_RATIO = 0.9
# A penalty in log speedup per tier, which breaks near ties toward the shorter draft.
DRAFT_LENGTH_PENALTY = 2e-3
_MIN_SPEEDUP = 1e-9
_MIN_WEIGHT = 1e-6


class RangePlan(NamedTuple):
    """A candidate's best fixed D and best schedule, with their geometric mean speedups."""

    candidate: DrafterCandidate
    draft_length: int
    speedup: float
    schedule: Sequence[int] = ()
    """The D at every load. Empty if the engine does not support a schedule."""
    schedule_speedup: float = 0.0

    @property
    def prefers_schedule(self) -> bool:
        return self.schedule_speedup >= max(
            MIN_SCHEDULE_ADVANTAGE * self.speedup, MIN_DEPLOY_SPEEDUP
        )

    @property
    def gain(self) -> float:
        return self.schedule_speedup if self.prefers_schedule else self.speedup


def select_best_plan(
    rankings: Sequence[Ranking], weights: Array, can_schedule: Callable[[DrafterCandidate], bool]
) -> RangePlan | None:
    """Return the plan with the highest mean speedup, or None if no available drafter can run.

    `rankings` are in ascending order of load, and `weights` sum to 1.
    """
    baselines = [ranking.baseline for ranking in rankings]
    plans = (
        _build_plan(curves, baselines, weights, can_schedule)
        for curves in zip(*(ranking.all_curves for ranking in rankings), strict=True)
    )
    return max(filter(None, plans), key=lambda plan: plan.gain, default=None)


def build_tiers(concurrencies: Sequence[int], schedule: Sequence[int]) -> Tiers:
    """Convert `schedule`, the D at each of `concurrencies`, to (maximum load, D) pairs."""
    max_load_by_length = dict(zip(schedule, concurrencies, strict=True))
    return [(max_load, length) for length, max_load in max_load_by_length.items()]


def _build_plan(
    curves: Sequence[Curve],
    baselines: Sequence[Prediction],
    weights: Array,
    can_schedule: Callable[[DrafterCandidate], bool],
) -> RangePlan | None:
    """Build one candidate's plan from `curves`, one per load. Means are geometric."""
    candidate, capacity = curves[0].candidate, curves[0].points.capacity
    allowed = np.flatnonzero(curves[0].allowed)
    if not (candidate.available and len(allowed)):
        return None
    lengths, capacity = candidate.draft_lengths[allowed].astype(int), capacity[allowed]
    gains = np.log(np.maximum([curve.points.speedup[allowed] for curve in curves], _MIN_SPEEDUP))
    mean_gains = weights @ gains
    fixed_index = int(np.argmax(mean_gains >= mean_gains.max() + np.log(NEAR_BEST_RATIO)))
    plan = RangePlan(candidate, int(lengths[fixed_index]), float(np.exp(mean_gains[fixed_index])))
    if not can_schedule(candidate):
        return plan

    # Memory is allocated for the longest D, whose capacity must be close to the shortest's.
    has_capacity = capacity >= min(float(baselines[-1].requests), MIN_CAPACITY_RATIO * capacity[0])
    idle_speedups = [
        estimate_idle_speedup(baseline, select_cases(curve.points, allowed[0]))
        for baseline, curve in zip(baselines, curves, strict=True)
    ]
    tier_lengths = [0, *lengths[has_capacity].tolist()]
    tier_gains = np.column_stack([np.log(idle_speedups), gains[:, has_capacity]])
    tiers = _select_non_increasing_tiers(tier_gains, weights)
    mean_gain = weights @ tier_gains[np.arange(len(tiers)), tiers]
    if mean_gain < mean_gains[fixed_index]:  # A schedule can always be the fixed D at every load.
        constant_schedule = [plan.draft_length] * len(tiers)
        return plan._replace(schedule=constant_schedule, schedule_speedup=plan.speedup)
    return plan._replace(
        schedule=[tier_lengths[tier] for tier in tiers], schedule_speedup=float(np.exp(mean_gain))
    )


def _select_non_increasing_tiers(gains: Array, weights: Array) -> list[int]:
    """Return one column of `gains` per row (load), non-increasing, with the maximum weighted sum.

    The first row must speculate, so it cannot take column 0. A row whose weight is 0 still gets its
    best column.
    """
    scores = gains - DRAFT_LENGTH_PENALTY * np.arange(gains.shape[1])
    scores *= np.maximum(weights, _MIN_WEIGHT)[:, None]
    for load in reversed(range(len(scores) - 1)):
        scores[load] += np.maximum.accumulate(scores[load + 1])
    choices = [1 + int(np.argmax(scores[0, 1:]))]
    for row in scores[1:]:
        choices.append(int(np.argmax(row[: choices[-1] + 1])))
    return choices


def estimate_idle_speedup(baseline: Prediction, shortest: Prediction) -> float:
    """Return the speedup of a tier with D = 0, given `shortest`, the prediction at the shortest D.

    The drafter still takes memory, and one pass per step to keep its KV cache current.
    """
    one_pass_s = shortest.step.draft_s / shortest.draft_length
    extra_host_s = np.maximum(shortest.step.host_s - baseline.step.host_s, 0.0)
    step_s = baseline.step.decode_s
    return float(
        shortest.requests / baseline.requests * step_s / (step_s + one_pass_s + extra_host_s)
    )
