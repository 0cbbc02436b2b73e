"""Edit the user's command to match a generated launch."""

from collections.abc import Iterator
from dataclasses import replace

from draftwise.advisor.command.change_records import apply_and_resize, diff_files
from draftwise.advisor.command.changed_settings import (
    REQUESTED_REASON,
    list_overridden_fields,
    list_priced_fields,
    list_speed_fields,
    plan_request_limit_edits,
    runs_generated_drafter,
)
from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.advisor.command.prefill_drafter import has_prefill_mismatch
from draftwise.core.errors import InvalidInputError
from draftwise.core.planning.server_config import ServerConfig
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.formats.commands import required_edits
from draftwise.formats.commands.editor import NotEditableError
from draftwise.formats.commands.parsed_server import ParsedServer
from draftwise.formats.commands.reader import CommandText
from draftwise.formats.commands.selection import list_server_names
from draftwise.schema.launch import CommandChange, Launch

# Prefill and decode workers must agree on these.
_CACHE_LAYOUT_FIELDS = ("model", "weight_dtype", "kv_dtype", "attention_backend")
_PREFILL_REASON = "The prefill workers must transfer the cache that the decode workers expect."
_NOT_EDITED_TEMPLATE = (
    "The command is not edited. {reason} Take the settings from the launch command."
)


def edit_command(
    launch: Launch, parsed: ParsedLaunchCommand, config: ServerConfig, *, keeps_current: bool
) -> tuple[Launch, list[ResponseWarning]]:
    """Return `launch` with the command `parsed` edited to run `config`, which `launch` renders.

    With `keeps_current`, only the fields that the request overrides and a prefill worker's drafter
    are changed. If any edit fails, none is returned:
    `edited` stays None, with the error `command_not_edited`.
    """
    if launch.engine != parsed.server.engine:
        reason = "It starts another engine than the one that was priced."
        return launch, [build_warning("command_not_edited", _NOT_EDITED_TEMPLATE, reason=reason)]
    try:
        generated = CommandText.from_argv(launch.command, launch.files).server
        baseline = CommandText.from_argv(launch.baseline_command, launch.files).server
        fields = list_overridden_fields(parsed, generated)
        fields |= {} if keeps_current else list_priced_fields(parsed, generated, config)
        command, changes = _edit_selected_servers(
            parsed,
            generated,
            baseline,
            fields,
            None if keeps_current else config,
            is_sampling=config.replica.workload.temperature > 0,
        )
        keeps_prefill = keeps_current and not has_prefill_mismatch(
            parsed, config.replica, config.candidate
        )
        for index in parsed.command.prefill_indices:
            command, prefill_changes = _edit_prefill_worker(
                parsed, replace(command, pinned_indices=(index,)), launch, fields, keeps_prefill
            )
            changes += [change for change in prefill_changes if change not in changes]
        _check_other_servers(parsed.command, command)
    except (NotEditableError, InvalidInputError) as error:
        reason = (
            error if isinstance(error, NotEditableError) else NotEditableError("a setting")
        ).explanation
        return launch, [build_warning("command_not_edited", _NOT_EDITED_TEMPLATE, reason=reason)]
    files = diff_files(parsed.command, command)
    update = {"edited": command.text, "changes": tuple(changes), "files": launch.files | files}
    new_files = [name for name in files if name not in parsed.command.files]
    new_files += [name for name in launch.files if any(name == change.after for change in changes)]
    return launch.model_copy(update=update), list(_build_new_file_warnings(parsed, set(new_files)))


def _check_other_servers(original: CommandText, edited: CommandText) -> None:
    """Raise if `edited` changes a server that is not selected, as through a YAML anchor."""
    selected = {*original.selected_indices, *original.prefill_indices}
    for index, (before, after) in enumerate(zip(original.servers, edited.servers, strict=True)):
        is_changed = before.settings.get_leaf_values() != after.settings.get_leaf_values()
        if is_changed and index not in selected:
            name = list_server_names(original.servers)[index]
            explanation = f"Its settings are shared with the server {name}. Give it its own."
            raise NotEditableError("server", explanation)


def _edit_selected_servers(
    parsed: ParsedLaunchCommand,
    generated: ParsedServer,
    baseline: ParsedServer,
    fields: dict[str, str],
    config: ServerConfig | None,
    *,
    is_sampling: bool,
) -> tuple[CommandText, list[CommandChange]]:
    """Copy `fields` from `generated` and, with `config`, its speculation and limits."""
    server = parsed.server
    is_same_drafter = config is None or runs_generated_drafter(parsed, server, generated)
    edits = [
        *required_edits.build_field_edits(server, generated, fields),
        *plan_request_limit_edits(parsed, generated, config),
        *required_edits.build_speed_edits(
            server, generated, list_speed_fields(parsed, is_same_drafter, config)
        ),
    ]
    if is_same_drafter:
        edits += required_edits.build_workload_edits(server, generated, is_sampling=is_sampling)
    if config:
        edits += [
            *required_edits.build_speculation_edits(
                server, generated, is_same_drafter, _explain_recommendation(generated)
            ),
            *(() if is_same_drafter else required_edits.build_auxiliary_edits(generated, baseline)),
            *required_edits.build_minimum_limit_edits(
                server, generated, config.replica.limits.max_graph_requests
            ),
        ]
    variables = (
        required_edits.select_required_variables(server, generated, baseline, is_same_drafter)
        if config
        else {}
    )
    context_variable = server.dialect.context_override_variable
    if "max_context_tokens" in fields and not server.allows_longer_context:
        variables |= {
            name: value for name, value in baseline.environment.items() if name == context_variable
        }
    command = replace(parsed.command, pinned_indices=tuple(parsed.command.selected_indices))
    return apply_and_resize(parsed, command, edits, variables)


def _edit_prefill_worker(
    parsed: ParsedLaunchCommand,
    command: CommandText,
    launch: Launch,
    decode_fields: dict[str, str],
    keeps_current: bool,
) -> tuple[CommandText, list[CommandChange]]:
    """Edit the prefill worker that `command` selects to match `launch.prefill_command`.

    `decode_fields` are those that were edited in the decode worker. With `keeps_current`, the
    speculation is kept.
    """
    server = command.server
    fields = {name: _PREFILL_REASON for name in decode_fields if name in _CACHE_LAYOUT_FIELDS}
    if parsed.requested_fields.get("prefill") not in (None, parsed.command_fields.get("prefill")):
        fields["parallelism"] = REQUESTED_REASON
    if keeps_current and not fields:
        return command, []
    if launch.prefill_command is None or launch.baseline_prefill_command is None:
        raise NotEditableError("prefill", "There is no launch command for its prefill workers.")
    if message := server.find_read_error():
        raise NotEditableError("prefill", message)
    generated = CommandText.from_argv(launch.prefill_command, launch.files).server
    baseline = CommandText.from_argv(launch.baseline_prefill_command, launch.files).server
    edits = list(required_edits.build_field_edits(server, generated, fields))
    if keeps_current:
        return apply_and_resize(parsed, command, edits, {})
    is_same_drafter, reason = runs_generated_drafter(parsed, server, generated), _PREFILL_REASON
    edits += [
        *required_edits.build_speculation_edits(server, generated, is_same_drafter, reason),
        *(() if is_same_drafter else required_edits.build_auxiliary_edits(generated, baseline)),
    ]
    variables = required_edits.select_required_variables(
        server, generated, baseline, is_same_drafter
    )
    return apply_and_resize(parsed, command, edits, variables)


def _explain_recommendation(generated: ParsedServer) -> str:
    drafter = generated.setup.drafter
    if drafter is None:
        return "Speculation does not pay here."
    return f"The recommendation is {drafter.method} at D = {drafter.draft_length}."


def _build_new_file_warnings(
    parsed: ParsedLaunchCommand, new_files: set[str]
) -> Iterator[ResponseWarning]:
    for name in sorted(new_files):
        action = (
            "mount it into the container's" if parsed.server.is_in_container else "put it in the"
        )
        yield build_warning(
            "command_new_file",
            "The edited command reads {name}, which is new. Take it from the launch's files, and"
            " {action} working directory.",
            name=name,
            action=action,
        )
