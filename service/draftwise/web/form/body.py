"""Convert a form to an API request body."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from draftwise.core.errors import InvalidValueError
from draftwise.web.form.errors import FieldError, FormError, convert_validation_error
from draftwise.web.form.form import Form
from draftwise.web.form.parsing import parse_field

Body = dict[str, Any]
Request = TypeVar("Request", bound=BaseModel)

BodyBuilder = Callable[[Form, Body], Body]


def parse_values(form: Form) -> Body:
    """Parse the explicit inputs of `form`, by field name. Raise `FormError` with every error."""
    values, errors = {}, _find_missing_fields(form)
    for name, text in form.explicit_inputs.items():
        try:
            values[name] = parse_field(text, form.fields[name])
        except InvalidValueError as error:
            suggestions = () if form.fields[name].kind == "prices" else error.suggestions
            errors[name] = FieldError(str(error), suggestions)
    if errors:
        raise FormError(errors)
    return values


def build_body(form: Form, values: Body) -> Body:
    """Build the request body that has each of `values` at the path of its field in `form`."""
    values = dict(values)
    if "base_model" in values and "model" in values:
        values["name"] = values.pop("model")
    if "acceptance_length" in values:
        lengths = {str(values.pop("draft_length")): values["acceptance_length"]}
        values["acceptance_length"] = {"length_by_draft_length": lengths}
    if "command_file" in values:
        values["command_file_text"] = {values.pop("command_file"): values["command_file_text"]}
    body = _unflatten({form.fields[name].path: value for name, value in values.items()})
    return body | {"drafters": list(body["drafters"].values())} if "drafters" in body else body


def validate_request(form: Form, request_type: type[Request], body: Body) -> Request:
    """Validate `body` as a `request_type`, and map any errors to the fields of `form`."""
    try:
        return request_type.model_validate(body)
    except ValidationError as error:
        raise convert_validation_error(form, error) from None


def _find_missing_fields(form: Form) -> dict[str, FieldError]:
    """Return an error for each required field that `form` leaves blank."""
    inputs, errors = form.explicit_inputs, {}
    for name, field in form.visible_fields.items():
        messages = (text for dependent, text in field.required_by.items() if dependent in inputs)
        if name not in inputs and (message := field.missing_error or next(messages, "")):
            errors[name] = FieldError(message)
    return errors


def _unflatten(values_by_path: Body) -> Body:
    """Convert dotted paths to nested dictionaries."""
    body: Body = {}
    for path, value in values_by_path.items():
        *parents, key = path.split(".")
        section = body
        for parent in parents:
            section = section.setdefault(parent, {})
        section[key] = value
    return body
