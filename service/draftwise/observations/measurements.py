"""Merge the explicit values and the reports of a posted observation."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import isclose
from typing import Any

from draftwise.core.errors import InvalidInputError, prefix_error_field
from draftwise.core.message_templates import Part, build_field_part, build_phrase
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import MAX_CONCURRENCY, Workload
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import MAX_TOKENS, Method, ResponseWarning, build_warning
from draftwise.formats.reports import read_reports
from draftwise.observations.runs import is_timed
from draftwise.schema.measurement import Measurement, RunMetrics
from draftwise.schema.observations import ObservationRequest, RunRequest

# The relative tolerance between AL and the sum of rounded per-position rates.
ROUNDING_TOLERANCE = 0.03
_METRIC_LABELS = {
    "acceptance_length": "an AL",
    "tpot_ms": "a TPOT",
    "output_tokens_per_s": "a throughput",
}


class PostedRuns:
    def __init__(self, request: ObservationRequest) -> None:
        self.baseline, self.speculative = runs = _parse_runs(request)
        self.draft_length = self.speculative and (
            request.draft_length or self.speculative.draft_length
        )
        self.logged_version: str | None = _get_reported_value("engine_version", runs)
        self.workload = _merge_workload(request.workload, *reversed(runs))
        self.has_random_prompts = bool(_get_reported_value("random_prompts", runs))
        self.deployment = _merge_deployment(request.deployment, *reversed(runs))
        self.logged_settings = _merge_logged_settings(request.deployment, *runs)
        """The deployment fields that startup logs show and that the request leaves unset."""
        self.unknown_load = _explain_unknown_load(request, *runs)
        """Why the load behind the times is not known, if it is not."""


def check_overridden_metrics(request: ObservationRequest) -> Iterator[ResponseWarning]:
    """Yield a warning for each explicit metric of `request` that contradicts its run's reports."""
    method = request.drafter.method if request.drafter else None
    for section, run, setting in (
        ("baseline", request.baseline, (None, None)),
        ("speculative", request.speculative, (method, request.draft_length)),
    ):
        if not (run and run.reports and run.model_fields_set & _METRIC_LABELS.keys()):
            continue
        reported = _build_measurement(RunRequest(reports=run.reports), *setting, request)
        for name, label in _METRIC_LABELS.items():
            explicit, parsed = getattr(run, name), getattr(reported, name, None)
            if explicit and parsed and not isclose(explicit, parsed, rel_tol=ROUNDING_TOLERANCE):
                yield build_warning(
                    "report_overridden",
                    "The {section} run's report gives {label} of {parsed:.4g}, but {field} is"
                    " {explicit:g}, which is used. Remove it to use the report's.",
                    section=section,
                    label=label,
                    parsed=parsed,
                    field=build_field_part(f"{section}.{name}"),
                    explicit=explicit,
                )


def _parse_runs(request: ObservationRequest) -> tuple[Measurement | None, Measurement | None]:
    method = request.drafter.method if request.drafter else None
    with prefix_error_field("baseline"):
        baseline = _build_measurement(request.baseline, None, None, request)
    with prefix_error_field("speculative"):
        speculative = _build_measurement(request.speculative, method, request.draft_length, request)
    if speculative and not (request.draft_length or speculative.draft_length):
        raise InvalidInputError(
            "The reports do not settle the speculative run's D.",
            "draft_length",
            remedy=build_phrase("State {draft_length}."),
        )
    if baseline is None and speculative is None:
        raise InvalidInputError(
            "There is nothing to learn from.",
            "speculative",
            remedy=Part("Give a report or a figure of either run.", "give_figure"),
        )
    return baseline, speculative


def _build_measurement(
    run: RunRequest | None,
    method: Method | None,
    draft_length: int | None,
    request: ObservationRequest,
) -> Measurement | None:
    """Parse the reports of `run`, and override them with its explicit values."""
    if run is None:
        return None
    load = request.workload.model_dump(include={"concurrency", "output_tokens"}, exclude_unset=True)
    is_only_run = not (request.baseline and request.speculative)
    parsed = (
        read_reports(
            run.reports, method=method, draft_length=draft_length, is_only_run=is_only_run, **load
        )
        if run.reports
        else Measurement()
    )
    draft_length = draft_length or parsed.draft_length
    if method and draft_length is None:
        return parsed
    overrides = {
        name: value for name in RunMetrics.model_fields if (value := getattr(run, name)) is not None
    }
    if run.length_by_draft_length is not None:
        overrides |= _validate_lengths(run, draft_length)
    elif overrides.keys() & {"acceptance_length", "per_position"}:
        overrides |= _validate_acceptance(run, draft_length)
    measurement = parsed.model_copy(update=overrides)
    return None if measurement.is_empty else measurement


def _validate_lengths(run: RunMetrics, draft_length: int | None) -> dict[str, object]:
    """Validate `run.length_by_draft_length`, and return its AL at `draft_length` as overrides."""
    lengths, field = run.length_by_draft_length or {}, "length_by_draft_length"
    if draft_length is None:
        raise InvalidInputError(
            "A baseline accepts no drafts. Give this run as speculative.", field
        )
    if draft_length not in lengths:
        raise InvalidInputError(f"There is no AL at the run's D. Add one at {draft_length}.", field)
    if run.acceptance_length or run.per_position:
        raise InvalidInputError(
            "It replaces acceptance_length and per_position. Remove them.", field
        )
    return {"acceptance_length": lengths[draft_length], "per_position": None}


def _validate_acceptance(run: RunMetrics, draft_length: int | None) -> dict[str, object]:
    """Validate the explicit AL and per-position rates, which together replace a report's."""
    length, rates = run.acceptance_length, run.per_position
    if draft_length is None:
        if (length or 1) > 1 or rates:
            raise InvalidInputError(
                "A baseline accepts no drafts.",
                "acceptance_length",
                remedy=build_phrase("Give this run as {speculative}."),
            )
        return {"acceptance_length": None}
    max_length = DraftShape.get_max_acceptance_length(draft_length)
    if length and length > max_length:
        raise InvalidInputError(
            f"An AL of {length:g} is above 1 + D = {max_length}.",
            "acceptance_length",
            remedy=build_phrase("Check {draft_length}."),
        )
    if rates is None:
        return {"per_position": None}
    if len(rates) != draft_length:
        raise InvalidInputError(
            build_phrase(
                "There are {n} rates for a {draft_length} of {d}.", n=len(rates), d=draft_length
            ),
            "per_position",
            remedy="Give one for each drafted token.",
        )
    if (
        any(later > earlier for earlier, later in pairwise(rates))
        or abs((length or 1 + sum(rates)) / (1 + sum(rates)) - 1) > ROUNDING_TOLERANCE
    ):
        raise InvalidInputError(
            "The rates must not rise, and 1 plus their sum must be AL. If conditional, give their"
            " running products.",
            "per_position",
        )
    return {"acceptance_length": length or 1 + sum(rates)}


def _merge_workload(requested: Workload, *runs: Measurement | None) -> Workload:
    """Return `requested` with the reports' token lengths.

    A reported concurrency can be a mean, so it applies only if `requested` sets no load.
    """
    filled = requested.model_dump()
    for name in ("input_tokens", "output_tokens"):
        filled[name] = min(max(_get_reported_value(name, runs) or filled[name], 1), MAX_TOKENS)
    if not _has_explicit_load(requested) and (reported := _get_reported_value("concurrency", runs)):
        filled["concurrency"] = min(max(round(reported), 1), MAX_CONCURRENCY)
    return Workload.model_validate(filled)


def _has_explicit_load(workload: Workload) -> bool:
    return bool(workload.request_rate_per_s) or "concurrency" in workload.model_fields_set


def _merge_deployment(requested: Deployment, *runs: Measurement | None) -> Deployment:
    reported = {
        name: value
        for name in ("engine", "tensor_parallel")
        if (value := _get_reported_value(name, runs))
    }
    return Deployment.model_validate(
        reported | requested.model_dump(exclude_unset=True, exclude_none=True)
    )


def _merge_logged_settings(
    requested: Deployment, *runs: Measurement | None
) -> dict[str, bool | str | None]:
    logged = [run.settings for run in runs if run and (run.is_logged or run.settings)]
    for name in ("enforce_eager", "weight_dtype"):
        if len({settings.get(name) for settings in logged}) > 1:
            raise InvalidInputError(
                f"The logs show that the two runs differ in {name}, so they are not a pair.",
                "baseline",
                remedy="Give one run at a time.",
            )
    merged = {name: value for settings in logged for name, value in settings.items()}
    explicit = requested.model_dump(exclude_unset=True, exclude_none=True)
    return {name: value for name, value in merged.items() if name not in explicit}


def _get_reported_value(name: str, runs: Sequence[Measurement | None]) -> Any:
    """Return the first nonempty field `name` of `runs`, or None."""
    return next((value for run in runs if run and (value := getattr(run, name))), None)


def _explain_unknown_load(request: ObservationRequest, *runs: Measurement | None) -> str | None:
    """Return why the load or lengths of timed reports are unknown, or None.

    Explicit values use the workload's defaults, but a scrape or log could be of any load.
    """
    has_timed_report = any(run and run.formats and is_timed(run) for run in runs)
    if (
        has_timed_report
        and not _has_explicit_load(request.workload)
        and not _get_reported_value("concurrency", runs)
    ):
        return "Neither the workload nor the reports say how many requests were in flight."
    for name in ("input_tokens", "output_tokens"):
        if (
            has_timed_report
            and name not in request.workload.model_fields_set
            and not _get_reported_value(name, runs)
        ):
            return f"Neither the workload nor the reports give the mean {name.replace('_', ' ')}."
    return None
