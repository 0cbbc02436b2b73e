"""Parse the result table of vLLM's and SGLang's serving benchmarks, by way of their JSON keys."""

import re
from dataclasses import replace

from draftwise.formats.reports.benchmarks import sglang_bench, vllm_bench
from draftwise.formats.reports.parsed_report import (
    Document,
    ParsedReport,
    make_multiple_runs_error,
    make_truncated_error,
    parse_number,
)

TITLE = "Serving Benchmark Result"
KEYS = {
    "Successful requests": "completed",
    "Failed requests": "failed",
    "Maximum request concurrency": "max_concurrency",
    "Max request concurrency": "max_concurrency",
    "Concurrency": "concurrency",
    "Total input tokens": "total_input_tokens",
    "Total generated tokens": "total_output_tokens",
    "Output token throughput (tok/s)": "output_throughput",
    "Mean TTFT (ms)": "mean_ttft_ms",
    "Mean TPOT (ms)": "mean_tpot_ms",
    "Mean ITL (ms)": "mean_itl_ms",
    "Mean E2E Latency (ms)": "mean_e2e_latency_ms",
    "Accept length": "accept_length",
    "Acceptance length": "spec_decode_acceptance_length",
    "Drafts": "spec_decode_num_drafts",
    "Draft tokens": "spec_decode_draft_tokens",
    "Accepted tokens": "spec_decode_accepted_tokens",
    "Verified tokens": "spec_decode_verified_tokens",
}
_ROW = re.compile(
    rf"(?<!\S)({'|'.join(map(re.escape, KEYS))}|Position \d{{1,3}}):[ \t]++(not set|\S++)[ \t]*+$",
    re.MULTILINE,
)
_BACKEND = re.compile(r"(?<!\S)Backend:[ \t]++(\S++)")
_CLOSING_RULE = re.compile(r"(?<!=)={10,}+[ \t]*+$", re.MULTILINE)


def parse_console(text: str) -> list[ParsedReport]:
    """Return one report for each table in `text`."""
    results = [
        _parse_table(after_title.partition("\n")[2]) for after_title in text.split(TITLE)[1:]
    ]
    return [report for result in results if (report := _parse_result(result))]


def _parse_table(text: str) -> Document:
    """Convert the table at the start of `text` to the benchmark's saved JSON result."""
    closing = _CLOSING_RULE.search(text)
    if not closing:
        raise make_truncated_error("the benchmark's table lacks its closing line of = signs")
    rows: dict[str, float | None] = {}
    for label, value in _ROW.findall(text, 0, closing.start()):
        parsed = None if value in ("not set", "None") else parse_number(value, label)
        if rows.setdefault(label, parsed) != parsed:
            raise make_multiple_runs_error(f'two rows of "{label}"')
    percents = [rows.get(f"Position {index}") for index in range(len(rows.keys() - KEYS.keys()))]
    if None in percents:
        raise make_truncated_error("a position is missing from the per-position acceptance")
    result = {key: rows[label] for label, key in KEYS.items() if label in rows}
    rates = [(percent or 0) / 100 for percent in percents]
    backend = _BACKEND.search(text, 0, closing.start())
    return {
        "output_throughput": None,
        "backend": backend and backend[1],
        **result,
        "spec_decode_per_position_acceptance_rates": rates,
    }


def _parse_result(result: Document) -> ParsedReport | None:
    if report := sglang_bench.parse_json(result):
        return replace(report, format="sglang_bench_console", is_rounded=True)
    report = vllm_bench.parse_json(result)
    return report and replace(report, format="vllm_bench_console", is_rounded=True)
