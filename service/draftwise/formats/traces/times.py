"""Parse arrival times, given as numbers, dates or times of day, into seconds."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from math import isfinite
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.formats.csv_parsing import parse_cell_number

DAY_S = 86_400
MAX_RESOLUTION_S = 1.0
_SCIENTIFIC_NOTATION = re.compile(r"\d(?:[.,](\d+))?e\+?(\d{1,2})", re.ASCII | re.IGNORECASE)
# From 2001 to 2096. In another unit, a Unix time is a thousand times larger.
_UNIX_TIMES_S = 1e9, 4e9
_CLOCK = r"(\d{1,2}):([0-5]\d):([0-5]\d(?:[.,]\d{1,9})?)(?: ?([ap])m)?"
_TIME_OF_DAY = re.compile(_CLOCK, re.ASCII | re.IGNORECASE)
_LOCAL_DATE = re.compile(
    r"(\d{1,4})([-./])(\d{1,2})\2(\d{1,4}),? (" + _CLOCK + ")", re.ASCII | re.IGNORECASE
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", re.ASCII)


class TimeCell(NamedTuple):
    location: str
    name: str
    text: str
    unit_s: float | None


def parse_times_s(cells: Sequence[TimeCell], decimal: str) -> list[float]:
    """Return each cell's time from an arbitrary origin. All must have the first cell's format."""
    first = cells[0].text
    if _TIME_OF_DAY.fullmatch(first):
        return _parse_times_of_day(cells)
    if _parse_iso_datetime_s(first) is not None:
        return _parse_all(cells, _parse_iso_datetime_s)
    if _LOCAL_DATE.fullmatch(first):
        return _parse_local_datetimes(cells)
    numbers = _parse_all(cells, partial(parse_cell_number, decimal=decimal))
    implied_s = cells[0].unit_s or _infer_unix_time_unit_s(cells[0], numbers)
    _reject_rounded_times(cells, numbers, implied_s)
    return [
        number * (cell.unit_s or implied_s) for number, cell in zip(numbers, cells, strict=True)
    ]


def _reject_rounded_times(
    cells: Sequence[TimeCell], numbers: Sequence[float], unit_s: float
) -> None:
    """Raise if scientific notation with a resolution above `MAX_RESOLUTION_S` made times equal.

    A spreadsheet drops trailing zeros, so the finest resolution among `cells` counts.
    """
    matches = [_SCIENTIFIC_NOTATION.fullmatch(cell.text) for cell in cells]
    exponents = [int(match[2]) - len(match[1] or "") for match in matches if match]
    if len(exponents) < len(cells) or len(set(numbers)) == len(numbers) or not any(numbers):
        return
    if (resolution_s := 10.0 ** min(exponents) * unit_s) > MAX_RESOLUTION_S:
        raise InvalidInputError(
            f"{cells[0].location}: {cells[0].name} is {cells[0].text}, which is rounded to"
            f" {resolution_s:,.0f} seconds, so the gaps between requests are lost.",
            remedy="Export the original log again, with all digits in that column.",
        )


def _parse_all(cells: Iterable[TimeCell], parse: Callable[[str], float | None]) -> list[float]:
    """Apply `parse` to each cell, and raise at the first that gives no finite time."""
    times = []
    for cell in cells:
        if (time := parse(cell.text)) is None or not isfinite(time):
            raise InvalidInputError(
                f"{cell.location}: {cell.name} is"
                f" {repr(cell.text[:40]) if cell.text else 'empty'}.",
                remedy="Write every time alike, as a number or as in 2025-01-31 18:15:46.680.",
            )
        times.append(time)
    return times


def _infer_unix_time_unit_s(first: TimeCell, numbers: Sequence[float]) -> float:
    earliest, latest = min(numbers), max(numbers)
    for unit_s in (1.0, 1e-3, 1e-6, 1e-9):
        if _UNIX_TIMES_S[0] <= earliest * unit_s and latest * unit_s <= _UNIX_TIMES_S[1]:
            return unit_s
    raise InvalidInputError(
        f"{first.location}: {first.name} is {first.text}, and its unit is unknown.",
        remedy="Name it arrival_s or arrival_ms.",
    )


def _parse_iso_datetime_s(text: str) -> float | None:
    if _ISO_DATE.match(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _parse_time_of_day_s(text: str) -> float | None:
    if not (match := _TIME_OF_DAY.fullmatch(text)):
        return None
    hours, minutes, seconds, meridiem = match.groups()
    hour = int(hours) % 12 + 12 * (meridiem.lower() == "p") if meridiem else int(hours)
    return 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", "."))


def _parse_times_of_day(cells: Sequence[TimeCell]) -> list[float]:
    """Parse times without dates, and raise if neighbours are over 12 hours apart."""
    times_s = _parse_all(cells, _parse_time_of_day_s)
    for cell, (before_s, now_s) in zip(cells[1:], pairwise(times_s), strict=True):
        if abs(before_s - now_s) > DAY_S / 2:
            raise InvalidInputError(
                f"{cell.location}: {cell.name} is {cell.text}, which may be on another day.",
                remedy="Write the dates too, as in 2025-01-31 18:15:46.680.",
            )
    return times_s


def _parse_local_datetimes(cells: Sequence[TimeCell]) -> list[float]:
    """Parse dates such as 01/02/2025. Raise if the day and month order changes the gaps."""
    candidates, parse_error = [], None
    for day_first in (True, False):
        try:
            candidates.append(
                _parse_all(cells, partial(_parse_local_datetime_s, day_first=day_first))
            )
        except InvalidInputError as error:
            parse_error = (
                error
                if not parse_error or _parse_local_datetime_s(cells[0].text, day_first)
                else parse_error
            )
    if parse_error and not candidates:
        raise parse_error
    first_times_s, last_times_s = candidates[0], candidates[-1]
    for cell, first_s, last_s in zip(cells, first_times_s, last_times_s, strict=True):
        if abs((first_s - first_times_s[0]) - (last_s - last_times_s[0])) > 1:
            raise InvalidInputError(
                f"{cell.location}: {cell.name} is {cell.text}, with the day or the month first.",
                remedy="Write the year first, as in 2025-01-31 18:15:46.680.",
            )
    return first_times_s


def _parse_local_datetime_s(text: str, day_first: bool) -> float | None:
    if not (match := _LOCAL_DATE.fullmatch(text)):
        return None
    first, second, third = int(match[1]), int(match[3]), int(match[4])
    if len(match[1]) == 4:
        year, month, day = first, second, third
    else:
        year = third if len(match[4]) == 4 else 2000 + third
        day, month = (first, second) if day_first or match[2] == "." else (second, first)
    with suppress(ValueError):
        return datetime(year, month, day, tzinfo=UTC).timestamp() + (
            _parse_time_of_day_s(match[5]) or 0
        )
    return None
