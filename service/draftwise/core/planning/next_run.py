"""Selection of the benchmark run with the highest value of information for the drafter and D.

The log speedup of a setting is modelled as normal, with an acceptance error and a timing error. A
run reveals both errors for its setting, and part of them for correlated settings. Its value is the
expected gain of then switching from the current best setting to another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc, exp, log, pi, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from draftwise.core.arrays import select_cases
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.values import Array, Mask, Numbers

MIN_EXPECTED_GAIN = 0.005
"""The minimum expected gain, as a fraction of the speedup, that justifies a run."""

# Estimated correlation lengths of two settings' errors. Within a drafter, the correlation falls by
# a factor of e over this many doublings of 1 + D.
ACCEPTANCE_CORRELATION_LENGTH = 12.0
TIMING_CORRELATION_LENGTH = 3.0
# The timing correlation of two drafters. They share verification cost, but not acceptance.
CROSS_DRAFTER_CORRELATION = 0.5

MAX_SETTINGS = 32
_Z_SCORE_80 = 1.2816

# E[max(Z - z, 0)] of a standard normal Z, as a table, since numpy has no error function.
_Z = np.linspace(0.0, 6.0, 121)
_EXPECTED_EXCESS = np.array(
    [exp(-z * z / 2) / sqrt(2 * pi) - z * erfc(z / sqrt(2)) / 2 for z in _Z]
)


class UsefulRun(NamedTuple):
    curve: Curve
    length_index: int
    """An index into the curve's draft lengths."""


@dataclass(frozen=True)
class _Settings:
    """One array element per drafter and D. Errors are standard deviations of the log speedup."""

    curve_index: NDArray[np.intp]
    length_index: NDArray[np.intp]
    log2_verified_tokens: Array
    is_serial: Mask
    measured: Mask
    log_speedup: Array
    acceptance_error: Array
    timing_error: Array


def select_next_run(ranking: Ranking) -> UsefulRun | None:
    """Return the run with the highest expected gain, or None if no run is worth a restart.

    A recommended drafter that has never run always qualifies: deploying it takes a restart anyway,
    and a faulty drafter can be far outside its interval.
    """
    curves = [curve for curve in ranking.all_curves if curve.candidate.available]
    chosen = ranking.leader.candidate.config if ranking.speculates else None
    if (
        curves
        and not (
            settings := _select_competitive_settings(_flatten_curves(curves, chosen))
        ).measured.all()
    ):
        gains = _compute_expected_gains(settings)
        if gains[best := gains.argmax()] >= MIN_EXPECTED_GAIN:
            return UsefulRun(
                curves[int(settings.curve_index[best])], int(settings.length_index[best])
            )
    leader = ranking.leader
    never_run = (
        leader.candidate.has_published_acceptance
        and not leader.grid_points.measured[leader.columns].any()
    )
    return UsefulRun(leader, leader.best_index) if ranking.speculates and never_run else None


def compute_expected_gain(gap: Numbers, deviation: Array) -> Array:
    """Return `E[max(X - gap, 0)]` for a normal X with mean 0 and standard deviation `deviation`."""
    gain: Array = deviation * np.interp(gap / np.maximum(deviation, 1e-9), _Z, _EXPECTED_EXCESS)
    return gain


def _flatten_curves(curves: Sequence[Curve], chosen: DrafterConfig | None) -> _Settings:
    """Flatten the allowed draft lengths of `curves`. `chosen` is the recommended drafter."""
    allowed = np.concatenate([curve.allowed for curve in curves])
    curve_index = np.arange(len(curves)).repeat([len(curve.allowed) for curve in curves])
    length_index = np.arange(len(curve_index)) - curve_index.searchsorted(curve_index)
    curve_index, length_index = curve_index[allowed], length_index[allowed]

    def concatenate_field(field: str) -> Array:
        values: Array = np.concatenate(
            [getattr(curve.grid_points, field)[curve.columns] for curve in curves]
        )
        return values[allowed]

    # Intervals are asymmetric. The choice changes if the chosen drafter is slower, or another
    # faster.
    speedup = concatenate_field("speedup")
    is_chosen = np.array([curve.candidate.config == chosen for curve in curves])[curve_index]
    bound = np.where(is_chosen, concatenate_field("speedup_low"), concatenate_field("speedup_high"))
    error = np.abs(np.log(bound / speedup)) / _Z_SCORE_80
    timing_error = concatenate_field("timing_error") / _Z_SCORE_80
    acceptance_error = np.sqrt(np.maximum(error**2 - timing_error**2, 0.0))
    log2_tokens = np.log2(DraftShape.count_verified_tokens(concatenate_field("draft_length")))
    measured = concatenate_field("measured") > 0
    if measured.any():
        # An interval includes run-to-run noise, which no further run would remove.
        distance = np.abs(log2_tokens[measured, None] - log2_tokens)
        correlation = (curve_index[measured, None] == curve_index) * np.exp(
            -distance / TIMING_CORRELATION_LENGTH
        )
        residual_share = np.sqrt(1 - correlation.max(axis=0) ** 2)
        timing_error, acceptance_error = (
            residual_share * timing_error,
            residual_share * acceptance_error,
        )
    is_serial = np.array([curve.candidate.drafter.is_serial for curve in curves])[curve_index]
    return _Settings(
        curve_index=curve_index,
        length_index=length_index,
        log2_verified_tokens=log2_tokens,
        is_serial=is_serial,
        measured=measured,
        log_speedup=np.log(speedup),
        acceptance_error=acceptance_error,
        timing_error=timing_error,
    )


def _select_competitive_settings(settings: _Settings) -> _Settings:
    """Keep the best of `settings` and those with the highest upper bounds, up to `MAX_SETTINGS`."""
    if len(settings.curve_index) <= MAX_SETTINGS:
        return settings
    upper_bound = settings.log_speedup + 2 * np.hypot(
        settings.acceptance_error, settings.timing_error
    )
    upper_bound[settings.log_speedup.argmax()] = np.inf
    return select_cases(settings, np.argsort(-upper_bound, kind="stable")[:MAX_SETTINGS])


def _compute_expected_gains(settings: _Settings) -> Array:
    """Return the expected gain in log speedup from running each of `settings`.

    In the matrices, a row is a run and a column is the setting whose estimate that run updates.
    """
    same_drafter = settings.curve_index[:, None] == settings.curve_index
    log2_ratio = settings.log2_verified_tokens - settings.log2_verified_tokens[:, None]
    # A serial drafter's per-position rates give its acceptance at every shorter D.
    distance = np.where(
        settings.is_serial[:, None], np.maximum(log2_ratio, 0.0), np.abs(log2_ratio)
    )
    acceptance = (
        settings.acceptance_error * same_drafter * np.exp(-distance / ACCEPTANCE_CORRELATION_LENGTH)
    )
    correlation = np.where(same_drafter, 1.0, CROSS_DRAFTER_CORRELATION) * np.exp(
        -np.abs(log2_ratio) / TIMING_CORRELATION_LENGTH
    )
    timing = settings.timing_error * correlation

    best = settings.log_speedup.argmax()
    log_margin = settings.log_speedup - log(MIN_DEPLOY_SPEEDUP)
    if log_margin[best] < 0:
        gains = compute_expected_gain(-log_margin, np.hypot(acceptance, timing)).max(axis=1)
    else:
        gaps = np.hypot(acceptance - acceptance[:, best, None], timing - timing[:, best, None])
        gains = np.maximum(
            compute_expected_gain(log_margin[best] - log_margin, gaps).max(axis=1),
            compute_expected_gain(log_margin[best], np.hypot(acceptance[:, best], timing[:, best])),
        )
    return np.where(settings.measured, 0.0, gains)
