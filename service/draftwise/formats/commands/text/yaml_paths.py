"""Find and create YAML nodes by a dotted path.

In a path, `*` is every item of a list, and `[main]` the item whose `name` is `main`.
"""

from collections.abc import Sequence

from pydantic import JsonValue

from draftwise.formats.commands.text.traced import Splice
from draftwise.formats.commands.text.yaml_edits import add_items, add_pair, fill_null
from draftwise.formats.commands.text.yaml_nodes import YamlNode


def find_nodes(root: YamlNode, path: str) -> list[YamlNode]:
    """Return the nodes at `path` under `root`, except nulls."""
    nodes = [root]
    for step in _split_path(path):
        nodes = [child for node in nodes for child in _get_children(node, step)]
    return nodes


def merge_value(root: YamlNode, path: str, value: JsonValue) -> list[Splice]:
    """Return the splices that add the items or pairs of `value` to the collection at `path`.

    Missing parts of `path` are created.
    """
    node, steps = root, _split_path(path)
    while steps and (children := _get_children(node, steps[0])):
        node, steps = children[0], steps[1:]
    if steps and steps[0] in node.pairs:
        return fill_null(node, steps[0], _nest_value(steps[1:], value))
    value = _nest_value(steps, value)
    if node.kind == "sequence" and isinstance(value, list):
        return add_items(node, -1, value)
    if node.kind == "mapping" and isinstance(value, dict):
        ((key, member),) = value.items()
        return add_pair(node, key, member, compact=False)
    return []


def _split_path(path: str) -> list[str]:
    return [step for step in path.replace("[", ".[").split(".") if step]


def _get_children(node: YamlNode, step: str) -> list[YamlNode]:
    if step == "*":
        return node.items
    if step.startswith("["):
        return [item for item in node.items if item.get_string("name") == step[1:-1]]
    return [child] if (child := node.get(step)) else []


def _nest_value(steps: Sequence[str], value: JsonValue) -> JsonValue:
    for step in reversed(steps):
        if step.startswith("[") and isinstance(value, dict):
            value = [{"name": step[1:-1], **value}]
        else:
            value = {step: value}
    return value
