"""The records of a request log, with their file and line."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.formats.json_stream import JsonStreamError, iter_json_objects

Json = dict[str, Any]


class LogRecord(NamedTuple):
    location: str
    """The file and line, for error messages."""
    fields: Json


def iter_log_records(text: str, name: str, *, is_truncated: bool = False) -> Iterator[LogRecord]:
    """Yield the records in `text`, which is the content of the file `name`.

    With `is_truncated`, `text` is a prefix of the file, and an incomplete last record is dropped.
    """
    try:
        for line, value in iter_json_objects(text):
            yield from _unpack_requests(value, f"{name}, line {line}")
    except JsonStreamError as error:
        if not (is_truncated and error.is_truncated):
            raise InvalidInputError(
                f"{name}, line {error.line}: This is not a valid JSON record ({error.cause})."
                " Correct the record or remove it."
            ) from None


def _unpack_requests(value: Json, location: str) -> Iterator[LogRecord]:
    """Yield each request if `value` is a body of `POST /replay`, and otherwise `value` itself."""
    if not isinstance(value.get("requests"), list):
        yield LogRecord(location, value)
        return
    for number, request in enumerate(value["requests"], start=1):
        if not isinstance(request, dict):
            raise InvalidInputError(
                f"{location}, request {number}: A record must be a JSON object, such as"
                ' {"prompt_token_ids": [...], "output_token_ids": [...]}.'
            )
        yield LogRecord(f"{location}, request {number}", request)
