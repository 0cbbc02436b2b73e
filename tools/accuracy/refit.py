"""Fitting engine overheads, and the interval widths that match their held-out errors."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.speedup import compute_speculation_fraction
from tools.accuracy.cases import Cases, Overheads, stack_overheads
from tools.accuracy.fit import OverheadFit
from tools.accuracy.runs import Run

COVERAGE = 0.8
SIGNIFICANT_DIGITS = 3


class Refit(NamedTuple):
    overheads: Overheads
    without_author: dict[str, Overheads]


def refit_overheads(runs: Sequence[Run], cases: Cases) -> Refit:
    """Fit overheads to all `runs`, and once without each author.

    `cases` must use the measured acceptance length where a run has one.
    """
    fit, authors = OverheadFit(runs, cases), np.array([run.author for run in runs])
    full_offsets = fit.solve(np.ones(len(runs), dtype=bool))
    folds = {
        author: fit.build_overheads(fit.solve(authors != author, start=full_offsets))
        for author in dict.fromkeys(run.author for run in runs)
    }
    held_out_overheads = stack_overheads([folds[run.author][run.deployment.engine] for run in runs])
    errors = _fit_error_quantile(runs, cases, held_out_overheads)
    return Refit(
        _merge_and_round(fit.build_overheads(full_offsets), errors),
        {author: _merge_and_round(overheads, errors) for author, overheads in folds.items()},
    )


def _fit_error_quantile(
    runs: Sequence[Run], cases: Cases, held_out_overheads: EngineOverheads
) -> dict[str, float]:
    """Fit `error_floor` and `error_slope` to the `COVERAGE` quantile, weighting studies equally."""
    measured = {
        index: speedup for index, run in enumerate(runs) if (speedup := run.get_measurement("warm"))
    }
    indices, predicted = list(measured), cases.predict(held_out_overheads)
    study_sizes = Counter(runs[index].study for index in indices)
    weights = np.array([1 / study_sizes[runs[index].study] for index in indices])
    errors = np.abs(np.log(predicted.speedup[indices] / list(measured.values())))
    errors /= cases.widening[indices]
    floors, slopes = (
        axis.ravel() for axis in np.meshgrid(np.arange(0, 0.2, 0.004), np.arange(0, 0.4, 0.008))
    )
    added = compute_speculation_fraction(predicted.step_ratio[indices])
    excess = errors - (floors[:, None] + slopes[:, None] * added)
    best = np.argmin(np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess) @ weights)
    return {"error_floor": floors[best], "error_slope": slopes[best]}


def _merge_and_round(overheads: Overheads, errors: dict[str, float]) -> Overheads:
    return {
        engine: EngineOverheads(
            **{
                name: float(f"{value:.{SIGNIFICANT_DIGITS}g}")
                for name, value in (dict(engine_overheads) | errors).items()
            }
        )
        for engine, engine_overheads in overheads.items()
    }
