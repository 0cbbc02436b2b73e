"""Convert a trace to the simulator's traffic and to a summary workload."""

from collections.abc import Sequence
from itertools import accumulate
from math import inf, isclose
from operator import attrgetter
from statistics import fmean, pstdev
from typing import NamedTuple

from draftwise.advisor.simulate.scrapes import build_scraped_workload
from draftwise.core.errors import InvalidInputError, prefix_error_field
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.simulator.traffic import Arrival, Traffic
from draftwise.core.serving.workload import MAX_CONCURRENCY, Workload
from draftwise.core.values import ResponseWarning
from draftwise.formats.traces import read_trace
from draftwise.formats.traces.rows import ParsedTrace, check_block_count
from draftwise.formats.traces.scrape import is_scrape
from draftwise.schema.trace import BLOCK_TOKENS, Trace

_TEXT_TRAITS = {"domain", "temperature", "repetition", "prefix_cache_hit_rate"}
_FIELDS_FROM_TRACE = {
    "concurrency": "each request's arrival time",
    "burstiness": "each request's arrival time",
    "input_tokens": "the prompt lengths, with a mean of {:,.0f}",
    "input_tokens_sd": "the prompt lengths, with a standard deviation of {:,.0f}",
    "output_tokens": "the output lengths, with a mean of {:,.0f}",
    "output_tokens_sd": "the output lengths, with a standard deviation of {:,.0f}",
}
# A requested value within this fraction of the trace's own is taken to restate it.
_MATCH_TOLERANCE = 0.01
_RATES_PER_S = 1e-6, 1e6


class Demand(NamedTuple):
    workload: Workload
    traffic: Traffic | None = None
    """Without it, requests are drawn from the workload."""
    warnings: Sequence[ResponseWarning] = ()


def build_demand(trace: Trace | None, requested: Workload) -> Demand:
    """Return the workload and traffic of `trace`, which can be a request log or a scrape."""
    if trace is None:
        return Demand(requested)
    if trace.text and is_scrape(trace.text):
        workload, warnings = build_scraped_workload(trace, requested)
        return Demand(workload, None, warnings)
    for field in ("earlier_text", "interval_s"):
        if getattr(trace, field):
            raise InvalidInputError(
                "This is only for a scrape of an engine's metrics.",
                f"trace.{field}",
                remedy="Leave it out.",
            )
    if trace.text:
        with prefix_error_field("trace.text", overwrite=True):
            log = read_trace(trace.text, trace.block_tokens)
    else:
        log = _parse_inline_requests(trace)
    _reject_unused_blocks(trace, log, requested)
    traffic = _build_traffic(log, trace.time_scale, requested)
    _reject_conflicting_fields(requested, traffic.workload)
    return Demand(_apply_prefix_hit_rate(traffic), traffic, log.warnings)


def _reject_unused_blocks(trace: Trace, log: ParsedTrace, requested: Workload) -> None:
    """Raise if `trace.block_tokens` or `requested.shared_prefix_tokens` would have no effect."""
    has_blocks = any(request.prefix_blocks for request in log.requests)
    if trace.block_tokens not in (BLOCK_TOKENS, log.block_tokens if has_blocks else None):
        cause = f"its own block_size, {log.block_tokens:,}" if has_blocks else "no prefix blocks"
        raise InvalidInputError(
            f"The trace has {cause}.", "trace.block_tokens", remedy="Remove it."
        )
    if has_blocks and requested.shared_prefix_tokens:
        raise InvalidInputError(
            "The trace's prefix blocks already say what its requests share.",
            "workload.shared_prefix_tokens",
            remedy="Remove it.",
        )


def _reject_conflicting_fields(requested: Workload, traced: Workload) -> None:
    """Raise if `requested` sets a field that the trace decides to another value than `traced`.

    A field at its default counts as unset, since some clients send every field.
    """
    for name, subject in _FIELDS_FROM_TRACE.items():
        value, traced_value = getattr(requested, name), getattr(traced, name)
        is_default = value == Workload.model_fields[name].default
        if not (is_default or isclose(value, traced_value, rel_tol=_MATCH_TOLERANCE)):
            raise InvalidInputError(
                f"The trace gives {subject.format(traced_value)}, so this would have no effect.",
                f"workload.{name}",
                remedy=build_phrase(
                    "Remove it, or remove {trace} to draw requests from the workload."
                ),
            )


def _select_requests(requests: Sequence[Arrival], total_requests: int | None) -> list[Arrival]:
    """Return the first `total_requests` of `requests` in order of arrival, or all if it is None."""
    if total_requests and total_requests > len(requests):
        raise InvalidInputError(
            f"The trace has only {len(requests):,} requests.",
            "workload.total_requests",
            remedy="Lower it, or remove it.",
        )
    return sorted(requests, key=attrgetter("arrival_s"))[:total_requests]


def _compute_time_scale(
    requests: Sequence[Arrival], time_scale: float, rate_per_s: float | None
) -> float:
    """Return the factor on the gaps of the sorted `requests` that gives the mean `rate_per_s`."""
    if rate_per_s is None:
        return time_scale
    field, span_s = "workload.request_rate_per_s", requests[-1].arrival_s - requests[0].arrival_s
    required_scale = (len(requests) - 1) / span_s / rate_per_s if span_s else inf
    if required_scale == inf:
        raise InvalidInputError(
            "The trace's requests all arrive at once, so it cannot be scaled to a rate.",
            field,
            remedy="Remove it.",
        )
    if time_scale != 1 and not isclose(time_scale, required_scale, rel_tol=_MATCH_TOLERANCE):
        raise InvalidInputError(
            build_phrase("It and {trace.time_scale} give the trace different rates."),
            field,
            remedy="Remove one of them.",
        )
    return required_scale


def _parse_inline_requests(trace: Trace) -> ParsedTrace:
    requests = []
    for index, request in enumerate(trace.requests or ()):
        with prefix_error_field(f"trace.requests.{index}.prefix_blocks"):
            check_block_count(len(request.prefix_blocks), request.input_tokens, trace.block_tokens)
        requests.append(
            Arrival(
                request.arrival_s,
                request.input_tokens,
                request.output_tokens,
                request.prefix_blocks,
            )
        )
    return ParsedTrace(requests, trace.block_tokens)


def _build_traffic(log: ParsedTrace, time_scale: float, requested: Workload) -> Traffic:
    """Build the traffic of `log`, with the rate, count, text and shared prefix of `requested`."""
    requests = _select_requests(log.requests, requested.total_requests)
    time_scale = _compute_time_scale(requests, time_scale, requested.request_rate_per_s)
    arrivals = [
        arrival._replace(arrival_s=(arrival.arrival_s - requests[0].arrival_s) * time_scale)
        for arrival in requests
    ]
    fields = (
        requested.model_dump(include=_TEXT_TRAITS)
        | _compute_load_fields(arrivals)
        | _compute_length_fields(arrivals)
    )
    arrivals, block_tokens = _chain_prefix_blocks(arrivals), log.block_tokens
    if requested.shared_prefix_tokens and not any(arrival.prefix_blocks for arrival in arrivals):
        arrivals = [arrival._replace(prefix_blocks=(0,)) for arrival in arrivals]
        block_tokens = requested.shared_prefix_tokens
    return Traffic(Workload(**fields), range(len(arrivals)), arrivals, block_tokens)


def _chain_prefix_blocks(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Renumber `prefix_blocks`, so that two blocks are equal only if all before them are too."""
    chained_ids: dict[tuple[int, int], int] = {}

    def get_chained_id(parent_id: int, block: int) -> int:
        return chained_ids.setdefault((parent_id, block), len(chained_ids))

    return [
        arrival._replace(
            prefix_blocks=list(accumulate(arrival.prefix_blocks, get_chained_id, initial=-1))[1:]
        )
        if arrival.prefix_blocks
        else arrival
        for arrival in arrivals
    ]


def _apply_prefix_hit_rate(traffic: Traffic) -> Workload:
    """Return `traffic.workload` with the hit rate of a prefix cache that never evicts."""
    seen: set[int] = set()
    cached_tokens = 0
    for request in traffic.trace:
        hits = len(seen.intersection(request.prefix_blocks))
        cached_tokens += min(hits * traffic.block_tokens, request.input_tokens)
        seen.update(request.prefix_blocks)
    workload = traffic.workload
    hit_rate = cached_tokens / (workload.input_tokens * len(traffic.trace))
    best = min(max(hit_rate, workload.prefix_cache_hit_rate), 1.0)
    return workload.model_copy(update={"prefix_cache_hit_rate": best})


def _compute_load_fields(arrivals: Sequence[Arrival]) -> dict[str, float]:
    """Return the mean rate of `arrivals`, or a concurrency if they all arrive at once."""
    span_s, requests = arrivals[-1].arrival_s, len(arrivals)
    if not span_s:
        return {"total_requests": requests, "concurrency": min(requests, MAX_CONCURRENCY)}
    rate = min(max((requests - 1) / span_s, _RATES_PER_S[0]), _RATES_PER_S[1])
    return {"total_requests": requests, "request_rate_per_s": rate}


def _compute_length_fields(arrivals: Sequence[Arrival]) -> dict[str, float]:
    fields: dict[str, float] = {}
    for name in ("input_tokens", "output_tokens"):
        lengths = [float(getattr(arrival, name)) for arrival in arrivals]
        fields |= {name: fmean(lengths), f"{name}_sd": pstdev(lengths)}
    return fields
