"""Find invocations in the services of a Compose file."""

from collections.abc import Iterator
from functools import partial

from draftwise.formats.commands.containers import gpu_grants
from draftwise.formats.commands.containers.programs import (
    Invocation,
    find_in_container,
    parse_env_file,
)
from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.containers.shell import ASSIGNMENT
from draftwise.formats.commands.containers.variables import (
    WordReader,
    quote_for_compose,
    split_words,
)
from draftwise.formats.commands.text.arguments import Argument, parse_argument_list
from draftwise.formats.commands.text.traced import (
    Splice,
    TracedText,
)
from draftwise.formats.commands.text.yaml_edits import add_items, add_pair
from draftwise.formats.commands.text.yaml_nodes import YamlNode


def find_in_services(services: YamlNode, scope: Scope) -> Iterator[Invocation]:
    for name, service in services.pairs.items():
        yield from _find_in_service(service.node, scope.enter_component(name))


def _find_in_service(service: YamlNode, outer: Scope) -> Iterator[Invocation]:
    """Yield the invocations in one Compose `service`."""
    dot_env = outer.find_file(".env")
    host, scope = (
        outer.create_child(parse_env_file(dot_env, outer) if dot_env else {}),
        outer.create_child({}),
    )

    def interpolate(text: TracedText) -> TracedText:
        return WordReader(text, host).expand_text(0, len(text.value), "compose")

    def parse_argv(key: str) -> list[Argument]:
        if (node := service.get(key)) and node.kind == "scalar":
            return split_words(interpolate(node.text))
        return parse_argument_list(node, interpolate, quote_for_compose) if node else []

    for name in [
        service.get_string("env_file"),
        *(item.value for item in service.get_items("env_file")),
    ]:
        if name and (file := outer.find_file(name)):
            for variable, text in parse_env_file(file, outer).items():
                scope.export_variable(variable, text)
    for item in service.get_items("environment"):
        if assignment := ASSIGNMENT.match(item.value):
            scope.export_variable(assignment[1], interpolate(item.text).slice(assignment.end()))
    environment = service.get("environment")
    for name, pair in environment.pairs.items() if environment else ():
        if not pair.node.is_null:
            scope.export_variable(name, interpolate(pair.node.text))
    for volume in service.get_items("volumes"):
        scope.mount_volume(volume.value)
    scope.image = interpolate(image.text).value if (image := service.get("image")) else ""
    devices = service.get_items(
        "deploy", "resources", "reservations", "devices"
    ) + service.get_items("gpus")
    scope.add_gpu_grants(gpu_grants.find_in_compose_devices(devices, interpolate))
    scope.container_name = service.get_string("container_name")
    scope.set_variable = partial(_add_service_variable, service)
    yield from find_in_container(parse_argv("entrypoint"), parse_argv("command"), scope)


def _add_service_variable(service: YamlNode, name: str, value: str) -> list[Splice]:
    environment = service.get("environment")
    if environment is None:
        return add_pair(service, "environment", {name: value}, compact=False)
    if environment.kind == "mapping":
        return add_pair(environment, name, value, compact=False)
    return add_items(environment, -1, [f"{name}={value}"])
