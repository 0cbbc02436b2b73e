"""Apply edits to a command, and record them as `CommandChange`s."""

from pydantic import JsonValue

from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.advisor.resolve import resolve_gpu
from draftwise.formats.commands.editor import SettingEdit, apply_edits
from draftwise.formats.commands.gpu_resizing import resize_gpu_grants
from draftwise.formats.commands.parsed_server import ParsedServer
from draftwise.formats.commands.reader import CommandText
from draftwise.formats.commands.text.traced import UNKNOWN
from draftwise.formats.commands.text.yaml_edits import format_json
from draftwise.schema.launch import CommandChange


def apply_and_resize(
    parsed: ParsedLaunchCommand,
    original: CommandText,
    edits: list[SettingEdit],
    variables: dict[str, str],
) -> tuple[CommandText, list[CommandChange]]:
    """Apply `edits` and `variables` to the selected servers, then resize their GPU grants."""
    command, changes = _apply_and_record(original, edits, variables)
    gpus_per_node = resolve_gpu(parsed.gpu, parsed.catalog).gpus_per_node
    for grant in resize_gpu_grants(original, command, gpus_per_node):
        changes[grant.name] = CommandChange(
            setting=grant.name,
            before=str(grant.old_size),
            after=str(grant.new_size),
            reason=f"The edited command uses {grant.new_size} GPUs.",
            files=list(diff_files(command, grant.command)),
        )
        command = grant.command
    return command, list(changes.values())


def _apply_and_record(
    command: CommandText, edits: list[SettingEdit], variables: dict[str, str]
) -> tuple[CommandText, dict[str, CommandChange]]:
    """Apply `edits` and `variables` to the selected servers, and return the changes by setting."""
    server, changes = command.server, dict[str, CommandChange]()
    for edit in edits:
        before, command = command, apply_edits(command, [edit])
        if command is not before:
            changes[edit.key] = CommandChange(
                setting=edit.key,
                before=_format_old_value(server, edit),
                after=_format_value(edit.value),
                reason=edit.reason,
                files=list(diff_files(before, command)),
            )
    for name, value in variables.items():
        before, command = command, apply_edits(command, [], {name: value})
        if command is not before:
            changes[name] = CommandChange(
                setting=name,
                before=server.environment.get(name),
                after=value,
                reason="The engine needs this variable to start with these settings.",
                files=list(diff_files(before, command)),
            )
    return command, changes


def _format_old_value(server: ParsedServer, edit: SettingEdit) -> str | None:
    """Format the value that `edit` replaces. Mask an unread setting, which may be a secret."""
    if edit.is_variable:
        return server.environment.get(edit.key)
    setting = server.settings.get(edit.key)
    if setting is None:
        return (
            "…"
            if any(key.startswith(edit.key + ".") for key in server.settings.occurrences)
            else None
        )
    text = _format_value(setting.value) or ""
    is_read = server.dialect.is_config_key(edit.key) and not isinstance(setting.value, dict)
    return text if is_read and UNKNOWN not in text and "://" not in text else "…"


def _format_value(value: JsonValue) -> str | None:
    return value if value is None or isinstance(value, str) else format_json(value)


def diff_files(before: CommandText, after: CommandText) -> dict[str, str]:
    return {name: text for name, text in after.files.items() if before.files.get(name) != text}
