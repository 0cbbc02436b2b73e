"""A drafter's observed acceptance over time, as residuals against its prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from math import log2
from typing import NamedTuple

import numpy as np

from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.curve import StretchedCurve
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import Array, Mask, Method
from draftwise.observations.change_point import find_change_points
from draftwise.schema.observations import Observation

# Estimates. The step count assumed for a run that reports none: a whole benchmark.
DEFAULT_STEPS = 10_000
# The variance of a level times its run's steps. It is high because a request's steps correlate.
STEP_VARIANCE = 9.0
# The fraction of a run's residual that transfers to other traffic, and the kernel's length scales.
CROSS_DOMAIN_SIMILARITY = 0.7
CROSS_REPETITION_SIMILARITY = 0.7
TEMPERATURE_LENGTH_SCALE = 2.0
CONTEXT_LENGTH_SCALE_DOUBLINGS = 4.0
# A sample's weight is its relative similarity to this power, so that the nearest traffic dominates.
SIMILARITY_EXPONENT = 8
# Runs with at least this weight for one another have the same traffic, and are tested for drift.
MIN_SAME_TRAFFIC_WEIGHT = 0.5
HALF_LIFE = timedelta(days=7)
# An old benchmark still outweighs a new run of a few steps.
MIN_RECENCY_WEIGHT = 0.01


@dataclass(frozen=True)
class DrafterPrior:
    """The published acceptance of one drafter on one model."""

    priors: AcceptancePriors
    method: Method
    checkpoint: str | None
    trained_length: int | None
    model_name: str | None
    base_model: str | None
    relatives: tuple[str, ...]

    @property
    def curve(self) -> StretchedCurve:
        return self.priors.curves[self.method]

    def estimate_acceptance(
        self, workload: Workload, draft_lengths: Array, explicit: ExplicitAcceptance | None = None
    ) -> AcceptanceEstimate:
        return self.priors.estimate_acceptance(
            method=self.method,
            checkpoint=self.checkpoint,
            model_name=self.model_name,
            relatives=self.relatives,
            workload=workload,
            draft_lengths=draft_lengths,
            trained_draft_length=self.trained_length,
            explicit=explicit,
            base_model=self.base_model,
        )

    def solve_levels(self, lengths: Mapping[int, float]) -> Array:
        """Return the level of every AL, clamped inside (1, 1 + D), where the level is finite."""
        return np.array(
            [
                self.curve.solve_level(
                    draft_length,
                    min(max(al, 1.01), 0.995 * DraftShape.get_max_acceptance_length(draft_length)),
                )
                for draft_length, al in lengths.items()
            ]
        )

    def estimate_levels(self, workload: Workload, draft_lengths: Sequence[int]) -> Array:
        """Return the level of the published AL at each of `draft_lengths`."""
        lengths = self.estimate_acceptance(workload, np.array(draft_lengths, dtype=float)).lengths
        return self.solve_levels(dict(zip(draft_lengths, lengths.tolist(), strict=True)))


class AcceptanceSample(NamedTuple):
    workload: Workload
    lengths: Mapping[int, float]
    steps: float


class Drift(NamedTuple):
    """A change of acceptance. Both ALs are at `draft_length`, on the newest run's traffic."""

    since: datetime
    draft_length: int
    earlier_length: float
    recent_length: float


class WeightedSamples(NamedTuple):
    """The samples of a history, as they apply to one workload."""

    runs: Sequence[Observation]
    """The runs since the latest change."""
    weights: Array
    """Every sample's steps, discounted by its traffic and its age."""
    total_steps: float
    """The sum of the steps, discounted by traffic alone."""
    max_similarity: float
    drift: Drift | None
    level_change: float
    """The level since the latest change, minus that before the first."""


def extract_acceptance_samples(observation: Observation) -> list[AcceptanceSample]:
    """Return the AL by D of `observation`, then one sample per SPEED-Bench domain.

    Per-position rates also give AL at every shorter D.
    """
    run, draft_length = observation.speculative, observation.draft_length
    if not (run and draft_length and (length := observation.acceptance_length)):
        return []
    steps = run.steps or DEFAULT_STEPS
    shorter = np.minimum(1 + np.cumsum((run.per_position or ())[: draft_length - 1]), length)
    lengths = {**dict(enumerate(shorter.tolist(), start=1)), draft_length: length}
    lengths |= run.length_by_draft_length or {}
    by_domain = [
        AcceptanceSample(
            observation.workload.model_copy(update={"domain": domain}),
            {draft_length: in_domain},
            steps / len(run.acceptance_by_domain),
        )
        for domain, in_domain in run.acceptance_by_domain.items()
    ]
    return [AcceptanceSample(observation.workload, lengths, steps), *by_domain]


class AcceptanceHistory:
    """The samples of `runs`, which are sorted by time. Matrices are indexed by [sample, D]."""

    def __init__(self, runs: Sequence[Observation], prior: DrafterPrior) -> None:
        self._runs, self._prior = runs, prior
        by_run = [extract_acceptance_samples(run) for run in runs]
        samples = [sample for run_samples in by_run for sample in run_samples]
        self._run_index = np.arange(len(runs)).repeat([len(group) for group in by_run])
        self._first_sample = self._run_index.searchsorted(np.arange(len(runs)))
        self._steps = np.array([sample.steps for sample in samples], dtype=float)
        workloads = [sample.workload for sample in samples]
        self._domains = np.array([workload.domain for workload in workloads])
        self._repetitions = np.array([workload.repetition for workload in workloads])
        self._temperatures = np.array([workload.temperature for workload in workloads])
        self._log2_contexts = np.log2([workload.context_tokens for workload in workloads])

        hour = timedelta(hours=1)
        self._hours = np.array([(run.observed_at - runs[-1].observed_at) / hour for run in runs])
        # Whole hours, so that runs that are posted together have equal weights.
        ages = np.floor(-self._hours)
        recency = np.maximum(0.5 ** (ages / (HALF_LIFE / hour)), MIN_RECENCY_WEIGHT)
        self._recency = recency[self._run_index]

        self.draft_lengths = np.unique([d for sample in samples for d in sample.lengths])
        self.residuals = np.zeros((len(samples), len(self.draft_lengths)))
        """The observed level minus the published one, or 0 where `is_measured` is false."""
        self.is_measured: Mask = np.zeros_like(self.residuals, dtype=bool)
        for row, sample in enumerate(samples):
            columns = self.draft_lengths.searchsorted(list(sample.lengths))
            published = prior.estimate_levels(sample.workload, list(sample.lengths))
            self.residuals[row, columns] = prior.solve_levels(sample.lengths) - published
            self.is_measured[row, columns] = True
        self._changes: dict[int, tuple[int, Drift | None, float]] = {}

    def weigh_samples(self, workload: Workload) -> WeightedSamples:
        """Weight the samples for `workload`, and drop those before a change in its traffic's AL."""
        similarities = self._compute_similarities(workload)
        by_run = np.maximum.reduceat(similarities, self._first_sample)
        is_near = (by_run / by_run.max()) ** SIMILARITY_EXPONENT >= MIN_SAME_TRAFFIC_WEIGHT
        newest = int(np.flatnonzero(is_near)[-1])
        if newest not in self._changes:
            self._changes[newest] = self._find_latest_change(newest)
        start, drift, level_change = self._changes[newest]

        similarities *= self._run_index >= start
        max_similarity = float(similarities.max())
        steps = self._steps * (similarities / max_similarity) ** SIMILARITY_EXPONENT
        weights, total_steps = steps * self._recency, float(steps.sum())
        return WeightedSamples(
            self._runs[start:], weights, total_steps, max_similarity, drift, level_change
        )

    def _find_latest_change(self, newest: int) -> tuple[int, Drift | None, float]:
        """Test the runs with the traffic of the run at index `newest` for a change.

        Return the index of the first run after it or 0, the drift if it is recent, and the
        `level_change`.
        """
        run, rows = self._runs[newest], self._first_sample[: newest + 1]
        draft_lengths = np.array([other.draft_length for other in self._runs[: newest + 1]])
        # The prior is flat past the trained length, so residuals on its two sides can differ.
        is_past_block = draft_lengths > (self._prior.trained_length or np.inf)
        weights = self._compute_similarities(run.workload)[rows] ** SIMILARITY_EXPONENT
        is_comparable = (weights >= MIN_SAME_TRAFFIC_WEIGHT) & (is_past_block == is_past_block[-1])
        rows, draft_lengths = rows[is_comparable], draft_lengths[is_comparable]
        levels = self.residuals[rows, self.draft_lengths.searchsorted(draft_lengths)]
        steps = self._steps[rows]
        hours = self._hours[self._run_index[rows]]
        if not (splits := find_change_points(levels, STEP_VARIANCE / steps, hours)):
            return 0, None, 0.0
        means = [
            float(np.average(regime, weights=regime_steps))
            for regime, regime_steps in zip(
                np.split(levels, splits), np.split(steps, splits), strict=True
            )
        ]
        start, level_change = int(self._run_index[rows[splits[-1]]]), means[-1] - means[0]
        since, draft_length = self._runs[start].observed_at, int(draft_lengths[-1])
        if run.observed_at - since > HALF_LIFE:
            return start, None, level_change
        published = self._prior.estimate_levels(run.workload, [draft_length])
        lengths = self._prior.curve.compute_lengths(published + means[-2:], draft_length)[:, -1]
        return start, Drift(since, draft_length, *lengths.tolist()), level_change

    def _compute_similarities(self, workload: Workload) -> Array:
        """Return every sample's similarity to `workload`, in (0, 1]."""
        doublings = log2(workload.context_tokens) - self._log2_contexts
        squared_distances = (doublings / CONTEXT_LENGTH_SCALE_DOUBLINGS) ** 2 + (
            (workload.temperature - self._temperatures) / TEMPERATURE_LENGTH_SCALE
        ) ** 2
        similarities: Array = (
            np.where(self._domains == workload.domain, 1.0, CROSS_DOMAIN_SIMILARITY)
            * np.where(self._repetitions == workload.repetition, 1.0, CROSS_REPETITION_SIMILARITY)
            * np.exp(-squared_distances / 2)
        )
        return similarities


build_acceptance_history = lru_cache(maxsize=256)(AcceptanceHistory)
