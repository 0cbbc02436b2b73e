"""The one rule by which every route chooses what to deploy.

Predictions come from the formulas, the simulator or measured runs. Each becomes an `Outcome`, and
`decide` chooses among them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

MIN_DEPLOY_SPEEDUP = 1.03
"""The minimum score ratio that justifies a drafter, or a change to a running server."""

Status = Literal["optimal", "suboptimal", "harmful", "cannot_start", "unknown"]
Setting = TypeVar("Setting")


@dataclass(frozen=True, eq=False)
class Outcome(Generic[Setting]):
    """The predicted or measured result of one setting."""

    setting: Setting
    score: float
    """The objective, by the same metric for every setting of a decision. Higher is better."""
    speculates: bool = True
    can_start: bool = True
    rejected_requests: int = 0
    limit_ratio: float = 0.0
    """The largest ratio of a predicted value to its limit. Up to 1, every limit is met."""


@dataclass(frozen=True)
class Decision(Generic[Setting]):
    chosen: Outcome[Setting]
    baseline: Outcome[Setting]
    current: Outcome[Setting] | None
    """The running setting, if it is known and could be predicted."""

    @property
    def speedup(self) -> float:
        return self.chosen.score / self.baseline.score

    @property
    def keeps_current(self) -> bool:
        return self.chosen is self.current

    @property
    def speedup_over_current(self) -> float | None:
        current = self.current
        is_running = current and current.can_start and current.score
        return self.chosen.score / current.score if current and is_running else None

    @property
    def status(self) -> Status:
        if self.current is None:
            return "unknown"
        if not self.current.can_start:
            return "cannot_start"
        if self.keeps_current:
            return "optimal"
        return "harmful" if _is_harmful(self.current, self.baseline) else "suboptimal"


def decide(
    baseline: Outcome[Setting],
    candidates: Iterable[Outcome[Setting]],
    current: Outcome[Setting] | None = None,
) -> Decision[Setting]:
    """Choose the highest score among the settings that pass the filters. The first wins a tie.

    The choice must beat `baseline` and `current` by `MIN_DEPLOY_SPEEDUP`, if they pass too. That
    margin does not apply to a `current` that is slower than `baseline`.
    """
    outcomes = [baseline, *candidates, *([current] if current else [])]
    eligible = _filter_outcomes(
        [outcome for outcome in outcomes if outcome.can_start] or [baseline]
    )
    chosen = max(eligible, key=lambda outcome: outcome.score)
    if baseline in eligible and chosen.score < MIN_DEPLOY_SPEEDUP * baseline.score:
        chosen = baseline
    if current and current in eligible and chosen.score < MIN_DEPLOY_SPEEDUP * current.score:
        is_replaced = baseline in eligible and _is_harmful(current, baseline)
        chosen = chosen if is_replaced else current
    return Decision(chosen, baseline, current)


def _filter_outcomes(outcomes: list[Outcome[Setting]]) -> list[Outcome[Setting]]:
    """Keep the `outcomes` that reject the fewest requests and, of those, meet the limits.

    If none meets the limits, keep those whose `limit_ratio` is near the minimum.
    """
    min_rejected = min(outcome.rejected_requests for outcome in outcomes)
    serving = [outcome for outcome in outcomes if outcome.rejected_requests == min_rejected]
    min_ratio = min(outcome.limit_ratio for outcome in serving)
    max_ratio = 1.0 if min_ratio <= 1 else MIN_DEPLOY_SPEEDUP * min_ratio
    return [outcome for outcome in serving if outcome.limit_ratio <= max_ratio]


def _is_harmful(current: Outcome[Setting], baseline: Outcome[Setting]) -> bool:
    return current.speculates and current.score < baseline.score
