"""Read TensorRT-LLM's Prometheus metrics. Up to 1.2 it has none for tokens or speculation."""

from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    MetricScope,
    ParsedReport,
    SpeculationSetup,
    SpeedMetrics,
)
from draftwise.formats.reports.servers.scrapes import Exporter, Scrape, list_histogram_series

DRAFTED_AT = "spec_decode_drafted_tokens_total"
ACCEPTED_AT = "spec_decode_accepted_tokens_total"
POSITION_LABEL = "token_position"
LENGTH = "spec_decode_acceptance_length"
REQUESTS = "request_success_total"
PROMPTED = "prompt_tokens_total"
CACHED = "prompt_cached_tokens_total"
GENERATED = "generation_tokens_total"
TPOT = "time_per_output_token_seconds"
RUNNING = "num_requests_running"
WAITING = "num_requests_waiting"


def build_report(scrape: Scrape) -> ParsedReport:
    speed = SpeedMetrics(scrape.scope, tpot_ms=scrape.compute_histogram_mean(TPOT, scale=1000))
    acceptance = _read_acceptance(scrape)
    setup = SpeculationSetup(True if acceptance else None)
    return ParsedReport("trtllm_metrics", speed, acceptance, setup, engine="trtllm")


def _read_acceptance(scrape: Scrape) -> AcceptanceMetrics | None:
    """Read the per-position counters, where position 0 counts the steps, or else the gauge."""
    drafted = scrape.sum_counter_by_label(DRAFTED_AT, POSITION_LABEL)
    accepted = scrape.sum_counter_by_label(ACCEPTED_AT, POSITION_LABEL)
    if steps := drafted.get("0"):
        # The series of a position is created by its first accepted token.
        rates = tuple(accepted.get(str(index), 0) / steps for index in range(len(drafted)))
        return AcceptanceMetrics(
            scrape.scope,
            1 + sum(rates),
            steps,
            rates,
            drafts_per_step=sum(drafted.values()) / steps,
            may_skip_misses=True,
            decoded_tokens=(scrape.sum_counter(GENERATED) or 0)
            - (scrape.sum_counter(REQUESTS) or 0),
        )
    length = scrape.average_gauge(LENGTH)
    return AcceptanceMetrics(MetricScope.INTERVALS, length) if length else None


EXPORTER = Exporter(
    "trtllm_",
    counters=frozenset(
        {DRAFTED_AT, ACCEPTED_AT, REQUESTS, GENERATED} | list_histogram_series(TPOT)
    ),
    gauges=frozenset({LENGTH}),
    build_report=build_report,
    creates_series_on_use=True,
)
