"""Parse vLLM's server log: the startup configuration, and the statistics of every ten seconds."""

import re
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from draftwise.core.values import Method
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
    parse_release,
    resolve_methods,
)
from draftwise.formats.reports.servers.intervals import (
    Interval,
    compute_peak_load_state,
    compute_steady_speed,
)
from draftwise.formats.reports.servers.logged_settings import read_vllm_settings
from draftwise.formats.reports.text import (
    find_launch_argument,
    iter_lines_containing,
    iter_periodic_lines,
)
from draftwise.formats.reports.vllm_counts import build_acceptance

METHODS: dict[str, tuple[Method, ...]] = {
    "draft_model": ("external",),
    "eagle": ("eagle",),
    "ngram_gpu": ("ngram",),
    "suffix": ("suffix",),
}
START_MARKERS = ("LLM engine (v", "rejection_sample_method", "KV cache memory:", "KV cache size:")
INTERVAL_MARKERS = ("Avg generation", "SpecDecoding metrics")
DEFAULT_INTERVAL_S = 10.0

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_ENGINE = re.compile(
    rf"(?:Engine (\d{{1,6}}): )?Avg prompt throughput: {_NUMBER} tokens/s, "
    rf"Avg generation throughput: ({_NUMBER}) tokens/s, Running: (\d{{1,9}}) reqs"
)
_WAITING = re.compile(r"(?:Waiting|Pending): (\d{1,9}) reqs")
_USAGE = re.compile(rf"KV cache usage: ({_NUMBER})%")
_POOL_GIB = re.compile(rf"Available KV cache memory: ({_NUMBER}) GiB")
_POOL_TOKENS = re.compile(r"KV cache size: (\d[\d,]{0,15}) tokens")
_REQUEST = re.compile(r'"POST /v1/(?:chat/)?completions HTTP/[\d.]{1,3}" 200')
_FIELD = re.compile(
    rf"(Mean acceptance length|Drafted throughput|Accepted|Drafted|Verified): ({_NUMBER})[, ]"
)
_RATES = re.compile(
    r"Per-position acceptance rate: ([01]\.\d{3}(?:, [01]\.\d{3}){0,255}+)(?!,? ?\d|,? ?$(?<=[, ]))"
)
_OVERALL_RATE = re.compile(rf"Draft acceptance rate: (?:{_NUMBER}|nan)%")


class _SpecDecodeLine(NamedTuple):
    steps: float
    accepted: float
    drafted: float
    verified: float
    rates: tuple[float, ...]
    seconds: float | None
    tokens_per_s: float | None
    """From the preceding throughput line."""


def parse_log(text: str) -> list[ParsedReport]:
    setup = _read_setup(text)
    intervals, lines = _parse_periodic_lines(text)
    server = _read_server_state(text, intervals)
    if not lines and not intervals and (setup, server) == (SpeculationSetup(), ServerState()):
        return []
    if lines:
        positions = {len(line.rates) for line in lines}
        if len(positions | set(setup.draft_lengths)) > 1 or setup.speculative is False:
            raise make_multiple_runs_error("its lines show different draft lengths")
        setup = replace(setup, speculative=True, draft_lengths=tuple(positions))
    acceptance = _aggregate_acceptance(lines, _estimate_decoded_tokens(text, intervals, lines))
    report = ParsedReport(
        "vllm_log", compute_steady_speed(intervals), acceptance, setup, is_rounded=True
    )
    return [replace(report, engine="vllm", tp_size=_read_tp_size(text), server=server)]


def _read_server_state(text: str, intervals: list[Interval]) -> ServerState:
    """Return the version and KV cache size of the last startup in `text`, and the peak load."""
    startup_log = text.rpartition("LLM engine (")[2]
    pools_gib, tokens = _POOL_GIB.findall(startup_log), _POOL_TOKENS.search(startup_log)
    return replace(
        compute_peak_load_state(intervals),
        engine_version=parse_release(startup_log[:40]) if len(startup_log) < len(text) else None,
        settings=read_vllm_settings(text),
        kv_cache_gib=min(map(float, pools_gib), default=0) or None,
        kv_cache_tokens=int(tokens[1].replace(",", "")) or None if tokens else None,
    )


def _read_tp_size(text: str) -> float | None:
    """Return `tensor_parallel_size`, or None if the server has data or pipeline parallelism."""
    line = next(iter_lines_containing("LLM engine (v", text), "")
    other_sizes = {
        find_launch_argument(line, f"{kind}_parallel_size") for kind in ("data", "pipeline")
    }
    size = (
        find_launch_argument(line, "tensor_parallel_size") if other_sizes <= {"1", None} else None
    )
    return parse_number(size, "tensor_parallel_size")


def _read_setup(text: str) -> SpeculationSetup:
    setups = {
        _parse_speculative_config(line)
        for line in iter_lines_containing("LLM engine (v", text)
        if "speculative_config=" in line
    }
    if len(setups) > 1:
        raise make_multiple_runs_error(
            "the server started more than once, with different speculation"
        )
    forced = any(
        find_launch_argument(line, "rejection_sample_method") == "synthetic"
        for line in iter_lines_containing("synthetic", text)
    )
    return replace(setups.pop() if setups else SpeculationSetup(), forced=forced)


def _parse_speculative_config(line: str) -> SpeculationSetup:
    config = line.partition("speculative_config=")[2]
    if config.startswith("None"):
        return SpeculationSetup(speculative=False)
    name, length = (
        find_launch_argument(config, "method") or "",
        parse_number(find_launch_argument(config, "num_spec_tokens"), "num_spec_tokens"),
    )
    methods = resolve_methods("mtp" if name.endswith("_mtp") else name, METHODS)
    return SpeculationSetup(True, methods, (int(length),) if length else ())


def _parse_periodic_lines(text: str) -> tuple[list[Interval], list[_SpecDecodeLine]]:
    """Return the throughput intervals, and the SpecDecoding lines that follow some of them."""
    intervals, lines, tokens_per_s = [], [], None
    for line_number, line in iter_periodic_lines(INTERVAL_MARKERS, text):
        if "SpecDecoding metrics" in line:
            lines.append(_parse_spec_decode_line(line, line_number, tokens_per_s))
        if match := _ENGINE.search(line):
            waiting, usage = _WAITING.search(line), _USAGE.search(line)
            intervals.append(
                Interval(
                    engine=match[1] or "",
                    running=float(match[3]),
                    tokens_per_s=float(match[2]),
                    duration=1,
                    waiting=float(waiting[1]) if waiting else 0,
                    cache_usage=float(usage[1]) / 100 if usage else None,
                )
            )
        tokens_per_s = float(match[2]) if match else None
    return intervals, lines


def _parse_spec_decode_line(
    line: str, line_number: int, tokens_per_s: float | None
) -> _SpecDecodeLine:
    fields = {label: float(value) for label, value in _FIELD.findall(line)}
    rates_match = _RATES.search(line)
    if not (
        rates_match
        and _OVERALL_RATE.search(line)
        and {"Mean acceptance length", "Accepted", "Drafted"} <= set(fields)
    ):
        raise make_truncated_error(f"the SpecDecoding metrics on line {line_number} are incomplete")
    rates = tuple(map(float, rates_match[1].split(",")))
    accepted, drafted = fields["Accepted"], fields["Drafted"]
    seconds = divide_if_positive(drafted, fields.get("Drafted throughput"))
    steps = _infer_step_count(accepted, drafted, fields["Mean acceptance length"], rates)
    return _SpecDecodeLine(
        steps, accepted, drafted, fields.get("Verified", 0), rates, seconds, tokens_per_s
    )


def _infer_step_count(
    accepted: float, drafted: float, length: float, rates: tuple[float, ...]
) -> float:
    """Return the steps of an interval, which the log omits.

    `drafted / D` is exact if every draft was full, which the rounded AL `length` then confirms.
    """
    full_draft_steps = drafted / len(rates)
    if full_draft_steps and abs(1 + accepted / full_draft_steps - length) <= 0.0051:
        return full_draft_steps
    return divide_if_positive(accepted, sum(rates)) or full_draft_steps


def _estimate_decoded_tokens(
    text: str, intervals: list[Interval], lines: list[_SpecDecodeLine]
) -> float | None:
    """Return the tokens generated in all intervals, minus the first of each logged request.

    A SpecDecoding line implies its duration. The server's first interval is longer than the rest.
    One after a pause includes the pause, which its throughput does not.
    """
    durations_s = sorted(line.seconds for line in lines if line.seconds)
    typical_s = [
        duration_s
        for duration_s in durations_s
        if duration_s < 1.1 * min(durations_s[0], DEFAULT_INTERVAL_S)
    ]
    interval_s = median(typical_s) if typical_s else DEFAULT_INTERVAL_S
    generated = interval_s * sum(interval.tokens_per_s for interval in intervals) + sum(
        (line.seconds - interval_s) * line.tokens_per_s
        for line in lines
        if line.tokens_per_s and line.seconds and 1.1 < line.seconds / interval_s < 1.9
    )
    covered_fraction = divide_if_positive(
        sum(line.drafted for line in lines if line.tokens_per_s is not None),
        sum(line.drafted for line in lines),
    )
    requests = len(_REQUEST.findall(text))
    return divide_if_positive(generated - requests, covered_fraction)


def _aggregate_acceptance(
    lines: list[_SpecDecodeLine], decoded_tokens: float | None
) -> AcceptanceMetrics | None:
    """Sum the counters of `lines`, weighting per-position rates by steps."""
    steps = sum(line.steps for line in lines)
    if not steps:
        return None
    accepted = sum(line.accepted for line in lines)
    accepted_by_position = zip(
        *([rate * line.steps for rate in line.rates] for line in lines), strict=True
    )
    return build_acceptance(
        MetricScope.SERVER_LIFE,
        steps=steps,
        accepted=accepted,
        drafted=sum(line.drafted for line in lines),
        verified=sum(line.verified for line in lines),
        per_position=tuple(sum(counts) / steps for counts in accepted_by_position),
        decoded_tokens=decoded_tokens,
        notes=(
            f"Acceptance pools the log's intervals ({len(lines)}) by their steps, warm-up"
            " included.",
        ),
    )
