"""Find the invocations in a text, whatever its format."""

import re
from collections.abc import Iterator, Sequence

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Engine
from draftwise.formats.commands.containers.compose import find_in_services
from draftwise.formats.commands.containers.dockerfile import DOCKERFILE_START, find_in_dockerfile
from draftwise.formats.commands.containers.engine_config import CHART_REMEDY, find_in_engine_config
from draftwise.formats.commands.containers.pods import find_in_pods
from draftwise.formats.commands.containers.programs import Invocation, find_in_argv, find_in_script
from draftwise.formats.commands.containers.resources import find_in_resource
from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.text.arguments import parse_argument_list
from draftwise.formats.commands.text.traced import TracedText
from draftwise.formats.commands.text.yaml_nodes import YamlNode, parse_documents

_COMMENTS = re.compile(r"(?:\s|#.*)*+")
_YAML_START = re.compile(r"""---|%YAML|["']?[\w.-]+["']?:(\s|$)|- |[{\[]\s*["']|\{\{""")
_PYTHON_START = re.compile(r"""import \w|from [\w.]+ import |(async )?def \w+\(|r?("{3}|'{3})""")


def find_invocations(text: TracedText, scope: Scope, engine: Engine | None) -> list[Invocation]:
    """Return the invocations in `text`. `engine` breaks a tie between engines' config files."""
    comments = _COMMENTS.match(text.value)
    start = comments.end() if comments else 0
    if _PYTHON_START.match(text.value, start) or re.match(r"#!.*python", text.value):
        raise InvalidInputError(
            "The command is a Python program, whose settings cannot be known without running it.",
            "command",
            remedy="Send the command line that it starts, or move the settings to the engine's"
            " YAML config and send that.",
        )
    if DOCKERFILE_START.match(text.value, start):
        return list(find_in_dockerfile(text, scope))
    if not _YAML_START.match(text.value, start):
        return list(find_in_script(text, scope))
    documents = [
        item
        for document in parse_documents(text)
        for item in (
            document.get_items("items") if document.get_string("kind") == "List" else [document]
        )
    ]
    invocations = list(_find_in_documents(documents, scope))
    if invocations or not documents or documents[0].get("kind"):
        return invocations
    return find_in_engine_config(documents[0], scope, engine)


def _find_in_documents(documents: Sequence[YamlNode], scope: Scope) -> Iterator[Invocation]:
    """Yield the invocations in argv lists, Compose files, resources and chart values."""
    config_maps = {
        document.get_string("metadata", "name"): data
        for document in documents
        if document.get_string("kind") == "ConfigMap" and (data := document.get("data"))
    }
    for document in documents:
        is_resource = bool(document.get("kind"))
        if document.items and all(item.kind == "scalar" for item in document.items):
            yield from find_in_argv(parse_argument_list(document, lambda text: text, str), scope)
        elif (services := document.get("services")) and not is_resource:
            yield from find_in_services(services, scope)
        elif invocations := list(find_in_resource(document, scope, config_maps)):
            yield from invocations
        else:
            for invocation in find_in_pods(document, scope, config_maps):
                if not (is_resource or invocation.program or _has_model_argument(invocation)):
                    invocation.error = (
                        "has only some of its arguments, as in the values of a chart that Draftwise"
                        f" does not know. {CHART_REMEDY}"
                    )
                yield invocation


def _has_model_argument(invocation: Invocation) -> bool:
    words = [argument.value.partition("=")[0] for argument in invocation.arguments]
    return not words[0].startswith("-") or bool({"--model", "--config"} & set(words))
