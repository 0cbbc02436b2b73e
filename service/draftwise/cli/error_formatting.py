"""Format input errors in terms of the user's flags and files."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from draftwise.api.validation import convert_validation_details
from draftwise.cli.flag_names import get_action_text, get_flag_name
from draftwise.core.errors import DraftwiseError, InvalidInputError
from draftwise.core.message_templates import Part, Phrase, render_phrase

Request = TypeVar("Request", bound=BaseModel)
FieldFormatter = Callable[[str], str]
"""Maps a field path to its flag or file name."""

_MAX_ERRORS_SHOWN = 3


def validate_request(
    request_class: type[Request],
    body: Mapping[str, Any],
    sources: Mapping[str, str],
    format_field: FieldFormatter | None = None,
) -> Request:
    """Validate `body` as `request_class`. Errors name the flag, or the file in `sources`.

    `format_field` overrides both.
    """
    try:
        return request_class.model_validate(body)
    except ValidationError as error:
        raise build_input_error(
            convert_validation_error(request_class, error),
            format_field or partial(get_flag_name, sources=sources),
        ) from error


def convert_validation_error(
    request_class: type[BaseModel], error: ValidationError
) -> Iterable[DraftwiseError]:
    """Convert the first entries of `error` to the errors that the API would return."""
    errors = [
        {**detail, "loc": ("body", *detail["loc"])} for detail in error.errors()[:_MAX_ERRORS_SHOWN]
    ]
    schema = request_class.model_json_schema()
    return convert_validation_details(errors, schema, schema.get("$defs", {}))


def build_input_error(
    errors: Iterable[DraftwiseError], format_field: FieldFormatter
) -> InvalidInputError:
    """Combine `errors` into one, with each field named by `format_field`."""
    return InvalidInputError(" ".join(_format_error(error, format_field) for error in errors))


def format_message(parts: Phrase, format_field: FieldFormatter, error_field: str = "") -> str:
    """Render `parts` with field names from `format_field` and the command line's remedies.

    An `item` part names a sibling of `error_field`.
    """

    def format_part(part: Part) -> str | None:
        if part.kind == "field":
            # Inside a sentence, only NAME is shown.
            return format_field(part.key).removeprefix("--vary ")
        if part.kind == "item":
            return format_field(f"{error_field.rpartition('.')[0]}.{part.key}")
        return get_action_text(part.kind)

    return render_phrase(parts, format_part)


def _format_error(error: DraftwiseError, format_field: FieldFormatter) -> str:
    """Format `error`, prefixed with the name of its input unless it already starts with it."""
    name = format_field(error.field)
    message = format_message(error.message, format_field, error.field)
    first = error.message[0]
    is_named = first.kind == "item" or (first.kind == "field" and format_field(first.key) == name)
    return message if is_named or not name else f"{name}: {message}"
