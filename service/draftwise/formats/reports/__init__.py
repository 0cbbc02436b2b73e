"""Parse benchmark results, server logs and metrics scrapes into a `Measurement`.

No result or error quotes a report, because a report can contain API keys.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import Part, build_phrase
from draftwise.core.values import Method
from draftwise.formats.reports.benchmarks import (
    aiperf,
    bench_console,
    evalscope,
    guidellm,
    llmperf,
    sglang_bench,
    specdec_bench,
    trtllm_bench,
    trtllm_console,
    vllm_bench,
    vllm_latency,
    vllm_throughput,
)
from draftwise.formats.reports.merge import check_reports_consistent, merge_reports
from draftwise.formats.reports.parsed_report import (
    Document,
    MetricScope,
    ParsedReport,
    make_multiple_runs_error,
)
from draftwise.formats.reports.random_prompts import has_random_prompts
from draftwise.formats.reports.run_matching import UNCOUNTED_MISSES_NOTE, ExpectedRun, select_run
from draftwise.formats.reports.servers import (
    scrapes,
    sglang_log,
    sglang_metrics,
    vllm_log,
    vllm_metrics,
)
from draftwise.formats.reports.text import (
    extract_json_documents,
    make_json_error,
    normalize_text,
    unwrap_docker_log,
)
from draftwise.schema.measurement import Measurement

__all__ = ["read_reports"]

JSON_FORMATS: tuple[Callable[[Document], ParsedReport | None], ...] = (
    sglang_bench.parse_json,
    vllm_bench.parse_json,
    trtllm_bench.parse_json,
    specdec_bench.read_acceptance,
    specdec_bench.read_timing,
    specdec_bench.read_configuration,
    guidellm.parse_json,
    aiperf.parse_json,
    evalscope.parse_json,
    llmperf.parse_json,
    vllm_latency.parse_json,
)
"""Each returns None for another format. The first to return a report applies."""
TEXT_FORMATS: tuple[Callable[[str], list[ParsedReport]], ...] = (
    bench_console.parse_console,
    vllm_throughput.parse_console,
    vllm_latency.parse_console,
    trtllm_console.parse_console,
    aiperf.parse_csv,
    evalscope.parse_console,
    vllm_log.parse_log,
    sglang_log.parse_log,
)
"""Each returns the runs that it finds. One text can contain several of these formats."""
EXPORTERS = (vllm_metrics.EXPORTER, sglang_metrics.EXPORTER)

MAX_RUNS = 1000

UNKNOWN_FORMAT_MESSAGE = (
    "Its format is unknown. Send, as UTF-8 text, vLLM's or SGLang's benchmark result, console"
    " table, /metrics scrape or server log, or a report of trtllm-bench, GuideLLM, AIPerf,"
    " LLMPerf, evalscope or specdec_bench."
)
NO_METRICS_MESSAGE = (
    "The reports have no usable metric: no TPOT, throughput or acceptance. Send the benchmark's"
    " result, or a log or scrape from after the server has run under load."
)


def read_reports(
    texts: Sequence[str],
    *,
    method: Method | None,
    draft_length: int | None,
    concurrency: int | None = None,
    output_tokens: float | None = None,
    is_only_run: bool = False,
) -> Measurement:
    """Parse and merge `texts`, which are the reports of one run.

    `method` and `draft_length` are None for a baseline. If only `draft_length` is None, it is read
    from the reports. `concurrency` selects among the runs of a file. It and `output_tokens`
    also convert a batch's latency to a throughput. With `is_only_run`, a text that has both runs of
    a pair is refused, because the other one would be dropped.
    """
    expected = ExpectedRun(method, draft_length, concurrency, output_tokens)
    reports: list[tuple[int, ParsedReport]] = []
    indexed_scrapes: list[tuple[int, scrapes.Scrape]] = []
    for index, text in enumerate(texts):
        with _attribute_errors_to_report(index):
            runs_by_format, text_scrapes = _parse_report_text(text)
            for runs in runs_by_format:
                if is_only_run:
                    _reject_run_pair(runs)
                run = _select_and_validate_run(runs, expected)
                if run.has_random_prompts is None:
                    run = replace(run, has_random_prompts=has_random_prompts(normalize_text(text)))
                reports.append((index, run))
            indexed_scrapes += [(index, scrape) for scrape in text_scrapes]
    if indexed_scrapes:
        with _attribute_errors_to_report(indexed_scrapes[-1][0]):
            delta = scrapes.subtract_scrapes([scrape for _, scrape in indexed_scrapes])
            reports.append(
                (
                    indexed_scrapes[-1][0],
                    _select_and_validate_run([delta.exporter.build_report(delta)], expected),
                )
            )
    check_reports_consistent(reports)
    measurement = merge_reports([report for _, report in reports], expected)
    if measurement.is_empty:
        cause = (
            UNCOUNTED_MISSES_NOTE
            if UNCOUNTED_MISSES_NOTE in measurement.notes
            else NO_METRICS_MESSAGE
        )
        raise InvalidInputError(cause, field="reports.0" if len(texts) == 1 else "reports")
    return measurement


@contextmanager
def _attribute_errors_to_report(index: int) -> Iterator[None]:
    """Set the field of any `InvalidInputError` to `reports.{index}`, and name it in the message."""
    try:
        yield
    except InvalidInputError as error:
        report = Part(f"Report {index}", "item", str(index))
        cause = build_phrase("{report} cannot be used. {cause}", report=report, cause=error.cause)
        raise InvalidInputError(cause, f"reports.{index}", remedy=error.remedy) from None


def _parse_report_text(text: str) -> tuple[list[list[ParsedReport]], list[scrapes.Scrape]]:
    """Return the runs in `text`, grouped by format, and its metrics scrapes."""
    text = normalize_text(text)
    documents, json_error = extract_json_documents(text)
    if (docker_text := unwrap_docker_log(documents)) and not json_error:
        text = docker_text
        documents, json_error = extract_json_documents(text)
    by_format: dict[str, list[ParsedReport]] = {}
    objects = (
        benchmark for document in documents for benchmark in guidellm.split_benchmarks(document)
    )
    for report in filter(None, map(_parse_json_report, objects)):
        by_format.setdefault(report.format, []).append(report)
        if len(by_format[report.format]) > MAX_RUNS:
            raise make_multiple_runs_error(f"over {MAX_RUNS}")
    text_runs = [runs for read in TEXT_FORMATS if (runs := read(text))]
    text_scrapes = [
        scrape for exporter in EXPORTERS if (scrape := scrapes.parse_scrape(text, exporter))
    ]
    if json_error and (by_format or not (text_runs or text_scrapes)):
        raise make_json_error(json_error)
    if not (by_format or text_runs or text_scrapes):
        raise InvalidInputError(
            UNKNOWN_FORMAT_MESSAGE
            if text.strip()
            else "It is empty. Send the text that the engine wrote."
        )
    return [*by_format.values(), *text_runs], text_scrapes


def _parse_json_report(document: Document) -> ParsedReport | None:
    return next(filter(None, (read(document) for read in JSON_FORMATS)), None)


def _reject_run_pair(runs: Sequence[ParsedReport]) -> None:
    """Raise if `runs` has benchmark results both with and without speculation."""
    kinds = {
        bool(run.setup.speculative)
        for run in runs
        if run.speed.scope == MetricScope.RUN
        and (run.speed.tpot_ms or run.speed.output_tokens_per_s)
    }
    if len(kinds) > 1:
        raise InvalidInputError(
            "It holds runs with and without speculation, and only one run was given.",
            remedy="Give it as the report of both runs, or give only the part for one.",
        )


def _select_and_validate_run(runs: Sequence[ParsedReport], expected: ExpectedRun) -> ParsedReport:
    """Select the expected run, and merge it alone so that an invalid value names its report."""
    report = select_run(runs, expected)
    merge_reports([report], expected)
    return report
