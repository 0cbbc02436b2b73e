"""Validate a large body with fail-fast validation, before FastAPI would collect all its errors."""

from contextlib import suppress

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from draftwise.api.problems import convert_validation_errors
from draftwise.schema.fail_fast import SMALL_BODY_BYTES, validate_fail_fast


async def prevalidate_large_body(request: Request) -> None:
    """Reject a body over `SMALL_BODY_BYTES` at its first validation errors.

    As a dependency of every route, it runs between FastAPI's parsing and its validation.
    """
    field = request.scope["route"].body_field
    if field is None or "json" not in request.headers.get("content-type", "").lower():
        return
    if len(await request.body()) > SMALL_BODY_BYTES:
        # FastAPI reports malformed JSON itself.
        with suppress(ValueError):
            await run_in_threadpool(
                _validate_body, field.field_info.annotation, await request.json()
            )


def _validate_body(model_type: type, body: object) -> None:
    with convert_validation_errors():
        validate_fail_fast(model_type, body)
