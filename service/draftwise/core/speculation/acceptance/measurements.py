"""A published acceptance measurement."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from draftwise.core.speculation.acceptance.explicit import LengthByDraftLength, check_lengths
from draftwise.core.speculation.acceptance.text import Domain, Repetition
from draftwise.core.values import Method, Name, Size, Value

REFERENCE_DATASET = "SPEED-Bench"

Flag = Literal["second_hand", "replay", "small_sample", "checkpoint_inferred"]


class AcceptanceMeasurement(Value):
    """The AL of one drafter on one model and dataset, at one or more D."""

    study: Name
    """Measurements of one study share its harness, and so its errors."""
    url: str
    """Where it was published."""
    model: Name
    """The target."""
    method: Method
    """The mechanism."""
    checkpoint: Name | None = None
    """The drafter. Null for a built-in head, a method without weights, or a source that names none.
    """
    dataset: Name
    """The prompts."""
    domain: Domain
    """What the prompts are about. Model-labelled, except for SPEED-Bench's own categories."""
    repetition: Repetition = "low"
    """How much of the output repeats earlier text. Model-labelled, for n-gram and suffix only."""
    temperature: Annotated[float, Field(ge=0, le=5)] | None = None
    """Sampling temperature, if stated."""
    thinking: bool | None = None
    """Whether the target reasoned before answering, if stated."""
    context_tokens: Size | None = None
    """Prompt length, if stated."""
    length_by_draft_length: LengthByDraftLength
    """AL at each measured D, over all steps, those without a draft included."""
    per_position: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    """Unconditional rates at the largest D, if published."""
    flags: tuple[Flag, ...] = ()
    """Model-labelled caveats."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        check_lengths(self.length_by_draft_length)
        return self

    @property
    def on_reference_dataset(self) -> bool:
        return self.dataset.startswith(REFERENCE_DATASET)
