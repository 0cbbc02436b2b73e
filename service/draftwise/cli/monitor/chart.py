"""Plot AL over time against the break-even AL, as text."""

from collections.abc import Sequence
from datetime import timedelta
from math import ceil, inf

from draftwise.core.grouping import group_by
from draftwise.core.text_formatting import format_utc_time
from draftwise.schema.history import HistoryPoint

_MAX_COLUMNS = 72
_ROW_COUNT = 7
_MIN_SPAN = 0.6
_HOUR = timedelta(hours=1)


def plot_history(history: Sequence[HistoryPoint]) -> list[str]:
    """Return the lines of the plot of `history`, or none if it has no AL.

    A column of several hours shows the one with the smallest margin over break-even.
    """
    points = [point for point in history if point.acceptance_length]
    if not points:
        return []
    first, last = points[0].observed_at, points[-1].observed_at
    hour_count = (last - first) // _HOUR + 1
    column_hours, column_width = ceil(hour_count / _MAX_COLUMNS), 1 + (hour_count <= 36)
    by_column = group_by(points, lambda point: (point.observed_at - first) // _HOUR // column_hours)
    shown = {column: min(group, key=_compute_margin) for column, group in by_column.items()}
    marks = [
        (column, length, symbol)
        for column, point in shown.items()
        for length, symbol in (
            (point.break_even_acceptance_length, "-"),
            (point.acceptance_length, "*" if _compute_margin(point) >= 0 else "x"),
        )
        if length
    ]
    low = min(length for _, length, _ in marks)
    row_height = max(max(length for _, length, _ in marks) - low, _MIN_SPAN) / (_ROW_COUNT - 1)
    rows = [[" " * column_width] * (max(shown) + 1) for _ in range(_ROW_COUNT)]
    for column, length, symbol in marks:
        rows[round((length - low) / row_height)][column] = symbol * column_width
    return [
        *(
            f"{low + index * row_height:5.2f} |{''.join(rows[index])}".rstrip()
            for index in reversed(range(_ROW_COUNT))
        ),
        f"       {first:%Y-%m-%d %H:%M} to {format_utc_time(last)}",
        "       * AL   - break-even   x AL below break-even",
    ]


def _compute_margin(point: HistoryPoint) -> float:
    break_even = point.break_even_acceptance_length
    return (point.acceptance_length or 0) - break_even if break_even else inf
