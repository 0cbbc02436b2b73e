"""Parse CSV files as spreadsheets save them: delimiter, cells and localized numbers."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from draftwise.core.errors import InvalidInputError

SUMMARY_ROW_LABELS = ("total", "grand_total", "sum", "average", "mean", "median")
NULL_CELLS = ("", "-", "na", "n/a", "#n/a", "null", "none", "nan")
_HEADER_SEARCH_CHARACTERS = 20_000
_MAX_NUMBER_CHARACTERS = 40
_MAX_LISTED_COLUMNS = 20


def _compile_number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    integer_part = rf"[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+"
    return re.compile(
        rf"[+-]?(?:(?:{integer_part})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?", re.ASCII
    )


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}


def normalize_cell(cell: str) -> str:
    """Convert `cell` to a snake_case name: `Latency (µs)` becomes `latency_us`."""
    return re.sub(r"[\W_]+", "_", cell.casefold().replace("\u03bc", "u")).strip("_")


def is_garbled(name: str) -> bool:
    """Return whether `name` lost a character in encoding, which would turn µs into s."""
    return bool(re.search(r"\ufffd|\?\w", name))


def describe_garbled_unit(name: str) -> str:
    """Return the predicate of an error message about the column `name` with a garbled unit."""
    return (
        f"has a column {name!r}, whose unit cannot be read because the file is not saved as UTF-8."
        " Save it as CSV UTF-8, or write the unit in plain letters, such as us for microseconds."
    )


def describe_ignored_columns(names: Sequence[str]) -> list[str]:
    """Return one warning that lists the ignored columns `names`, or none if there are none."""
    if not names:
        return []
    listed = ", ".join(repr(name[:40]) for name in names[:_MAX_LISTED_COLUMNS])
    more = (
        f" and {len(names) - _MAX_LISTED_COLUMNS} more" if len(names) > _MAX_LISTED_COLUMNS else ""
    )
    return [
        f"These columns are ignored: {listed}{more}. If one should count, give it its name from"
        " the manual and send the file again."
    ]


def iter_csv_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and cells, with whitespace normalized."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [" ".join(cell.split()) for cell in cells]
    except csv.Error as error:
        raise InvalidInputError(f"It is not a CSV: {error}.") from error


def detect_delimiter(text: str, is_header: Callable[[list[str]], bool]) -> str | None:
    """Return the first delimiter for which a row near the start satisfies `is_header`."""
    head = text[:_HEADER_SEARCH_CHARACTERS]
    return next(
        (
            delimiter
            for delimiter in ",;\t|"
            if any(is_header(cells) for _, cells in iter_csv_rows(head, delimiter))
        ),
        None,
    )


def detect_decimal_mark(
    cells: Iterable[tuple[int, str, str]], integer_columns: Container[str], delimiter: str
) -> str:
    """Infer "." or "," from the first unambiguous number in `cells`: (line, column, text).

    Raise `InvalidInputError` if there are only ambiguous ones, such as 1.234 between semicolons.
    """
    ambiguous_cell = None
    for line, name, cell in cells:
        if not (mark := re.search(r"[.,]", cell)):
            continue
        marks = [
            candidate
            for candidate, pattern in _NUMBER_PATTERNS.items()
            if pattern.fullmatch(cell.lower())
        ]
        if len(marks) == 1:
            return marks[0]
        if marks and "e" in cell.lower():
            return mark[0]
        if marks and name in integer_columns and not cell.endswith("000"):
            return "," if mark[0] == "." else "."  # In an integer, the mark groups digits.
        if marks and (mark[0], delimiter) != (".", ","):
            ambiguous_cell = ambiguous_cell or (line, name, cell)
    if ambiguous_cell:
        raise InvalidInputError(
            "Line {}: {} is {}, where the mark could be decimal or for thousands. Save the numbers"
            " without thousands separators, and with two or four decimals.".format(*ambiguous_cell)
        )
    return "."


def parse_cell_number(cell: str, decimal: str) -> float | None:
    """Parse `cell` with the decimal mark `decimal`. Return None if it is not a number."""
    if len(cell) > _MAX_NUMBER_CHARACTERS or not _NUMBER_PATTERNS[decimal].fullmatch(
        cell := cell.lower()
    ):
        return None
    if cell.isdigit():
        return float(cell)
    return float(re.sub(rf"[^\de+\-{decimal}]", "", cell).replace(",", "."))
