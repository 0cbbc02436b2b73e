"""The 80% intervals of simulated percentiles.

A queue amplifies an error in step time, so each end is simulated with step times that are off by
their 80% error.
"""

from dataclasses import replace
from math import exp, hypot, log

from draftwise.core.serving.simulator.setting import Setting

# The 80% errors of log(p99) that step times do not explain: the order of arrivals, the shape of the
# length distributions, and host stalls. They are estimates.
TPOT_TAIL_ERROR, TTFT_TAIL_ERROR = 0.15, 0.2


def build_bound_settings(
    setting: Setting, step_error: float, speedup_errors: tuple[float, float]
) -> tuple[Setting, Setting]:
    """Return `setting` at the fast and at the slow end of its error.

    `step_error` applies to all of a step. `speedup_errors` are the upward and downward errors of
    log(speedup), which apply to decoding only and add in quadrature.
    """
    fast, slow = (
        replace(
            setting,
            time_scale=setting.time_scale * exp(sign * step_error),
            decode_scale=exp(sign * (hypot(step_error, speedup_error) - step_error)),
        )
        for sign, speedup_error in zip((-1, 1), speedup_errors, strict=True)
    )
    return fast, slow


def compute_interval(
    value: float, fast_value: float, slow_value: float, tail_error: float
) -> tuple[float, float]:
    """Return the interval around `value` that covers both other values, widened by `tail_error`."""
    if not (value and fast_value and slow_value):
        return min(value, fast_value, slow_value), max(value, fast_value, slow_value)
    changes = 0.0, log(fast_value / value), log(slow_value / value)
    return (
        value * exp(-hypot(min(changes), tail_error)),
        value * exp(hypot(max(changes), tail_error)),
    )
