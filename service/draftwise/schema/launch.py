"""How to start an engine as an answer recommends."""

from pydantic import JsonValue

from draftwise.core.values import Engine, Value


class CommandChange(Value):
    """One setting that differs between your command and the edited one."""

    setting: str
    """The engine's name for it, with underscores, and dots for what is nested."""
    before: str | None
    """Null where it was not set. A value that Draftwise does not read is shown as `…`."""
    after: str | None
    """Null where it is removed."""
    reason: str
    """Why it must change."""
    files: list[str]
    """The entries of `files` that the change is in. Empty where it is all in `edited`."""


class Launch(Value):
    """A command that sets what the prediction assumed, and its twin without speculation."""

    engine: Engine
    """The engine that the commands start."""
    engine_version: str
    """The version whose source the flags were read from."""
    command: list[str]
    """The argv. Without speculation it is the baseline's. An unnamed model appears as `MODEL`."""
    baseline_command: list[str]
    """The same argv without speculation, for a fair comparison."""
    shell: str
    """`command`, quoted for a POSIX shell."""
    speculative_config: dict[str, JsonValue] | None
    """The speculative settings alone, under the engine's own names. Null without speculation."""
    files: dict[str, str]
    """Name and text of each file that a command reads from its working directory."""
    prefill_command: list[str] | None = None
    """With the role `decode`: the argv of a prefill worker, with what the drafter needs there."""
    baseline_prefill_command: list[str] | None = None
    """The same to go with `baseline_command`."""
    edited: str | None = None
    """Your `command` with only what must change changed. Files that changed are in `files`.

    Null without a `command`, or with a warning that says why it could not be edited.
    """
    changes: tuple[CommandChange, ...] = ()
    """What `edited` changes, and why."""
