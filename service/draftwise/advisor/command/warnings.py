"""Warnings about values of a command that were overridden, assumed or not modelled."""

from collections.abc import Iterator

from draftwise.advisor.command.parsed_command import ParsedLaunchCommand
from draftwise.core.message_templates import build_field_part
from draftwise.core.model.names import is_hub_id, list_aliases
from draftwise.core.name_normalization import normalize_name
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.formats.commands.containers.images import is_newest_image

_MAX_LISTED_WORDS = 8


def list_command_warnings(parsed: ParsedLaunchCommand) -> list[ResponseWarning]:
    return [
        *_check_overridden_fields(parsed),
        *_check_uncertain_values(parsed),
        *_check_unread_configs(parsed),
        *_check_unmodelled_settings(parsed),
    ]


def _check_overridden_fields(parsed: ParsedLaunchCommand) -> Iterator[ResponseWarning]:
    for name, value in parsed.command_fields.items():
        if parsed.requested_fields.get(name, value) != value:
            yield build_warning(
                "command_overridden",
                "The request sets {field} to {requested}, which is used, and the command to"
                " {value}.",
                field=build_field_part(f"deployment.{name}"),
                requested=parsed.requested_fields[name],
                value=value,
            )
    served, priced = parsed.server.setup.model, parsed.model_entry.name
    if not served or not priced:
        return
    if parsed.requested_model is None and not isinstance(parsed.model, str):
        yield build_warning(
            "command_assumed_value",
            "{served} is taken for a copy of the catalog's model of that name. State {model} if it"
            " is another.",
            served=served,
        )
    elif (
        is_hub_id(served)
        and is_hub_id(priced)
        and normalize_name(priced) not in list_aliases(served)
    ):
        yield build_warning(
            "command_overridden",
            "The request sets {model} to {priced}, which is used, and the command to {served}.",
            priced=priced,
            served=served,
        )


def _check_uncertain_values(parsed: ParsedLaunchCommand) -> Iterator[ResponseWarning]:
    server = parsed.server
    requested = parsed.requested_fields.keys() | ({"model"} if parsed.requested_model else set())
    for name, source in server.unknown_fields.items():
        if name not in requested and name != "drafter":
            yield build_warning(
                "command_unknown_value",
                "The command takes {field} from {source}, whose value cannot be known without"
                " running it. The default is priced. State it for a closer answer.",
                field=build_field_part(f"deployment.{name}"),
                source=source,
            )
    if words := server.settings.unknown_words[:_MAX_LISTED_WORDS]:
        names = dict.fromkeys(
            segment.uncertain_source for text in words for segment in text.iter_uncertain_segments()
        )
        yield build_warning(
            "command_unknown_value",
            "From {location} on, {names} may add flags that cannot be seen. Write out any that set"
            " parallelism, formats, limits or speculation.",
            location=words[0].format_location(),
            names=" and ".join(names) or "a value",
        )
    image = server.invocation.scope.image
    has_version = server.engine_version or "engine_version" in requested
    if image is not None and not (has_version or is_newest_image(image)):
        yield build_warning(
            "command_unknown_value",
            "The image does not say which release of the engine it holds, so the newest is assumed."
            " An older one may reject the drafter. State {field}.",
            field=build_field_part("deployment.engine_version"),
        )
    if assumed := [
        source for name, source in server.assumed_fields.items() if name not in requested
    ]:
        yield build_warning(
            "command_assumed_value",
            "These variables are taken at their default, or as set before a branch that may"
            " change them: {sources}. If they have other values when it runs, write those in.",
            sources="; ".join(assumed),
        )


def _check_unread_configs(parsed: ParsedLaunchCommand) -> Iterator[ResponseWarning]:
    server = parsed.server
    if path := server.settings.ignored_config_path:
        yield build_warning(
            "command_config_ignored",
            "The engine ignores the config file on {location}, so the answer does too. Write"
            " --config and the file's name as two words.",
            location=path.format_location(),
        )
    has_catalog_config = parsed.requested_model is None or isinstance(parsed.requested_model, str)
    has_revision = server.settings.get("revision") and server.setup.revision != "main"
    if has_revision and has_catalog_config and not parsed.replaces_model:
        yield build_warning(
            "command_assumed_value",
            "The command loads a revision of its model, which is taken to have the config of the"
            " main branch. If it has another shape or number format, send {model.hf_config}.",
        )


def _check_unmodelled_settings(parsed: ParsedLaunchCommand) -> Iterator[ResponseWarning]:
    setup = parsed.server.setup
    if setup.unmodelled:
        yield build_warning(
            "command_not_modelled",
            "The command sets what predictions leave out: {settings}. Measure before relying on"
            " them.",
            settings="; ".join(dict.fromkeys(setup.unmodelled)),
        )
    if setup.replicas > 1:
        yield build_warning(
            "command_replicas",
            "The command starts {replicas} replicas. The workload and the answer are those of one.",
            replicas=setup.replicas,
        )
