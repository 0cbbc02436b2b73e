"""Resolve the `command` of an observation request."""

from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.advisor.command.warnings import list_command_warnings
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_phrase
from draftwise.core.values import MAX_DRAFT_LENGTH, ResponseWarning, build_warning
from draftwise.schema.observations import ObservationRequest


def resolve_observation_command(
    request: ObservationRequest, catalog: Catalog
) -> tuple[ObservationRequest, list[ResponseWarning]]:
    """Return `request` with its command replaced by the values read from it, and warnings.

    The rest of the text, which may hold secrets, is dropped and so cannot be stored.
    """
    if request.command is None:
        return request, []
    parsed = ParsedLaunchCommand(request, catalog)
    parsed.check_prefix_cache(request.workload)
    fields, warnings = parsed.fields, list_command_warnings(parsed)
    if request.speculative is None:
        return request.model_copy(update=fields), warnings
    running, requested = parsed.server.setup.drafter, request.drafter
    if running and running.tree_depth:
        raise InvalidInputError(
            "The command drafts a tree, whose times and acceptance would mislead about chains.",
            "command",
            remedy="Observe a run that drafts one token for each position.",
        )
    drafter, length = requested or parsed.drafter, request.draft_length or parsed.draft_length
    lacks_draft_length = length is None and not request.speculative.reports
    if drafter is None or lacks_draft_length or (length or 0) > MAX_DRAFT_LENGTH:
        raise InvalidInputError(
            "The command does not say which drafter and D the speculative run had.",
            "drafter" if drafter is None else "draft_length",
            remedy=build_phrase("Send that run's command, or state {drafter} and {draft_length}."),
        )
    if (
        (command_drafter := parsed.drafter)
        and command_drafter.method == drafter.method
        and not drafter.model
    ):
        drafter = drafter.model_copy(
            update={"checkpoint": drafter.checkpoint or command_drafter.checkpoint}
        )
    if command_drafter and (
        (command_drafter.method, command_drafter.checkpoint) != (drafter.method, drafter.checkpoint)
        or parsed.draft_length not in (None, length)
    ):
        message = "The request's {drafter} or {draft_length} is used, and is not the command's."
        warnings.append(build_warning("command_overridden", message))
    fields |= {"drafter": drafter, "draft_length": length}
    return request.model_copy(update=fields), warnings
