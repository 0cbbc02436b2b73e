"""Map service and validation errors to form fields."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from draftwise.core.errors import DraftwiseError
from draftwise.web.form.form import Form
from draftwise.web.form.messages import MessageFormatter

# A suggestion replaces a field's whole text, so only these kinds offer suggestions.
_SCALAR_KINDS = ("text", "choice", "number", "count")


class FieldError(NamedTuple):
    message: str
    suggestions: Sequence[str] = ()
    """Valid texts for the field, shown as buttons."""


class FormError(Exception):
    def __init__(self, errors: Mapping[str, FieldError]) -> None:
        """Store `errors` by field name. The name "" is for an error of the whole form."""
        super().__init__(errors)
        self.errors = errors


def convert_service_error(form: Form, error: DraftwiseError) -> FormError:
    """Attach a service `error` to the field of `form` that caused it."""
    formatter = MessageFormatter(form)
    field = formatter.find_field(error.field)
    suggestions = error.suggestions if field and field.kind in _SCALAR_KINDS else ()
    return FormError(
        {field.name if field else "": FieldError(formatter.format_error(error), suggestions)}
    )


def convert_validation_error(form: Form, error: ValidationError) -> FormError:
    """Attach each entry of a pydantic `error` to its field of `form`, at most one per field."""
    formatter, field_errors = MessageFormatter(form), dict[str, FieldError]()
    for details in error.errors(include_input=False):
        field = formatter.find_field(_get_error_path(details))
        field_errors.setdefault(
            field.name if field else "", FieldError(formatter.format_validation_error(details))
        )
    return FormError(field_errors)


def _get_error_path(details: Mapping[str, Any]) -> str:
    """Return the request path of one pydantic error.

    An error of several fields goes to the first field that its message names.
    """
    path = ".".join(str(part) for part in details["loc"] if not str(part).startswith("as "))
    if path.startswith("drafters") and "[key]" in details["loc"]:
        return "drafters.0.acceptance.draft_length"
    if path in ("drafters.0", "drafter"):
        return f"{path}.checkpoint"
    cause = details.get("ctx", {}).get("error")
    if path in ("", "workload", "deployment") and isinstance(cause, DraftwiseError):
        return next((part.key for part in cause.message if part.kind == "field"), path)
    return path
