"""The request fields that hold the user's launch command."""

from typing import Annotated, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.values import Name, Value

MAX_COMMAND_CHARACTERS = 100_000
MAX_COMMAND_FILES = 16


class WithCommand(Value):
    """A request whose `model` and `deployment` can come from a command."""

    command: Annotated[str, Field(min_length=1, max_length=MAX_COMMAND_CHARACTERS)] | None = Field(
        default=None, repr=False
    )
    """The text that starts your server: a script, `docker run`, Compose, Kubernetes or the engine's
    config. It supplies `model` and `deployment`, and a field that you also state wins.

    It is read, and never run, logged or stored.
    """
    command_files: Annotated[dict[Name, str], Field(max_length=MAX_COMMAND_FILES)] | None = Field(
        default=None, repr=False
    )
    """The name and text of each file that the command reads, such as its YAML config."""
    server: Name | None = None
    """Which server of `command` to evaluate and edit, if it starts several: the name of its
    resource, service, role or container, or in a script its model.
    """

    @field_validator("model", check_fields=False)
    @classmethod
    def _require_model_without_command(cls, model: object, info: ValidationInfo) -> object:
        if model is None and info.data.get("command", "refused") is None:
            raise PydanticKnownError("missing")
        return model

    @model_validator(mode="after")
    def _validate_command_fields(self) -> Self:
        if self.command_files and self.command is None:
            raise InvalidValueError(
                build_phrase("{command_files} needs the {command} that reads them.")
            )
        if self.server and self.command is None:
            raise InvalidValueError(build_phrase("{server} needs the {command} that starts it."))
        if sum(map(len, (self.command_files or {}).values())) > MAX_COMMAND_CHARACTERS:
            raise InvalidValueError(
                build_phrase(
                    "{command_files} hold over {n:,} characters.", n=MAX_COMMAND_CHARACTERS
                ),
                remedy="Send only the files that hold the server's settings.",
            )
        return self
