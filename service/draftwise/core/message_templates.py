"""Message templates that keep references to input fields and actions as data.

The API, the CLI and the page each name the same input and the same action differently, so each
substitutes its own text for those parts of a `Phrase`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string import Formatter

from draftwise.core.field_docstrings import build_documented_schema


@dataclass(frozen=True)
class Part:
    """A piece of a sentence. Join the `text` of all, or put your own words in place of some."""

    __pydantic_config__ = {"extra": "ignore"}  # noqa: RUF012
    __get_pydantic_json_schema__ = classmethod(build_documented_schema)  # type: ignore[var-annotated]

    text: str
    """The words to show, unless you have better ones."""
    kind: str = "text"
    """`text` is plain words, `field` an input, and `item` an entry of the list at fault. Any other
    kind is something to do, such as `choose_gpu`.
    """
    key: str = ""
    """A field's dotted path, an item's position, or the name that there is something to do with."""


Phrase = tuple[Part, ...]


def build_phrase(template: str, /, **values: object) -> Phrase:
    """Format `template` like `str.format`. A placeholder not in `values` is a field's path.

        phrase("Set {deployment.tensor_parallel} to {gpus} or more.", gpus=4)

    A value can be a `Phrase` or a `Part`. Pass user input in `values`, never in `template`.
    """
    return tuple(part for part in _parse_template(template, values) if part.text)


def build_field_part(path: str, text: str = "") -> Part:
    """Build a reference to the field at `path`. `text` defaults to the path's last component."""
    return Part(text or path.rpartition(".")[2], "field", path)


def join_phrases(separator: str, pieces: Iterable[Part | Phrase]) -> Phrase:
    return tuple(part for piece in pieces for part in (Part(separator), *to_phrase(piece)))[1:]


def to_phrase(message: str | Part | Phrase) -> Phrase:
    if isinstance(message, str):
        return (Part(message),) if message else ()
    return (message,) if isinstance(message, Part) else message


def render_phrase(
    parts: Phrase, override_text: Callable[[Part], str | None] = lambda _: None
) -> str:
    """Join `parts` into a string. `override_text` returns a part's replacement text, or None."""
    return "".join(override_text(part) or part.text for part in parts)


def _parse_template(template: str, values: dict[str, object]) -> Iterator[Part]:
    for text, name, spec, _ in Formatter().parse(template):
        yield Part(text)
        if name:
            value = values.get(name, build_field_part(name))
            yield from to_phrase(
                value if isinstance(value, Part | tuple) else format(value, spec or "")
            )
