"""Parse AIPerf's summary, as CSV or JSON. Its inter-token latency is our TPOT."""

import csv
import re
from collections.abc import Mapping

from draftwise.core.errors import InvalidInputError
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    Document,
    MetricScope,
    ParsedReport,
    SpeedMetrics,
    get_number,
    get_section,
    make_multiple_runs_error,
    parse_number,
)
from draftwise.formats.reports.text import strip_log_prefixes
from draftwise.formats.reports.vllm_counts import build_acceptance

METRICS = {
    "inter_token_latency": ("Inter Token Latency", "ms"),
    "time_to_first_token": ("Time to First Token", "ms"),
    "request_latency": ("Request Latency", "ms"),
    "output_token_throughput": ("Output Token Throughput", "tokens/sec"),
    "request_throughput": ("Request Throughput", "requests/sec"),
    "input_sequence_length": ("Input Sequence Length", "tokens"),
    "output_sequence_length": ("Output Sequence Length", "tokens"),
    "request_count": ("Request Count", "requests"),
    "total_spec_decode_steps": ("Total Spec Decode Steps", "count"),
    "total_accepted_draft_tokens": ("Total Accepted Draft Tokens", "tokens"),
    "total_draft_tokens": ("Total Draft Tokens", "tokens"),
}
"""The CSV label and unit of each JSON key."""

_NAMES = {
    (label if unit in ("count", "requests") else f"{label} ({unit})").lower(): name
    for name, (label, unit) in METRICS.items()
}
_HEADER = re.compile(r'\bMetric"?,"?avg\b', re.IGNORECASE)
_ROW = re.compile(
    rf'^"?(?:{"|".join(map(re.escape, _NAMES))})"?,.*+\n', re.IGNORECASE | re.MULTILINE
)


def parse_csv(text: str) -> list[ParsedReport]:
    if not _HEADER.search(text):
        return []
    means: dict[str, float | None] = {}
    rows = _ROW.findall(strip_log_prefixes(text))
    for label, mean, *_ in csv.reader(row[:200] for row in rows):
        name = _NAMES[label.lower().strip('"')]
        if means.setdefault(name, parse_number(mean, name)) != parse_number(mean, name):
            raise make_multiple_runs_error(f'two rows of "{METRICS[name][0]}"')
    return [
        ParsedReport("aiperf_csv", _build_speed(means), _build_acceptance(means), is_rounded=True)
    ]


def parse_json(summary: Document) -> ParsedReport | None:
    if "avg" not in get_section(summary, "output_token_throughput"):
        return None
    for name, (_, unit) in METRICS.items():
        if get_section(summary, name).get("unit", unit) != unit:
            raise InvalidInputError(f'Its "{name}" is not in {unit}. Send its values directly.')
    means = {name: get_number(summary, name, "avg") for name in METRICS}
    return ParsedReport("aiperf_json", _build_speed(means), _build_acceptance(means))


def _build_acceptance(means: Mapping[str, float | None]) -> AcceptanceMetrics | None:
    """Build the acceptance from the run's totals, which AIPerf 0.13 sums from vLLM's responses.

    Its "Acceptance Length" is not used, since it is a mean over requests and not over steps.
    """
    steps, accepted = means.get("total_spec_decode_steps"), means.get("total_accepted_draft_tokens")
    if not steps or accepted is None:
        return None
    requests, output_tokens = means.get("request_count"), means.get("output_sequence_length")
    return build_acceptance(
        MetricScope.RUN,
        steps=steps,
        accepted=accepted,
        drafted=means.get("total_draft_tokens"),
        verified=None,
        per_position=(),
        decoded_tokens=requests * (output_tokens - 1) if requests and output_tokens else None,
    )


def _build_speed(means: Mapping[str, float | None]) -> SpeedMetrics:
    in_flight = (means.get("request_throughput") or 0) * (means.get("request_latency") or 0) / 1e3
    return SpeedMetrics(
        tpot_ms=means.get("inter_token_latency"),
        ttft_ms=means.get("time_to_first_token"),
        output_tokens_per_s=means.get("output_token_throughput"),
        concurrency=in_flight and max(in_flight, 1),
        input_tokens=means.get("input_sequence_length"),
        output_tokens=means.get("output_sequence_length"),
        notes=("AIPerf's concurrency is its request rate times its mean latency.",),
    )
