"""AL(D) and its interval, interpolated through the acceptance that a request gives."""

from itertools import pairwise

import numpy as np

from draftwise.core.speculation.acceptance import warning_builders
from draftwise.core.speculation.acceptance.curve import StretchedCurve
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate, AcceptanceSource
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.acceptance.levels import discount_beyond_block_size
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import Array

# An estimate: the relative uncertainty of the accepted drafts, per doubling of D away from a given
# D.
EXTRAPOLATION_PER_DOUBLING = 0.06

# Noise can make one measurement of a drafter as low as this fraction of another.
MIN_NOISE_RATIO = 0.9

_REQUEST_SOURCE = AcceptanceSource(
    basis="request",
    description="As stated in the request; other D follow the mechanism's curve through it.",
)


def interpolate_acceptance(
    acceptance: ExplicitAcceptance,
    curve: StretchedCurve,
    draft_lengths: Array,
    trained_length: int | None,
    name: str,
) -> AcceptanceEstimate:
    """Estimate AL at `draft_lengths` along `curve`, through the points of `acceptance`.

    `trained_length` is a block drafter's maximum D, and `name` identifies it in warnings.
    """
    max_draft_length = int(draft_lengths.max())
    points = acceptance.compute_lengths(max_draft_length)
    last_modelled_length = max(trained_length, *points) if trained_length else max_draft_length
    lengths = curve.interpolate_lengths(points, min(max_draft_length, last_modelled_length)).take(
        draft_lengths.astype(np.intp) - 1, mode="clip"
    )
    doublings = np.abs(np.log2(draft_lengths[:, None] / np.array(list(points)))).min(axis=1)
    margin = (lengths - 1) * EXTRAPOLATION_PER_DOUBLING * doublings
    low = lengths - margin
    high = np.minimum(lengths + margin, DraftShape.get_max_acceptance_length(draft_lengths))
    if max_draft_length > last_modelled_length:
        low = np.where(
            draft_lengths > last_modelled_length,
            discount_beyond_block_size(low, draft_lengths, last_modelled_length),
            low,
        )
    warnings = (
        [warning_builders.build_past_trained_block_warning(name, trained_length)]
        if trained_length and max_draft_length > trained_length
        else []
    )
    if any(later < MIN_NOISE_RATIO * earlier for earlier, later in pairwise(points.values())):
        warnings.append(warning_builders.build_al_decreases_with_length_warning(name))
    return AcceptanceEstimate(lengths, low, high, _REQUEST_SOURCE, tuple(warnings))
