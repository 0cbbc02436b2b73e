"""Summary metrics of scored predictions. Error, regret and coverage are means over studies."""

from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean, median

from draftwise.core.grouping import group_by
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from tools.accuracy.runs import Run, ScoredRun

MIN_STUDY_RUNS = 5
MIN_FLEET_STUDY_RUNS = 3
MIN_SWEEP_RUNS = 3
SLOWDOWN_THRESHOLD = 0.95


def group_by_study(predictions: Iterable[ScoredRun]) -> dict[str, list[ScoredRun]]:
    return group_by(predictions, lambda scored: _get_study_key(scored.run))


def compute_median_error(predictions: Iterable[ScoredRun]) -> float:
    return median(prediction.error for prediction in predictions)


def compute_mean_study_error(predictions: Iterable[ScoredRun]) -> float:
    """Compute the mean over studies of the median relative error."""
    return fmean(map(compute_median_error, _list_large_studies(predictions)))


def compute_p90_error(predictions: Sequence[ScoredRun]) -> float:
    return sorted(prediction.error for prediction in predictions)[len(predictions) * 9 // 10]


def compute_regret(predictions: Iterable[ScoredRun]) -> float:
    """Compute the mean speedup lost by following the prediction.

    The reference is the best measured drafter and draft length, or no speculation.
    """
    losses = []
    for study in group_by_study(predictions).values():
        sweeps = [
            sweep
            for sweep in group_by(study, _get_sweep_key).values()
            if len(sweep) >= MIN_SWEEP_RUNS
        ]
        if sweeps:
            losses.append(fmean(map(_compute_sweep_regret, sweeps)))
    return fmean(losses)


def compute_slowdown_recall(predictions: Iterable[ScoredRun]) -> float:
    """Compute the fraction of measured slowdowns for which speculation is not recommended."""
    return fmean(
        scored.predicted < MIN_DEPLOY_SPEEDUP
        for scored in predictions
        if scored.measured < SLOWDOWN_THRESHOLD
    )


def compute_interval_coverage(predictions: Iterable[ScoredRun]) -> float:
    """Compute the mean over studies of the share of measurements in the predicted interval."""
    return fmean(
        fmean(scored.interval[0] <= scored.measured <= scored.interval[1] for scored in study)
        for study in _list_large_studies(predictions)
    )


def compute_interval_width(predictions: Iterable[ScoredRun]) -> float:
    """Compute the median interval width, relative to the prediction."""
    return median(
        (scored.interval[1] - scored.interval[0]) / scored.predicted for scored in predictions
    )


def _get_study_key(run: Run) -> str:
    """Return the study of `run`.

    TPOT runs come from a few large collections, so use their setup.
    """
    if run.table == "fleet":
        split = "data" if run.deployment.attention_data_parallel > 1 else "tensor"
        return f"{run.gpu}, {run.deployment.engine}, {split}-parallel"
    return run.study if run.table == "speedups" else run.model


def _list_large_studies(predictions: Iterable[ScoredRun]) -> list[list[ScoredRun]]:
    return [
        study
        for study in group_by_study(predictions).values()
        if len(study) >= (MIN_FLEET_STUDY_RUNS if study[0].run.table == "fleet" else MIN_STUDY_RUNS)
    ]


def _get_sweep_key(prediction: ScoredRun) -> Hashable:
    return prediction.run.sweep_key, prediction.run.workload.concurrency


def _compute_sweep_regret(sweep: Sequence[ScoredRun]) -> float:
    chosen = max(sweep, key=lambda scored: scored.predicted)
    achieved = chosen.measured if chosen.predicted >= MIN_DEPLOY_SPEEDUP else 1.0
    return 1 - achieved / max(1.0, *(scored.measured for scored in sweep))
