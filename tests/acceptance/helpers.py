"""Helpers that query the acceptance priors and build synthetic measurements."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from draftwise.catalog.acceptance import load_builtin_acceptance
from draftwise.catalog.drafters import load_builtin_drafters
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.values import Method


@cache
def get_builtin_priors() -> AcceptancePriors:
    return AcceptancePriors(load_builtin_acceptance(), load_builtin_drafters())


def estimate_acceptance(
    method: Method,
    checkpoint: str | None = None,
    model: str | None = None,
    *,
    at: Iterable[int] = (3,),
    relatives: Sequence[str] = (),
    block: int | None = None,
    explicit: dict[str, Any] | None = None,
    priors: AcceptancePriors | None = None,
    **workload: Any,
) -> AcceptanceEstimate:
    return (priors or get_builtin_priors()).estimate_acceptance(
        method=method,
        checkpoint=checkpoint,
        model_name=model,
        relatives=relatives,
        workload=Workload(**workload),
        draft_lengths=np.array(list(at), dtype=float),
        trained_draft_length=block,
        explicit=ExplicitAcceptance(**explicit) if explicit else None,
    )


def estimate_length(*drafter: Any, **request: Any) -> float:
    return float(estimate_acceptance(*drafter, **request).lengths[0])


def get_warning_codes(estimate: AcceptanceEstimate) -> set[str]:
    return {warning.code for warning in estimate.warnings}


def build_measurement(checkpoint: str, length_at_3: float, **fields: Any) -> AcceptanceMeasurement:
    defaults = {
        "study": "s",
        "url": "u",
        "model": "m",
        "method": "eagle3",
        "dataset": "SPEED-Bench",
        "domain": "mixed",
    }
    return AcceptanceMeasurement(
        checkpoint=checkpoint, length_by_draft_length={3: length_at_3}, **(defaults | fields)
    )
