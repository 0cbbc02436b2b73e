"""Parse one line of the JSONL that SGLang's serving benchmark appends to."""

from dataclasses import replace

from draftwise.formats.reports.benchmarks import serving_bench
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    Document,
    MetricScope,
    ParsedReport,
    ServerState,
    divide_if_positive,
    get_number,
    get_section,
    parse_release,
)
from draftwise.formats.reports.sglang_args import read_setup

SGLANG_ONLY_KEYS = ("accept_length", "server_info", "mean_e2e_latency_ms")
CUMULATIVE_AL_NOTE = (
    "SGLang's accept length is cumulative since the server started or last flushed its cache, so it"
    " includes any earlier traffic. Steps are this run's output tokens over it."
)


def parse_json(result: Document) -> ParsedReport | None:
    if not serving_bench.is_result(result) or not any(key in result for key in SGLANG_ONLY_KEYS):
        return None
    arguments = _get_server_arguments(get_section(result, "server_info"))
    setup, acceptance = read_setup(arguments), None
    if length := get_number(result, "accept_length"):
        steps = divide_if_positive(serving_bench.count_decoded_tokens(result), length)
        acceptance = AcceptanceMetrics(
            MetricScope.SERVER_LIFE, length, steps, notes=(CUMULATIVE_AL_NOTE,)
        )
        setup = replace(setup, speculative=True)
    return ParsedReport(
        "sglang_bench_jsonl",
        serving_bench.read_speed(result),
        acceptance,
        setup,
        completed=get_number(result, "completed"),
        has_random_prompts=serving_bench.detect_random_prompts(result),
        engine="sglang" if arguments else serving_bench.detect_engine(result),
        tp_size=get_number(arguments, "tp_size"),
        server=ServerState(parse_release(arguments.get("version"))),
    )


def _get_server_arguments(server_info: Document) -> Document:
    """Return the launch arguments; behind a prefill-decode router, the first decode worker's."""
    workers = server_info.get("decode")
    return (
        workers[0]
        if isinstance(workers, list) and workers and isinstance(workers[0], dict)
        else server_info
    )
