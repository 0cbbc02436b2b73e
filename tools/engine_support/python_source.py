"""Static queries on a package's Python source."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

# A regular expression splits the model files, which are too many to parse for every release.
_CLASS = re.compile(
    r"^class (\w+)(?:\((.*?)\))?:[^\n]*\n(.*?)(?=^class |\Z)", re.MULTILINE | re.DOTALL
)


def read_source(package: Path, *patterns: str) -> str:
    return "\n".join(
        file.read_text(encoding="utf-8")
        for pattern in patterns
        for file in sorted(package.glob(pattern))
    )


def find_strings(node: ast.AST) -> set[str]:
    return {
        child.value
        for child in ast.walk(node)
        if isinstance(child, ast.Constant) and isinstance(child.value, str)
    }


def find_assigned_values(tree: ast.AST, name_pattern: str) -> Iterator[ast.expr]:
    """Yield the values assigned to names that match `name_pattern`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and re.fullmatch(name_pattern, target.id):
                yield node.value


def find_assigned_strings(tree: ast.AST, name_pattern: str) -> set[str]:
    return {
        string
        for value in find_assigned_values(tree, name_pattern)
        for string in find_strings(value)
    }


def find_class_fields(tree: ast.AST, class_pattern: str) -> set[str]:
    return {
        field.target.id
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef) and re.fullmatch(class_pattern, node.name)
        for field in node.body
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
    }


def find_compared_strings(tree: ast.AST, function: str) -> set[str]:
    """Return the strings that `function` compares against, directly or through a constant."""
    strings: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == function:
            for comparison in (child for child in ast.walk(node) if isinstance(child, ast.Compare)):
                for side in (comparison.left, *comparison.comparators):
                    if isinstance(side, ast.Name) and side.id.isupper():
                        strings |= find_assigned_strings(tree, side.id)
                    elif not isinstance(side, ast.Call):
                        strings |= find_strings(side)
    return strings


def find_flags(text: str) -> set[str]:
    return set(re.findall(r"""["'](--[a-z][a-z0-9-]+)["']""", text))


def find_min_capability(text: str, class_name: str) -> int:
    """Return the value of `get_min_capability` in the class `class_name`, such as 89."""
    body = next(body for name, _, body in _CLASS.findall(text) if name == class_name)
    match = re.search(r"def get_min_capability.*?return (\d+)", body, re.DOTALL)
    if match is None:
        raise ValueError(f"{class_name} has no get_min_capability that returns an integer.")
    return int(match[1])


class ClassIndex:
    """An index of top-level classes with their bases and methods."""

    def __init__(self, text: str) -> None:
        self._bases: defaultdict[str, set[str]] = defaultdict(set)
        self._methods: defaultdict[str, set[str]] = defaultdict(set)
        for name, bases, body in _CLASS.findall(text):
            self._bases[name] |= set(re.findall(r"\w+", bases))
            self._methods[name] |= set(re.findall(r"^    def (\w+)", body, re.MULTILINE))

    def has_base_or_method(self, name: str, bases_or_methods: Iterable[str]) -> bool:
        """Return whether the class `name` defines or inherits any of `bases_or_methods`."""
        lineage, queue = set(), [name]
        while queue:
            lineage.add(ancestor := queue.pop())
            queue += self._bases[ancestor] - lineage
        return not lineage.union(*(self._methods[ancestor] for ancestor in lineage)).isdisjoint(
            bases_or_methods
        )
