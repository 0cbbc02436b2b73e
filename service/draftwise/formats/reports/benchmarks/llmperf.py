"""Parse the `*_summary.json` of LLMPerf's token benchmark."""

from draftwise.formats.reports.parsed_report import (
    Document,
    ParsedReport,
    SpeedMetrics,
    divide_if_positive,
    get_number,
)

_NOTES = (
    "LLMPerf's inter-token latency includes the first token, so TPOT was computed from the"
    " end-to-end latency and TTFT.",
    "LLMPerf counts tokens with Llama 2's tokenizer, so its lengths and times per token are"
    " approximate for other models. A speedup between two of its runs is not affected.",
)


def parse_json(summary: Document) -> ParsedReport | None:
    if "results_num_completed_requests" not in summary:
        return None

    def get_mean(name: str) -> float | None:
        return get_number(summary, f"results_{name}_mean")

    latency_s, ttft_s = get_mean("end_to_end_latency_s"), get_mean("ttft_s")
    output_tokens = get_mean("number_output_tokens")
    tpot_ms = None
    if latency_s and ttft_s and output_tokens:
        tpot_ms = divide_if_positive(1e3 * (latency_s - ttft_s), output_tokens - 1)
    completed = get_number(summary, "results_num_completed_requests")
    limit = get_number(summary, "num_concurrent_requests")
    failed = get_number(summary, "results_number_errors")
    failure_note = f"{failed or 0:.0f} requests failed; the metrics cover those that completed."
    speed = SpeedMetrics(
        tpot_ms=tpot_ms,
        ttft_ms=ttft_s and 1e3 * ttft_s,
        output_tokens_per_s=get_number(summary, "results_mean_output_throughput_token_per_s"),
        concurrency=limit and min(limit, completed or limit),
        input_tokens=get_mean("number_input_tokens"),
        output_tokens=output_tokens,
        notes=(*_NOTES, failure_note) if failed else _NOTES,
    )
    # Its only prompts ask the model to repeat shuffled lines of a sonnet.
    return ParsedReport("llmperf_json", speed, completed=completed, has_random_prompts=True)
