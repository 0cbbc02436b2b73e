"""Derive a workload from an engine's metrics scrapes."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from draftwise.core.errors import InvalidInputError, prefix_error_field
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.workload import Workload
from draftwise.core.validation_messages import describe_validation_error
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.formats.traces.scrape import ScrapedTraffic, compute_scraped_traffic, read_scrape
from draftwise.schema.trace import BLOCK_TOKENS, Trace
from draftwise.schema.unused_inputs import require_rate_for_burstiness

_LOADS = {"concurrency", "request_rate_per_s"}


def build_scraped_workload(
    trace: Trace, requested: Workload
) -> tuple[Workload, list[ResponseWarning]]:
    """Return the workload of the scrapes in `trace`. Fields set in `requested` take precedence."""
    scrapes = []
    for field in ("earlier_text", "text"):
        if text := getattr(trace, field):
            with prefix_error_field(f"trace.{field}", overwrite=True):
                scrapes.append(read_scrape(text))
    with prefix_error_field("trace.text", overwrite=True):
        counted = compute_scraped_traffic(scrapes)
    overrides = requested.model_dump(exclude_unset=True, exclude_none=True)
    _reject_unused_fields(trace, requested)
    input_mean = overrides.get("input_tokens", counted.input_tokens.mean)
    output_mean = overrides.get("output_tokens", counted.output_tokens.mean)
    fields: dict[str, Any] = {
        "input_tokens": counted.input_tokens.mean,
        "input_tokens_sd": _estimate_deviation(counted.input_tokens.deviation, input_mean),
        "output_tokens": counted.output_tokens.mean,
        "output_tokens_sd": _estimate_deviation(counted.output_tokens.deviation, output_mean),
        "prefix_cache_hit_rate": counted.prefix_cache_hit_rate,
    }
    if not _LOADS & overrides.keys():
        fields["request_rate_per_s"] = _compute_rate_per_s(trace, counted)
    try:
        workload = Workload(**fields | overrides)
    except ValidationError as error:
        detail = error.errors()[0]
        name = ".".join(map(str, detail["loc"])) or "workload"
        raise InvalidInputError(
            f"Its counts give no valid {name}. {describe_validation_error(detail)}", "trace.text"
        ) from None
    return workload, list(_build_warnings(trace, counted, workload, requested))


def _estimate_deviation(deviation: float | None, mean: float) -> float:
    """Return the measured `deviation` of lengths, or `mean` where no histogram gives one.

    That is an estimate: the maximum-entropy distribution with a known mean has a deviation equal to
    it. A deviation of 0 would understate every percentile.
    """
    return mean if deviation is None else deviation


def _reject_unused_fields(trace: Trace, requested: Workload) -> None:
    """Raise if a field of `trace` or `requested` would have no effect on a scrape."""
    if trace.block_tokens != BLOCK_TOKENS:
        raise InvalidInputError(
            "A scrape has no prefix blocks.", "trace.block_tokens", remedy="Remove it."
        )
    if not (requested.request_rate_per_s or "concurrency" in requested.model_fields_set):
        return
    if trace.time_scale != 1:
        raise InvalidInputError(
            "It scales the scrape's rate, and the workload states its own load.",
            "trace.time_scale",
            remedy="Remove it, or remove that load.",
        )
    with prefix_error_field("workload.burstiness"):
        require_rate_for_burstiness(requested)


def _compute_rate_per_s(trace: Trace, counted: ScrapedTraffic) -> float:
    if not trace.interval_s:
        since = "between the two" if trace.earlier_text else "since the server started"
        raise InvalidInputError(
            "A scrape does not say when it was taken, so it gives no rate.",
            "trace.text",
            remedy=build_phrase(
                "Set {trace.interval_s} to the time {since}, or state"
                " {workload.request_rate_per_s} or {workload.concurrency}.",
                since=since,
            ),
        )
    if not trace.time_scale:
        raise InvalidInputError("A scrape's rate cannot be scaled by 0.", "trace.time_scale")
    return counted.requests / (trace.interval_s * trace.time_scale)


def _build_warnings(
    trace: Trace, counted: ScrapedTraffic, workload: Workload, requested: Workload
) -> Iterator[ResponseWarning]:
    span = (
        "between the scrapes"
        if trace.earlier_text
        else "since the server started, with its warm-up and idle hours"
    )
    yield build_warning(
        "traffic_from_scrape",
        "The metrics count {requests:,.0f} requests {span}. They show neither bursts nor any one"
        " request, so requests are drawn{gaps}. Lengths are lognormal, with a spread that is"
        " estimated from wide buckets. A trace gives a surer 99th percentile.",
        requests=counted.requests,
        span=span,
        gaps=build_phrase(" with {workload.burstiness} at {shape:g}", shape=workload.burstiness)
        if workload.request_rate_per_s
        else "",
    )
    lacks_histograms = None in (counted.input_tokens.deviation, counted.output_tokens.deviation)
    if (
        lacks_histograms
        and not {"input_tokens_sd", "output_tokens_sd"} <= requested.model_fields_set
    ):
        yield build_warning(
            "scrape_without_spread",
            "The metrics have no histograms of lengths, so each standard deviation is assumed to"
            " equal its mean. State {workload.input_tokens_sd} and {workload.output_tokens_sd} if"
            " you know them.",
        )
