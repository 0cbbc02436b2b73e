"""Fitting engine overheads to published runs.

Each fitted overhead has a value that the engines share, and some have a factor per engine. Both are
regularized toward the prior estimate, so that a few runs cannot move them far.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any, get_args

import numpy as np
from scipy.special import expit, logit

from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.values import Array, Engine, Mask
from tools.accuracy.cases import Cases
from tools.accuracy.estimates import BY_ENGINE, ESTIMATES, FITTED
from tools.accuracy.runs import Run

ENGINES: tuple[Engine, ...] = get_args(Engine)

SHARED_REGULARIZATION = 0.06
ENGINE_REGULARIZATION = 0.04

# Log errors beyond this count linearly, which limits the influence of an outlier.
SOFT_L1_SCALE = 0.05
FULL_WEIGHT_RUN_COUNT = 10
TIME_WEIGHT = 0.3
UNMEASURED_ACCEPTANCE_WEIGHT = 0.25

_METRICS = "speedup", "baseline_tpot_ms", "baseline_tokens_per_s", "tpot_ms"
_FINITE_DIFFERENCE = 1e-4
_MAX_ITERATIONS = 30
_REWEIGHTING_ITERATIONS = 10
_STEP_TOLERANCE = 0.02


class OverheadFit:
    """A fit whose parameters are logit-scale offsets from the estimates, so overheads stay in
    bounds.
    """

    def __init__(self, runs: Sequence[Run], cases: Cases) -> None:
        self._cases = cases
        self._measured, self._weights = _build_targets(runs)
        self._engines = np.array([ENGINES.index(run.deployment.engine) for run in runs])
        schema = EngineOverheads.model_json_schema()["properties"]
        self._low, self._high = (
            np.array([schema[name][bound] for name in FITTED]) for bound in ("minimum", "maximum")
        )
        estimates = np.array([ESTIMATES[name] for name in FITTED])
        self._prior_logits = logit((estimates - self._low) / (self._high - self._low))

        parameters = [*product(FITTED, [None]), *product(BY_ENGINE, ENGINES)]
        self._regularization = np.array(
            [ENGINE_REGULARIZATION if engine else SHARED_REGULARIZATION for _, engine in parameters]
        )
        design = [
            name == cost and parameter_engine in (None, engine)
            for engine, cost, (name, parameter_engine) in product(ENGINES, FITTED, parameters)
        ]
        self._design = np.reshape(design, (len(ENGINES), len(FITTED), -1)).astype(float)
        """1 where a parameter affects an overhead, indexed by [engine, overhead, parameter]."""

    def solve(self, included: Mask, start: Array | None = None) -> Array:
        """Fit the `included` runs by Gauss-Newton, reweighting iteratively for a soft-L1 loss."""
        used = (self._weights * included) > 0
        weights = self._weights[used]
        offsets = np.zeros(len(self._regularization)) if start is None else start
        for iteration in range(_MAX_ITERATIONS):
            errors, jacobian = (
                array[used] for array in self._compute_residuals_and_jacobian(offsets)
            )
            update = np.zeros_like(offsets)
            for _ in range(_REWEIGHTING_ITERATIONS):
                robust_weights = weights / np.hypot(1, (errors + jacobian @ update) / SOFT_L1_SCALE)
                hessian = (jacobian.T * robust_weights) @ jacobian + np.diag(
                    self._regularization**2
                )
                gradient = (
                    jacobian.T @ (robust_weights * errors) + self._regularization**2 * offsets
                )
                update = -np.linalg.solve(hessian, gradient)
            # Damp later steps, because a `max` in the formulas can make the iteration oscillate.
            update /= max(1.0, np.abs(update).max(), iteration - 2)
            offsets = offsets + update
            if np.abs(update).max() < _STEP_TOLERANCE:
                break
        return offsets

    def build_overheads(self, offsets: Array) -> dict[Engine, EngineOverheads]:
        """Convert `offsets` to overheads.

        The error fields are 0: cross-validation sets them later.
        """
        costs = self._convert_offsets(self._design @ offsets).tolist()
        return {
            engine: EngineOverheads(
                **ESTIMATES | dict(zip(FITTED, row, strict=True)), error_floor=0, error_slope=0
            )
            for engine, row in zip(ENGINES, costs, strict=True)
        }

    def _convert_offsets(self, offsets: Array) -> Array:
        return np.asarray(
            self._low + (self._high - self._low) * expit(self._prior_logits + offsets)
        )

    def _compute_residuals_and_jacobian(self, offsets: Array) -> tuple[Array, Array]:
        """Compute each metric's log error per run, and its Jacobian by finite differences."""
        perturbations = np.vstack([np.zeros(len(FITTED)), _FINITE_DIFFERENCE * np.eye(len(FITTED))])
        costs = self._convert_offsets(self._design @ offsets + perturbations[:, None])[
            :, self._engines
        ]
        fields: dict[str, Any] = ESTIMATES | dict(
            zip(FITTED, costs.transpose(2, 0, 1), strict=True)
        )
        predicted = self._cases.predict(EngineOverheads.model_construct(**fields))
        logs = np.log([getattr(predicted, metric) for metric in _METRICS])
        by_cost = ((logs[:, 1:] - logs[:, :1]) / _FINITE_DIFFERENCE).transpose(2, 0, 1)
        jacobian = (by_cost @ self._design[self._engines]).transpose(1, 0, 2)
        return logs[:, 0] - np.log(self._measured), jacobian


def _build_targets(runs: Sequence[Run]) -> tuple[Array, Array]:
    """Return the measured values and weights, one row per `_METRICS` entry.

    Studies weigh equally.
    """
    measured, weights = np.ones((len(_METRICS), len(runs))), np.zeros((len(_METRICS), len(runs)))
    groups = [(run.study, "" if run.table == "speedups" else run.model) for run in runs]
    rows = Counter(groups)
    for run_index, (run, group) in enumerate(zip(runs, groups, strict=True)):
        for metric, value, weight in _list_measured_metrics(run):
            index = _METRICS.index(metric), run_index
            measured[index], weights[index] = (
                value,
                weight / max(rows[group], FULL_WEIGHT_RUN_COUNT),
            )
    return measured, weights


def _list_measured_metrics(run: Run) -> list[tuple[str, float, float]]:
    metrics = []
    if run.objective == "latency" and run.baseline.tpot_ms:
        metrics.append(("baseline_tpot_ms", run.baseline.tpot_ms, TIME_WEIGHT))
    elif run.objective == "throughput" and run.baseline.output_tokens_per_s:
        metrics.append(("baseline_tokens_per_s", run.baseline.output_tokens_per_s, TIME_WEIGHT))
    if result := run.speculation:
        weight = 1 if result.acceptance_length else UNMEASURED_ACCEPTANCE_WEIGHT
        if result.speedup:
            metrics.append(("speedup", result.speedup, weight))
        elif result.tpot_ms:
            metrics.append(("tpot_ms", result.tpot_ms, weight * TIME_WEIGHT))
    return metrics
