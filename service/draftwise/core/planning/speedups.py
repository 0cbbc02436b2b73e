"""The speedup over the baseline, its interval and the break-even AL, for every grid point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from draftwise.core.planning.grid import Grid
from draftwise.core.serving.loads import Load, build_load
from draftwise.core.serving.prediction import Prediction, ServingMetrics
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafter_batch import estimate_max_draft_slowdown
from draftwise.core.speedup import (
    compute_decode_speedup,
    compute_speedup_interval,
    estimate_timing_error,
    solve_break_even_length,
)
from draftwise.core.values import Array, Mask, Numbers, Objective


@dataclass
class SpeculativePrediction(Prediction):
    """A prediction with its speedups, which are 0 if memory holds no request."""

    decode_speedup: Array
    speedup: Array
    """In the metric that `is_latency_objective` selects, the same for all points of a load."""
    speedup_low: Array
    speedup_high: Array
    timing_error: Array
    error_share: Array
    """The fraction of the built-in timing error that remains after observations."""
    measured: Mask
    """Whether an observed run timed this drafter at this D, at a similar load."""
    break_even_length: Array
    """The AL that reaches the target speedup, or NaN if none does."""


class Correction(NamedTuple):
    """Time scales learned from observed runs, and the fraction of the timing error that remains."""

    baseline_time_scale: Numbers = 1.0
    time_scale: Numbers = 1.0
    error_share: Numbers = 1.0
    measured: Mask | bool = False


Corrector = Callable[[Grid, Prediction, Prediction], Correction]
"""Takes a grid, the baseline's prediction and the grid's predictions."""


class GridPrediction(NamedTuple):
    baseline: Prediction
    points: Prediction
    speedup: Array
    speculative_load: Load
    correction: Correction


def predict_grid(
    replica: Replica,
    grid: Grid,
    objective: Objective,
    corrector: Corrector | None = None,
    baseline_replica: Replica | None = None,
) -> GridPrediction:
    """Predict the baseline and every point of `grid`, without intervals."""
    baseline_load = build_load(baseline_replica or replica, grid.concurrency)
    speculative_load = build_load(replica, grid.concurrency, grid.drafters, grid.drafters.draft)
    correction = Correction()
    if corrector:
        correction = corrector(
            grid, baseline_load.predict(), speculative_load.predict(grid.acceptance_length)
        )
    baseline = baseline_load.predict(time_scale=correction.baseline_time_scale)
    points = speculative_load.predict(grid.acceptance_length, correction.time_scale)
    by_latency = is_latency_objective(objective, baseline)
    speedup = compute_speedup(points.metrics, baseline.metrics, by_latency)
    return GridPrediction(baseline, points, speedup, speculative_load, correction)


def predict_speedups(
    replica: Replica,
    grid: Grid,
    objective: Objective,
    corrector: Corrector | None = None,
    target_speedup: float = 1.0,
    baseline_replica: Replica | None = None,
) -> tuple[Prediction, SpeculativePrediction]:
    """Return the predictions of the baseline and of every point of `grid`.

    `target_speedup` is the speedup that counts as breaking even. The baseline runs on
    `baseline_replica`, which defaults to `replica`.
    """
    baseline, points, speedup, speculative_load, correction = predict_grid(
        replica, grid, objective, corrector, baseline_replica
    )
    both_fit, by_latency = points.fits & baseline.fits, is_latency_objective(objective, baseline)

    def compute_speedup_at(acceptance_length: Array) -> Array:
        metrics = speculative_load.compute_metrics(acceptance_length, correction.time_scale)
        return compute_speedup(metrics, baseline.metrics, by_latency)

    step_ratio = points.step.decode_s / baseline.step.decode_s
    overheads = replica.engine.overheads
    error = correction.error_share * estimate_timing_error(
        step_ratio, overheads.error_floor, overheads.error_slope, replica.timer.basis
    )
    head_slowdown = (
        _estimate_worst_case_head_slowdown(replica, grid, points) ** correction.error_share
    )
    low, high = compute_speedup_interval(
        speedup,
        compute_speedup_at(grid.low_acceptance) / head_slowdown,
        compute_speedup_at(grid.high_acceptance),
        error,
        max_speedup=DraftShape.get_max_acceptance_length(points.draft_length),
    )
    break_even = solve_break_even_length(
        lambda length: compute_speedup_at(length) / target_speedup, target_speedup * step_ratio
    )
    decode_speedup = compute_decode_speedup(
        baseline.step.decode_s, points.step.verify_s, points.step.draft_s, points.acceptance_length
    )

    can_run, running_share = points.capacity > 0, points.requests / baseline.requests
    metrics = replace(points.metrics, tokens_per_s=can_run * points.metrics.tokens_per_s)
    return baseline, SpeculativePrediction(
        **vars(replace(points, metrics=metrics)),
        decode_speedup=can_run * decode_speedup * np.where(both_fit, 1.0, running_share),
        speedup=can_run * speedup,
        speedup_low=can_run * low,
        speedup_high=can_run * high,
        timing_error=error,
        error_share=correction.error_share * np.ones_like(error),
        measured=correction.measured & can_run,
        break_even_length=np.where(can_run, break_even, np.nan),
    )


def _estimate_worst_case_head_slowdown(replica: Replica, grid: Grid, points: Prediction) -> Array:
    """Return the factor on step time if a head of unknown shape has its maximum size."""
    requests = points.requests / replica.parallelism.attention_data_parallel
    slowdown = estimate_max_draft_slowdown(grid.drafters, requests, replica.workload.context_tokens)
    return 1 + (slowdown - 1) * points.step.draft_s / points.step.decode_s


def is_latency_objective(objective: Objective, baseline: Prediction) -> Mask:
    """Return whether speedups compare latency. If the baseline queues, they compare throughput."""
    return baseline.fits & (objective == "latency")


def compute_speedup(
    metrics: ServingMetrics, baseline: ServingMetrics, by_latency: Mask | bool
) -> Array:
    """Return the speedup of `metrics` over `baseline`, in latency or in peak throughput."""
    return np.where(
        by_latency,
        baseline.latency_s / metrics.latency_s,
        metrics.peak_tokens_per_s / baseline.peak_tokens_per_s,
    )
