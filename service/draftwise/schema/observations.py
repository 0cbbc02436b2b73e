"""An observation: as it is posted, and as it is stored."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, field_validator, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.values import DraftLength, Name, Value
from draftwise.schema.command import WithCommand
from draftwise.schema.inputs import ArchitectureModel, GpuInput, ModelInput
from draftwise.schema.measurement import Measurement, RunMetrics
from draftwise.schema.request import DrafterRequest
from draftwise.schema.unused_inputs import require_rate_for_burstiness

MAX_REPORTS = 16
MIN_OBSERVED_AT = datetime(2020, 1, 1, tzinfo=UTC)
MAX_CLOCK_SKEW = timedelta(hours=1)

MeasurementKind = Literal["acceptance", "baseline_time", "speculative_time"]


class RunRequest(RunMetrics):
    """One benchmark run: its metrics, or the reports that contain them.

    A value given here overrides a report's.
    """

    reports: Annotated[list[str], Field(min_length=1, max_length=MAX_REPORTS)] | None = None
    """The texts that the engine or its benchmark wrote. They are read, and never stored."""


class ObservationRequest(WithCommand):
    """A run without speculation, one with it, or a pair."""

    model: ModelInput | None = Field(default=None, validate_default=True)
    """As in `/recommend`."""
    gpu: GpuInput
    """As in `/recommend`."""
    deployment: Deployment = Deployment()
    """How it was served."""
    workload: Workload = Workload()
    """The traffic. The concurrency and lengths default to what the reports say."""
    scope: Name = "default"
    """The answers that will learn from it are those that name this scope."""
    deployment_name: Name | None = None
    """The production deployment that was measured, which keeps its history apart from others'."""
    drafter: DrafterRequest | None = None
    """The drafter of the speculative run."""
    draft_length: DraftLength | None = None
    """Its D. Default: the one that its reports state."""
    baseline: RunRequest | None = None
    """The run without speculation."""
    speculative: RunRequest | None = None
    """The run with it."""
    observed_at: AwareDatetime | None = None
    """When it was measured, as an RFC 3339 time. Default: when it is first posted.

    Equal runs at different times are distinct observations.
    """

    @field_validator("observed_at")
    @classmethod
    def _check_time(cls, time: datetime | None) -> datetime | None:
        """Return `time` in UTC. A future one is refused, since it would outweigh all later runs."""
        now = datetime.now(UTC)
        if time and not MIN_OBSERVED_AT <= time <= now + MAX_CLOCK_SKEW:
            raise InvalidValueError(
                f"{time.isoformat()} is not between {MIN_OBSERVED_AT.year} and now, which is"
                f" {now:%Y-%m-%dT%H:%M:%SZ}.",
                remedy="Check its date and UTC offset.",
            )
        return time and time.astimezone(UTC)

    @model_validator(mode="after")
    def _require_drafter_for_speculative_run(self) -> Self:
        run = self.speculative
        if run and not self.command and not (self.drafter and (self.draft_length or run.reports)):
            raise InvalidValueError(
                build_phrase("a speculative run needs its {drafter} and its {draft_length}.")
            )
        return self

    @model_validator(mode="after")
    def _reject_unused_inputs(self) -> Self:
        require_rate_for_burstiness(self.workload)
        if self.drafter and self.drafter.draft_lengths not in (None, [self.draft_length]):
            raise InvalidValueError(
                build_phrase("A run has one D, so its {drafter} takes no draft_lengths."),
                remedy=build_phrase("Remove them, and state the run's D as {draft_length}."),
            )
        return self


class ObservedDrafter(DrafterConfig):
    """The drafter of an observed run."""


class Observation(Value):
    """A stored run or pair. It holds what was measured, with every name and default resolved."""

    id: str
    """Made from its content, so that a retry finds it again."""
    scope: str
    """The scope that it belongs to."""
    deployment_name: str | None = None
    """The production deployment that was measured, if the request named one."""
    created_at: datetime
    """When it was first stored."""
    observed_at: datetime
    """When it was measured. It equals `created_at` if the request gave no time."""
    model: ArchitectureModel
    """The target, as it was then."""
    gpu: Gpu
    """The GPU's specifications when it was stored."""
    deployment: Deployment
    """How it was served."""
    workload: Workload
    """The traffic."""
    drafter: ObservedDrafter | None
    """The drafter of the speculative run."""
    draft_length: int | None
    """The D of the speculative run."""
    baseline: Measurement | None
    """The metrics of the run without speculation."""
    speculative: Measurement | None
    """The metrics of the run with speculation."""
    implied_acceptance_length: float | None = None
    """Where no AL was given and the run is faster than published acceptance explains, the AL that
    would.
    """
    times_set_aside: str | None = None
    """Why the times are not learned from, if they are not."""
    teaches: tuple[MeasurementKind, ...]
    """What later answers learn from it. A misconfigured run teaches nothing."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_created_at(cls, fields: Any) -> Any:
        """Fill in a missing `observed_at` in `fields`, as in the rows of earlier releases."""
        if isinstance(fields, dict) and not fields.get("observed_at"):
            return fields | {"observed_at": fields.get("created_at")}
        return fields

    @property
    def has_explicit_time(self) -> bool:
        return self.observed_at != self.created_at

    @property
    def is_pair(self) -> bool:
        return bool(self.baseline and self.speculative)

    @property
    def acceptance_length(self) -> float | None:
        """As measured, or as the times imply."""
        return (
            self.speculative and self.speculative.acceptance_length
        ) or self.implied_acceptance_length

    @property
    def is_logged(self) -> bool:
        return any(run and run.is_logged for run in (self.baseline, self.speculative))

    def __hash__(self) -> int:
        return hash(self.id)
