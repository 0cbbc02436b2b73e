"""Parse the console output of `trtllm-bench`, by way of its JSON report's keys."""

import re
from collections import defaultdict
from dataclasses import replace

from draftwise.formats.reports.benchmarks import trtllm_bench
from draftwise.formats.reports.parsed_report import ParsedReport, make_multiple_runs_error

TITLE = "= PERFORMANCE OVERVIEW"
KEYS = {
    "TensorRT-LLM Version": ("engine", "version"),
    "TensorRT LLM Version": ("engine", "version"),
    "TP Size": ("world_info", "tp_size"),
    "Number of requests": ("request_info", "num_requests"),
    "Number of concurrent requests": ("request_info", "avg_num_concurrent_requests"),
    "Average Input Length (tokens)": ("request_info", "avg_input_length"),
    "Average Output Length (tokens)": ("request_info", "avg_output_length"),
    "Total Output Throughput (tokens/sec)": ("performance", "system_output_throughput_tok_s"),
    # Its name in older releases. "Total Token Throughput" counts prompts too.
    "Token Throughput (tokens/sec)": ("performance", "system_output_throughput_tok_s"),
    "Average time-to-first-token [TTFT] (ms)": ("streaming_metrics", "avg_ttft_ms"),
    "Average time-per-output-token [TPOT] (ms)": ("streaming_metrics", "avg_tpot_ms"),
    "[AL] AVERAGE": ("decoding_stats", "acceptance_length_percentiles"),
    "[ADT] AVERAGE": ("decoding_stats", "num_accepted_draft_tokens_percentiles"),
}
_ROW = re.compile(rf"(?<![a-z] )({'|'.join(map(re.escape, KEYS))}):[ \t]++(\S++)[ \t]*+\n")
_MODE = re.compile(r"= DECODING STATISTICS \((?:\w{1,40}\.)?(\w{1,40})\)")


def parse_console(text: str) -> list[ParsedReport]:
    if TITLE not in text:
        return []
    rows = set(_ROW.findall(text))
    if len(dict(rows)) < len(rows):
        raise make_multiple_runs_error("it has two different overviews")
    report: dict[str, dict[str, object]] = defaultdict(dict, request_info={}, performance={})
    for label, value in rows:
        section_name, key = KEYS[label]
        report[section_name][key] = (
            {"average": value} if section_name == "decoding_stats" else value
        )
    if mode := _MODE.search(text):
        report["decoding_stats"]["mode"] = mode[1]
    parsed = trtllm_bench.parse_json(report)
    return [replace(parsed, format="trtllm_bench_console", is_rounded=True)] if parsed else []
