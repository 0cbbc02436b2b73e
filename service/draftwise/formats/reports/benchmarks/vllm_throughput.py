"""Parse the output of `vllm bench throughput`, which submits all prompts at once: no latency."""

import re

from draftwise.formats.reports.parsed_report import ParsedReport, SpeedMetrics, divide_if_positive

_NUMBER = r"(\d{1,15}\.\d{1,15})"
_RESULT = re.compile(
    rf"Throughput: {_NUMBER} requests/s, {_NUMBER} total tokens/s, {_NUMBER} output tokens/s"
)


def parse_console(text: str) -> list[ParsedReport]:
    return [_build_report(*map(float, rates)) for rates in _RESULT.findall(text)]


def _build_report(
    requests_per_s: float, tokens_per_s: float, output_tokens_per_s: float
) -> ParsedReport:
    speed = SpeedMetrics(
        output_tokens_per_s=output_tokens_per_s,
        input_tokens=divide_if_positive(tokens_per_s - output_tokens_per_s, requests_per_s),
        output_tokens=divide_if_positive(output_tokens_per_s, requests_per_s),
    )
    return ParsedReport("vllm_throughput_console", speed, is_rounded=True, engine="vllm")
