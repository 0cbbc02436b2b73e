"""Errors, as RFC 9457 problem details."""

from pydantic import Field

from draftwise.core.message_templates import Phrase
from draftwise.core.values import Value


class FieldError(Value):
    """One input at fault."""

    field: str
    """Its dotted path, such as `drafters.0.acceptance`. Empty for the body as a whole."""
    message: str
    """What is wrong with it."""
    suggestions: list[str] = Field(default_factory=list)
    """Values or field names that are valid at that place."""
    cause: Phrase
    """The cause in pieces, for a program that has its own names for the inputs."""
    remedy: Phrase = ()
    """Likewise the remedy, unless the cause holds it."""


class Problem(Value):
    """An error, served as `application/problem+json`."""

    type: str
    """A stable name for this kind of error."""
    title: str
    """That kind, in words."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause and the remedy."""
    errors: list[FieldError]
    """Each input at fault."""
    cause: Phrase = Field(default=(), exclude_if=lambda parts: not parts)
    """Where no one input is at fault, the cause in pieces."""
    remedy: Phrase = Field(default=(), exclude_if=lambda parts: not parts)
    """Likewise the remedy."""
