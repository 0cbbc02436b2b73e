"""Adaptive verification: D tokens are drafted, and the engine verifies only as many as pay.

Published runs reach 0.995 to 1.08 of the best fixed D, so it is priced as verifying the best fixed
count k ≤ D. AL stays that of D: a step is charged for the AL(D) / AL(k) shorter steps that it
stands for.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import Numbers

_VERIFIED_DRAFTS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16)
_BISECTIONS = 24


def compute_verification_factor(
    estimate_pass: Callable[[DraftShape], KernelTimes],
    drafting: KernelTimes,
    draft: DraftShape,
    overheads: EngineOverheads,
) -> Numbers:
    """Return the factor, at most 1, on the time to verify all of `draft`.

    `estimate_pass` returns the target's kernel times for a draft shape.
    """
    full_length = np.maximum(draft.adaptive_length, 1.0)
    rate = _solve_acceptance_rate(full_length, draft.useful_drafts)
    fixed_s = _sum_kernels_s(drafting) + overheads.step_s + overheads.speculation_s
    best_s = full_s = _sum_kernels_s(estimate_pass(draft))
    for count in (count for count in _VERIFIED_DRAFTS if count < np.max(draft.drafted_tokens)):
        drafts = np.minimum(count, draft.drafted_tokens)
        shorter = replace(draft, verified_tokens=DraftShape.count_verified_tokens(drafts))
        steps = full_length / _compute_acceptance_length(
            rate, np.minimum(count, draft.useful_drafts)
        )
        shorter_s = steps * (_sum_kernels_s(estimate_pass(shorter)) + fixed_s) - fixed_s
        best_s = np.minimum(best_s, shorter_s)
    return np.where(draft.adaptive_length, best_s / full_s, 1.0)


def _sum_kernels_s(times: KernelTimes) -> Numbers:
    total_s: Numbers = sum(vars(times).values()) - times.gemm_floors_s
    return total_s


def _compute_acceptance_length(rate: Numbers, draft_length: Numbers) -> Numbers:
    """Return AL at `draft_length` if every draft passes with probability `rate`."""
    return (1 - rate ** (draft_length + 1)) / (1 - rate)


def _solve_acceptance_rate(acceptance_length: Numbers, draft_length: Numbers) -> Numbers:
    rate: Numbers = 0.5
    for bisection in range(2, _BISECTIONS):
        is_low = _compute_acceptance_length(rate, draft_length) < acceptance_length
        rate = rate + np.where(is_low, 1.0, -1.0) * 0.5**bisection
    return rate
