"""Chart the observed AL over time against the break-even AL."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise
from statistics import median_low

from draftwise.core.text_formatting import format_utc_time
from draftwise.schema.history import HistoryPoint
from draftwise.web.charts.axes import build_linear_axis
from draftwise.web.charts.plot import Pair, Plot
from draftwise.web.formatting import format_method

# A line breaks where the interval between two points is this many times the median one.
GAP_RATIO = 2.5
MAX_SPAN_IN_HOURS = timedelta(days=3)


def build_history_chart(points: Sequence[HistoryPoint]) -> Plot:
    """Plot `points`, which are sorted by time and all have an AL. Time 0 is the last one's."""
    end = points[-1].observed_at
    is_short = end - points[0].observed_at <= MAX_SPAN_IN_HOURS
    unit, suffix = (timedelta(hours=1), " h") if is_short else (timedelta(days=1), " d")
    times = [(point.observed_at - end) / unit for point in points]
    lengths = [point.acceptance_length or 1 for point in points]
    break_even = [point.break_even_acceptance_length for point in points]
    plot = Plot(
        "The observed AL over time, against the AL at which speculation breaks even.",
        build_linear_axis([-1, *times], suffix, min_step=1),
        build_linear_axis([1, *lengths, *filter(None, break_even)], intervals=4, min_step=0.25),
    )
    for values, style in ((break_even, "curve unavailable"), (lengths, "curve lead")):
        for segment in _split_at_gaps(times, values):
            plot.add_line(segment, style)
    for time, length, limit, point in zip(times, lengths, break_even, points, strict=True):
        tooltip = (
            f"{format_utc_time(point.observed_at)}: AL {length:.2f} with"
            f" {format_method(point.method)} at D = {point.draft_length} and concurrency"
            f" {point.concurrency:,}{f', break-even {limit:.2f}' if limit else ''}"
        )
        plot.add_dot((time, length), "ring" if limit and length < limit else "lead", tooltip)
    return plot


def _split_at_gaps(times: Sequence[float], values: Sequence[float | None]) -> list[list[Pair]]:
    """Return the runs of (time, value) pairs that have no missing value and no gap in `times`."""
    intervals = [later - earlier for earlier, later in pairwise(times)]
    max_interval = GAP_RATIO * median_low(intervals or [0])
    segments: list[list[Pair]] = [[]]
    for time, value, interval in zip(times, values, [0, *intervals], strict=True):
        if value is None or interval > max_interval:
            segments.append([])
        if value is not None:
            segments[-1].append((time, value))
    return [segment for segment in segments if segment]
