"""Parse a scrape of SGLang's `/metrics`."""

from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    MetricScope,
    ParsedReport,
    SpeculationSetup,
    SpeedMetrics,
    divide_if_positive,
)
from draftwise.formats.reports.servers.scrapes import Exporter, Scrape, list_histogram_series

STEPS = "spec_verify_calls_total"
GENERATED = "generation_tokens_total"
PROMPTED = "prompt_tokens_total"
REQUESTS = "num_requests_total"
TTFT = "time_to_first_token_seconds"
ITL = "inter_token_latency_seconds"
"""SGLang divides a step's time among its tokens, so the mean of this is TPOT."""
LENGTH = "spec_accept_length"
DEPTH = "spec_num_steps"
VERIFIED_TOKENS = "spec_num_draft_tokens"
RUNNING = "num_running_reqs"
WAITING = "num_queue_reqs"


def build_report(scrape: Scrape) -> ParsedReport:
    requests = scrape.sum_counter(REQUESTS)
    speed = SpeedMetrics(
        scrape.scope,
        tpot_ms=scrape.compute_histogram_mean(ITL, scale=1000),
        ttft_ms=scrape.compute_histogram_mean(TTFT, scale=1000),
        input_tokens=divide_if_positive(scrape.sum_counter(PROMPTED), requests),
        output_tokens=divide_if_positive(scrape.sum_counter(GENERATED), requests),
        notes=(scrape.scope_note,),
    )
    acceptance = _read_acceptance(scrape)
    drafts, depth = (
        round(scrape.average_gauge(VERIFIED_TOKENS) or 1) - 1,
        round(scrape.average_gauge(DEPTH) or 0),
    )
    # A tree's depth is less than its draft count. Block drafters always report one step.
    draft_lengths = tuple(sorted({drafts, depth if depth > 1 else drafts})) if drafts > 0 else ()
    setup = (
        SpeculationSetup(True, draft_lengths=draft_lengths)
        if acceptance or draft_lengths
        else SpeculationSetup()
    )
    return ParsedReport("sglang_metrics", speed, acceptance, setup, engine="sglang")


def _read_acceptance(scrape: Scrape) -> AcceptanceMetrics | None:
    steps = scrape.sum_counter(STEPS)
    if length := divide_if_positive(
        (scrape.sum_counter(GENERATED) or 0) - (scrape.sum_counter(REQUESTS) or 0), steps
    ):
        qualifier = ", less each request's first," if scrape.sum_counter(REQUESTS) else ""
        note = f"AL is generated tokens{qualifier} over verification calls."
        return AcceptanceMetrics(scrape.scope, length, steps, notes=(scrape.scope_note, note))
    if length := scrape.average_gauge(LENGTH):
        note = (
            "AL is SGLang's gauge, averaged over ranks. It covers only the last logging interval."
        )
        return AcceptanceMetrics(MetricScope.INTERVALS, length, notes=(note,))
    return None


EXPORTER = Exporter(
    "sglang:",
    counters=frozenset({STEPS, GENERATED, PROMPTED, REQUESTS} | list_histogram_series(TTFT, ITL)),
    gauges=frozenset({LENGTH, DEPTH, VERIFIED_TOKENS}),
    build_report=build_report,
    creates_series_on_use=True,
)
