"""Parse Prometheus scrapes, and subtract the first of a series from the last."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports.parsed_report import (
    MetricScope,
    ParsedReport,
    divide_if_positive,
    make_multiple_runs_error,
    make_truncated_error,
    parse_number,
)

Series = tuple[str, tuple[tuple[str, str], ...]]

MAX_LINE_CHARACTERS = 2000
"""The parser's time grows with the square of a line's length."""
MAX_SERIES = 20_000
START_TIME = "process_start_time_seconds"

_SAMPLE_START = re.compile(
    r"(?<!\S)(?<!# HELP )(?<!# TYPE )(\w{1,20}+:\w{1,100}+|" + START_TIME + r")(?=[{ \t]|$)"
)
_COMPLETE_LINE_END = re.compile(
    r"(?:[} \t](?:[-+]?\d{1,30}\.\d{1,30}(?:e[-+]\d{2,3})?|\d{13}|NaN|\+Inf)|# EOF|```)$"
)
_MANTISSA = re.compile(r"[ \t][1-9]\.\d++$")
_SCOPE_NOTES = {
    MetricScope.SERVER_LIFE: (
        "One scrape covers all traffic since the server started. Send one from before the run too."
    ),
    MetricScope.BETWEEN_SCRAPES: (
        "Counters are the difference between two scrapes, with any warm-up between them."
    ),
}


@dataclass(frozen=True)
class Exporter:
    """The metrics of one engine. Their names exclude `prefix`."""

    prefix: str
    counters: frozenset[str]
    gauges: frozenset[str]
    build_report: Callable[["Scrape"], ParsedReport]
    creates_series_on_use: bool


@dataclass(frozen=True)
class Scrape:
    exporter: Exporter
    counters: Mapping[Series, float]
    gauges: Mapping[Series, float]
    start_times: Mapping[Series, float]
    scope: MetricScope = MetricScope.SERVER_LIFE

    @property
    def scope_note(self) -> str:
        return _SCOPE_NOTES[self.scope]

    def sum_counter(self, name: str) -> float | None:
        """Return the counter `name` summed over engines and ranks, or None if it is absent."""
        values = [value for (metric, _), value in self.counters.items() if metric == name]
        return sum(values) if values else None

    def sum_counter_by_label(self, name: str, label: str) -> dict[str, float]:
        """Return the sum of the counter `name` for each value of `label`."""
        totals: dict[str, float] = defaultdict(float)
        for (metric, labels), value in self.counters.items():
            if metric == name:
                totals[dict(labels).get(label, "")] += value
        return dict(totals)

    def compute_histogram_mean(self, histogram: str, scale: float = 1) -> float | None:
        return divide_if_positive(
            scale * (self.sum_counter(f"{histogram}_sum") or 0),
            self.sum_counter(f"{histogram}_count"),
        )

    def average_gauge(self, name: str) -> float | None:
        """Return the mean of the gauge `name` over the ranks where it is nonzero."""
        values = [value for (metric, _), value in self.gauges.items() if metric == name and value]
        return divide_if_positive(sum(values), len(values))


def list_histogram_series(*names: str) -> set[str]:
    """Return the `_sum` and `_count` series of each histogram in `names`."""
    return {f"{name}_{part}" for name in names for part in ("sum", "count")}


def parse_scrape(text: str, exporter: Exporter) -> Scrape | None:
    """Return the metrics of `exporter` in `text`, or None if there are none."""
    if exporter.prefix not in text:
        return None
    created = {name.removesuffix("_total") + "_created" for name in exporter.counters} | {
        START_TIME
    }
    samples = _parse_samples(text, exporter.prefix, exporter.counters | exporter.gauges | created)
    counters, gauges, start_times = (
        {series: value for series, value in samples.items() if series[0] in names}
        for names in (exporter.counters, exporter.gauges, created)
    )
    if not counters and not gauges:
        return None
    if _is_last_line_truncated(text):
        raise make_truncated_error("the scrape ends in the middle of a line")
    if len({dict(labels).get("model_name") for _, labels in counters} - {None}) > 1:
        raise make_multiple_runs_error("metrics of more than one model")
    return Scrape(exporter, counters, gauges, start_times)


def _is_last_line_truncated(text: str) -> bool:
    """Return whether the last value looks incomplete, since pasting drops the final newline.

    A total such as 1.28 has lost its exponent.
    """
    line = text.rpartition("\n")[2].rstrip()
    is_total = (
        any(kind in line for kind in ("_total", "_count", "_sum")) and "position=" not in line
    )
    return bool(line) and (
        not _COMPLETE_LINE_END.search(line[-80:]) or (is_total and bool(_MANTISSA.search(line)))
    )


def _parse_samples(text: str, prefix: str, names: frozenset[str]) -> dict[Series, float]:
    samples: dict[Series, float] = {}
    for line_number, line in enumerate(text.split("\n"), start=1):
        if prefix not in line and START_TIME not in line:
            continue
        for start in _SAMPLE_START.finditer(line):
            if (name := start[1].removeprefix(prefix)) in names:
                labels, value = _parse_sample(line[start.start() :], line_number)
                if (name, labels) in samples:
                    raise make_multiple_runs_error(
                        f"line {line_number} repeats a series; send one scrape per report"
                    )
                samples[name, labels] = parse_number(value, name) or 0.0
                break
        if len(samples) > MAX_SERIES:
            raise InvalidInputError(
                f"It holds over {MAX_SERIES} series. Send the scrape of one server."
            )
    return samples


def _parse_sample(line: str, line_number: int) -> tuple[tuple[tuple[str, str], ...], float]:
    from prometheus_client.parser import text_string_to_metric_families

    try:
        if len(line) > MAX_LINE_CHARACTERS:
            raise ValueError
        sample = next(iter(text_string_to_metric_families(line))).samples[0]
    except (ValueError, IndexError, OverflowError):
        raise make_truncated_error(f"line {line_number} is not a Prometheus sample") from None
    return tuple(sorted(sample.labels.items())), sample.value


def subtract_scrapes(scrapes: Sequence[Scrape]) -> Scrape:
    """Return the counter increases from the earliest of `scrapes` to the latest.

    Counters are monotonic, which determines the order. A single scrape is returned unchanged.
    """
    ordered = sorted(scrapes, key=lambda scrape: sum(scrape.counters.values()))
    for before, after in pairwise(ordered):
        _check_same_server(before, after)
    first, last = ordered[0], ordered[-1]
    if len(ordered) == 1:
        return last
    counters = {
        series: value - first.counters.get(series, 0)
        for series, value in last.counters.items()
        if series in first.counters or last.exporter.creates_series_on_use
    }
    if not any(counters.values()):
        raise InvalidInputError(
            "No counter moved between the scrapes. Take one before the run and one after it."
        )
    return replace(last, counters=counters, scope=MetricScope.BETWEEN_SCRAPES)


def _check_same_server(before: Scrape, after: Scrape) -> None:
    restarted = any(
        after.start_times.get(series, time) != time for series, time in before.start_times.items()
    )
    if restarted or any(
        after.counters.get(series, value) < value for series, value in before.counters.items()
    ):
        raise InvalidInputError(
            "The counters were reset between the scrapes: the server restarted, or these are two"
            " servers. Send only the scrape from after the run, or take both again."
        )
    if before.exporter != after.exporter or before.counters.keys() - after.counters.keys():
        raise InvalidInputError(
            "The scrapes hold different series: one is cut off, or they come from different"
            " servers. Send two whole scrapes of one server."
        )
