"""Convert every error to an `application/problem+json` response."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from json import JSONDecodeError
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from draftwise.api.remedy_templates import format_api_remedy
from draftwise.api.validation import convert_validation_details
from draftwise.core.errors import (
    ConflictError,
    DoesNotFitError,
    DraftwiseError,
    UnknownNameError,
    UnsupportedModelError,
)
from draftwise.core.message_templates import Part, Phrase, render_phrase
from draftwise.core.validation_messages import describe_json_error
from draftwise.schema.problem import FieldError, Problem
from draftwise.store.database import format_driver_error as database_cause
from draftwise.store.failures import DatabaseFailure, classify_database_error
from draftwise.store.upgrade import NewerDatabaseError

MEDIA_TYPE = "application/problem+json"

_PROBLEM_TYPES: dict[type[Exception], str] = {
    UnknownNameError: "unknown-name",
    UnsupportedModelError: "unsupported-model",
    DoesNotFitError: "does-not-fit",
    ConflictError: "conflict",
}
_HTTP_PROBLEM_TYPES = {400: "malformed-body", 404: "not-found", 405: "method-not-allowed"}
_HTTP_DETAILS = {
    400: "The body could not be read. Send JSON in UTF-8, without numbers of thousands of digits.",
    404: "There is no such route. /docs lists them.",
    405: "This route does not take that method. /docs lists them.",
}
_DATABASE_DETAILS: dict[DatabaseFailure, str] = {
    "down": (
        "The database is down or busy. Send the request again shortly; a write is never stored"
        " twice or in part."
    ),
    "read-only": (
        "The service may not write to its database, so nothing was stored. Grant its role SELECT,"
        " INSERT, UPDATE and DELETE on the tables of the primary server, or make the SQLite file"
        " and its directory writable."
    ),
    "full": (
        "The database's disk is full, or its quota is used up, so nothing can be stored. Free some"
        " space, and the service recovers by itself."
    ),
    "gone": (
        "The database's file has been deleted, moved or replaced, so nothing can be stored. Move"
        " it back, or restore a backup and restart the service."
    ),
}
_RETRY_HEADERS = {"Retry-After": "2"}

_log = logging.getLogger(__name__)


class HttpProblemError(HTTPException):
    """An HTTP error with an explicit problem type."""

    def __init__(self, status: int, kind: str, detail: str) -> None:
        super().__init__(status, detail)
        self.kind = kind


def describe_error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entries for the error `statuses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    descriptions = {
        400: "Not JSON",
        401: "No valid key",
        403: "Not allowed",
        404: "No such entry",
        409: "Conflict",
        413: "Too large",
        422: "Invalid input",
        503: "Unavailable for now",
    }
    return {
        status: {"description": descriptions[status], "content": content} for status in statuses
    }


def build_problem_response(
    status: int,
    kind: str,
    detail: str,
    errors: Sequence[FieldError] = (),
    headers: Mapping[str, str] | None = None,
    *,
    cause: Phrase = (),
    remedy: Phrase = (),
) -> Response:
    """Build a problem response with `status`, whose type is `urn:draftwise:problem:{kind}`."""
    title = kind.replace("-", " ").capitalize()
    body = Problem(
        type=f"urn:draftwise:problem:{kind}",
        title=title,
        status=status,
        detail=detail,
        errors=list(errors),
        cause=cause,
        remedy=remedy,
    )
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def build_database_problem(failure: DatabaseFailure) -> Response:
    """Build the 503 response for a database failure.

    Only `"down"` can recover without an operator, so only it gets `Retry-After`.
    """
    retry = _RETRY_HEADERS if failure == "down" else None
    return build_problem_response(
        503, "database-unavailable", _DATABASE_DETAILS[failure], headers=retry
    )


def _build_validation_error(errors: Iterable[ErrorDetails]) -> RequestValidationError:
    """Wrap pydantic's `errors` as FastAPI does for a request body."""
    return RequestValidationError([{**error, "loc": ("body", *error["loc"])} for error in errors])


@contextmanager
def convert_validation_errors() -> Iterator[None]:
    """Re-raise a pydantic `ValidationError` as FastAPI's `RequestValidationError`."""
    try:
        yield
    except ValidationError as error:
        raise _build_validation_error(
            error.errors(include_url=False, include_input=False)
        ) from None


def register_problem_handlers(app: FastAPI) -> None:
    """Register the handlers that convert exceptions to problem responses."""
    app.exception_handler(DraftwiseError)(_handle_draftwise_error)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(HTTPException)(_handle_http_error)
    app.exception_handler(NewerDatabaseError)(_handle_newer_database)
    app.exception_handler(SQLAlchemyError)(_handle_database_error)
    app.exception_handler(Exception)(_handle_unexpected_error)


async def _handle_draftwise_error(_request: Request, error: DraftwiseError) -> Response:
    is_not_found = isinstance(error, UnknownNameError) and not error.field
    status = 404 if is_not_found else 409 if isinstance(error, ConflictError) else 422
    kind, field_error = _PROBLEM_TYPES.get(type(error), "invalid-input"), _build_field_error(error)
    if error.field:
        return build_problem_response(status, kind, field_error.message, [field_error])
    return build_problem_response(
        status, kind, field_error.message, cause=field_error.cause, remedy=field_error.remedy
    )


def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Report a malformed or invalid body.

    It is synchronous, and so runs in a thread, because the first call builds the OpenAPI document.
    """
    first_error = error.errors()[0]
    if first_error["type"] == "json_invalid":
        decode_error = JSONDecodeError(
            first_error["ctx"]["error"], error.body, first_error["loc"][1]
        )
        return build_problem_response(
            400, "malformed-body", f"The body is not JSON: {describe_json_error(decode_error)}."
        )
    if isinstance(error.body, bytes):
        return build_problem_response(
            400, "malformed-body", "Send the body as JSON, with Content-Type: application/json."
        )
    errors = [
        _build_field_error(field_error)
        for field_error in convert_validation_details(error.errors(), *_get_body_schemas(request))
    ]
    detail = " ".join(
        f"{field_error.field or 'body'}: {field_error.message}" for field_error in errors
    )
    return build_problem_response(422, "invalid-input", detail, errors)


def _get_body_schemas(request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the JSON schema of the route's body, and the definitions that it references."""
    document = request.app.openapi()
    operations = document["paths"].get(request.scope["route"].path_format, {})
    body = operations.get(request.method.lower(), {}).get("requestBody")
    schema = body["content"]["application/json"]["schema"] if body else {}
    return schema, document["components"]["schemas"]


async def _handle_http_error(_request: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, DraftwiseError):  # FastAPI wraps what reading a body raises.
        return await _handle_draftwise_error(_request, error.__cause__)
    status = error.status_code
    if isinstance(error, HttpProblemError):
        return build_problem_response(status, error.kind, error.detail)
    kind = _HTTP_PROBLEM_TYPES.get(status) or HTTPStatus(status).phrase.lower().replace(" ", "-")
    return build_problem_response(
        status, kind, _HTTP_DETAILS.get(status, error.detail), headers=error.headers
    )


async def _handle_newer_database(_request: Request, _error: NewerDatabaseError) -> Response:
    detail = "A newer release has taken over the database. Send this to an upgraded replica."
    return build_problem_response(503, "database-unavailable", detail, headers=_RETRY_HEADERS)


async def _handle_database_error(_request: Request, error: Exception) -> Response:
    if (failure := classify_database_error(error)) is None:
        raise error
    _log.warning("The database request failed: %s", database_cause(error))
    return build_database_problem(failure)


async def _handle_unexpected_error(_request: Request, _error: Exception) -> Response:
    detail = (
        "The service failed on this request. Its log has the cause, under this answer's"
        " X-Request-ID."
    )
    return build_problem_response(500, "internal-error", detail)


def _build_field_error(error: DraftwiseError) -> FieldError:
    return FieldError(
        field=_escape_surrogates(error.field),
        message=_escape_surrogates(render_phrase(error.message, format_api_remedy)),
        suggestions=[_escape_surrogates(suggestion) for suggestion in error.suggestions],
        cause=_escape_phrase(error.cause),
        remedy=_escape_phrase(error.remedy),
    )


def _escape_phrase(parts: Phrase) -> Phrase:
    return tuple(
        Part(_escape_surrogates(part.text), part.kind, _escape_surrogates(part.key))
        for part in parts
    )


def _escape_surrogates(text: str) -> str:
    """Escape the unpaired surrogates in `text`, which JSON allows and UTF-8 does not."""
    return text.encode(errors="backslashreplace").decode()
