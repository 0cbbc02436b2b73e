"""Find the settings in which the user's command differs from the priced launch."""

from collections.abc import Iterator

from draftwise.advisor.command.limits import (
    find_context_limit_error,
    find_default_context_error,
    get_context_limit,
)
from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.advisor.command.prefill_drafter import runs_selected_drafter
from draftwise.core.model.names import get_exact_key
from draftwise.core.planning.server_config import ServerConfig
from draftwise.core.serving.memory import can_fit_context
from draftwise.core.speculation.drafter_options import DrafterOptions
from draftwise.core.values import MAX_DRAFT_LENGTH
from draftwise.formats.commands import required_edits
from draftwise.formats.commands.editor import SettingEdit
from draftwise.formats.commands.parsed_server import ParsedServer

_PARALLELISM = ("tensor_parallel", "expert_parallel", "attention_data_parallel")
REQUESTED_REASON = "The request states it, and that is what was priced."
_RAISED_LIMIT_REASON = "With a drafter, the engine's default would run too few requests at once."
_LOWERED_LIMIT_REASON = (
    "The engine reserves memory for the drafts of every request up to this limit."
)


def list_overridden_fields(parsed: ParsedLaunchCommand, generated: ParsedServer) -> dict[str, str]:
    """Return the fields that the request overrides, each with the reason for its edit.

    A value that the command takes from a variable is supplied by the request, and not edited.
    """
    server, fields = parsed.server, {}
    for name, value in parsed.requested_fields.items():
        differs = value != parsed.command_fields.get(name) and name not in server.unknown_fields
        if differs and name in server.dialect.fields and name != "max_requests":
            fields[name] = REQUESTED_REASON
    user_fields = {
        name: parsed.requested_fields.get(name) for name in server.unknown_fields
    } | parsed.command_fields
    if any(
        user_fields.get(name) not in (None, getattr(generated.setup, name)) for name in _PARALLELISM
    ):
        fields["parallelism"] = "The launch was priced with this parallelism."
    if parsed.replaces_model:
        fields["model"] = REQUESTED_REASON
    return fields


def list_speed_fields(
    parsed: ParsedLaunchCommand, is_same_drafter: bool, config: ServerConfig | None
) -> list[str]:
    """Return the `speed_keys` to copy: without `config`, only those that the request sets.

    The options of a new drafter are copied with it.
    """
    return [
        name
        for name in parsed.server.setup.speed_keys
        if (config or name in parsed.requested_fields)
        and name not in parsed.server.unknown_fields
        and (is_same_drafter or name not in DrafterOptions._fields)
    ]


def list_priced_fields(
    parsed: ParsedLaunchCommand, generated: ParsedServer, config: ServerConfig
) -> dict[str, str]:
    """Return the fields in which `config` differs from the command, each with its reason."""
    server, setup, fields = parsed.server, generated.setup, {}
    if setup.memory_fraction not in (None, server.setup.memory_fraction):
        fields["memory_fraction"] = "The launch was priced with this memory fraction."
    if setup.attention_backend not in (None, server.setup.attention_backend):
        fields["attention_backend"] = "Verification is faster on this attention backend."
    replica = config.replica
    context_tokens = get_context_limit(replica, parsed)
    must_fit = replica.engine.needs_cache_for_context_limit
    if must_fit and context_tokens and not can_fit_context(replica, context_tokens):
        fields["max_context_tokens"] = "The engine starts only if its cache holds this length."
    if find_context_limit_error(replica, parsed):
        fields["max_context_tokens"] = "The engine rejects a limit above the model's."
    if find_default_context_error(replica, parsed):
        fields["max_context_tokens"] = "The engine's default limit is below the request length."
    return {name: reason for name, reason in fields.items() if name not in server.unknown_fields}


def plan_request_limit_edits(
    parsed: ParsedLaunchCommand, generated: ParsedServer, config: ServerConfig | None
) -> Iterator[SettingEdit]:
    """Yield an edit if the command's request limit would differ from the one that was priced."""
    server, requests, reason = parsed.server, parsed.deployment.max_requests, REQUESTED_REASON
    if config and (config.candidate or server.setup.drafter):
        replica, groups = config.replica, generated.setup.attention_data_parallel
        limit = requests or replica.engine.get_default_request_limit(
            replica.gpu, groups, config.draft_length or MAX_DRAFT_LENGTH
        )
        if (priced := replica.limits.max_requests or limit) != limit:
            requests, reason = (
                priced,
                _RAISED_LIMIT_REASON if priced > limit else _LOWERED_LIMIT_REASON,
            )
    if (
        requests
        and requests != server.setup.max_requests
        and "max_requests" not in server.unknown_fields
    ):
        yield from required_edits.build_request_limit_edits(server, generated, requests, reason)


def runs_generated_drafter(
    parsed: ParsedLaunchCommand, server: ParsedServer, generated: ParsedServer
) -> bool:
    """Return whether `server` runs the drafter of `generated`, or a local copy of it."""
    generated_drafter = generated.setup.drafter
    resolved = parsed.drafter if runs_selected_drafter(parsed, server) else None
    return generated_drafter is not None and any(
        (user_drafter.method, get_exact_key(user_drafter.checkpoint))
        == (generated_drafter.method, get_exact_key(generated_drafter.checkpoint))
        for user_drafter in (server.setup.drafter, resolved)
        if user_drafter and "drafter" not in server.unknown_fields
    )
