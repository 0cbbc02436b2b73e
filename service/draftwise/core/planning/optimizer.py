"""Selection of each drafter's best draft length at one load, and the ranking of the drafters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from draftwise.core.arrays import select_cases
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.decision import Decision, Outcome, decide
from draftwise.core.planning.grid import Grid
from draftwise.core.planning.length_selection import (
    NEAR_BEST_RATIO,
    compute_allowed_mask,
    select_best_columns,
)
from draftwise.core.planning.regime import Regime, list_regimes
from draftwise.core.planning.speedups import (
    Corrector,
    SpeculativePrediction,
    is_latency_objective,
    predict_speedups,
)
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.values import Mask, Objective


@dataclass(frozen=True)
class Curve:
    """One candidate's predictions at one load, for all of its draft lengths."""

    candidate: DrafterCandidate
    grid_points: SpeculativePrediction
    """The predictions of all candidates at this load."""
    columns: slice
    """This candidate's part of `grid_points`."""
    allowed: Mask
    """Per D, whether the server starts and serves every request that the baseline serves."""
    best_index: int

    def select_length(self, draft_length: int) -> "Curve":
        """Return the curve with `draft_length` as its best length."""
        return replace(self, best_index=self.candidate.draft_lengths.tolist().index(draft_length))

    @cached_property
    def points(self) -> SpeculativePrediction:
        return select_cases(self.grid_points, self.columns)

    @cached_property
    def best(self) -> SpeculativePrediction:
        return select_cases(self.grid_points, self.best_column)

    @property
    def best_column(self) -> int:
        return int(self.columns.start + self.best_index)

    @property
    def best_length(self) -> int:
        return int(self.candidate.draft_lengths[self.best_index])

    @property
    def best_speedup(self) -> float:
        return float(self.grid_points.speedup[self.best_column])

    @property
    def deployable(self) -> bool:
        return self.candidate.available and True in self.allowed.tolist()

    def list_close_draft_lengths(self, step_error: float) -> list[int]:
        """Return the other draft lengths whose speedup is within the error of the best.

        `step_error` is the 80% relative error of a change in step time. Errors cancel less as the
        step time moves further from the best's.
        """
        speedups = self.grid_points.speedup[self.columns][self.allowed]
        step_s = self.grid_points.step.decode_s[self.columns][self.allowed]
        lengths = self.candidate.draft_lengths
        step_change = np.abs(np.log(step_s / self.best.step.decode_s))
        margin = 1 - NEAR_BEST_RATIO + step_error * step_change
        close = lengths[self.allowed][np.log(self.best_speedup / speedups) <= margin]
        return [int(length) for length in close if length != self.best_length]


class PricedSetting(NamedTuple):
    """A replica with its prediction for one drafter at one D. `curve` is None for the baseline."""

    replica: Replica
    baseline: Prediction
    curve: Curve | None = None

    @property
    def prediction(self) -> Prediction:
        return self.curve.best if self.curve else self.baseline


@dataclass(frozen=True)
class Ranking:
    """The predictions of all candidates at one load."""

    replica: Replica
    baseline: Prediction
    by_latency: bool
    """Whether speedups are latency ratios. Otherwise they are throughput ratios."""
    regime: Regime
    all_curves: Sequence[Curve]
    """In the order of the candidates."""
    current: Outcome[PricedSetting] | None = None
    selected: PricedSetting | None = None
    """A choice that overrides `decision`, made by a simulation or over a range of loads."""

    @cached_property
    def decision(self) -> Decision[PricedSetting]:
        baseline = PricedSetting(self.replica, self.baseline)
        candidates = (
            Outcome(
                PricedSetting(self.replica, self.baseline, curve),
                curve.best_speedup,
                can_start=curve.deployable,
            )
            for curve in self.all_curves
        )
        return decide(Outcome(baseline, 1.0, speculates=False), candidates, self.current)

    @property
    def choice(self) -> PricedSetting:
        return self.selected or self.decision.chosen.setting

    def select_setting(self, candidate: DrafterCandidate | None, draft_length: int) -> "Ranking":
        """Return the ranking with `candidate` at `draft_length` as its choice."""
        curves = (curve for curve in self.all_curves if curve.candidate is candidate)
        selected_curve = next(curves).select_length(draft_length) if candidate else None
        return replace(self, selected=PricedSetting(self.replica, self.baseline, selected_curve))

    @cached_property
    def curves(self) -> list[Curve]:
        """The best curve of every group: the choice first, then deployable ones by speedup."""
        ranked = sorted(
            self.all_curves,
            key=lambda curve: (
                not curve.deployable,
                not curve.candidate.available,
                -curve.best_speedup,
            ),
        )
        best_of_group: dict[int, Curve] = {}
        for curve in filter(None, (self.choice.curve, *ranked)):
            best_of_group.setdefault(curve.candidate.group, curve)
        return list(best_of_group.values())

    @property
    def leader(self) -> Curve:
        return self.curves[0]

    @property
    def speculates(self) -> bool:
        return self.choice.curve is not None

    @property
    def chosen(self) -> Prediction:
        return self.choice.prediction

    @property
    def chosen_speedup(self) -> float:
        return self.leader.best_speedup if self.speculates else 1.0


def optimize(
    replica: Replica,
    candidates: Sequence[DrafterCandidate],
    objective: Objective,
    concurrencies: Sequence[int],
    corrector: Corrector | None = None,
    baseline_replica: Replica | None = None,
) -> list[Ranking]:
    """Rank `candidates` on `replica`, and return one `Ranking` per value of `concurrencies`."""
    grid = Grid(candidates, concurrencies)
    baselines, points = predict_speedups(
        replica, grid, objective, corrector, baseline_replica=baseline_replica
    )
    allowed = compute_allowed_mask(replica, grid, baselines, points)
    regimes, slices = list_regimes(replica, baselines), grid.drafters.column_slices
    best_columns = select_best_columns(
        slices, points.draft_length[0], points.speedup, allowed, points.measured, regimes
    ).tolist()
    rankings = []
    for row, regime in enumerate(regimes):
        baseline, row_points = select_cases(baselines, (row, 0)), select_cases(points, row)
        curves = [
            Curve(candidate, row_points, columns, allowed[row, columns], best - columns.start)
            for candidate, columns, best in zip(candidates, slices, best_columns[row], strict=True)
        ]
        by_latency = bool(is_latency_objective(objective, baseline))
        rankings.append(Ranking(replica, baseline, by_latency, regime, curves))
    return rankings
