"""Decode a submitted form, select its visible fields, and build its link."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from urllib.parse import parse_qsl, unquote_to_bytes, urlencode

from draftwise.web.form.field import SWITCHES, Field
from draftwise.web.form.layout import Layout
from draftwise.web.form.model_fields import CARRIED_FIELDS, GPU
from draftwise.web.form.parsing import get_max_characters

MAX_PARAMETERS = 200
MAX_LINK_CHARACTERS = 2000

EXAMPLE = {"model": "meta-llama/Llama-3.3-70B-Instruct", "gpu": "h200-sxm", "concurrency": "16"}

# A chunk of about 32 KiB that never ends inside a percent escape.
_CHUNK = re.compile(rb".{1,32768}[^%]*", re.DOTALL)


def decode_parameters(encoded: bytes) -> dict[str, str]:
    """Decode a URL-encoded form.

    Two buttons replace the text of fields: a suggestion sends `use=NAME=TEXT`, and an alternative
    sends `apply=QUERY_STRING`.
    """
    pairs = (pair.partition(b"=") for pair in encoded.split(b"&", MAX_PARAMETERS)[:MAX_PARAMETERS])
    texts = {_unquote(name): _unquote(value) for name, _, value in pairs}
    name, _, suggested = texts.get("use", "").partition("=")
    overrides = texts.get("apply", "")[:MAX_LINK_CHARACTERS]
    return texts | {**dict(parse_qsl(overrides, keep_blank_values=True)), name: suggested}


@dataclass(frozen=True)
class Form:
    layout: Layout
    inputs: Mapping[str, str]
    """The text of each non-blank field, truncated to one character over its limit."""

    @classmethod
    def from_parameters(
        cls, layout: Layout, parameters: Mapping[str, str], *, private: bool = True
    ) -> "Form":
        """Select the `parameters` that `layout` has or carries over to the other pages.

        With `private=False`, drop the private fields.
        """
        carried = {name: CARRIED_FIELDS[name] for name in ("model", GPU.name)}
        inputs = {
            name: _normalize_text(text, field)
            for name, field in (layout.fields | carried | layout.fields).items()
            if private or field.kind != "private"
            if (text := parameters.get(name, "")).strip()
        }
        return cls(layout, inputs)

    @property
    def fields(self) -> dict[str, Field]:
        return self.layout.fields

    @cached_property
    def switch_values(self) -> dict[str, str]:
        """The value of each switch, inferred from the other fields if it is missing."""
        return {
            name: text
            if (text := self.inputs.get(name, "")) in options
            else self._infer_switch_value(name, self.inputs)
            for name, options in SWITCHES.items()
        }

    @cached_property
    def visible_fields(self) -> dict[str, Field]:
        """The fields that the switch values leave visible. All others are ignored."""
        return {
            name: field
            for name, field in self.fields.items()
            if field.kind != "switch" and field.hidden_when.isdisjoint(self.switch_values.values())
        }

    @cached_property
    def explicit_inputs(self) -> dict[str, str]:
        """The texts of the visible fields, without the selects that are at their default."""
        return {
            name: text
            for name, text in self.inputs.items()
            if name in self.visible_fields and text != next(iter(self.fields[name].options), None)
        }

    @property
    def link(self) -> str | None:
        """The URL of this form, or None if it has pasted text or exceeds `MAX_LINK_CHARACTERS`."""
        inputs = self.explicit_inputs
        if not self.layout.is_linkable or any(self.fields[name].is_pasted for name in inputs):
            return None
        explicit_switches = {
            name: value
            for name, value in self.switch_values.items()
            if value != self._infer_switch_value(name, inputs)
        }
        query = urlencode(explicit_switches | inputs | self.unused_inputs, safe="/,")
        link = f"{self.layout.path}?{query}"
        return link if inputs and len(link) <= MAX_LINK_CHARACTERS else None

    @property
    def revision(self) -> str:
        """A digest of the path and inputs, under which the browser keeps edits to this form."""
        return sha256(ascii((self.layout.path, self.inputs)).encode()).hexdigest()[:16]

    @property
    def has_pasted_text(self) -> bool:
        """Whether any field, even a hidden one, has text that no URL may hold."""
        return any(field.is_pasted for name, field in self.fields.items() if name in self.inputs)

    @property
    def unused_inputs(self) -> dict[str, str]:
        """The inputs that this form has no field for, and only carries over to the other pages."""
        return {name: text for name, text in self.inputs.items() if name not in self.fields}

    @property
    def carried_inputs(self) -> dict[str, str]:
        """The model and GPU inputs that a link to another page may hold."""
        inputs = {**self.explicit_inputs, **self.unused_inputs, **self.switch_values}
        return {
            name: inputs[name]
            for name, field in CARRIED_FIELDS.items()
            if name in inputs and not field.is_pasted
        }

    def _infer_switch_value(self, switch: str, texts: Mapping[str, str]) -> str:
        """Return the first value of `switch` that shows a field of `texts` hidden by default."""
        default, *others = SWITCHES[switch]
        fields = (field for name, field in self.fields.items() if name in texts)
        hidden = [field for field in fields if default in field.hidden_when]
        revealing = (
            value for value in others for field in hidden if value not in field.hidden_when
        )
        return next(revealing, default)


def _normalize_text(text: str, field: Field) -> str:
    """Convert CRLF, strip and truncate `text`. A private field keeps its indentation, for YAML."""
    text = text.replace("\r\n", "\n").removeprefix("\ufeff")
    text = text.lstrip("\n") if field.kind == "private" else text.strip()
    return text[: get_max_characters(field) + 1]


def _unquote(encoded: bytes) -> str:
    """Percent-decode `encoded` in chunks, because urllib allocates over 200 bytes per escape."""
    chunks = _CHUNK.findall(encoded.replace(b"+", b" "))
    return b"".join(map(unquote_to_bytes, chunks)).decode(errors="replace")
