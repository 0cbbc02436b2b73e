"""Parse SGLang's server log: `server_args` and the periodic `Decode batch` lines."""

import re
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from draftwise.core.values import MAX_DRAFT_LENGTH
from draftwise.formats.reports import sglang_args
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    MetricScope,
    ParsedReport,
    ServerState,
    SpeculationSetup,
    divide_if_positive,
    make_multiple_runs_error,
    make_truncated_error,
    parse_number,
)
from draftwise.formats.reports.servers.intervals import (
    Interval,
    compute_peak_load_state,
    compute_steady_speed,
)
from draftwise.formats.reports.servers.logged_settings import read_sglang_settings
from draftwise.formats.reports.text import (
    find_launch_argument,
    iter_lines_containing,
    iter_periodic_lines,
)

START_MARKERS = ("server_args=", "Cache is allocated")
INTERVAL_MARKERS = ("Decode batch",)
DEFAULT_LOG_INTERVAL = 40
MAX_LINES_TO_INFER_D = 50

_FIELD = re.compile(
    r"(#running-req|(?<!block )accept len|accept rate|#queue-req|gen throughput \(token/s\)):"
    r" (\d{1,15}(?:\.\d{1,15})?),"
)
_USAGE = re.compile(r"usage: ([01]\.\d{1,15}),")
_POOL = re.compile(r"KV Cache is allocated\..{0,60}?#tokens: (\d{1,15}), (.{1,80}) GB")
_POOL_PART_GIB = re.compile(r"size: (\d{1,9}\.\d{1,9})")
_DATA_PARALLEL_RANK = re.compile(r"\bDP(\d{1,6})\b")
_DECODE = re.compile(r"Decode batch(?: \[\d{1,15}\])?(?:[,.]|$)")


class _DecodeBatchLine(NamedTuple):
    rank: str
    running: float
    length: float | None
    rate: float | None
    tokens_per_s: float
    waiting: float
    cache_usage: float | None
    """The usage of the fullest pool."""


def parse_log(text: str) -> list[ParsedReport]:
    launches = [
        line
        for line in iter_lines_containing("server_args=", text)
        if "speculative_algorithm" in line
    ]
    lines = [
        _parse_decode_line(line, line_number)
        for line_number, line in iter_periodic_lines(INTERVAL_MARKERS, text)
        if _DECODE.search(line)
    ]
    if not launches and not lines:
        return []
    speculative_lines = [line for line in lines if line.length and line.running]
    log_interval = (
        parse_number(
            find_launch_argument(launches[0], "decode_log_interval"), "decode_log_interval"
        )
        if launches
        else None
    )
    acceptance = _aggregate_acceptance(speculative_lines, log_interval or DEFAULT_LOG_INTERVAL)
    intervals = [
        Interval(
            line.rank,
            line.running,
            line.tokens_per_s,
            _compute_relative_duration(line),
            line.waiting,
            line.cache_usage,
        )
        for line in lines
        if line.tokens_per_s
    ]
    report = ParsedReport(
        "sglang_log", compute_steady_speed(intervals), acceptance, _read_setup(launches, lines)
    )
    return [
        replace(
            report, is_rounded=True, engine="sglang", server=_read_server_state(text, intervals)
        )
    ]


def _read_server_state(text: str, intervals: list[Interval]) -> ServerState:
    """Return the KV cache size of the last startup in `text`, and the peak load.

    Every rank logs the target's pool and then the drafter's. Neither includes recurrent states.
    """
    startup_log = text.rpartition("server_args=")[2]
    pools = list(dict.fromkeys(_POOL.findall(startup_log)))
    state = replace(compute_peak_load_state(intervals), settings=read_sglang_settings(text))
    if not pools or "Mamba Cache" in startup_log:
        return state
    sizes_gib = [float(size) for _, parts in pools for size in _POOL_PART_GIB.findall(parts)]
    return replace(
        state,
        kv_cache_gib=sum(sizes_gib) or None,
        kv_cache_tokens=int(pools[0][0]) or None,
    )


def _parse_decode_line(line: str, line_number: int) -> _DecodeBatchLine:
    fields = {label: float(value) for label, value in _FIELD.findall(line + ",")}
    if "#running-req" not in fields or "gen throughput (token/s)" not in fields:
        raise make_truncated_error(f"the Decode batch metrics on line {line_number} are incomplete")
    rank = _DATA_PARALLEL_RANK.search(line)
    return _DecodeBatchLine(
        rank[1] if rank else "",
        fields["#running-req"],
        fields.get("accept len"),
        fields.get("accept rate"),
        fields["gen throughput (token/s)"],
        fields.get("#queue-req", 0),
        max(map(float, _USAGE.findall(line)), default=None),
    )


def _compute_relative_duration(line: _DecodeBatchLine) -> float:
    """Return the step time: lines are a fixed number of steps apart, so slow ones weigh more."""
    return divide_if_positive(line.running * (line.length or 1), line.tokens_per_s) or 0


def _read_setup(launches: list[str], lines: list[_DecodeBatchLine]) -> SpeculationSetup:
    setups = {
        sglang_args.read_setup(
            {name: find_launch_argument(line, name) for name in sglang_args.ARGUMENT_NAMES}
        )
        for line in launches
    }
    speculative_flags = {line.length is not None for line in lines}
    if len(setups) > 1 or len(speculative_flags) > 1:
        raise make_multiple_runs_error(
            "the server started more than once, with different speculation"
        )
    setup = setups.pop() if setups else SpeculationSetup(draft_lengths=_infer_draft_lengths(lines))
    return replace(setup, speculative=speculative_flags.pop()) if speculative_flags else setup


def _infer_draft_lengths(lines: list[_DecodeBatchLine]) -> tuple[int, ...]:
    """Return each D that is consistent with the accept lengths and rates of `lines`.

    The rate is (AL − 1) / D, or AL / (1 + D) in older versions. Both are rounded to two decimals.
    """
    pairs = [
        (line.length, line.rate)
        for line in lines[:MAX_LINES_TO_INFER_D]
        if line.length and line.rate
    ]
    return tuple(
        draft_length
        for draft_length in range(1, MAX_DRAFT_LENGTH + 1)
        for bonus in (0, 1)
        if pairs
        and all(
            abs((length - 1 + bonus) / (draft_length + bonus) - rate) <= 0.011
            for length, rate in pairs
        )
    )


def _aggregate_acceptance(
    lines: list[_DecodeBatchLine], steps_per_line: float
) -> AcceptanceMetrics | None:
    """Average the AL of `lines`, weighted by their running requests."""
    if not lines:
        return None
    running = [line.running for line in lines]
    note = (
        f"AL pools the log's lines ({len(lines)}) by their running requests, warm-up included, "
        f"at {steps_per_line:.0f} steps a line."
    )
    length = fmean([line.length or 1 for line in lines], running)
    return AcceptanceMetrics(
        MetricScope.SERVER_LIFE, length, steps_per_line * sum(running), notes=(note,)
    )
