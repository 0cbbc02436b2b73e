"""Transfer what a scope measured on some draft heads to the model's unobserved heads."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import Array, Method
from draftwise.observations.acceptance import compute_data_weight
from draftwise.observations.acceptance_history import (
    HALF_LIFE,
    DrafterPrior,
    build_acceptance_history,
)
from draftwise.observations.scope import Runs

# Regression slopes between two heads of one model, in the built-in measurements. The first is for
# their errors against a prior fitted without their study (10 studies). The second is for their
# changes from one dataset to another (8 studies).
RESIDUAL_SHARE = 0.5
CHANGE_SHARE = 0.9
# Siblings are ranked by their published level at this D.
_REFERENCE_DRAFT_LENGTH = 3


class HeadResidual(NamedTuple):
    """An observed head's level minus its published one, on one workload."""

    prior: DrafterPrior
    runs: Runs
    residual: float
    change: float
    """The part of `residual` that arose at change points."""


def is_head(method: Method) -> bool:
    """Return whether `method` drafts from the target's hidden states.

    Published levels of draft models and lookups do not follow those of heads.
    """
    return not (MECHANISMS[method].is_lookup or MECHANISMS[method].is_standalone)


def compute_head_residual(prior: DrafterPrior, runs: Runs, workload: Workload) -> HeadResidual:
    history = build_acceptance_history(runs, prior)
    samples = history.weigh_samples(workload)
    totals, sums = samples.weights @ history.is_measured, samples.weights @ history.residuals
    weight = compute_data_weight(samples)
    residual = weight * float(sums.sum() / totals.sum())
    return HeadResidual(prior, tuple(samples.runs), residual, weight * samples.level_change)


def apply_head_residuals(
    estimate: AcceptanceEstimate,
    prior: DrafterPrior,
    heads: Sequence[HeadResidual],
    workload: Workload,
    draft_lengths: Array,
) -> AcceptanceEstimate:
    """Shift `estimate`, the published AL of an unobserved head, by the residuals of `heads`.

    The interval keeps its bound on the other side, since the residuals may be those heads' alone.
    """
    newest = max(head.runs[-1].observed_at for head in heads)
    shift = fmean(
        [_compute_shift(head, prior, estimate, workload) for head in heads],
        [0.5 ** ((newest - head.runs[-1].observed_at) / HALF_LIFE) for head in heads],
    )
    # The prior is flat past the trained length.
    lengths = np.minimum(draft_lengths, prior.trained_length or np.inf).astype(int)

    def shift_lengths(published: Array) -> Array:
        levels = np.array(list(map(prior.curve.solve_level, lengths.tolist(), published)))
        curves = prior.curve.compute_lengths(levels + shift, int(lengths.max()))
        return np.asarray(curves[np.arange(len(lengths)), lengths - 1])

    description = (
        f"{estimate.source.description} {'Lowered' if shift < 0 else 'Raised'} by this scope's"
        " runs of other heads."
    )
    return replace(
        estimate,
        lengths=shift_lengths(estimate.lengths),
        low=np.minimum(estimate.low, shift_lengths(estimate.low)),
        high=np.maximum(estimate.high, shift_lengths(estimate.high)),
        source=estimate.source.model_copy(update={"description": description}),
    )


def _compute_shift(
    head: HeadResidual, prior: DrafterPrior, estimate: AcceptanceEstimate, workload: Workload
) -> float:
    """Return the change in level that `head` implies for the drafter of `prior` and `estimate`.

    A checkpoint of the same method leads `head` by no more than its published lead. The exception
    is one with published measurements, beside a `head` without any, which may be badly trained.
    """
    shift = RESIDUAL_SHARE * (head.residual - head.change) + CHANGE_SHARE * head.change
    if head.prior.method != prior.method:
        return shift
    reference = [_REFERENCE_DRAFT_LENGTH]
    basis = head.prior.estimate_acceptance(workload, np.array(reference, float)).source.basis
    if estimate.source.basis == "checkpoint" != basis and not head.change:
        return shift
    (deficit,) = head.prior.estimate_levels(workload, reference) - prior.estimate_levels(
        workload, reference
    )
    return min(shift, head.residual + max(float(deficit), 0.0))
