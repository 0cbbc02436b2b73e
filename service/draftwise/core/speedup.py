"""The speedup formula, its break-even acceptance length, and its prediction interval.

A speculative step drafts D tokens, verifies 1 + D and emits AL of them. For B requests:

    speedup = T_verify(B) · AL / (T_verify(B · (1 + D)) + T_draft(B, D))

`serving/step.py` gives the times, and `speculation/acceptance/` gives AL.
"""

from collections.abc import Callable

import numpy as np

from draftwise.core.kernels.calibration import WIDENING_BY_BASIS
from draftwise.core.values import Array

_SECANT_ITERATIONS = 4
_BREAK_EVEN_TOLERANCE = 2e-3
_MAX_ACCEPTANCE_LENGTH = 1000.0


def compute_decode_speedup(
    baseline_step_s: Array, verify_s: Array, draft_s: Array, acceptance_length: Array
) -> Array:
    """Return the baseline's decode time per token divided by that with speculation."""
    return baseline_step_s * acceptance_length / (verify_s + draft_s)


def solve_break_even_length(speedup_at: Callable[[Array], Array], guess: Array) -> Array:
    """Return the acceptance length at which `speedup_at` equals 1, or NaN if there is none.

    Time is nearly linear in the steps per token, 1 / AL, so a few secant iterations from `guess`
    converge.
    """

    def compute_residual(steps_per_token: Array) -> Array:
        return 1 / speedup_at(1 / steps_per_token) - 1

    steps = np.minimum(1 / guess, 1.0)
    previous_steps = steps / 2
    previous_residual, residual = compute_residual(previous_steps), compute_residual(steps)
    for _ in range(_SECANT_ITERATIONS):
        residual_change = residual - previous_residual
        update = np.divide(
            residual * (steps - previous_steps),
            residual_change,
            out=np.zeros_like(residual_change),
            where=residual_change != 0,
        )
        previous_steps, previous_residual = steps, residual
        steps = np.clip(steps - update, 1 / _MAX_ACCEPTANCE_LENGTH, 1.0)
        residual = compute_residual(steps)
        if (
            min(np.abs(steps - previous_steps).max(), np.abs(residual).max())
            < _BREAK_EVEN_TOLERANCE
        ):
            break
    return np.where(residual < _BREAK_EVEN_TOLERANCE, 1 / steps, np.nan)


def compute_speculation_fraction(step_ratio: Array) -> Array:
    """Return the fraction of a speculative step's time that speculation adds.

    `step_ratio` is the speculative step time divided by the baseline's.
    """
    return np.maximum(1 - 1 / step_ratio, 0.0)


def estimate_timing_error(step_ratio: Array, floor: float, slope: float, basis: str) -> Array:
    """Return the half-width of the 80% interval of log(speedup) due to step time errors.

    Errors common to both steps cancel, so it is `floor` plus `slope` times the fraction of the step
    that speculation adds, widened by `basis`.
    """
    return WIDENING_BY_BASIS[basis] * (floor + slope * compute_speculation_fraction(step_ratio))


def compute_speedup_interval(
    speedup: Array,
    at_low_acceptance: Array,
    at_high_acceptance: Array,
    error: Array,
    max_speedup: Array,
) -> tuple[Array, Array]:
    """Return the interval of `speedup`, with its upper bound capped at `max_speedup`.

    The timing `error` and the acceptance error are independent, so they add in quadrature.
    """
    down = np.hypot(error, np.log(speedup / at_low_acceptance))
    up = np.hypot(error, np.log(at_high_acceptance / speedup))
    return speedup * np.exp(-down), np.minimum(
        speedup * np.exp(up), np.maximum(max_speedup, speedup)
    )
