"""Parse GuideLLM's JSON report.

Its inter-token latency is our TPOT. Its time per output token includes the first token.
"""

from draftwise.formats.reports.parsed_report import (
    Document,
    ParsedReport,
    SpeedMetrics,
    get_number,
    get_section,
)


def split_benchmarks(document: Document) -> list[Document]:
    """Return the benchmarks of a GuideLLM report, one per load, or else `[document]`."""
    benchmarks = document.get("benchmarks")
    if not isinstance(benchmarks, list):
        return [document]
    return [benchmark for benchmark in benchmarks if isinstance(benchmark, dict)] or [document]


def parse_json(benchmark: Document) -> ParsedReport | None:
    metrics = get_section(benchmark, "metrics")
    if "inter_token_latency_ms" not in metrics:
        return None

    def get_mean(name: str) -> float | None:
        return get_number(metrics, name, "successful", "mean")

    in_flight = get_mean("request_concurrency")
    speed = SpeedMetrics(
        tpot_ms=get_mean("inter_token_latency_ms"),
        ttft_ms=get_mean("time_to_first_token_ms"),
        output_tokens_per_s=get_mean("output_tokens_per_second"),
        concurrency=in_flight and max(in_flight, 1),
        input_tokens=get_mean("prompt_token_count"),
        output_tokens=get_mean("output_token_count"),
    )
    completed = get_number(metrics, "request_totals", "successful")
    return ParsedReport("guidellm_json", speed, completed=completed, is_sweep_point=True)
