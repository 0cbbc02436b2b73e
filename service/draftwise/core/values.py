"""The base class of immutable models, their shared field types, and `ResponseWarning`."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from draftwise.core.field_docstrings import build_documented_schema
from draftwise.core.message_templates import Phrase, build_phrase, render_phrase
from draftwise.core.warning_codes import SEVERITIES, WARNING_CODES, Severity

Array = NDArray[np.float64]
Numbers = Array | float
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


NotBoolean = BeforeValidator(_reject_boolean)
Count = Annotated[int, Field(ge=1, le=4096), NotBoolean]
Size = Annotated[int, Field(ge=1, le=2**24), NotBoolean]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")]

Engine = Literal["vllm", "sglang", "trtllm"]
Method = Literal["external", "mtp", "eagle3", "dflash", "dspark", "ngram", "suffix", "eagle"]
# The methods that copy from earlier text. They have no weights, and can have nothing to draft.
LookupMethod = Literal["ngram", "suffix"]
LOOKUP_METHODS: tuple[LookupMethod, ...] = get_args(LookupMethod)

Objective = Literal["latency", "throughput"]

MAX_TOKENS = 2**24
MeanTokens = Annotated[float, Field(ge=1, le=MAX_TOKENS), NotBoolean]

MAX_DRAFT_LENGTH = 128
DraftLength = Annotated[int, Field(ge=1, le=MAX_DRAFT_LENGTH), NotBoolean]


class Value(BaseModel):
    """Immutable and validated.

    The docstring under a field is its description in the OpenAPI document.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    __get_pydantic_json_schema__ = classmethod(build_documented_schema)  # type: ignore[var-annotated]

    @field_validator("warnings", check_fields=False)
    @classmethod
    def _sort_warnings(cls, warnings: Sequence["ResponseWarning"]) -> Sequence["ResponseWarning"]:
        """Sort the `warnings` field of any subclass by severity, keeping the order of ties."""
        ordered = sort_by_severity(warnings)
        return tuple(ordered) if isinstance(warnings, tuple) else ordered


class ResponseWarning(Value):
    """Something that the caller should know before acting on the answer."""

    code: str
    """A stable name for this kind of warning."""
    severity: Severity
    """`error`: acting on the answer is likely to fail. `warning`: it could change the choice.
    `info`: anything else. An answer's warnings are sorted in that order.
    """
    message: str
    """What it means for this request."""
    parts: Phrase = Field(default=(), exclude_if=lambda parts: not parts)
    """The same in pieces, where it refers to inputs that you may know by other names."""

    def __init__(self, *, code: str, message: str, parts: Phrase = ()) -> None:
        """Create a warning with a registered `code`. Parsing JSON accepts any code."""
        if code not in WARNING_CODES:
            raise LookupError(f"Warning code {code!r} is not registered in core/warning_codes.py.")
        BaseModel.__init__(self, code=code, message=message, parts=parts)

    # As in pydantic's RootModel, this keeps validation from calling `__init__`.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _add_default_severity(cls, value: object) -> object:
        """Fill in a missing `severity` from the registry, or with `warning` for an unknown code."""
        if not isinstance(value, dict):
            return value
        definition = WARNING_CODES.get(str(value.get("code")))
        return {"severity": definition.severity if definition else "warning"} | value


def sort_by_severity(warnings: Sequence[ResponseWarning]) -> list[ResponseWarning]:
    return sorted(warnings, key=lambda warning: SEVERITIES.index(warning.severity))


def build_warning(code: str, template: str, /, **values: object) -> ResponseWarning:
    """Build a warning from a message `template`, keeping its field references in `parts`."""
    parts = build_phrase(template, **values)
    has_fields = any(part.kind != "text" for part in parts)
    return ResponseWarning(
        code=code, message=render_phrase(parts), parts=parts if has_fields else ()
    )
