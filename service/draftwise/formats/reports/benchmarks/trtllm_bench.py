"""Parse the output of `trtllm-bench --report_json`."""

from draftwise.core.values import Method
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    Document,
    MetricScope,
    ParsedReport,
    ServerState,
    SpeculationSetup,
    SpeedMetrics,
    divide_if_positive,
    get_number,
    get_section,
    parse_release,
    resolve_methods,
)

MODES: dict[str, tuple[Method, ...]] = {
    "draft_target": ("external",),
    "drafttarget": ("external",),
    "eagle": ("eagle3", "eagle"),
    "sa": ("suffix", "ngram"),
}


def parse_json(report: Document) -> ParsedReport | None:
    if "request_info" not in report or "performance" not in report:
        return None
    speed = SpeedMetrics(
        tpot_ms=get_number(report, "streaming_metrics", "avg_tpot_ms") or None,
        ttft_ms=get_number(report, "streaming_metrics", "avg_ttft_ms") or None,
        output_tokens_per_s=get_number(report, "performance", "system_output_throughput_tok_s")
        or None,
        concurrency=get_number(report, "request_info", "avg_num_concurrent_requests") or None,
        input_tokens=get_number(report, "request_info", "avg_input_length") or None,
        output_tokens=get_number(report, "request_info", "avg_output_length") or None,
        notes=(
            "trtllm-bench's concurrency is the mean over the run, a little under the limit that"
            " was set.",
        ),
    )
    stats, requests = (
        get_section(report, "decoding_stats"),
        get_number(report, "request_info", "num_requests"),
    )
    acceptance = _read_acceptance(stats, requests or 0, speed.output_tokens or 0)
    setup = (
        SpeculationSetup(True, resolve_methods(stats.get("mode"), MODES))
        if acceptance
        else SpeculationSetup()
    )
    gpus = get_number(report, "world_info", "tp_size")
    return ParsedReport(
        "trtllm_bench_json",
        speed,
        acceptance,
        setup,
        completed=requests,
        engine="trtllm",
        tp_size=gpus,
        server=ServerState(parse_release(get_section(report, "engine").get("version"))),
    )


def _read_acceptance(
    stats: Document, requests: float, output_tokens: float
) -> AcceptanceMetrics | None:
    def get_average(name: str) -> float | None:
        return get_number(stats, f"{name}_percentiles", "average")

    length = get_average("acceptance_length") or get_average("acceptance")
    if not length:
        return None
    note = "trtllm-bench's AL is a mean over requests, which is above the mean over steps"
    steps_per_request = output_tokens / length
    if (accepted := get_average("num_accepted_draft_tokens")) and accepted < output_tokens:
        steps_per_request = output_tokens - accepted
        note += f" ({output_tokens / steps_per_request:.3f})"
    drafts_per_step = divide_if_positive(length - 1, get_average("draft_acceptance_rate"))
    return AcceptanceMetrics(
        MetricScope.RUN,
        length,
        requests * steps_per_request or None,
        drafts_per_step=drafts_per_step,
        notes=(note + ".",),
    )
