"""Compare an answer with the caller's thresholds. A failed gate exits with code 1."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from draftwise.schema.answer import RecommendAnswer
    from draftwise.schema.simulation import SimulateAnswer

FAILING_STATUSES = ("harmful", "cannot_start")
_RATIO_DECIMALS = 9


class Thresholds(NamedTuple):
    min_speedup: float | None = None
    min_low_speedup: float | None = None
    has_latency_limits: bool = False

    @property
    def is_set(self) -> bool:
        return self != Thresholds()


def find_speedup_failure(
    speedup: float,
    low_speedup: float | None,
    thresholds: Thresholds,
    subject: str = "the recommendation",
) -> str | None:
    """Return a message for the first threshold that `speedup` or `low_speedup` is below."""
    for label, value, flag, minimum in (
        ("predicted speedup", speedup, "--min-speedup", thresholds.min_speedup),
        ("80% interval's low end", low_speedup, "--min-low-speedup", thresholds.min_low_speedup),
    ):
        if minimum is not None and value is not None and not value >= minimum:
            return f"For {subject}, the {label} of {value:.3f}× is below {flag} {minimum:g}."
    return None


def find_command_failure(
    answer: "RecommendAnswer | SimulateAnswer", thresholds: Thresholds
) -> str | None:
    """Return why the request's unedited command fails, or None if it passes or there is none.

    A command whose status is `unknown` fails every threshold, since none can be verified.
    """
    from draftwise.schema.answer import Choice

    assessment, current = answer.assessment, answer.current
    if assessment is None:
        return None
    if assessment.status in FAILING_STATUSES:
        return assessment.reason
    if assessment.status == "unknown" or assessment.speedup_over_current is None:
        return assessment.reason if thresholds.is_set else None
    if current is None:
        # /recommend omits `current` for a command without speculation, which has no interval.
        ratio = answer.recommendation.speedup / assessment.speedup_over_current
        speedup = low_speedup = round(ratio, _RATIO_DECIMALS)
    elif isinstance(current, Choice):
        speedup, low_speedup = current.speedup, current.speedup_interval[0]
    elif current.meets_limits:
        return find_speedup_failure(current.speedup, None, thresholds, "your command")
    else:
        is_kept = assessment.status == "optimal"
        return answer.recommendation.summary if is_kept else assessment.reason
    return find_speedup_failure(speedup, low_speedup, thresholds, "your command")
