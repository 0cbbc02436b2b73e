"""Find the latest change in the mean of a time series of acceptance levels.

A level difference of 0.15 is about 5% of an AL of 2.8 at D = 3, and one of 0.5 is about 18%.
"""

import numpy as np

from draftwise.core.speculation.acceptance.pool import NOISE
from draftwise.core.values import Array, Mask

# Estimates. The threshold is high because every split is tested again after every new run.
MIN_Z_SCORE = 5.0
# The noise between published runs counts as this many runs in the estimate of a series' noise.
NOISE_PRIOR_RUNS = 4
# A shift must exceed this multiple of the standard deviation on its two sides. That threshold is
# clipped to the range below.
MIN_SHIFT_TO_SCATTER = 3.0
SHIFT_THRESHOLD_RANGE = (0.15, 0.5)
# A smaller shift, up to about a third of AL, may be part of a daily cycle.
MAX_DAILY_SHIFT = 1.0
DAY_HOURS = 24
# Runs this close in their time of day have the same phase of that cycle.
PHASE_TOLERANCE_HOURS = 0.5


def find_change_points(levels: Array, sampling_variances: Array, hours: Array) -> list[int]:
    """Return the indexes at which the mean of `levels` changes, by binary segmentation.

    `hours` are the ascending times of the runs. Only the part after a change is searched again, so
    the last index starts the current regime.
    """
    change_points, start = [], 0
    while split := _find_split(levels[start:], sampling_variances[start:], hours[start:]):
        start += split
        change_points.append(start)
    return change_points


def _find_split(levels: Array, sampling_variances: Array, hours: Array) -> int | None:
    """Return the index of the most significant shift in `levels`, or None if none is significant.

    Arrays of length `len(levels) - 1` have one element per split, and rows of matrices too.
    """
    if len(levels) < 2:
        return None
    is_later = np.arange(len(levels)) >= np.arange(1, len(levels))[:, None]
    precisions = 1 / (_estimate_noise(levels, sampling_variances)[:, None] + sampling_variances)
    earlier, later = precisions * ~is_later, precisions * is_later
    earlier_total, later_total = earlier.sum(axis=1), later.sum(axis=1)
    earlier_mean = earlier @ levels / earlier_total
    later_mean = later @ levels / later_total
    shift = later_mean - earlier_mean
    z_scores = np.abs(shift) / np.sqrt(1 / earlier_total + 1 / later_total)

    residuals = levels - np.where(is_later, later_mean[:, None], earlier_mean[:, None])
    squares = len(levels) * np.average(residuals**2, axis=1, weights=precisions)
    scatter = np.sqrt((NOISE_PRIOR_RUNS * NOISE**2 + squares) / (NOISE_PRIOR_RUNS + len(levels)))
    is_large = np.abs(shift) > np.clip(MIN_SHIFT_TO_SCATTER * scatter, *SHIFT_THRESHOLD_RANGE)

    # The first two later runs must both show the shift, so that one outlier is no change. A series
    # of two runs has no history to protect.
    is_shifted = (levels - earlier_mean[:, None]) * shift[:, None] > shift[:, None] ** 2 / 2
    is_confirmed = is_shifted.diagonal(1) & np.append(is_shifted.diagonal(2), len(levels) == 2)
    is_acyclic = _rule_out_daily_cycle(levels, hours, is_later, shift)
    z_scores *= is_large & is_confirmed & is_acyclic
    return int(z_scores.argmax()) + 1 if z_scores.max() >= MIN_Z_SCORE else None


def _rule_out_daily_cycle(levels: Array, hours: Array, is_later: Mask, shift: Array) -> Mask:
    """Return, for every split, whether a daily cycle cannot explain its `shift`.

    Pairs of runs that are a day apart, one on either side, must show half of it. Without any pair,
    the runs must have one phase, as benchmarks posted together do, or cover more than a day.
    """
    day_before = hours.searchsorted(hours - DAY_HOURS - PHASE_TOLERANCE_HOURS)
    has_pair = hours - hours[day_before] >= DAY_HOURS - PHASE_TOLERANCE_HOURS
    pairs = has_pair & is_later & ~is_later[:, day_before]
    pair_counts, span_hours = pairs.sum(axis=1), hours[-1] - hours[0]
    is_repeated = pairs @ (levels - levels[day_before]) * shift > pair_counts * shift**2 / 2
    is_partial_day = PHASE_TOLERANCE_HOURS < span_hours <= DAY_HOURS
    is_acyclic: Mask = np.where(pair_counts, is_repeated, not is_partial_day)
    return is_acyclic | (np.abs(shift) > MAX_DAILY_SHIFT)


def _estimate_noise(levels: Array, sampling_variances: Array) -> Array:
    """Return the variance between runs for every split, from the successive differences elsewhere.

    The difference between short runs shows mostly sampling error, so it has less weight.
    """
    sampling = (sampling_variances[1:] + sampling_variances[:-1]) / 2
    weights = (NOISE**2 / (NOISE**2 + sampling)) ** 2
    squares = weights * np.diff(levels) ** 2 / 2
    variances: Array = (NOISE_PRIOR_RUNS * NOISE**2 + squares.sum() - squares) / (
        NOISE_PRIOR_RUNS + weights.sum() - weights
    )
    return variances
