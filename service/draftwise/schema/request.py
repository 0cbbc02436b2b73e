"""The body of POST /recommend."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Discriminator, Field, Tag, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import Part, build_phrase
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import (
    LOOKUP_METHODS,
    MAX_DRAFT_LENGTH,
    DraftLength,
    Method,
    Name,
    NotBoolean,
    Objective,
    Value,
)
from draftwise.schema.command import WithCommand
from draftwise.schema.inputs import GpuInput, ModelInput
from draftwise.schema.unused_inputs import require_rate_for_burstiness

MAX_DRAFTERS = 64
AnswerPart = Literal["candidates", "guidelines"]


class DrafterRequest(Value):
    """One drafter to evaluate."""

    method: Method
    """Its mechanism."""
    checkpoint: Name | None = None
    """Default: the best one known.

    An unknown one gets the mechanism's typical shape and acceptance.
    """
    model: ModelInput | None = None
    """For `external`: the draft model, in any form of the request's `model`."""
    hf_config: dict[str, Any] | None = None
    """A draft head's own `config.json`."""
    draft_lengths: (
        Annotated[list[DraftLength], Field(min_length=1, max_length=MAX_DRAFT_LENGTH)] | None
    ) = None
    """Evaluate exactly these, even past the trained block. Default: 1 to `max_draft_length`."""
    acceptance: ExplicitAcceptance | None = None
    """Your own measurement, in place of published figures."""
    draft_token_ms: Annotated[float, Field(ge=0, le=1e4), NotBoolean] | None = None
    """Drafting time per token, for a drafter that runs elsewhere and takes no GPU memory."""

    @model_validator(mode="after")
    def _validate_fields_for_method(self) -> Self:
        if self.model is not None and not MECHANISMS[self.method].is_standalone:
            raise InvalidValueError(
                build_phrase("{drafters.model} is for method external."),
                remedy=build_phrase(
                    "For {method}, give {drafters.checkpoint} or {drafters.hf_config}.",
                    method=self.method,
                ),
            )
        if self.model is not None and self.hf_config is not None:
            raise InvalidValueError(
                build_phrase(
                    "give the draft model once, as {drafters.model} or as {drafters.hf_config}."
                )
            )
        if self.method in LOOKUP_METHODS and (self.checkpoint or self.hf_config is not None):
            raise InvalidValueError(
                f"{self.method} has no weights.",
                remedy=Part("Give it no checkpoint and no config.", "remove_weights"),
            )
        return self


class DrafterSetting(Value):
    """One candidate at one draft length."""

    method: Method
    """Its mechanism."""
    checkpoint: Name | None = None
    """As `candidates` names it; null for a built-in head or a lookup."""
    draft_length: DraftLength
    """Its D."""


SettingInput = Annotated[
    Annotated[DrafterSetting, Tag("as drafter")]
    | Annotated[Literal["none", "current"], Tag("as name")],
    Discriminator(lambda value: "as name" if isinstance(value, str) else "as drafter"),
]


class RecommendRequest(WithCommand):
    """A model, a GPU and a workload."""

    model: ModelInput | None = Field(default=None, validate_default=True)
    """A catalog name, which is its Hugging Face id; or a config; or an architecture.

    Required, unless `command` names it.
    """
    gpu: GpuInput
    """A catalog name in any usual spelling, or datasheet figures."""
    deployment: Deployment = Deployment()
    """The engine, parallelism and number formats."""
    workload: Workload = Workload()
    """The traffic."""
    objective: Objective = "latency"
    """What `speedup` compares: time per output token, or output tokens per second."""
    max_draft_length: DraftLength = 16
    """The longest D to evaluate."""
    drafters: (
        Annotated[list[DrafterRequest], Field(min_length=1, max_length=MAX_DRAFTERS)] | None
    ) = None
    """Default: every mechanism, with every published checkpoint known for the model."""
    setting: SettingInput | None = None
    """Only for `/recommend`: return this setting and its launch command, in place of the best.

    `none` is no speculation, and `current` is what `command` runs. Nothing is decided, so the
    answer has no `assessment` and no `alternatives`.
    """
    scope: Name | None = "default"
    """Whose observations apply; null for none."""
    deployment_name: Name | None = None
    """If `scope` has observations with this name, those with another name are not used."""
    calibration: Name | None = None
    """The id of a calibration to use in place of the active one."""
    include: Annotated[tuple[AnswerPart, ...], Field(max_length=8)] = get_args(AnswerPart)
    """The optional parts of the answer to build. One that is left out is an empty list."""

    @model_validator(mode="after")
    def _reject_unused_burstiness(self) -> Self:
        # A trace can supply the rate, so /simulate checks this after reading it.
        if getattr(self, "trace", None) is None:
            require_rate_for_burstiness(self.workload)
        return self

    @model_validator(mode="after")
    def _refuse_unused_setting(self) -> Self:
        if self.setting and type(self) is not RecommendRequest:
            raise InvalidValueError("setting is only for /recommend.", remedy="Remove it.")
        return self


class FixedAnswerRequest(RecommendRequest):
    """A `/recommend` body for a route whose answer has no optional parts."""

    @model_validator(mode="after")
    def _reject_unused_include(self) -> Self:
        if self.include and self.include != RecommendRequest.model_fields["include"].default:
            raise InvalidValueError("this answer has no optional parts.", remedy="Remove include.")
        return self
