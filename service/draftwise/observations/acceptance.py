"""Combine a drafter's observed acceptance with its prior."""

import numpy as np

from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate, AcceptanceSource
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.text_formatting import format_quantity, format_utc_time
from draftwise.core.values import Array, ResponseWarning
from draftwise.observations.acceptance_history import (
    AcceptanceHistory,
    DrafterPrior,
    Drift,
    WeightedSamples,
)

# Estimates. The prior's weight in steps, which is high because a request's steps are correlated.
PRIOR_STEPS = 100
MIN_WEIGHT_TO_DROP_PRIOR_WARNINGS = 0.5

_DRIFT_CODE = "acceptance_drift"


def estimate_posterior_acceptance(
    prior: DrafterPrior,
    history: AcceptanceHistory,
    samples: WeightedSamples,
    workload: Workload,
    draft_lengths: Array,
) -> AcceptanceEstimate:
    """Shift the level of `prior` by the residuals of `history`, weighted as in `samples`."""
    data_weight = compute_data_weight(samples)
    totals, sums = samples.weights @ history.is_measured, samples.weights @ history.residuals
    # Shrink a D with few steps toward the overall residual, to keep the curve smooth.
    residuals = (sums + PRIOR_STEPS * sums.sum() / totals.sum()) / (totals + PRIOR_STEPS)
    measured = history.draft_lengths[totals > 0]
    levels = prior.estimate_levels(workload, measured.tolist())
    levels += data_weight * residuals[totals > 0]
    curves = prior.curve.compute_lengths(levels, measured[-1])
    points = zip(measured.tolist(), curves[:, measured - 1].diagonal().tolist(), strict=True)
    interpolated = prior.estimate_acceptance(
        workload, draft_lengths, ExplicitAcceptance(length_by_draft_length=dict(points))
    )

    published = prior.estimate_acceptance(workload, draft_lengths)
    lengths, prior_error_share = interpolated.lengths, (1 - data_weight**2) ** 0.5
    down = np.hypot(
        np.log(lengths / interpolated.low),
        prior_error_share * np.log(published.lengths / published.low),
    )
    up = np.hypot(
        np.log(interpolated.high / lengths),
        prior_error_share * np.log(published.high / published.lengths),
    )
    run_count = len(samples.runs)
    description = (
        f"{format_quantity(run_count, 'observed run')}, weighted"
        f" {data_weight:.0%} against published figures."
    )
    dominant = interpolated if data_weight > MIN_WEIGHT_TO_DROP_PRIOR_WARNINGS else published
    drift_warnings = (_build_drift_warning(prior, samples.drift),) if samples.drift else ()
    return AcceptanceEstimate(
        lengths,
        np.maximum(lengths * np.exp(-down), 1.0),
        np.minimum(lengths * np.exp(up), DraftShape.get_max_acceptance_length(draft_lengths)),
        AcceptanceSource(basis="observations", description=description, urls=published.source.urls),
        dominant.warnings + drift_warnings,
    )


def compute_data_weight(samples: WeightedSamples) -> float:
    return samples.max_similarity * samples.total_steps / (samples.total_steps + PRIOR_STEPS)


def select_drift_warnings(estimate: AcceptanceEstimate) -> list[ResponseWarning]:
    return [warning for warning in estimate.warnings if warning.code == _DRIFT_CODE]


def _build_drift_warning(prior: DrafterPrior, drift: Drift) -> ResponseWarning:
    direction = "fell" if drift.recent_length < drift.earlier_length else "rose"
    return ResponseWarning(
        code=_DRIFT_CODE,
        message=(
            f"The AL of {prior.checkpoint or prior.method} at D = {drift.draft_length} {direction}"
            f" from {drift.earlier_length:.2f} to {drift.recent_length:.2f} at"
            f" {format_utc_time(drift.since)}, so earlier runs are no longer used. Check whether"
            " the traffic, the model or the drafter changed then."
        ),
    )
