"""Correct predicted step times from measured runs.

The log of measured over predicted time is a Gaussian process. Its kernel has one term for each
overhead that can differ between builds (fixed, per request, per token, drafting, prefill) and a
local residual. All terms decay with distance, so far from every run the prediction and its interval
are the built-in ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from draftwise.core.arrays import map_fields, select_cases
from draftwise.core.planning.grid import Grid
from draftwise.core.planning.speedups import Correction, compute_speedup
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.core.values import Array, Mask, Numbers
from draftwise.observations.step_features import (
    StepFeatures,
    extract_grid_features,
    extract_step_features,
)


class CostSpreads(NamedTuple):
    """Estimated standard deviations of a build's costs around the built-in ones."""

    overall: float
    step_s: float
    request_s: float
    token_s: float
    drafting: float
    prefill: float
    local: float


BASE_STEP_SPREADS = CostSpreads(
    overall=0.12, step_s=1e-3, request_s=10e-6, token_s=5e-6, drafting=0.0, prefill=0.4, local=0.06
)
SPECULATIVE_STEP_SPREADS = CostSpreads(
    overall=0.06, step_s=3e-3, request_s=30e-6, token_s=20e-6, drafting=0.2, prefill=0.8, local=0.04
)
UNMEASURED_AL_SPREAD = 0.4
# The noise of a log time is fitted among these values. Its prior is log-normal around the first,
# which is that of a benchmark: production traffic is noisier.
NOISE_CANDIDATES = 0.01 * 2 ** np.arange(0, 5, 0.5)
NOISE_PRIOR_SPREAD = 0.5
# With fewer steps, a real difference between two drafters would be fitted as noise.
MIN_STEPS_TO_FIT_NOISE = 12
PLAUSIBLE_SAVING = 0.07
OFFSET_LENGTH_SCALE = 0.5
MAX_TIME_FACTOR = 10.0
_MAX_LOG_FACTOR = np.log(MAX_TIME_FACTOR)

# Length scales, in doublings of requests, of 1 + D and of context.
LOCAL_LENGTH_SCALES = np.array([2.5, 2.0, 1.5])
GLOBAL_LENGTH_SCALES = np.array([12.0, 8.0, 4.0])

# The correlation between different layouts or dtypes, and between different methods.
CROSS_LAYOUT_CORRELATION = 0.6
CROSS_METHOD_CORRELATION = 0.5
MIN_ERROR_SHARE = 0.35
# Graph sizes, tiles and kernel choices cause errors that cannot be interpolated, so this share of
# the built-in error remains between runs. It is chosen for 80% coverage on held-out authors.
UNMEASURED_ERROR_SHARE = 0.6


class TimedStep(NamedTuple):
    features: StepFeatures
    log_ratio: float
    """The log of measured over predicted time."""
    baseline_offset: float = 0.0
    """The part of `log_ratio` that applies only to the baseline at this load."""


def pair_steps(baseline: TimedStep, speculative: TimedStep) -> list[TimedStep]:
    """Return both steps, attributing an implausible speculative gain to a slow baseline.

    If `baseline.log_ratio` exceeds `speculative.log_ratio` by more than `PLAUSIBLE_SAVING`, the
    excess is recorded as a baseline-only offset.
    """
    excess = max(0.0, baseline.log_ratio - speculative.log_ratio - PLAUSIBLE_SAVING)
    return [baseline._replace(baseline_offset=excess), speculative]


class TimingRegression:
    def __init__(self, timed: Sequence[TimedStep]) -> None:
        observed = map_fields(lambda *values: np.array(values), *(step.features for step in timed))
        # The observed steps are a leading axis, before the grid's two.
        self._observed = select_cases(observed, (..., None, None))
        self._baseline_offsets = np.array([step.baseline_offset for step in timed])
        covariance = _compute_covariance(select_cases(observed, (..., None)), observed)
        log_ratios = np.array([step.log_ratio for step in timed]) - self._baseline_offsets
        log_ratios = np.clip(log_ratios, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)
        noise = _fit_noise(covariance, log_ratios)
        self._precision = np.linalg.inv(covariance + noise**2 * np.eye(len(timed)))
        self._weights = self._precision @ log_ratios

    def predict_correction(
        self, replica: Replica, grid: Grid, baseline: Prediction, points: Prediction
    ) -> Correction:
        """Return the time factors of `baseline` and `points`, and the residual error share."""
        baseline_step, steps = (
            extract_step_features(replica, baseline),
            extract_grid_features(replica, grid, points),
        )
        baseline_covariance, step_covariance = (
            _compute_covariance(self._observed, baseline_step),
            _compute_covariance(self._observed, steps),
        )
        baseline_factor = self._predict_time_factor(
            baseline_covariance, self._estimate_baseline_offset(baseline_step)
        )
        min_factor = baseline_factor * _compute_min_relative_factor(baseline, points)
        time_factor = np.maximum(self._predict_time_factor(step_covariance), min_factor)

        # A speedup is a ratio, so its variance is that of the difference of the two logs.
        variance = (
            _compute_covariance(steps, steps)
            + _compute_covariance(baseline_step, baseline_step)
            - 2 * _compute_covariance(steps, baseline_step)
        )
        contrast = step_covariance - baseline_covariance
        explained = (contrast * np.tensordot(self._precision, contrast, axes=1)).sum(axis=0)
        unexplained = np.maximum(1 - explained / np.maximum(variance, 1e-12), 0.0)
        distances = _compute_local_distance(self._observed, steps)
        variance_share = (
            MIN_ERROR_SHARE**2
            + (1 - MIN_ERROR_SHARE**2) * unexplained
            + UNMEASURED_ERROR_SHARE**2 * (1 - np.exp(-distances.min(axis=0)))
        )
        error_share = np.sqrt(np.minimum(variance_share, 1.0))
        is_measured = self._is_measured(steps, distances)
        return Correction(baseline_factor, time_factor, error_share, is_measured)

    def _is_measured(self, steps: StepFeatures, distances: Array) -> Mask:
        """Return a mask of the `steps` whose drafter, D and layout ran at a similar load."""
        observed = self._observed
        same = (observed.drafter == steps.drafter) & (observed.draft_length == steps.draft_length)
        near = distances < 1
        return np.asarray((same & near & (observed.layout == steps.layout)).any(axis=0))

    def _predict_time_factor(self, covariance: Array, offset: Numbers = 0.0) -> Array:
        log_factor = np.tensordot(self._weights, covariance, axes=1) + offset
        return np.asarray(np.exp(np.clip(log_factor, -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)))

    def _estimate_baseline_offset(self, baseline: StepFeatures) -> Numbers:
        """Return the mean baseline-only offset of the runs near the load of `baseline`."""
        observed = self._observed
        is_same_baseline = (observed.draft_length == 0) & (observed.layout == baseline.layout)
        similarity = is_same_baseline * np.exp(-_compute_local_distance(observed, baseline))
        total = np.tensordot(self._baseline_offsets, similarity, axes=1)
        return np.asarray(total / np.maximum(similarity.sum(axis=0), 1.0))


def _fit_noise(covariance: Array, log_ratios: Array) -> float:
    """Return the most probable of `NOISE_CANDIDATES`, given the kernel's `covariance`."""
    if len(log_ratios) < MIN_STEPS_TO_FIT_NOISE:
        return float(NOISE_CANDIDATES[0])
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    variances = eigenvalues + NOISE_CANDIDATES[:, None] ** 2
    deviance = ((log_ratios @ eigenvectors) ** 2 / variances + np.log(variances)).sum(axis=1)
    penalty = (np.log(NOISE_CANDIDATES / NOISE_CANDIDATES[0]) / NOISE_PRIOR_SPREAD) ** 2
    return float(NOISE_CANDIDATES[np.argmin(deviance + penalty)])


def _compute_min_relative_factor(baseline: Prediction, points: Prediction) -> Array:
    """Return the lower bound on the time factor of `points`, relative to the baseline's.

    For the same requests, a speculative step is no shorter than the baseline's, and the speedup
    cannot exceed AL.
    """
    gain = np.maximum(
        compute_speedup(points.metrics, baseline.metrics, by_latency=True),
        compute_speedup(points.metrics, baseline.metrics, by_latency=False),
    )
    by_step = baseline.step.decode_s / points.step.decode_s
    min_factor = np.maximum(by_step, gain / points.acceptance_length)
    return np.where(points.requests == baseline.requests, min_factor, 0.0)


def _compute_covariance(a: StepFeatures, b: StepFeatures) -> Array:
    """Return the Gaussian process covariance between the steps `a` and `b`."""
    distances = _compute_squared_log_distances(a, b)
    by_load = np.exp(
        -distances[0] / LOCAL_LENGTH_SCALES[0] ** 2 - distances[2] / LOCAL_LENGTH_SCALES[2] ** 2
    )
    by_length = np.exp(-distances[1] / LOCAL_LENGTH_SCALES[1] ** 2)
    decay = np.exp(
        -sum(
            distance / scale**2
            for distance, scale in zip(distances, GLOBAL_LENGTH_SCALES, strict=True)
        )
    )
    speculative = (a.draft_length * b.draft_length > 0) * np.where(
        a.method == b.method, 1.0, CROSS_METHOD_CORRELATION
    )
    timing = _compute_cost_covariance(
        a, b, BASE_STEP_SPREADS, by_load
    ) + speculative * _compute_cost_covariance(a, b, SPECULATIVE_STEP_SPREADS, by_load * by_length)
    same_guess = (a.drafter == b.drafter) & a.is_al_estimated & b.is_al_estimated
    acceptance = UNMEASURED_AL_SPREAD**2 * same_guess
    covariance: Array = decay * (
        timing * np.where(a.layout == b.layout, 1.0, CROSS_LAYOUT_CORRELATION) + acceptance
    )
    return covariance


def _compute_squared_log_distances(a: StepFeatures, b: StepFeatures) -> list[Array]:
    """Return `log2(a / b) ** 2 / 2` for `requests`, `1 + draft_length` and `context_tokens`."""
    ratios = (
        a.requests / b.requests,
        a.verified_tokens / b.verified_tokens,
        a.context_tokens / b.context_tokens,
    )
    return [np.log2(ratio) ** 2 / 2 for ratio in ratios]


def _compute_local_distance(a: StepFeatures, b: StepFeatures) -> Array:
    """Return the squared distance between `a` and `b`, in units of `OFFSET_LENGTH_SCALE`."""
    return np.asarray(sum(_compute_squared_log_distances(a, b)) / OFFSET_LENGTH_SCALE**2)


def _compute_cost_covariance(
    a: StepFeatures, b: StepFeatures, spreads: CostSpreads, similarity: Array
) -> Array:
    """Sum the covariances of the overheads in `spreads`. `similarity` scales the local term."""
    per_second = (a.decode_share / a.step_s) * (b.decode_share / b.step_s)
    per_request = spreads.request_s**2 + spreads.token_s**2 * a.verified_tokens * b.verified_tokens
    return (
        spreads.overall**2
        + per_second * (spreads.step_s**2 + a.requests * b.requests * per_request)
        + spreads.drafting**2
        * (a.decode_share * a.drafting_share)
        * (b.decode_share * b.drafting_share)
        + spreads.prefill**2 * (1 - a.decode_share) * (1 - b.decode_share)
        + spreads.local**2 * similarity
    )
