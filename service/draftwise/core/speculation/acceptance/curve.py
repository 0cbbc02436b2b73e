"""The stretched exponential: k drafts are all accepted with probability S_k = p^(k^s).

AL = 1 + ΣS_k. A drafter's `level` is −ln(−ln p). It is unbounded and independent of D, so
measurements at different D are comparable, and the effects of domain and temperature add to it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import MAX_DRAFT_LENGTH, Array

_POSITIONS = np.arange(1.0, MAX_DRAFT_LENGTH + 1)
_LEVELS = np.concatenate([np.arange(-3, 4, 0.04), np.arange(4, 16, 0.25)])
_EXPONENTS = np.arange(0.4, 2.01, 0.04)
GEOMETRIC = 1.0


class StretchedCurve:
    """The AL(D) curves of one method, which share the exponent s and differ in level."""

    def __init__(self, exponent: float) -> None:
        self.exponent = exponent
        self._depths = _POSITIONS**exponent
        self._length_by_level = self.compute_lengths(_LEVELS, MAX_DRAFT_LENGTH).T.copy()

    def compute_lengths(self, levels: Array, max_draft_length: int) -> Array:
        """Return AL for each of `levels` (rows) at D = 1 to `max_draft_length` (columns)."""
        survival = _compute_survival(levels, self._depths[:max_draft_length])
        lengths: Array = 1 + survival.cumsum(axis=1)
        return lengths

    def solve_level(self, draft_length: int, length: float) -> float:
        """Return the level whose curve has an AL of `length` at `draft_length`."""
        return float(np.interp(length, self._length_by_level[draft_length - 1], _LEVELS))

    def reweight_lengths(self, draft_lengths: Array, lengths: Array, weights: Array) -> Array:
        """Return `lengths`, the AL at `draft_lengths`, with `weights[k - 1]` in place of k^s."""
        columns = draft_lengths.astype(np.intp) - 1
        levels = np.array(list(map(self.solve_level, (columns + 1).tolist(), lengths)))
        before, after = (
            _compute_survival(levels, depths).cumsum(axis=1)[np.arange(len(levels)), columns]
            for depths in (self._depths[: len(weights)], weights)
        )
        return np.asarray(1 + np.minimum((lengths - 1) * after / before, draft_lengths))

    def compute_mean_level(self, lengths: Mapping[int, float]) -> float:
        """Return the mean level of `lengths`, weighted by AL so that D = 1 does not dominate."""
        levels = sum(
            length * self.solve_level(draft_length, length)
            for draft_length, length in lengths.items()
        )
        return levels / sum(lengths.values())

    def interpolate_lengths(self, points: Mapping[int, float], max_draft_length: int) -> Array:
        """Return AL at D = 1 to `max_draft_length`, passing exactly through `points`.

        `points` maps D, in increasing order, to AL.
        """
        last = max(points)
        lengths = np.empty(max(max_draft_length, last))
        previous = 0
        for draft_length, length in points.items():
            if draft_length > previous + 1 or draft_length == last:
                curve = self.compute_lengths(
                    np.array([self.solve_level(draft_length, length)]), len(lengths)
                )[0]
                correction = (length - 1) / (curve[draft_length - 1] - 1)
                lengths[previous:] = 1 + correction * (curve[previous:] - 1)
                if previous:
                    _interpolate_segment(
                        lengths[previous - 1 : draft_length],
                        curve[previous - 1 : draft_length],
                        length,
                    )
            lengths[draft_length - 1] = length
            previous = draft_length
        return np.minimum(
            lengths[:max_draft_length],
            DraftShape.get_max_acceptance_length(_POSITIONS[:max_draft_length]),
        )


def _compute_survival(levels: Array, depths: Array) -> Array:
    """Return S_k for each of `levels` (rows) and each k^s in `depths` (columns)."""
    return np.exp(-np.exp(-levels)[:, None] * depths)


def _interpolate_segment(span: Array, curve: Array, end: float) -> None:
    """Fill `span` in place from its first value to `end`, in proportion to the rise of `curve`."""
    progress = (curve - curve[0]) / max(curve[-1] - curve[0], 1e-12)
    span[:] = np.maximum(1.0, span[0] + (end - span[0]) * progress)


def fit_exponent(curves: Sequence[Mapping[int, float]], weights: Sequence[float]) -> float:
    """Return the exponent with the least weighted error, each curve taking its best-fit level."""
    if not curves:
        return GEOMETRIC
    max_draft_length = max(max(curve) for curve in curves)
    measured, mask = np.zeros((2, len(curves), max_draft_length))
    for row, curve in enumerate(curves):
        columns = [draft_length - 1 for draft_length in curve]
        measured[row, columns], mask[row, columns] = np.log(list(curve.values())), 1 / len(curve)
    errors = []
    for exponent in _EXPONENTS:
        survival = _compute_survival(_LEVELS, _POSITIONS[:max_draft_length] ** exponent)
        model = np.log1p(survival.cumsum(axis=1)).T
        squares = (
            mask @ model**2
            - 2 * (mask * measured) @ model
            + (mask * measured**2).sum(axis=1)[:, None]
        )
        errors.append(np.sqrt(np.abs(squares.min(axis=1))) @ np.asarray(weights))
    return round(float(_EXPONENTS[np.argmin(errors)]), 2)
