"""Adjustment of the nearest evidence to a workload, giving AL(D) and its interval."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from draftwise.core.speculation.acceptance import warning_builders
from draftwise.core.speculation.acceptance.context import MIN_SIGNIFICANT_DROP
from draftwise.core.speculation.acceptance.curve import StretchedCurve
from draftwise.core.speculation.acceptance.estimate import AcceptanceSource
from draftwise.core.speculation.acceptance.evidence import MechanismEvidence, NearestEvidence
from draftwise.core.speculation.acceptance.samples import REPETITION_STEPS
from draftwise.core.speculation.acceptance.text import TextTraits
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import Array, Method, ResponseWarning

# Estimates. Warn once the context is this many doublings beyond the measurements.
WARNING_DOUBLINGS = 0.5
# Repetition is a coarse label, and nothing was measured above temperature 1: each unit widens the
# interval.
SPREAD_PER_REPETITION_STEP = 0.12
SPREAD_PER_UNMEASURED_TEMPERATURE = 0.3


Levels = tuple[float, float, float]


class MechanismPrior(NamedTuple):
    curve: StretchedCurve
    evidence: MechanismEvidence
    per_temperature: float
    per_repetition: float
    max_drop_per_doubling: float


@lru_cache(maxsize=4096)
def compute_curves(
    curve: StretchedCurve, levels: Levels, packed_lengths: bytes, trained_length: int | None
) -> tuple[Array, ...]:
    """Return AL and its lower and upper bounds at the D in `packed_lengths` (float64 bytes).

    It is cached, since most workloads give a drafter the same few `levels`.
    """
    draft_lengths = np.frombuffer(packed_lengths)
    max_draft_length = int(draft_lengths.max())
    curves = curve.compute_lengths(
        np.array(levels), min(max_draft_length, trained_length or max_draft_length)
    )
    lengths, low, high = curves.take(draft_lengths.astype(np.intp) - 1, axis=1, mode="clip")
    return (
        lengths,
        discount_beyond_block_size(low, draft_lengths, trained_length)
        if trained_length and max_draft_length > trained_length
        else low,
        high,
    )


def compute_workload_levels(
    method: Method,
    mechanism: MechanismPrior,
    evidence: NearestEvidence,
    workload: TextTraits,
    name: str,
    extra_drop: float,
) -> tuple[Levels, list[ResponseWarning]]:
    """Return the (estimate, low, high) levels for `workload`, and warnings.

    Beyond the measured context, the interval spans from the method's steepest drop to no drop.
    """
    warnings = []
    level = evidence.level + mechanism.per_temperature * workload.temperature
    extra_spread = SPREAD_PER_UNMEASURED_TEMPERATURE * max(0.0, workload.temperature - 1)
    extra_downside = extrapolated_drop = 0.0
    if MECHANISMS[method].is_lookup:
        steps = REPETITION_STEPS[workload.repetition]
        level += mechanism.per_repetition * steps
        extra_spread += SPREAD_PER_REPETITION_STEP * steps
        if steps:
            warnings.append(
                warning_builders.build_estimated_repetition_warning(method, workload.repetition)
            )
    else:
        tokens, profile = workload.context_tokens, evidence.context
        measured_drop, doublings = (
            profile.interpolate_drop(tokens),
            profile.count_unmeasured_doublings(tokens),
        )
        extrapolated_drop = extra_drop
        level -= measured_drop + extrapolated_drop
        extra_downside = max(0.0, doublings * mechanism.max_drop_per_doubling - extrapolated_drop)
        if measured_drop >= MIN_SIGNIFICANT_DROP:
            warnings.append(warning_builders.build_al_decreases_with_context_warning(name, tokens))
        if doublings >= WARNING_DOUBLINGS:
            warnings.append(
                warning_builders.build_unmeasured_context_warning(
                    name, profile.tokens[-1], tokens, extrapolated_drop > 0
                )
            )
    low, high = (
        level - evidence.spread.down - extra_spread - extra_downside,
        level + evidence.spread.up + extra_spread + extrapolated_drop,
    )
    return (level, low, high), warnings


def describe_source(
    method: Method, evidence: NearestEvidence, workload: TextTraits, extra_drop: float
) -> AcceptanceSource:
    """Describe `evidence` and its adjustment to `workload`."""
    setting = f"{workload.domain} text at temperature {workload.temperature:g}"
    if MECHANISMS[method].is_lookup:
        setting += f" with {workload.repetition} repetition, steps without a match included"
    elif extra_drop or evidence.context.interpolate_drop(workload.context_tokens):
        setting += f" and {workload.context_tokens:,.0f} tokens of context"
    description = f"{evidence.subject} ({evidence.citation.datasets}), adjusted to {setting}."
    return AcceptanceSource(
        basis=evidence.basis, description=description, urls=evidence.citation.urls
    )


def discount_beyond_block_size(low: Array, draft_lengths: Array, trained_length: int) -> Array:
    """Scale the accepted drafts in `low` by `trained_length` / D, where D exceeds it.

    Drafting beyond the trained block can degrade the earlier positions too.
    """
    return 1 + (low - 1) * np.minimum(1.0, trained_length / draft_lengths)
