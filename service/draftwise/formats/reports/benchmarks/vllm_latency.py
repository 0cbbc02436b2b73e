"""Parse the output of `vllm bench latency`, which times one whole batch of random prompts.

The result has neither the batch size nor the lengths. They are read from the command line or the
printed arguments, where the text has those.
"""

import re
from dataclasses import replace

from draftwise.formats.reports.parsed_report import (
    Document,
    ParsedReport,
    SpeedMetrics,
    get_number,
    make_multiple_runs_error,
    parse_number,
)

_DEFAULT_ARGUMENTS = {"batch_size": 8.0, "input_len": 32.0, "output_len": 128.0}
_RESULT = re.compile(r"Avg latency: (\d{1,15}(?:\.\d{1,30})?) seconds")
_COMMAND = re.compile(r"vllm bench latency|benchmark_latency\.py")


def parse_console(text: str) -> list[ParsedReport]:
    latencies = _RESULT.findall(text)
    if not latencies:
        return []
    arguments = {name: _find_argument(text, name) for name in _DEFAULT_ARGUMENTS}
    speed = SpeedMetrics(
        concurrency=arguments["batch_size"],
        input_tokens=arguments["input_len"],
        output_tokens=arguments["output_len"],
    )
    return [
        _build_report(
            "vllm_latency_console", replace(speed, batch_latency_s=parse_number(value, "latency"))
        )
        for value in latencies
    ]


def parse_json(result: Document) -> ParsedReport | None:
    if not result.keys() >= {"avg_latency", "latencies"}:
        return None
    speed = SpeedMetrics(batch_latency_s=get_number(result, "avg_latency"))
    return _build_report("vllm_latency_json", speed)


def convert_batch_latency(
    speed: SpeedMetrics, concurrency: float | None, output_tokens: float | None
) -> SpeedMetrics:
    """Return `speed` with the throughput that its `batch_latency_s` implies, if it has one.

    The request's `concurrency` and `output_tokens` apply where the report has none. The tool's
    defaults apply last, and are not recorded as the load, so that no step time is learned.
    """
    if not speed.batch_latency_s:
        return speed
    concurrency = speed.concurrency or concurrency or _DEFAULT_ARGUMENTS["batch_size"]
    output_tokens = speed.output_tokens or output_tokens or _DEFAULT_ARGUMENTS["output_len"]
    note = (
        "vllm bench latency times a whole batch, prefill included. Its throughput was computed for"
        f" {concurrency:g} requests of {output_tokens:g} output tokens."
    )
    tokens_per_s = concurrency * output_tokens / speed.batch_latency_s
    return replace(speed, output_tokens_per_s=tokens_per_s, notes=(note,))


def _build_report(format_name: str, speed: SpeedMetrics) -> ParsedReport:
    return ParsedReport(format_name, speed, engine="vllm", has_random_prompts=True)


def _find_argument(text: str, name: str) -> float | None:
    """Return the argument `name`, its default if the command omits it, or None if unknown."""
    flag = name.replace("_", "[-_]")
    values = set(re.findall(rf"(?:--{flag}[ =]++|\b{name}=)(\S{{1,40}}?)(?=[\s,)]|$)", text))
    if len(values) > 1:
        raise make_multiple_runs_error(f"it has several values of {name}")
    if values:
        value = values.pop()  # A script can have a variable here.
        return float(value) if value.isascii() and value.isdigit() else None
    return _DEFAULT_ARGUMENTS[name] if _COMMAND.search(text) else None
