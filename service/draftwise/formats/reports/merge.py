"""Merge the parsed reports of one run, taking each metric from the report that covers it best."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TypeVar

from pydantic import ValidationError

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import Part, build_phrase
from draftwise.formats.reports.parsed_report import MetricScope, ParsedReport
from draftwise.formats.reports.run_matching import UNCOUNTED_MISSES_NOTE, ExpectedRun
from draftwise.schema.measurement import Measurement

T = TypeVar("T")

SPEED_FIELDS = (
    "tpot_ms",
    "output_tokens_per_s",
    "ttft_ms",
    "concurrency",
    "input_tokens",
    "output_tokens",
)
MAX_METRIC_RATIO = 1.03
"""The largest ratio between two reports' values for the same requests."""
MAX_ACCEPTANCE_RATIO = 1.15
MAX_TPOT_RATIO = 1.5
"""The largest ratios between a benchmark and the scrapes around it, which include warm-up."""
FORCED_ACCEPTANCE_NOTE = (
    "The server forced acceptance to a set value, so this AL says nothing about the drafter."
)


def check_reports_consistent(reports: Sequence[tuple[int, ParsedReport]]) -> None:
    """Raise if two of `reports`, each paired with its index, contradict each other."""
    for (first_index, first), (second_index, second) in combinations(reports, 2):
        if difference := _find_setup_conflict(first, second) or _find_metric_conflict(
            first, second
        ):
            is_one_text = first_index == second_index
            subject = (
                "{one} holds two runs" if is_one_text else "{one} and {other} contradict each other"
            )
            raise InvalidInputError(
                build_phrase(
                    subject + ": they differ in {difference}.",
                    one=Part(
                        f"Report{'' if is_one_text else 's'} {first_index}",
                        "item",
                        str(first_index),
                    ),
                    other=Part(str(second_index), "item", str(second_index)),
                    difference=difference,
                ),
                f"reports.{max(first_index, second_index)}",
                remedy="Send only the reports of one run.",
            )


def _find_setup_conflict(first: ParsedReport, second: ParsedReport) -> str | None:
    """Return the name of the speculation setting on which two reports disagree, if any."""
    if (
        first.setup.methods
        and second.setup.methods
        and set(first.setup.methods).isdisjoint(second.setup.methods)
    ):
        return "method"
    lengths = first.setup.draft_lengths, second.setup.draft_lengths
    if all(lengths) and set(lengths[0]).isdisjoint(lengths[1]):
        return "draft length"
    return None


def _find_metric_conflict(first: ParsedReport, second: ParsedReport) -> str | None:
    """Describe the first metric that differs by more than the reports' scopes allow, if any."""
    scopes = {first.speed.scope, second.speed.scope}
    max_ratios = (
        dict.fromkeys(SPEED_FIELDS, MAX_METRIC_RATIO) if scopes == {MetricScope.RUN} else {}
    )
    if scopes == {MetricScope.RUN, MetricScope.BETWEEN_SCRAPES}:
        max_ratios = {"tpot_ms": MAX_TPOT_RATIO}
    pairs = [
        (name, getattr(first.speed, name), getattr(second.speed, name), max_ratio)
        for name, max_ratio in max_ratios.items()
    ]
    if first.acceptance and second.acceptance:
        scope = max(first.acceptance.scope, second.acceptance.scope)
        if scope <= MetricScope.BETWEEN_SCRAPES:
            max_ratio = MAX_METRIC_RATIO if scope == MetricScope.RUN else MAX_ACCEPTANCE_RATIO
            pairs.append(
                ("acceptance_length", first.acceptance.length, second.acceptance.length, max_ratio)
            )
    for name, first_value, second_value, max_ratio in pairs:
        if first_value and second_value and _exceeds_ratio(first_value, second_value, max_ratio):
            return f"{name} ({first_value:.4g} and {second_value:.4g})"
    return None


def _exceeds_ratio(first: float, second: float, max_ratio: float) -> bool:
    return max(first, second) > max_ratio * min(first, second) + 0.005


def merge_reports(reports: Sequence[ParsedReport], expected: ExpectedRun) -> Measurement:
    """Combine `reports` into one `Measurement`. Exact values take precedence over rounded ones."""
    reports = sorted(reports, key=lambda report: (report.is_rounded, report.format))
    speed, speed_notes = _merge_speed(reports)
    acceptance, acceptance_notes = _merge_acceptance(reports)
    forced = any(report.setup.forced for report in reports)
    notes = [
        *speed_notes,
        *acceptance_notes,
        *(note for report in reports for note in report.setup.notes),
    ]
    if acceptance:
        notes = [note for note in notes if note != UNCOUNTED_MISSES_NOTE]
    return _validate_measurement(
        {
            **speed,
            **acceptance,
            **{
                name: value
                for report in reversed(reports)
                for name, value in vars(report.server).items()
                if value is not None
            },
            "method": _resolve_choice(
                [report.setup.methods for report in reports], expected.method
            ),
            "draft_length": _resolve_draft_length(reports, expected),
            "engine": next((report.engine for report in reports if report.engine), None),
            "tensor_parallel": next(
                (round(report.tp_size) for report in reports if report.tp_size), None
            ),
            "forced_acceptance": forced,
            "random_prompts": any(report.has_random_prompts for report in reports),
            "formats": tuple(sorted({report.format for report in reports})),
            "notes": tuple(dict.fromkeys([*notes, FORCED_ACCEPTANCE_NOTE] if forced else notes)),
        }
    )


def _merge_speed(reports: Sequence[ParsedReport]) -> tuple[dict[str, object], list[str]]:
    """Return speed fields and notes.

    Server-side values apply only if no benchmark timed the run.
    """
    fields: dict[str, object] = {}
    notes: list[str] = []
    speeds = sorted((report.speed for report in reports), key=lambda speed: speed.scope)
    if any(
        speed.scope == MetricScope.RUN and (speed.tpot_ms or speed.output_tokens_per_s)
        for speed in speeds
    ):
        speeds = [speed for speed in speeds if speed.scope <= MetricScope.BETWEEN_SCRAPES]
    for speed in speeds:
        if new_fields := {
            name: value
            for name in SPEED_FIELDS
            if name not in fields and (value := getattr(speed, name))
        }:
            fields |= new_fields
            notes += speed.notes
    return fields, notes


def _merge_acceptance(reports: Sequence[ParsedReport]) -> tuple[dict[str, object], list[str]]:
    """Return the acceptance fields and notes of the most specific and detailed report."""
    candidates = [report.acceptance for report in reports if report.acceptance]
    if not candidates:
        return {}, []
    best = min(
        candidates,
        key=lambda candidate: (
            candidate.scope,
            not candidate.per_position,
            not candidate.by_domain,
            -(candidate.steps or 0),
        ),
    )
    notes = [
        f"Another report, which covers other traffic too, gives an AL of {other.length:.2f}. "
        "It was not used."
        for other in candidates
        if _exceeds_ratio(best.length, other.length, MAX_ACCEPTANCE_RATIO)
    ]
    fields: dict[str, object] = {
        "acceptance_length": best.length,
        "per_position": tuple(round(rate, 9) for rate in best.per_position) or None,
        "steps": max(round(best.steps), 1) if best.steps else None,
        "acceptance_by_domain": next(
            (dict(candidate.by_domain) for candidate in (best, *candidates) if candidate.by_domain),
            {},
        ),
    }
    return fields, [*best.notes, *notes]


def _resolve_draft_length(reports: Sequence[ParsedReport], expected: ExpectedRun) -> int | None:
    """Return D. If `expected` has none, return the only D that fits all reports, or None."""
    choices = [report.setup.draft_lengths for report in reports if report.setup.draft_lengths]
    if expected.draft_length or not choices:
        return _resolve_choice(choices, expected.draft_length)
    common = set(choices[0]).intersection(*choices)
    return common.pop() if len(common) == 1 else None


def _resolve_choice(choices: Sequence[tuple[T, ...]], expected: T | None) -> T | None:
    """Return `expected` if all nonempty `choices` allow it, or else one that they name."""
    nonempty = [choice for choice in choices if choice]
    if not nonempty:
        return None
    return expected if all(expected in choice for choice in nonempty) else min(nonempty, key=len)[0]


def _validate_measurement(fields: Mapping[str, object]) -> Measurement:
    try:
        return Measurement.model_validate(fields)
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
    raise InvalidInputError(
        f"It gives an impossible value of {name}. Send the report as the engine wrote it."
    )
