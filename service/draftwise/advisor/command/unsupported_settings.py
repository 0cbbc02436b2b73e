"""Reject a command whose settings are unknown or are not modelled."""

from collections.abc import Container
from typing import TYPE_CHECKING

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import Part, build_phrase

if TYPE_CHECKING:
    from draftwise.formats.commands.parsed_server import ParsedServer

# These fields must be known. An unknown limit only makes the answer less exact.
_REQUIRED_FIELDS = ("tensor_parallel", "expert_parallel", "attention_data_parallel", "kv_dtype")
_UNSUPPORTED_PARALLELISM = {
    "pipeline parallelism",
    "context parallelism",
    "decode context parallelism",
}
_DEFINE_VARIABLE_REMEDY = "or set the variable in the command, or add the file that sets it to"


def reject_unsupported_settings(server: "ParsedServer", requested_fields: Container[str]) -> None:
    """Raise if `server` cannot be priced, given that the request sets `requested_fields`."""
    if message := server.find_read_error():
        raise InvalidInputError(message, "command")
    if (name := server.settings.missing_config_path) and not name.is_known:
        variables = " and ".join(
            dict.fromkeys(segment.uncertain_source for segment in name.iter_uncertain_segments())
        )
        raise InvalidInputError(
            f"The name of the config file on {name.format_location()} comes from"
            f" {variables}, whose value"
            " cannot be known without running the command.",
            "command",
            remedy="Replace the variable with the file's name.",
        )
    if name:
        raise InvalidInputError(
            f"The server on {server.location} reads a config file that was not sent.",
            "command_files",
            remedy="Add that file, under its name in the command.",
        )
    if server.setup.is_pooling:
        raise InvalidInputError(
            f"The server on {server.location} serves embeddings or scores, so it has no tokens"
            " to draft.",
            "command",
            remedy="Send a server that generates text.",
        )
    if (
        server.setup.pipeline_and_context_size > 1
        or _UNSUPPORTED_PARALLELISM & server.unknown_fields.keys()
    ):
        raise InvalidInputError(
            f"The server on {server.location} uses, or may use, pipeline or context parallelism,"
            " which Draftwise does not model.",
            "command",
            remedy="Remove that flag or set it to 1, to see the answer without it.",
        )
    for field in _REQUIRED_FIELDS:
        if field in server.unknown_fields and field not in requested_fields:
            raise build_unknown_value_error(server.unknown_fields[field], f"deployment.{field}")
    if server.setup.role == "prefill" and "role" not in requested_fields:
        raise InvalidInputError(
            f"The server on {server.location} only prefills, which speculation does not speed up.",
            "command",
            remedy="Name the decode worker, or send its command.",
        )


def build_unknown_value_error(source: str, field: str) -> InvalidInputError:
    return InvalidInputError(
        f"The command takes this from {source}, whose value cannot be known without running it.",
        field,
        remedy=build_phrase(
            "State it, {define} {command_files}.", define=Part(_DEFINE_VARIABLE_REMEDY)
        ),
    )
