"""Compare designs: dominance, the effect of each parameter, and reversals by speculation."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from draftwise.advisor.codesign.frontiers import DesignResult
from draftwise.advisor.text.codesign import explain_ranking_change, get_output
from draftwise.core.planning.codesign import DesignParameter
from draftwise.core.planning.load_choices import LoadChoice
from draftwise.core.planning.pareto import select_pareto_items
from draftwise.core.values import Array
from draftwise.schema.codesign import (
    METRICS,
    Design,
    Metric,
    ParameterEffect,
    RankingChange,
    Sensitivity,
)

MIN_LOG_GAP = 0.01
"""Designs whose scores are closer than this are tied."""

Axes = Mapping[DesignParameter, Sequence[int]]


def mark_pareto_optimal(designs: Sequence[Design]) -> list[Design]:
    """Return `designs`, with `is_pareto_optimal` set on those that reach the joint frontier."""
    points = [
        {(point.tokens_per_s_per_user, point.tokens_per_s_per_gpu) for point in design.frontier}
        for design in designs
    ]
    joint = set(select_pareto_items(set().union(*points), lambda point: point))
    # The point at `tpot_limit_ms` is interpolated, so it is in the score and not in the frontier.
    max_output = max(map(get_output, designs))
    return [
        design.model_copy(update={"is_pareto_optimal": True})
        if joint & frontier or (frontier and get_output(design) == max_output)
        else design
        for design, frontier in zip(designs, points, strict=True)
    ]


class ScoreTable:
    """The log scores of `results`, which are in the row-major order of `axes`. NaN is no score."""

    def __init__(self, results: Sequence[DesignResult], axes: Axes) -> None:
        self._results, self._axes = results, axes
        indices = np.arange(len(results)).reshape([len(values) for values in axes.values()])
        # Each row holds the indices of designs that differ only in that parameter.
        self._rows = {
            name: np.moveaxis(indices, axis, -1).reshape(-1, len(values))
            for axis, (name, values) in enumerate(axes.items())
            if len(values) > 1
        }
        scores = [(design.score, design.baseline_score) for design, _ in results]
        self._scores = {
            metric: np.log(
                [[getattr(score, metric, 0) or np.nan for score in pair] for pair in scores]
            ).T
            for metric in METRICS
        }

    def list_sensitivities(self) -> list[Sensitivity]:
        sensitivities = (
            Sensitivity(
                parameter=name, **{metric: self._compute_effect(name, metric) for metric in METRICS}
            )
            for name in self._rows
        )
        return sorted(
            sensitivities, key=lambda item: -getattr(item.tokens_per_s_per_gpu, "ratio", 0)
        )

    def list_ranking_changes(self) -> Iterator[RankingChange]:
        for metric in METRICS:
            for name, rows in self._rows.items():
                gap, baseline_gap = (
                    scores[rows][:, :, None] - scores[rows][:, None, :]
                    for scores in self._scores[metric]
                )
                margin = np.nan_to_num(np.minimum(gap, -baseline_gap))
                if count := int((margin > MIN_LOG_GAP).sum()):
                    row, *columns = np.unravel_index(margin.argmax(), margin.shape)
                    yield self._build_change(metric, name, count, *rows[row, columns].tolist())

    def _compute_effect(self, name: DesignParameter, metric: Metric) -> ParameterEffect | None:
        """Compare each two values of `name` over the rows in which both have a score."""
        scores, baseline_scores = self._scores[metric][:, self._rows[name]]
        gaps = _compute_mean_gaps(scores)
        if np.isnan(gaps).all():
            return None
        best, worst = np.unravel_index(np.nanargmax(gaps), gaps.shape)
        baseline_gap = _compute_mean_gaps(baseline_scores)[best, worst]
        return ParameterEffect(
            best_value=self._axes[name][int(best)],
            ratio=np.exp(gaps[best, worst]),
            baseline_ratio=None if np.isnan(baseline_gap) else np.exp(baseline_gap),
        )

    def _build_change(
        self, metric: Metric, name: DesignParameter, count: int, winner: int, loser: int
    ) -> RankingChange:
        better, worse = self._results[winner], self._results[loser]
        guideline = select_guideline(better.choices[metric], worse.choices[metric])
        return RankingChange(
            metric=metric,
            parameter=name,
            reversed_pairs=count,
            baseline_winner=loser,
            winner=winner,
            guideline=guideline,
            explanation=explain_ranking_change(
                better.design, worse.design, name, metric, guideline
            ),
        )


def select_guideline(winner: LoadChoice, loser: LoadChoice) -> int:
    """Return the guideline for the part of a token's time that `winner` saves more of."""
    linear, attention, drafting = _compute_savings(winner) - _compute_savings(loser)
    if drafting > max(linear, attention):
        return 4 if winner.method == loser.method else 5
    if attention > linear:
        draft_length = int(loser.prediction.draft_length)
        return 3 if loser.regime.is_past_saturation(draft_length) else 2
    return 1


def _compute_savings(choice: LoadChoice) -> Array:
    """Return the shares of a baseline step saved per token: linear layers, attention, drafting."""
    before, after = (
        np.array([step.verify_s - step.gpu.attention_s, step.gpu.attention_s, step.draft_s])
        for step in (choice.baseline.step, choice.prediction.step)
    )
    return np.asarray((before - after / choice.prediction.acceptance_length) / before.sum())


def _compute_mean_gaps(scores: Array) -> Array:
    """Return the mean of column i less column j of `scores`, over the rows that have both."""
    has_score = np.isfinite(scores).astype(float)
    sums, counts = np.nan_to_num(scores).T @ has_score, has_score.T @ has_score
    np.fill_diagonal(counts, 0)
    return np.asarray((sums - sums.T) / np.where(counts, counts, np.nan))
