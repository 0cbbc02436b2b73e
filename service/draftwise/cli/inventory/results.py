"""The result for one deployment, and the order and exit code of several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from draftwise.cli.errors import EXIT_GATE_FAILED, EXIT_INVALID_INPUT
from draftwise.cli.gates import FAILING_STATUSES
from draftwise.cli.inventory.loader import Entry
from draftwise.core.values import ResponseWarning
from draftwise.schema.answer import Choice
from draftwise.schema.assessment import Assessment
from draftwise.schema.launch import Launch

Outcome = Literal["error", "fail", "skip", "pass"]
_STATUS_ORDER = ("error", "cannot_start", "harmful", "suboptimal", "unknown", "optimal")


class Verdict(Protocol):
    """The fields of a /recommend answer that reports and edits use."""

    @property
    def assessment(self) -> Assessment | None: ...
    @property
    def current(self) -> Choice | None: ...
    @property
    def recommendation(self) -> Choice | None: ...
    @property
    def warnings(self) -> Sequence[ResponseWarning]: ...
    @property
    def launch(self) -> Launch | None: ...
    @property
    def start_error(self) -> str | None: ...


@dataclass(frozen=True)
class DeploymentResult:
    """Has either `error`, or `assessment` and `recommendation`."""

    name: str
    path: Path | None = None
    """The launch file."""
    assessment: Assessment | None = None
    current: Choice | None = None
    recommendation: Choice | None = None
    warnings: Sequence[ResponseWarning] = ()
    error: str | None = None
    current_schedule: Sequence[int] = ()
    """The D of each tier, by rising load, if `current` is on a schedule."""
    recommended_schedule: Sequence[int] = ()
    detail_lines: Sequence[str] = ()
    """Preformatted text for the table and Markdown formats."""
    extra_fields: Mapping[str, Any] = field(default_factory=dict)
    """More keys for the JSON format."""

    @classmethod
    def from_answer(cls, entry: Entry, answer: Verdict) -> Self:
        return cls(
            entry.name,
            entry.command_file,
            answer.assessment,
            answer.current,
            answer.recommendation,
            answer.warnings,
        )

    @classmethod
    def from_error(cls, entry: Entry, error: str) -> Self:
        return cls(entry.name, entry.command_file, error=error)

    @property
    def status(self) -> str:
        """The assessment's status, or `error`."""
        return self.assessment.status if self.assessment else "error"

    @property
    def gain(self) -> float | None:
        """The assessment's `speedup_over_current`."""
        return self.assessment.speedup_over_current if self.assessment else None

    def get_outcome(self, max_regret: float) -> Outcome:
        """Return `fail` for a failing status, or for a gain above 1 + `max_regret`."""
        if self.status == "error":
            return "error"
        if self.status in FAILING_STATUSES or (self.gain or 0) > 1 + max_regret:
            return "fail"
        return "skip" if self.status == "unknown" else "pass"


def sort_worst_first(results: Iterable[DeploymentResult]) -> list[DeploymentResult]:
    """Sort `results` by status, then by descending gain. Ties keep their order."""
    return sorted(
        results, key=lambda result: (_STATUS_ORDER.index(result.status), -(result.gain or 0))
    )


def get_exit_code(results: Iterable[DeploymentResult], max_regret: float) -> int:
    """Return 2 if any of `results` has an error, else 1 if any fails, else 0."""
    outcomes = {result.get_outcome(max_regret) for result in results}
    if "error" in outcomes:
        return EXIT_INVALID_INPUT
    return EXIT_GATE_FAILED if "fail" in outcomes else 0
