"""Selection of every candidate's draft length at every load of a grid."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from draftwise.core.planning.context_limit import can_keep_context_limit
from draftwise.core.planning.grid import Grid
from draftwise.core.planning.regime import Regime
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.values import Array, Mask

NEAR_BEST_RATIO = 0.99


def compute_allowed_mask(
    replica: Replica, grid: Grid, baselines: Prediction, points: Prediction
) -> Mask:
    """Return, per point of `grid`, whether the server starts and a request fits.

    Queueing is part of the speedup. At an arrival rate that the baseline sustains, a draft length
    must sustain it too.
    """
    can_start = np.concatenate(
        [
            candidate.engine_allows & can_keep_context_limit(replica, candidate)
            for candidate in grid.candidates
        ]
    )
    must_fit = np.logical_and(baselines.max_rate_per_s, baselines.fits)
    return np.asarray(can_start & (points.capacity > 0) & (points.fits | ~must_fit))


def select_best_columns(
    column_slices: Sequence[slice],
    draft_lengths: Array,
    speedups: Array,
    allowed: Mask,
    measured: Mask | bool,
    regimes: Sequence[Regime],
) -> NDArray[np.intp]:
    """Return the column of the best D, with a row per load and a column per `column_slices`.

    It is the shortest `allowed` D within 1% of the candidate's best speedup, and a `measured` one
    if there is any. If attention dominates and is saturated, one that fills a tile is preferred.
    """
    starts = [columns.start for columns in column_slices]
    counts = [columns.stop - columns.start for columns in column_slices]
    column_count = len(draft_lengths)

    def reduce_candidates(function: np.ufunc, values: Array | Mask) -> Array:
        return np.asarray(function.reduceat(values, starts, axis=1).repeat(counts, axis=1))

    def apply_preference(mask: Mask, preferred: Mask | bool) -> Mask:
        subset = mask & preferred
        return np.where(reduce_candidates(np.logical_or, subset), subset, mask)

    eligible = apply_preference(np.ones_like(allowed), allowed)
    scores = np.where(eligible, speedups, -np.inf)
    near_best = scores >= NEAR_BEST_RATIO * reduce_candidates(np.maximum, scores)
    if np.count_nonzero(measured):
        near_best = apply_preference(near_best, measured)
    columns = np.where(near_best, np.arange(column_count), column_count)
    best = np.minimum.reduceat(columns, starts, axis=1)
    lengths = draft_lengths.astype(int).tolist()
    for row, regime in enumerate(regimes):
        for index, first in enumerate(best[row].tolist()) if regime.attention_dominates else ():
            if regime.is_past_saturation(lengths[first]):
                full_tile_columns = (
                    column
                    for column in range(first, column_slices[index].stop)
                    if near_best[row, column] and regime.is_tile_full(lengths[column])
                )
                best[row, index] = next(full_tile_columns, first)
    return best
