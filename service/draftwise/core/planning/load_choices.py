"""The decision for many loads and sets of candidates, without intervals or a `Ranking`."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from draftwise.core.arrays import select_cases
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.decision import Outcome, decide
from draftwise.core.planning.grid import Grid
from draftwise.core.planning.length_selection import compute_allowed_mask, select_best_columns
from draftwise.core.planning.regime import Regime, list_regimes
from draftwise.core.planning.speedups import Corrector, predict_grid
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.values import Method, Objective


class LoadChoices(NamedTuple):
    """The choice at every load. The arrays of the predictions have one element per load."""

    baselines: Prediction
    regimes: Sequence[Regime]
    points: Prediction
    """Those of `settings`. At a load without speculation, the element is arbitrary."""
    settings: Sequence[tuple[DrafterCandidate, int] | None]
    """The candidate and the index of D in its `draft_lengths`, or None for no speculation."""


class LoadChoice(NamedTuple):
    """One row of `choices`."""

    choices: LoadChoices
    row: int

    @property
    def method(self) -> Method | None:
        setting = self.choices.settings[self.row]
        return setting[0].config.method if setting else None

    @property
    def regime(self) -> Regime:
        return self.choices.regimes[self.row]

    @property
    def baseline(self) -> Prediction:
        return select_cases(self.choices.baselines, self.row)

    @property
    def prediction(self) -> Prediction:
        return select_cases(self.choices.points, self.row) if self.method else self.baseline


def choose_per_load(
    replica: Replica,
    candidate_sets: Sequence[Sequence[DrafterCandidate]],
    objective: Objective,
    concurrencies: Sequence[int],
    corrector: Corrector | None = None,
) -> Iterator[LoadChoices]:
    """Yield the choices at `concurrencies` for each of `candidate_sets`, from one prediction."""
    candidates = [candidate for members in candidate_sets for candidate in members]
    grid = Grid(candidates, concurrencies)
    baselines, points, speedups, _, correction = predict_grid(replica, grid, objective, corrector)
    allowed = compute_allowed_mask(replica, grid, baselines, points)
    regimes, slices = list_regimes(replica, baselines), grid.drafters.column_slices
    columns = select_best_columns(
        slices, points.draft_length[0], speedups, allowed, correction.measured, regimes
    )
    rows = np.arange(len(concurrencies))
    scores = speedups[rows[:, None], columns].tolist()
    is_available = [candidate.available for candidate in candidates]
    can_start = (allowed[rows[:, None], columns] & is_available).tolist()
    baselines, baseline = select_cases(baselines, (rows, 0)), Outcome(-1, 1.0, speculates=False)

    def select_candidate(row: int, indices: range) -> int:
        outcomes = (
            Outcome(index, scores[row][index], can_start=can_start[row][index]) for index in indices
        )
        return decide(baseline, outcomes).chosen.setting

    for bounds in pairwise(accumulate(map(len, candidate_sets), initial=0)):
        chosen = [select_candidate(row, range(*bounds)) for row in range(len(rows))]
        chosen_columns = columns[rows, chosen]
        settings = [
            None if index < 0 else (candidates[index], column - slices[index].start)
            for index, column in zip(chosen, chosen_columns.tolist(), strict=True)
        ]
        chosen_points = select_cases(points, (rows, chosen_columns))
        yield LoadChoices(baselines, regimes, chosen_points, settings)
