"""Find invocations in the containers of a Kubernetes resource."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pydantic import JsonValue

from draftwise.formats.commands.containers import gpu_grants
from draftwise.formats.commands.containers.node_selectors import find_gpu_product
from draftwise.formats.commands.containers.programs import (
    Invocation,
    find_in_container,
    find_in_script,
)
from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.text.arguments import Argument, parse_argument_list
from draftwise.formats.commands.text.traced import (
    UNKNOWN,
    Segment,
    Splice,
    TextSpan,
    TracedText,
    build_literal_segment,
)
from draftwise.formats.commands.text.yaml_nodes import YamlNode
from draftwise.formats.commands.text.yaml_paths import merge_value

_POD_VARIABLE = re.compile(r"\$\$|\$\(([A-Z_][A-Z0-9_]*)\)|\{\{[^{}]*\}\}")
_ENGINE_SCRIPT = re.compile(r"vllm serve\s|trtllm-serve\s|sglang serve\s|\s-m (dynamo|sglang|vllm)")
# The paths at which llm-d and Dynamo give a workload's role.
_ROLE_PATHS = (("metadata", "labels", "llm-d.ai/role"), ("subComponentType",), ("type",))

ConfigMaps = dict[str, YamlNode]


def find_in_pods(node: YamlNode, scope: Scope, config_maps: ConfigMaps) -> Iterator[Invocation]:
    """Yield the invocations under `node`.

    Any mapping with a command or arguments counts as a container, which covers every workload kind
    and Dynamo's resources.
    """
    scope.budget.consume()
    if node.get("kind") and (name := node.get_string("metadata", "name")):
        scope = scope.enter_component(name)
    if product := find_gpu_product(node):
        scope = replace(scope, gpu_product=product)
    if node.get("volumes"):
        scope = scope.copy()
        mount_config_maps(node, scope, config_maps)
    if node.get_items("command") or node.get_items("args"):
        scope = build_container_scope(node, scope, config_maps)
        command, arguments = (parse_pod_arguments(node.get(k), scope) for k in ("command", "args"))
        # Dynamo's operator supplies `sh -c`, and so does the base of a Kustomize patch.
        if not command and len(arguments) == 1 and _ENGINE_SCRIPT.search(arguments[0].value):
            yield from find_in_script(arguments[0].text, scope)
        else:
            yield from find_in_container(command, arguments, scope)
        return
    if variables := node.get_items("envs") + node.get_items("env"):
        scope = scope.copy()
        _export_variables(variables, scope, config_maps)
    if name := node.get_string("name"):
        scope = scope.enter_component(name)
    for path in _ROLE_PATHS:
        scope = scope.infer_role(node.get_string(*path))
    if resources := node.get("resources"):
        scope = scope.copy()
        scope.add_gpu_grants(gpu_grants.find_in_resources(resources))
    for key, pair in node.pairs.items():
        if key == "services" and pair.node.pairs:
            for name, service in pair.node.pairs.items():
                yield from find_in_pods(service.node, scope.enter_component(name), config_maps)
        elif pair.node.members and key != "initContainers":
            yield from find_in_pods(pair.node, scope.infer_role(key), config_maps)
    for item in node.items:
        yield from find_in_pods(item, scope, config_maps)


def mount_config_maps(pod: YamlNode, scope: Scope, config_maps: ConfigMaps) -> None:
    """Write the files of the ConfigMaps among the volumes of `pod` to `scope`."""
    for volume in pod.get_items("volumes"):
        data = config_maps.get(volume.get_string("configMap", "name"))
        for name, pair in data.pairs.items() if data else ():
            scope.write_file(name, pair.node.text)


def build_container_scope(container: YamlNode, outer: Scope, config_maps: ConfigMaps) -> Scope:
    """Return `outer` with the environment, image and GPU grants of `container` added."""
    scope = outer.copy()
    scope.container_name = container.get_string("name")
    for source in container.get_items("envFrom"):
        data = config_maps.get(source.get_string("configMapRef", "name"))
        for name, pair in data.pairs.items() if data else ():
            scope.export_variable(source.get_string("prefix") + name, pair.node.text)
    _export_variables(container.get_items("env"), scope, config_maps)
    scope.add_gpu_grants(gpu_grants.find_in_resources(container.get("resources")))
    repository, tag = (container.get_string("image", key) for key in ("repository", "tag"))
    scope.image = f"{repository}:{tag}" if repository else container.get_string("image")
    scope.set_variable = partial(_add_pod_variable, container)
    return scope


def parse_pod_arguments(sequence: YamlNode | None, scope: Scope) -> list[Argument]:
    return (
        parse_argument_list(sequence, partial(_interpolate_pod_text, scope), quote_for_pod)
        if sequence
        else []
    )


def _export_variables(variables: list[YamlNode], scope: Scope, config_maps: ConfigMaps) -> None:
    for variable in variables:
        name, source = variable.get_string("name"), variable.get("valueFrom", "configMapKeyRef")
        data = config_maps.get(source.get_string("name")) if source else None
        if (
            value := data.get(source.get_string("key"))
            if source and data
            else variable.get("value")
        ):
            scope.export_variable(name, _interpolate_pod_text(scope, value.text))
        elif source := variable.get("valueFrom"):
            span = TextSpan(source.document, source.start, source.end)
            scope.export_variable(
                name, TracedText([Segment(UNKNOWN, span, uncertain_source=f"${name}")])
            )


def _interpolate_pod_text(scope: Scope, text: TracedText) -> TracedText:
    """Replace each `$(NAME)` in `text` with the container's variable, as Kubernetes does."""
    segments, start = [], 0
    for match in _POD_VARIABLE.finditer(text.value):
        span, value = (
            TextSpan(text, *match.span(), quote_for_pod),
            scope.variables.get(match[1] or ""),
        )
        segments.append(build_literal_segment(span._replace(start=start, end=match.start())))
        if isinstance(value, TracedText):
            scope.budget.consume(len(value.value))
            segments.append(Segment(value.value, TextSpan(value, 0, len(value.value)), span, True))
        elif match[0] == "$$":
            segments.append(Segment("$", span))
        else:
            uncertain_source = f"$({match[1]})" if match[1] else "a template's value"
            segments.append(Segment(UNKNOWN, span, uncertain_source=uncertain_source))
        start = match.end()
    return TracedText(
        [*segments, build_literal_segment(TextSpan(text, start, len(text.value), quote_for_pod))]
    )


def quote_for_pod(new: str) -> str:
    return re.sub(r"\$(?=[$(])", "$$", new)


def _add_pod_variable(container: YamlNode, name: str, value: str) -> list[Splice]:
    variable: JsonValue = {"name": name, "value": value}
    return merge_value(container, "env", [variable])
