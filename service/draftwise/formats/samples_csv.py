"""Parse kernel timing samples from a CSV with one row per sample and one column per field."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from draftwise.core.errors import InvalidInputError
from draftwise.formats.csv_parsing import (
    NULL_CELLS,
    SUMMARY_ROW_LABELS,
    describe_garbled_unit,
    detect_decimal_mark,
    detect_delimiter,
    is_garbled,
    iter_csv_rows,
    normalize_cell,
    parse_cell_number,
)
from draftwise.schema.samples import AnySample

_FIELDS_BY_KERNEL = {
    get_args(kind.model_fields["kernel"].annotation)[0]: set(kind.model_fields)
    for kind in get_args(AnySample)
}
_MICROSECONDS_PER_UNIT = {
    "latency_ns": 1e-3,
    "latency_us": 1.0,
    "latency_ms": 1e3,
    "latency_s": 1e6,
}
_SETTINGS = ("gpu", "engine")
_COLUMNS = {*_MICROSECONDS_PER_UNIT, *_SETTINGS}.union(*_FIELDS_BY_KERNEL.values())
_TEXT_COLUMNS = ("kernel", "dtype")
_DTYPES = {"bfloat16": "bf16", "float16": "fp16"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class SampleSheet(NamedTuple):
    samples: list[dict[str, Any]]
    lines: list[int]
    """The line number of each sample."""
    settings: dict[str, str]
    """The GPU and the engine, if the sheet has columns for them."""
    ignored: list[str]
    """The titles of unknown columns that have a value in some sample's row."""


class _Row(NamedTuple):
    line: int
    cells: dict[str, str]
    ignored: list[str]


def read_samples_csv(text: str) -> SampleSheet:
    """Parse `text`, skipping rows above the header, empty cells, totals and unknown columns."""
    delimiter = _require_delimiter(text)
    rows = list(_iter_sample_rows(text, delimiter))
    if not rows:
        raise InvalidInputError("It has a header but no samples.")
    decimal = detect_decimal_mark(_iter_numeric_cells(rows), ("m", "n", "k"), delimiter)
    return SampleSheet(
        [_parse_sample(row, decimal) for row in rows],
        [row.line for row in rows],
        _read_settings(rows),
        list(dict.fromkeys(title for row in rows for title in row.ignored)),
    )


def _is_header(cells: Iterable[str]) -> bool:
    names = set(map(normalize_cell, cells))
    return "kernel" in names and len(names & _COLUMNS) > 1


def _require_delimiter(text: str) -> str:
    if delimiter := detect_delimiter(text, _is_header):
        return delimiter
    raise InvalidInputError(
        "It has no header row. Name the columns, as in: kernel,dtype,m,n,k,latency_us."
    )


def _iter_sample_rows(text: str, delimiter: str) -> Iterator[_Row]:
    names: list[str] = []
    ignored_titles: dict[int, str] = {}
    for line, cells in iter_csv_rows(text, delimiter):
        if _is_header(cells):
            names = _parse_header(line, cells)
            ignored_titles = {
                index: title or f"column {index + 1}"
                for index, title in enumerate(cells)
                if names[index] not in _COLUMNS
            }
        elif names and any(cells) and not cells[0].startswith("#"):
            if any(cells[len(names) :]):
                raise InvalidInputError(
                    f"Line {line} has more cells than the header. Quote numbers that hold commas."
                )
            named_cells = zip(names, cells, strict=False)
            row = {
                name: cell
                for name, cell in named_cells
                if name in _COLUMNS and cell.lower() not in NULL_CELLS
            }
            kernel = normalize_cell(row.get("kernel", ""))
            # A lone cell is a heading or a note.
            if kernel in _FIELDS_BY_KERNEL or (len(row) > 1 and kernel not in SUMMARY_ROW_LABELS):
                yield _Row(
                    line,
                    row,
                    [
                        ignored_titles[index]
                        for index in ignored_titles
                        if any(cells[index : index + 1])
                    ],
                )


def _parse_header(line: int, cells: list[str]) -> list[str]:
    """Return the normalized column names, or raise for a missing, repeated or misspelt one."""
    names = list(map(normalize_cell, cells))
    for name, cell in zip(names, cells, strict=True):
        if name.startswith("latency") and is_garbled(cell):
            raise InvalidInputError(f"Line {line} {describe_garbled_unit(cell)}")
    if len(_MICROSECONDS_PER_UNIT.keys() & names) != 1:
        raise InvalidInputError(
            f"Line {line} needs one column of times, named for its unit: latency_us or latency_ms."
        )
    for name, cell in zip(names, cells, strict=True):
        if name in _COLUMNS and names.count(name) > 1:
            raise InvalidInputError(f"Line {line} has two columns named {name}. Remove one.")
        # A misspelt column with a default, such as query_tokens, would otherwise go unnoticed.
        if name not in _COLUMNS and (
            close_matches := get_close_matches(name, sorted(_COLUMNS - set(names)), 1, 0.85)
        ):
            raise InvalidInputError(
                f"Line {line} has a column {cell!r}. Rename it to {close_matches[0]}, or remove it."
            )
    return names


def _iter_numeric_cells(rows: list[_Row]) -> Iterator[tuple[int, str, str]]:
    text_columns = (*_TEXT_COLUMNS, *_SETTINGS, "gated")
    return (
        (row.line, name, cell.lower())
        for row in rows
        for name, cell in row.cells.items()
        if name not in text_columns
    )


def _parse_sample(row: _Row, decimal: str) -> dict[str, Any]:
    kernel = normalize_cell(row.cells.get("kernel", ""))
    if kernel not in _FIELDS_BY_KERNEL:
        cell_text = row.cells.get("kernel", "")
        raise InvalidInputError(
            f"Line {row.line}: kernel is {cell_text!r}. Use one of {', '.join(_FIELDS_BY_KERNEL)}."
        )
    sample: dict[str, Any] = {}
    # Skip other kernels' columns: in a mixed sheet, values are often filled down into them.
    for name, cell in row.cells.items():
        if name in _MICROSECONDS_PER_UNIT:
            sample["latency_us"] = float(
                f"{_parse_numeric_cell(row, name, decimal) * _MICROSECONDS_PER_UNIT[name]:.12g}"
            )
        elif name in _FIELDS_BY_KERNEL[kernel]:
            sample[name] = (
                _parse_field(row, name, decimal)
                if name != "gated"
                else _BOOLEANS.get(cell.lower(), cell)
            )
    return sample


def _parse_field(row: _Row, name: str, decimal: str) -> str | float:
    if name in _TEXT_COLUMNS:
        return _DTYPES.get(normalized := normalize_cell(row.cells[name]), normalized)
    number = _parse_numeric_cell(row, name, decimal)
    return int(number) if number.is_integer() else number


def _parse_numeric_cell(row: _Row, name: str, decimal: str) -> float:
    if (number := parse_cell_number(row.cells[name], decimal)) is None:
        raise InvalidInputError(
            f"Line {row.line}: {name} is {row.cells[name][:40]!r}. Write a plain number, such as"
            f" 12{decimal}5."
        )
    return number


def _read_settings(rows: list[_Row]) -> dict[str, str]:
    """Return the GPU and engine, each of which must be the same in all `rows`."""
    settings: dict[str, str] = {}
    for name in _SETTINGS:
        values = {row.cells[name].lower() for row in rows if name in row.cells}
        if len(values) > 1:
            raise InvalidInputError(
                f"Its {name} column holds {' and '.join(sorted(values)[:3])}. Split it into a file"
                " for each."
            )
        if values:
            settings[name] = values.pop()
    return settings
