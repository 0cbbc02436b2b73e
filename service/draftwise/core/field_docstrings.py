"""Use the docstring under a field as its description in a JSON schema.

Pydantic's `use_attribute_docstrings` parses the source of every class at import, which takes a
seventh of a command's run time. This module parses it when a JSON schema is generated.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import GetJsonSchemaHandler


def build_documented_schema(
    cls: type, core_schema: Any, handler: "GetJsonSchemaHandler"
) -> dict[str, Any]:
    """Build the JSON schema of `cls`. This implements `__get_pydantic_json_schema__`."""
    schema = handler(core_schema)
    for name, field in handler.resolve_ref_schema(schema).get("properties", {}).items():
        if docstring := get_field_docstring(cls, name):
            field.setdefault("description", docstring)
    return schema


def get_field_docstring(cls: type, name: str) -> str | None:
    """Return the docstring under the field `name`, in the nearest class that declares it."""
    for base in cls.__mro__:
        if name in inspect.get_annotations(base):
            return _parse_field_docstrings(base.__module__).get((base.__name__, name))
    return None


@cache
def _parse_field_docstrings(module_name: str) -> dict[tuple[str, str], str]:
    """Return the field docstrings of a module's top-level classes, by class and field name."""
    try:
        source = inspect.getsource(sys.modules[module_name])
    except (KeyError, OSError, TypeError):  # The class was not defined in a source file.
        return {}
    docstrings = {}
    for definition in ast.parse(source).body:
        if isinstance(definition, ast.ClassDef):
            for statements in pairwise(definition.body):
                match statements:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docstrings[definition.name, name] = inspect.cleandoc(text)
    return docstrings
