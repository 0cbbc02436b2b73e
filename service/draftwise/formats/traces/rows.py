"""Convert the rows of a trace, in any format, to request arrivals."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.simulator.traffic import Arrival
from draftwise.core.values import MAX_TOKENS, ResponseWarning
from draftwise.formats.csv_parsing import NULL_CELLS, parse_cell_number
from draftwise.formats.traces.columns import Columns
from draftwise.formats.traces.times import TimeCell, parse_times_s
from draftwise.schema.trace import MAX_TRACE_REQUESTS, MAX_TRACE_S


class TraceRow(NamedTuple):
    location: str
    """Such as `Line 7`."""
    columns: Columns
    cells: Mapping[str, str]
    blocks: Sequence[int] = ()
    start_s: float = 0.0
    """The origin of the row's time."""


@dataclass(frozen=True)
class ParsedTrace:
    requests: Sequence[Arrival]
    """Unsorted, and with an arbitrary time origin."""
    block_tokens: int
    warnings: Sequence[ResponseWarning] = ()


def build_trace(rows: Sequence[TraceRow], block_tokens: int, decimal: str = ".") -> ParsedTrace:
    """Convert `rows` to arrivals.

    Rows without input or output tokens are dropped with a warning.
    """
    served, dropped = [], []
    for row in rows:
        lengths = (
            _parse_token_count(row, row.columns.input, decimal),
            _parse_token_count(row, row.columns.output, decimal),
        )
        if all(lengths):
            check_block_count(len(row.blocks), lengths[0], block_tokens, f"{row.location}: ")
            served.append((row, lengths))
        else:
            dropped.append(row)
    if not served:
        raise InvalidInputError("It holds no request with both a prompt and an output.")
    kept = [row for row, _ in served]
    requests = [
        Arrival(time_s, *lengths, row.blocks)
        for time_s, (row, lengths) in zip(
            _compute_arrival_times_s(kept, decimal), served, strict=True
        )
    ]
    return ParsedTrace(requests, block_tokens, list(_iter_warnings(kept, dropped)))


def check_request_count(row_count: int, location: str) -> None:
    """Raise an error at `location` if `row_count` exceeds `MAX_TRACE_REQUESTS`."""
    if row_count > MAX_TRACE_REQUESTS:
        raise InvalidInputError(
            f"{location} is past the limit of {MAX_TRACE_REQUESTS:,} requests.",
            remedy="Keep one part of the trace, such as its busiest hour.",
        )


def check_line_count(text: str, row_start: str) -> None:
    """Reject most oversized traces before parsing, by counting lines that match `row_start`."""
    starts = re.finditer(f"^{row_start}", text, re.MULTILINE)
    if first_excess := next(islice(starts, MAX_TRACE_REQUESTS, None), None):
        line = 1 + text.count("\n", 0, first_excess.start())
        check_request_count(MAX_TRACE_REQUESTS + 1, f"Line {line}")


def check_block_count(
    block_count: int, input_tokens: int, block_tokens: int, message_prefix: str = ""
) -> None:
    """Raise if `block_count` blocks of `block_tokens` are more than `input_tokens` can fill."""
    if block_count > ceil(input_tokens / block_tokens):
        raise InvalidInputError(
            f"{message_prefix}A prompt of {input_tokens:,} tokens cannot have "
            f"{block_count:,} blocks of {block_tokens:,}.",
            remedy=build_phrase("Set {trace.block_tokens} to the size of a block."),
        )


def _parse_token_count(row: TraceRow, name: str, decimal: str) -> int:
    """Return the integer in the column `name`, or 0 if it is blank, as for a failed request."""
    cell = row.cells[name]
    if cell.lower() in NULL_CELLS:
        return 0
    tokens = parse_cell_number(cell, decimal)
    if tokens is None or not (0 <= tokens <= MAX_TOKENS and tokens.is_integer()):
        raise InvalidInputError(
            f"{row.location}: {name} is {cell[:40]!r}.",
            remedy=f"Write a whole number of tokens, up to {MAX_TOKENS:,}.",
        )
    return int(tokens)


def _compute_arrival_times_s(rows: Sequence[TraceRow], decimal: str) -> list[float]:
    name = next((row.columns.time for row in rows if row.columns.time), None)
    if name is None:
        return [0.0] * len(rows)
    since_start_s = parse_times_s([_build_time_cell(row, name) for row in rows], decimal)
    times_s = [row.start_s + time_s for row, time_s in zip(rows, since_start_s, strict=True)]
    for row, time_s in zip(rows, times_s, strict=True):
        if abs(time_s - times_s[0]) > MAX_TRACE_S:
            raise InvalidInputError(
                f"{row.location}: {name} is over a year from the first request's.",
                remedy="Correct it, or the unit in its name.",
            )
    return times_s


def _build_time_cell(row: TraceRow, default_name: str) -> TimeCell:
    columns = row.columns
    text = row.cells[columns.time] if columns.time else ""
    if columns.date and len(text.split(":")[0]) <= 2 and ":" in text:
        text = f"{row.cells[columns.date]} {text}"
    return TimeCell(row.location, columns.time or default_name, text, columns.time_unit_s)


def _iter_warnings(
    kept: Sequence[TraceRow], dropped: Sequence[TraceRow]
) -> Iterator[ResponseWarning]:
    if dropped:
        yield ResponseWarning(
            code="trace_rows_left_out",
            message=f"Left out as failed: {len(dropped):,} of the trace's"
            f" {len(kept) + len(dropped):,} requests, which have no prompt or no output. The first"
            f" is at {dropped[0].location.lower()}.",
        )
    if not kept[0].columns.time:
        yield ResponseWarning(
            code="trace_without_times",
            message="The trace has no arrival times, so its requests are one job that arrives at"
            " once. If it does have them, name them arrival_s.",
        )
    models = {row.cells[row.columns.model] for row in kept if row.columns.model}
    if len(models - {""}) > 1:
        yield ResponseWarning(
            code="trace_of_several_models",
            message=f"The trace's requests went to {len(models - {''})} models. All of them are"
            " replayed on this one.",
        )
