"""Parse the summary of `evalscope perf`, as printed or as saved in `benchmark_summary.json`."""

import re
from dataclasses import replace
from typing import Any

from draftwise.formats.reports.parsed_report import (
    Document,
    ParsedReport,
    SpeedMetrics,
    get_number,
    make_multiple_runs_error,
)

LABELS = {
    "Avg TPOT (ms)": ("tpot_ms", 1),
    "TPOT (ms)": ("tpot_ms", 1),
    "Average time per output token (s)": ("tpot_ms", 1000),
    "Avg TTFT (ms)": ("ttft_ms", 1),
    "TTFT (ms)": ("ttft_ms", 1),
    "Average time to first token (s)": ("ttft_ms", 1000),
    "Output Throughput (tok/s)": ("output_tokens_per_s", 1),
    "Output token throughput (tok/s)": ("output_tokens_per_s", 1),
    "Concurrency": ("concurrency", 1),
    "Number of concurrency": ("concurrency", 1),
    "Avg Input Tokens": ("input_tokens", 1),
    "Average input tokens per request": ("input_tokens", 1),
    "Avg Output Tokens": ("output_tokens", 1),
    "Average output tokens per request": ("output_tokens", 1),
}
"""The `SpeedMetrics` field and unit scale of each label, in newer and older releases."""
COMPLETED = ("Success Requests", "Succeed requests")

_ROW = re.compile(
    rf"[|│] *+({'|'.join(map(re.escape, [*LABELS, *COMPLETED]))}) *+[|│] *+([\d.]++) *+[|│] *+$",
    re.MULTILINE,
)


def parse_console(text: str) -> list[ParsedReport]:
    rows = set(_ROW.findall(text))
    if len(dict(rows)) < len(rows):
        raise make_multiple_runs_error("it has two different summaries")
    report = parse_json(dict(rows))
    return [replace(report, format="evalscope_console", is_rounded=True)] if report else []


def parse_json(summary: Document) -> ParsedReport | None:
    completed = [get_number(summary, label) for label in COMPLETED if label in summary]
    if not completed:
        return None
    fields: dict[str, Any] = {
        name: round(scale * value, 9)
        for label, (name, scale) in LABELS.items()
        if summary.get(label) != -1 and (value := get_number(summary, label))
    }
    return ParsedReport("evalscope_json", SpeedMetrics(**fields), completed=completed[0])
