"""The exceptions for bad input. Every message gives the cause and the remedy."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

from draftwise.core.message_templates import Part, Phrase, render_phrase, to_phrase
from draftwise.core.name_normalization import matches_query, normalize_name, parse_hub_id


class DraftwiseError(Exception):
    """An error in the input at the dotted path `field`. `suggestions` are valid values for it.

    A `cause` or `remedy` that refers to an input field or to an action is a `Phrase`.
    """

    def __init__(
        self,
        cause: str | Part | Phrase,
        field: str = "",
        *,
        remedy: str | Part | Phrase = "",
        suggestions: Iterable[object] = (),
    ) -> None:
        super().__init__(cause)
        self.cause, self.field, self.remedy = to_phrase(cause), field, to_phrase(remedy)
        self.suggestions = [str(suggestion) for suggestion in suggestions]

    @property
    def message(self) -> Phrase:
        return (*self.cause, Part(" "), *self.remedy) if self.remedy else self.cause

    def __str__(self) -> str:
        return render_phrase(self.message)


class InvalidInputError(DraftwiseError):
    """The input is inconsistent or cannot be parsed."""


class InvalidValueError(DraftwiseError, ValueError):
    """Raised by a validator. Pydantic collects it and supplies the field."""


class UnsupportedModelError(DraftwiseError):
    """The config describes a structure that Draftwise does not model."""


class DoesNotFitError(DraftwiseError):
    """The GPUs cannot hold the weights and one request."""


class UnknownNameError(DraftwiseError):
    """No stored entry has this name."""


class ConflictError(DraftwiseError):
    """The write conflicts with stored data."""


@contextmanager
def prefix_error_field(field: str, *, overwrite: bool = False) -> Iterator[None]:
    """Prefix `field` to the field of a raised `DraftwiseError`, or replace it if `overwrite`.

    A parser knows the invalid key, and only its caller knows the document's path in the request.
    """
    try:
        yield
    except DraftwiseError as error:
        error.field = f"{field}.{error.field}" if error.field and not overwrite else field
        raise


def find_similar_names(name: str, known: Iterable[str], min_similarity: float = 0.6) -> list[str]:
    """Return up to three of `known` that resemble `name`, with or without their organization."""
    known = sorted(known)
    spellings = {entry.lower(): entry for entry in known}
    spellings |= {entry.lower().rpartition("/")[2]: entry for entry in known}
    matches = get_close_matches(name.lower(), spellings, n=6, cutoff=min_similarity)
    return list(dict.fromkeys(spellings[match] for match in matches))[:3]


def suggest_names(name: str, known: Iterable[str]) -> list[str]:
    """Return up to three of `known`: the shortest that contain `name`, then similar ones."""
    known, query = list(known), parse_hub_id(name)
    base_name = query.rstrip("/").rpartition("/")[2]
    containing = sorted(
        (entry for entry in known if normalize_name(base_name) and matches_query(entry, base_name)),
        key=lambda entry: (
            not matches_query(entry, query),
            # "mistral" also occurs in the organization of mistralai/Mixtral.
            not matches_query(entry.rpartition("/")[2], base_name),
            len(entry.rpartition("/")[2]),
            entry,
        ),
    )
    return list(dict.fromkeys([*containing[:3], *find_similar_names(query, known)]))[:3]


def format_suggestions(names: Sequence[str]) -> str:
    """Return a "Did you mean" sentence to append to a message, or "" if `names` is empty."""
    return f" Did you mean {' or '.join(names)}?" if names else ""


def build_unknown_name_error(
    noun: str, name: str, known: Iterable[str], field: str, remedy: Part
) -> UnknownNameError:
    """Build the error for a `name` that is not in `known`, with suggestions."""
    suggestions = suggest_names(name, known)
    cause = f"No {noun} is named {name!r}.{format_suggestions(suggestions)}"
    return UnknownNameError(cause, field, remedy=remedy, suggestions=suggestions)
