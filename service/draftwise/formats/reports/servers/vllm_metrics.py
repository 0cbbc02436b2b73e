"""Parse a scrape of vLLM's `/metrics`."""

from itertools import accumulate

from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    ParsedReport,
    SpeculationSetup,
    SpeedMetrics,
    divide_if_positive,
    make_truncated_error,
)
from draftwise.formats.reports.servers.scrapes import Exporter, Scrape, list_histogram_series
from draftwise.formats.reports.vllm_counts import FULL_DRAFT_FRACTION, build_acceptance

STEPS = "spec_decode_num_drafts_total"
DRAFTED = "spec_decode_num_draft_tokens_total"
ACCEPTED = "spec_decode_num_accepted_tokens_total"
VERIFIED = "spec_decode_num_verified_tokens_total"
ACCEPTED_AT = "spec_decode_num_accepted_tokens_per_pos_total"
VERIFIED_AT = "spec_decode_num_verified_tokens_per_pos_total"
GENERATED = "generation_tokens_total"
TPOT = "request_time_per_output_token_seconds"
TTFT = "time_to_first_token_seconds"
ITL = "inter_token_latency_seconds"
OLD_ITL = "time_per_output_token_seconds"
"""Despite its name, it has one sample a step."""
INPUT = "request_prompt_tokens"
OUTPUT = "request_generation_tokens"
RUNNING = "num_requests_running"
WAITING = "num_requests_waiting"
POSITION_LABEL = "position"


def build_report(scrape: Scrape) -> ParsedReport:
    counts = [scrape.sum_counter(name) for name in (STEPS, DRAFTED, ACCEPTED)]
    accepted_by_position = _get_position_counts(scrape, ACCEPTED_AT)
    if counts == [None] * 3 and not accepted_by_position:
        unfiltered = scrape.sum_counter(GENERATED) is not None and scrape.gauges
        return ParsedReport(
            "vllm_metrics",
            _read_speed(scrape),
            setup=SpeculationSetup(speculative=False if unfiltered else None),
            engine="vllm",
        )
    steps, drafted, accepted = counts
    if steps is None or accepted is None:
        raise make_truncated_error(
            "the scrape lacks vLLM's counter of drafts or of accepted tokens"
        )
    if accepted_by_position and (
        sum(accepted_by_position) < FULL_DRAFT_FRACTION * accepted
        or FULL_DRAFT_FRACTION * (drafted or 0) > steps * len(accepted_by_position)
    ):
        raise make_truncated_error("the scrape's per-position counters do not add up to its totals")
    acceptance = _read_acceptance(scrape, steps, accepted, accepted_by_position) if steps else None
    setup = SpeculationSetup(
        True, draft_lengths=(len(accepted_by_position),) if accepted_by_position else ()
    )
    return ParsedReport("vllm_metrics", _read_speed(scrape), acceptance, setup, engine="vllm")


def _get_position_counts(scrape: Scrape, name: str) -> list[float]:
    totals = scrape.sum_counter_by_label(name, POSITION_LABEL)
    positions = [str(position) for position in range(len(totals))]
    if totals.keys() != set(positions):
        raise make_truncated_error("a position is missing from the scrape's per-position counters")
    return [totals[position] for position in positions]


def _read_acceptance(
    scrape: Scrape, steps: float, accepted: float, accepted_by_position: list[float]
) -> AcceptanceMetrics:
    rates, notes = [count / steps for count in accepted_by_position], [scrape.scope_note]
    verified = _get_position_counts(scrape, VERIFIED_AT)
    if (
        verified
        and len(verified) == len(accepted_by_position)
        and min(verified) < FULL_DRAFT_FRACTION * steps
    ):
        rates = list(
            accumulate(
                (
                    count / verified_count
                    for count, verified_count in zip(accepted_by_position, verified, strict=True)
                    if verified_count
                ),
                min,
            )
        )
        notes.append(
            "Some steps verified fewer than D drafts, so each position's rate is over those that"
            " reached it."
        )
    return build_acceptance(
        scrape.scope,
        steps=steps,
        accepted=accepted,
        drafted=scrape.sum_counter(DRAFTED),
        verified=scrape.sum_counter(VERIFIED),
        per_position=tuple(rates),
        decoded_tokens=_count_decoded_tokens(scrape),
        notes=tuple(notes),
    )


def _count_decoded_tokens(scrape: Scrape) -> float | None:
    generated = scrape.sum_counter(GENERATED)
    return generated - (scrape.sum_counter(f"{TTFT}_count") or 0) if generated else None


def _read_speed(scrape: Scrape) -> SpeedMetrics:
    decode_s = scrape.sum_counter(f"{ITL}_sum") or scrape.sum_counter(f"{OLD_ITL}_sum") or 0
    tpot_ms = scrape.compute_histogram_mean(TPOT, scale=1000) or divide_if_positive(
        1000 * decode_s, _count_decoded_tokens(scrape)
    )
    return SpeedMetrics(
        scrape.scope,
        tpot_ms=tpot_ms,
        ttft_ms=scrape.compute_histogram_mean(TTFT, scale=1000),
        input_tokens=scrape.compute_histogram_mean(INPUT),
        output_tokens=scrape.compute_histogram_mean(OUTPUT),
        notes=(scrape.scope_note,),
    )


EXPORTER = Exporter(
    "vllm:",
    counters=frozenset(
        {STEPS, DRAFTED, ACCEPTED, VERIFIED, ACCEPTED_AT, VERIFIED_AT, GENERATED}
        | list_histogram_series(TPOT, TTFT, ITL, OLD_ITL, INPUT, OUTPUT)
    ),
    gauges=frozenset({RUNNING}),
    build_report=build_report,
    creates_series_on_use=False,
)
