"""Parse a JSON trace with one object per request (Mooncake) or per session (AgentX)."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import MAX_TOKENS, ResponseWarning
from draftwise.formats.json_stream import JsonObject, JsonStreamError, iter_json_objects
from draftwise.formats.traces.columns import identify_columns
from draftwise.formats.traces.rows import (
    ParsedTrace,
    TraceRow,
    build_trace,
    check_line_count,
    check_request_count,
)

MAX_SUBAGENT_DEPTH = 8
# A subagent's start time is rounded separately from its requests' times.
_CLOCK_TOLERANCE_S = 1.0


def read_json_trace(text: str, block_tokens: int) -> ParsedTrace:
    check_line_count(text, r"\{")
    rows: list[TraceRow] = []
    id_counter, block_sizes, session_count = count(), set[int](), 0
    for location, document in _iter_documents(text):
        block_sizes.add(_read_block_tokens(document, location, block_tokens))
        if len(block_sizes) > 1:
            raise InvalidInputError(
                f"{location} has blocks of another size than those before it.",
                remedy="Keep the sessions of one block_size.",
            )
        session_count += "hash_id_scope" in document
        # A local id means nothing outside its session.
        local_ids: dict[int, int] | None = {} if document.get("hash_id_scope") == "local" else None
        for row in _iter_rows(document, location):
            rows.append(row if local_ids is None else _remap_local_ids(row, local_ids, id_counter))
            check_request_count(len(rows), row.location)
    log = build_trace(rows, block_sizes.pop())
    return replace(log, warnings=[*log.warnings, *_iter_session_warnings(session_count)])


def _iter_documents(text: str) -> Iterator[tuple[str, JsonObject]]:
    """Yield the location and value of each JSON object in `text`."""
    try:
        for line, document in iter_json_objects(text):
            yield f"Line {line}", document
    except JsonStreamError as error:
        raise InvalidInputError(
            f"Line {error.line} starts an invalid JSON record: {error.cause}.",
            remedy="Complete or remove it.",
        ) from None


def _iter_rows(
    document: JsonObject, location: str, start_s: float = 0.0, depth: int = 0
) -> Iterator[TraceRow]:
    """Yield the row of a request, or recursively those of a session or subagent."""
    if "requests" not in document:
        yield _parse_row(document, location, start_s)
        return
    if not isinstance(document["requests"], list) or depth > MAX_SUBAGENT_DEPTH:
        raise InvalidInputError(
            f"{location}: requests must be a list, nested at most {MAX_SUBAGENT_DEPTH} deep."
        )
    if depth:
        start_s = _compute_subagent_start_s(document, location, start_s)
    for number, request in enumerate(document["requests"], start=1):
        request_location = f"{location}.{number}" if depth else f"{location}, request {number}"
        yield from _iter_rows(
            _require_object(request, request_location), request_location, start_s, depth + 1
        )


def _compute_subagent_start_s(subagent: JsonObject, location: str, parent_start_s: float) -> float:
    """Return the origin of a subagent's times. WEKA restarts the clock, and InferenceX does not."""
    entries = [entry for entry in (subagent, *subagent["requests"]) if isinstance(entry, dict)]
    times: list[Any] = [entry.get("t") for entry in entries]
    if not all(type(time) in (int, float) and abs(time) < 1e12 for time in times):
        raise InvalidInputError(f"{location}: a subagent and each of its requests need a time, t.")
    spawned_s, *request_times_s = times
    is_clock_reset = min(request_times_s, default=0) < max(
        spawned_s - _CLOCK_TOLERANCE_S, spawned_s / 2
    )
    return parent_start_s + float(spawned_s if is_clock_reset else 0.0)


def _parse_row(request: JsonObject, location: str, start_s: float) -> TraceRow:
    columns = identify_columns(tuple(request), location)
    blocks = (request[columns.blocks] if columns.blocks else None) or []
    if not isinstance(blocks, list) or set(map(type, blocks)) - {int}:
        raise InvalidInputError(f"{location}: {columns.blocks} must be a list of whole numbers.")
    names = (columns.input, columns.output, columns.time, columns.date, columns.model)
    cells = {name: "" if request[name] is None else str(request[name]) for name in names if name}
    return TraceRow(location, columns, cells, blocks, start_s)


def _remap_local_ids(
    row: TraceRow, local_ids: dict[int, int], id_counter: Iterator[int]
) -> TraceRow:
    """Replace session-local block ids by unique negative ones, which no global id can equal."""
    local_ids.update((block, ~next(id_counter)) for block in row.blocks if block not in local_ids)
    return row._replace(blocks=[local_ids[block] for block in row.blocks])


def _read_block_tokens(document: JsonObject, location: str, default: int) -> int:
    size = document.get("block_size", default)
    if type(size) is not int or not 1 <= size <= MAX_TOKENS:
        raise InvalidInputError(f"{location}: block_size must be a whole number of tokens.")
    return size


def _require_object(value: object, location: str) -> JsonObject:
    if not isinstance(value, dict):
        raise InvalidInputError(f"{location} is not a JSON object.", remedy="Remove it.")
    return value


def _iter_session_warnings(session_count: int) -> Iterator[ResponseWarning]:
    if not session_count:
        return
    overlap_note = (
        f" The {session_count:,} sessions start together, and the load falls as they end."
    )
    yield ResponseWarning(
        code="trace_of_sessions",
        message="Each request arrives at its recorded time. A real agent waits for one answer"
        " before it asks again, so a slow replica would see less load."
        + (overlap_note if session_count > 1 else ""),
    )
