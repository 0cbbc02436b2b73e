"""The definition of a form field, and the switches that show or hide it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

Kind = Literal[
    "text", "choice", "switch", "number", "count", "counts", "sizes", "prices", "json", "private"
]
"""How a field is parsed. In a `count`, a comma is never a decimal point. `sizes` is a list of
counts in the thousands. A `private` text can contain API keys, so no URL or curl command holds it.
"""

SWITCHES = {
    "source": {"catalog": "Catalog", "config": "Config", "command": "Command"},
    "load": {"concurrency": "Concurrency", "rate": "Rate"},
}
"""Each switch's labels by value, the default first. Values are unique across switches."""


@dataclass(frozen=True)
class Field:
    name: str
    """The query parameter. It equals the API's field name where there is one."""
    label: str
    path: str
    """The dotted path in the API request body."""
    kind: Kind = "number"
    placeholder: str = ""
    hint: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    """Labels by value. The empty value leaves the choice to the service."""
    wide: bool = False
    hidden_when: frozenset[str] = frozenset()
    """The switch values for which the field is hidden and ignored."""
    missing_error: str = ""
    """If set, the field is required whenever it is visible."""
    required_by: Mapping[str, str] = field(default_factory=dict)
    """The error for leaving this field blank, by the name of a field that depends on it."""

    @property
    def is_pasted(self) -> bool:
        return self.kind in ("json", "private")


@dataclass(frozen=True)
class Group:
    title: str
    fields: tuple[Field, ...]
    note: str = ""


def build_input(
    path: str,
    label: str,
    kind: Kind,
    placeholder: str = "",
    hint: str = "",
    *,
    name: str = "",
    wide: bool = False,
) -> Field:
    wide = wide or kind in ("json", "private", "prices")
    return Field(name or path.rpartition(".")[2], label, path, kind, placeholder, hint, wide=wide)


def build_select(path: str, label: str, options: Mapping[str, str], *, name: str = "") -> Field:
    return Field(name or path.rpartition(".")[2], label, path, "choice", options=options)


def build_switch(name: str, label: str) -> Field:
    return Field(name, label, "", "switch", options=SWITCHES[name], wide=True)


def require(member: Field, error: str = "", **errors_by_dependent: str) -> Field:
    """Return `member`, required always (`error`) or whenever a dependent field is filled in."""
    return replace(member, missing_error=error, required_by=errors_by_dependent)


def show_only_for(switch_values: Iterable[str], *fields: Field) -> tuple[Field, ...]:
    """Return `fields`, hidden for every other value of the switches that have `switch_values`."""
    visible = set(switch_values)
    switches = [options for options in SWITCHES.values() if visible & options.keys()]
    hidden = {value for options in switches for value in options} - visible
    return tuple(replace(member, hidden_when=member.hidden_when | hidden) for member in fields)
