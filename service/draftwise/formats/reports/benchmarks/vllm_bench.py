"""Parse the output of `vllm bench serve --save-result` and of forks of `benchmark_serving.py`."""

from draftwise.formats.reports.benchmarks import serving_bench
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    Document,
    MetricScope,
    ParsedReport,
    SpeculationSetup,
    divide_if_positive,
    get_number,
    parse_number,
)
from draftwise.formats.reports.vllm_counts import build_acceptance


def parse_json(result: Document) -> ParsedReport | None:
    if not serving_bench.is_result(result):
        return None
    rates = result.get("spec_decode_per_position_acceptance_rates")
    per_position = (
        tuple(parse_number(rate, "per-position rate") or 0.0 for rate in rates)
        if isinstance(rates, list)
        else ()
    )
    acceptance = _read_acceptance(result, per_position)
    # The speculation keys come from a scrape that can fail, so their absence proves nothing.
    setup = (
        SpeculationSetup(True, draft_lengths=(len(per_position),) if per_position else ())
        if acceptance
        else SpeculationSetup()
    )
    speed = serving_bench.read_speed(result)
    return ParsedReport(
        "vllm_bench_json",
        speed,
        acceptance,
        setup,
        completed=get_number(result, "completed"),
        has_random_prompts=serving_bench.detect_random_prompts(result),
        engine=serving_bench.detect_engine(result),
    )


def _read_acceptance(result: Document, per_position: tuple[float, ...]) -> AcceptanceMetrics | None:
    steps, accepted = (
        get_number(result, "spec_decode_num_drafts"),
        get_number(result, "spec_decode_accepted_tokens"),
    )
    decoded = serving_bench.count_decoded_tokens(result)
    if steps and accepted is not None:
        return build_acceptance(
            MetricScope.RUN,
            steps=steps,
            accepted=accepted,
            drafted=get_number(result, "spec_decode_draft_tokens"),
            verified=get_number(result, "spec_decode_verified_tokens"),
            per_position=per_position,
            decoded_tokens=decoded,
        )
    length = get_number(result, "spec_decode_acceptance_length") or (
        1 + sum(per_position) if per_position else None
    )
    if not length:
        return None
    return AcceptanceMetrics(
        MetricScope.RUN,
        length,
        steps or divide_if_positive(decoded, length),
        per_position,
        may_skip_misses=True,
    )
