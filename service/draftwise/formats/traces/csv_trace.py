"""Parse a CSV trace in Azure's, BurstGPT's or a custom format."""

import re
from collections.abc import Iterator
from dataclasses import astuple, replace

from draftwise.core.errors import InvalidInputError
from draftwise.core.values import ResponseWarning
from draftwise.formats.csv_parsing import (
    SUMMARY_ROW_LABELS,
    describe_ignored_columns,
    detect_decimal_mark,
    detect_delimiter,
    iter_csv_rows,
    normalize_cell,
)
from draftwise.formats.traces.columns import (
    PLAIN_HEADER,
    Columns,
    has_length_columns,
    identify_columns,
)
from draftwise.formats.traces.rows import (
    ParsedTrace,
    TraceRow,
    build_trace,
    check_line_count,
    check_request_count,
)

_BLOCK_IDS = re.compile(r"[\[(]?(?:-?\d{1,20}+[ ,;|]*+)*+[\])]?", re.ASCII)


def read_csv_trace(text: str, block_tokens: int) -> ParsedTrace:
    """Parse `text`, skipping rows above the header, empty rows, totals, notes and other columns."""
    check_line_count(text, r"\d")
    delimiter = detect_delimiter(text, has_length_columns)
    if delimiter is None:
        raise InvalidInputError(
            "It is not JSON, and no line near its top names the lengths of prompt and output.",
            remedy=f"Name the columns, as in {PLAIN_HEADER}.",
        )
    rows = list(_iter_rows(text, delimiter))
    if not rows:
        raise InvalidInputError("It has a header but no requests.")
    lengths = rows[0].columns.input, rows[0].columns.output
    numbers = (
        (int(row.location.removeprefix("Line ")), name, row.cells[name])
        for row in rows
        for name in (row.columns.time, *lengths)
        if name
    )
    log = build_trace(rows, block_tokens, detect_decimal_mark(numbers, lengths, delimiter))
    used_columns = astuple(rows[0].columns)
    ignored = describe_ignored_columns(
        [name for name in rows[0].cells if name and name not in used_columns]
    )
    warnings = (
        ResponseWarning(code="trace_columns_ignored", message=message) for message in ignored
    )
    return replace(log, warnings=[*log.warnings, *warnings])


def _iter_rows(text: str, delimiter: str) -> Iterator[TraceRow]:
    lines = iter_csv_rows(text, delimiter)
    header_line, names = next((line, cells) for line, cells in lines if has_length_columns(cells))
    columns = identify_columns(tuple(names), f"Line {header_line}")
    min_cell_count = 1 + max(map(names.index, (columns.input, columns.output)))
    body: list[tuple[int, list[str]]] = []
    for line, cells in lines:
        if cells != names and _is_request_row(cells):
            body.append((line, cells))
            check_request_count(len(body), f"Line {line}")
    for line, cells in body:
        if len(cells) < min_cell_count or any(cells[len(names) :]):
            raise InvalidInputError(
                f"Line {line} has {len(cells)} cells, and the header has {len(names)}.",
                remedy="Complete or remove it, and quote any cell that holds the delimiter.",
            )
        named_cells = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        yield TraceRow(
            f"Line {line}", columns, named_cells, _parse_block_ids(named_cells, columns, line)
        )


def _is_request_row(cells: list[str]) -> bool:
    """Return whether `cells` is a data row, and not a note, heading, row of units or total."""
    filled = [cell for cell in cells if cell]
    if not filled or filled[0][0].isdigit():
        return bool(filled)
    is_note = (
        len(filled) == 1 or filled[0].startswith("# ") or not re.search(r"\d", "".join(filled))
    )
    return not is_note and normalize_cell(filled[0]) not in SUMMARY_ROW_LABELS


def _parse_block_ids(cells: dict[str, str], columns: Columns, line: int) -> list[int]:
    cell = cells[columns.blocks] if columns.blocks else ""
    if not _BLOCK_IDS.fullmatch(cell):
        raise InvalidInputError(
            f"Line {line}: {columns.blocks} is {cell[:40]!r}.",
            remedy="Write whole numbers with spaces between them.",
        )
    return [int(block) for block in re.findall(r"-?\d{1,20}", cell)]
