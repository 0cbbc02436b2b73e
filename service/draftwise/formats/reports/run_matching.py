"""Match a parsed report against the run that the caller expects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import Phrase, build_phrase
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import LOOKUP_METHODS, MAX_DRAFT_LENGTH, Method
from draftwise.formats.reports.benchmarks.vllm_latency import convert_batch_latency
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    ParsedReport,
    make_multiple_runs_error,
)

TOLERANCE = 0.02
"""Allows for rounding, and for the rare streamed chunk that contains two steps."""
MIN_PLAUSIBLE_AL = 1.1
CONCURRENCY_TOLERANCE = 0.15
"""The mean concurrency of a run is slightly below its configured limit."""
UNCOUNTED_MISSES_NOTE = (
    "Older vLLM leaves the steps without a match out of n-gram and suffix acceptance, which"
    " inflates AL, and this report lacks the count of generated tokens that would correct it. Send"
    " the benchmark's result, a whole scrape, or the log with its throughput lines."
)


@dataclass(frozen=True)
class ExpectedRun:
    """The run that the caller describes. `method` and `draft_length` are None for a baseline."""

    method: Method | None
    draft_length: int | None
    concurrency: int | None = None
    output_tokens: float | None = None

    @property
    def speculative(self) -> bool:
        return self.method is not None or self.draft_length is not None


def select_run(runs: Sequence[ParsedReport], expected: ExpectedRun) -> ParsedReport:
    """Return the one of a file's `runs` that matches `expected`, validated and normalized."""
    if all(run == runs[0] for run in runs):
        return _normalize_run(runs[0], expected)
    matching = [run for run in runs if not _describe_mismatch(run, expected)]
    matching = [run for run in matching if run.setup.speculative] or matching
    if not matching:
        raise InvalidInputError(
            build_phrase(
                "None of its {runs} runs fits. Of the last: {objection}",
                runs=len(runs),
                objection=_describe_mismatch(runs[-1], expected),
            )
        )
    matching = [run for run in matching if _has_concurrency(run, expected.concurrency)] or matching
    is_unique = all(run == matching[0] for run in matching)
    if not (is_unique or matching[0].is_sweep_point):
        raise make_multiple_runs_error(f"{len(matching)} match the requested one")
    note = (
        f"Of a file's {len(runs)} runs, the only one that matches the request was read."
        if is_unique
        else f"Of a file's {len(runs)} loads, the first was read. A concurrency picks another."
    )
    setup = replace(matching[0].setup, notes=(*matching[0].setup.notes, note))
    return _normalize_run(replace(matching[0], setup=setup), expected)


def _has_concurrency(run: ParsedReport, concurrency: int | None) -> bool:
    reported = run.speed.concurrency
    return bool(
        concurrency and reported and abs(reported / concurrency - 1) < CONCURRENCY_TOLERANCE
    )


def _describe_mismatch(run: ParsedReport, expected: ExpectedRun) -> str | Phrase | None:
    """Return why `run` cannot be the `expected` run, or None if it can."""
    if run.completed == 0:
        return (
            "The run completed no requests. Find the cause in the server's log, and run the"
            " benchmark again."
        )
    if not expected.speculative:
        if run.setup.speculative:
            return (
                "It shows speculation, but was given as the baseline. Send a run without"
                " speculation."
            )
        return None
    if run.setup.speculative is False:
        return (
            "It shows a server without speculation. Send it as the baseline, or send the"
            " speculative run's report."
        )
    # An AL near 1 under another algorithm's name is a misconfiguration to diagnose, not a wrong
    # file.
    is_misconfigured = run.acceptance is not None and run.acceptance.length < MIN_PLAUSIBLE_AL
    if (
        expected.method
        and run.setup.methods
        and expected.method not in run.setup.methods
        and not is_misconfigured
    ):
        return (
            f"It shows the method {run.setup.methods[0]}, but {expected.method} was given. "
            "Correct the drafter's method, or send that run's report."
        )
    if expected.draft_length and (
        evidence := _find_draft_length_conflict(run, expected.draft_length, expected.method)
    ):
        return build_phrase(
            "It shows {evidence}, which contradicts the given draft length of "
            "{draft_length_value}. Set {draft_length} to the drafted tokens per step, "
            "without the bonus token, or send that run's report.",
            evidence=evidence,
            draft_length_value=expected.draft_length,
        )
    return None


def _find_draft_length_conflict(
    run: ParsedReport, draft_length: int, method: Method | None
) -> str | None:
    """Describe the evidence in `run` that contradicts `draft_length`, if any."""
    possible_lengths = _infer_draft_lengths(run, method)
    if possible_lengths and draft_length not in possible_lengths:
        return f"a draft length of {' or '.join(map(str, sorted(set(possible_lengths))[:3]))}"
    if (acceptance := run.acceptance) is None:
        return None
    if acceptance.length > DraftShape.get_max_acceptance_length(draft_length) * (1 + TOLERANCE):
        return f"an acceptance length of {acceptance.length:.2f}"
    if (acceptance.drafts_per_step or 0) > draft_length * (1 + TOLERANCE):
        return f"{acceptance.drafts_per_step:.1f} drafted tokens a step"
    if any(rate > TOLERANCE for rate in acceptance.per_position[draft_length:]):
        return f"steps that accepted up to {len(acceptance.per_position)} drafts"
    return None


def _infer_draft_lengths(run: ParsedReport, method: Method | None) -> tuple[int, ...]:
    """Return the reported draft lengths, or the one that an integer `drafts_per_step` implies."""
    drafts = run.acceptance and run.acceptance.drafts_per_step
    if run.setup.draft_lengths or not drafts or method in LOOKUP_METHODS:
        return run.setup.draft_lengths
    return (round(drafts),) if drafts > 0.5 and abs(drafts - round(drafts)) <= TOLERANCE else ()


def _normalize_run(run: ParsedReport, expected: ExpectedRun) -> ParsedReport:
    """Validate `run` against `expected`, clamp its acceptance, and restore uncounted steps."""
    if objection := _describe_mismatch(run, expected):
        raise InvalidInputError(objection)
    speed = convert_batch_latency(run.speed, expected.concurrency, expected.output_tokens)
    run = replace(run, speed=speed)
    if not expected.speculative or run.acceptance is None:
        return replace(run, acceptance=None)
    setup = replace(run.setup, draft_lengths=_infer_draft_lengths(run, expected.method))
    acceptance = _clamp_acceptance(run.acceptance, expected.draft_length or MAX_DRAFT_LENGTH)
    if expected.method in LOOKUP_METHODS and acceptance.may_skip_misses:
        if not acceptance.decoded_tokens or not acceptance.steps:
            return replace(
                run,
                acceptance=None,
                setup=replace(setup, notes=(*setup.notes, UNCOUNTED_MISSES_NOTE)),
            )
        acceptance = _restore_missed_steps(acceptance, acceptance.steps, acceptance.decoded_tokens)
    return replace(run, acceptance=acceptance, setup=setup)


def _clamp_acceptance(acceptance: AcceptanceMetrics, draft_length: int) -> AcceptanceMetrics:
    """Clamp AL to the range from 1 to `1 + draft_length`, undoing what `TOLERANCE` allowed."""
    max_length = DraftShape.get_max_acceptance_length(draft_length)
    length = 1.0 if 1 - TOLERANCE <= acceptance.length < 1 else min(acceptance.length, max_length)
    by_domain = {domain: min(value, max_length) for domain, value in acceptance.by_domain.items()}
    return replace(
        acceptance,
        length=length,
        per_position=acceptance.per_position[:draft_length],
        by_domain=by_domain,
    )


def _restore_missed_steps(
    acceptance: AcceptanceMetrics, counted_steps: float, decoded_tokens: float
) -> AcceptanceMetrics:
    """Add the steps in which a lookup found no match, which the engine did not count.

    Every step emits one non-draft token, so steps = `decoded_tokens` − accepted drafts.
    """
    accepted = (acceptance.length - 1) * counted_steps
    steps = decoded_tokens - accepted
    if steps <= counted_steps:
        return acceptance
    share = counted_steps / steps
    note = (
        f"The reported AL of {acceptance.length:.2f} leaves out the {1 - share:.0%} of steps that"
        " found no match. They were restored from the count of generated tokens."
    )
    rates = tuple(rate * share for rate in acceptance.per_position)
    notes = (*acceptance.notes, note)
    return replace(
        acceptance, length=1 + accepted / steps, steps=steps, per_position=rates, notes=notes
    )
