"""Find the invocations in a custom resource or in chart values, as `KINDS` describes them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from draftwise.formats.commands.containers.gpu_grants import GpuGrant, parse_count_grant
from draftwise.formats.commands.containers.kinds import KINDS, ServerKind
from draftwise.formats.commands.containers.node_selectors import find_gpu_product
from draftwise.formats.commands.containers.pods import (
    ConfigMaps,
    build_container_scope,
    mount_config_maps,
    parse_pod_arguments,
    quote_for_pod,
)
from draftwise.formats.commands.containers.programs import Invocation, Preset, find_in_container
from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.containers.variables import split_words
from draftwise.formats.commands.text.arguments import Argument
from draftwise.formats.commands.text.traced import Splice, TracedText, build_parse_error
from draftwise.formats.commands.text.yaml_nodes import YamlNode, parse_documents
from draftwise.formats.commands.text.yaml_paths import find_nodes, merge_value

# A Hub id, by itself or as the URI of KServe or llm-d.
_HUB_SOURCE = re.compile(r"(?:hf://|pvc\+hf://.*?/)?(\w[\w.-]*/[\w.-]+)(?::[\w.-]+)?")


def find_in_resource(
    document: YamlNode, scope: Scope, config_maps: ConfigMaps
) -> Iterator[Invocation]:
    """Yield the invocations of each of `KINDS` in `document`."""
    for kind in KINDS:
        if kind.resource_kind != document.get_string("kind"):
            continue
        holders = [document]
        if kind.embedded_document:
            strings = find_nodes(document, kind.embedded_document)
            holders = [inner for string in strings for inner in parse_documents(string.text)]
        for node in (node for holder in holders for node in find_nodes(holder, kind.root)):
            reader = _ServerReader(kind, document, node)
            if all(reader.has_match(*condition) for condition in kind.conditions.items()):
                yield from reader.iter_invocations(scope, config_maps)


@dataclass
class _ServerReader:
    """Reads and extends the server at `node` of `document`."""

    kind: ServerKind
    document: YamlNode
    node: YamlNode

    def iter_invocations(self, outer: Scope, config_maps: ConfigMaps) -> Iterator[Invocation]:
        kind, scope = self.kind, self._build_scope(outer, config_maps)
        self._check_collections()
        arguments = [
            argument
            for path in kind.arguments
            for argument in parse_pod_arguments(self._get_node(path), scope)
        ]
        if command := parse_pod_arguments(self._get_node(kind.command), scope):
            container_arguments = parse_pod_arguments(self._get_node(kind.arguments[-1]), scope)
            invocations = list(find_in_container(command, container_arguments, scope))
        else:
            invocations = [self._build_invocation(scope, arguments)]
        model, is_served_name = self._read_model()
        for invocation in invocations:
            words = [word.value.rpartition("=")[2].rstrip("/") for word in invocation.arguments]
            if model and kind.model_mount and kind.model_mount in words:
                invocation.overrides["model"] = model
            elif model and not command:
                invocation.presets["model"] = model
            invocation.fixed_keys = ("model",) if is_served_name else ()
            yield invocation

    def has_match(self, path: str, pattern: str) -> bool:
        """Return whether `pattern` matches the value at `path`, which is empty if absent."""
        node, value = self._get_node(path), ""
        if node:
            is_scalar = node.kind == "scalar"
            value = node.value if is_scalar else f"[{' '.join(i.value for i in node.items)}]"
        return bool(re.fullmatch(pattern, value, re.IGNORECASE | re.DOTALL))

    def _check_collections(self) -> None:
        """Raise if the arguments are not a list or the config is not a mapping."""
        expected_kinds = dict.fromkeys(self.kind.arguments, "sequence")
        for path, expected in (expected_kinds | {self.kind.config: "mapping"}).items():
            if (node := self._get_node(path)) and node.kind != expected:
                message = f"the engine's settings must be a YAML {expected}. Correct them."
                raise build_parse_error(node.document, node.start, message)

    def _build_invocation(self, scope: Scope, arguments: list[Argument]) -> Invocation:
        kind, variable = self.kind, scope.environment.get(self.kind.arguments_variable)
        presets: dict[str, Preset] = dict.fromkeys(kind.disabled_flags, False)
        for path, flag in kind.flags.items():
            if node := self._get_node(path):
                presets[flag] = node.text if node.kind == "scalar" else bool(node.members)
        counts = [grant.count_text for grant in scope.gpu_grants if grant.count_text]
        errors = [rule.message for rule in kind.unsupported if self.has_match(*rule[:2])]
        return Invocation(
            kind.engine,
            scope,
            arguments=(split_words(variable, scope) if variable else []) + arguments,
            config=self._get_node(kind.config),
            presets=presets,
            overrides={"tensor-parallel-size": counts[0]}
            if kind.shards_over_all_gpus and counts
            else {},
            flag_aliases=kind.flag_aliases,
            has_keyword_config=kind.has_keyword_config,
            add_first_arguments=lambda words: self._add_first_arguments(variable, words),
            create_config=(lambda pair: merge_value(self.node, kind.config, pair))
            if kind.config
            else None,
            anchor=self.node.document.slice(self.node.start, self.node.end),
            error=errors[0] if errors else None,
        )

    def _build_scope(self, outer: Scope, config_maps: ConfigMaps) -> Scope:
        kind, scope = self.kind, outer.copy()
        pod = self._get_node(kind.pod or ".")
        if pod:
            mount_config_maps(pod, scope, config_maps)
        if kind.container is not None and (container := self._get_node(kind.container or ".")):
            scope = build_container_scope(container, scope, config_maps)
        environment = self._get_node(kind.environment)
        for name, pair in environment.pairs.items() if environment else ():
            scope.export_variable(name, pair.node.text)
        if count := self._get_node(kind.gpu_count):
            scope.add_gpu_grants(parse_count_grant(kind.gpu_count, count.text))
        for path in kind.opaque_gpu_grants:
            if node := self._get_node(path):
                location = node.document.slice(node.start, node.end)
                scope.add_gpu_grants([GpuGrant(path.lstrip("/"), location, None)])
        products = [node.value for node in self._find_nodes(kind.gpu_product)]
        names = (self.document.get_string("metadata", "name"), self._format_template(kind.name))
        can_set_variables = kind.environment or kind.container is not None
        return replace(
            scope,
            image=self._format_template(kind.image),
            names=tuple(dict.fromkeys(filter(None, names))),
            role=kind.role,
            gpu_product=products[0] if len(products) == 1 else find_gpu_product(pod or self.node),
            set_variable=self._add_variable if can_set_variables else None,
        )

    def _read_model(self) -> tuple[TracedText | None, bool]:
        """Return the model, and whether it is only the name under which that model is served."""
        sources = [node for path in self.kind.model for node in self._find_nodes(path)][:1]
        for node in (*sources, *self._find_nodes(self.kind.served_name)):
            if hub_source := _HUB_SOURCE.fullmatch(node.value):
                return node.text.slice(*hub_source.span(1)), node not in sources
        return (sources[0].text if sources and sources[0].value else None), False

    def _add_first_arguments(
        self, variable: TracedText | None, words: Sequence[str]
    ) -> list[Splice]:
        if variable:
            return variable.replace(0, len(variable.value), shlex.join(words))
        if self.kind.arguments_variable:
            return self._add_variable(self.kind.arguments_variable, shlex.join(words))
        return merge_value(self.node, self.kind.arguments[0], [quote_for_pod(w) for w in words])

    def _add_variable(self, name: str, value: str) -> list[Splice]:
        if self.kind.environment:
            return merge_value(self.node, self.kind.environment, {name: value})
        variable: JsonValue = {"name": name, "value": quote_for_pod(value)}
        return merge_value(self.node, f"{self.kind.container}.env", [variable])

    def _find_nodes(self, path: str) -> list[YamlNode]:
        root = self.document if path.startswith("/") else self.node
        return find_nodes(root, path.lstrip("/")) if path else []

    def _get_node(self, path: str) -> YamlNode | None:
        return next(iter(self._find_nodes(path)), None)

    def _format_template(self, template: str) -> str:
        """Replace each path in braces in `template` with its value."""
        return re.sub(
            r"\{(.*?)\}",
            lambda match: node.value if (node := self._get_node(match[1])) else "",
            template,
        )
