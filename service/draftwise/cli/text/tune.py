"""Format the plan and the result of a tuning."""

from draftwise.cli.output import CommandResult, format_answer_warnings, format_launch
from draftwise.cli.terminal import (
    format_number,
    format_table,
    join_sections,
    wrap_paragraph,
    wrap_paragraphs,
)
from draftwise.cli.tune.journal import BASELINE, RunSetting
from draftwise.cli.tune.outcomes import compute_score, read_metrics
from draftwise.cli.tune.plan import TuningPlan
from draftwise.cli.tune.service_requests import to_run_setting
from draftwise.cli.tune.tuning import Tuning
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP, Decision
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.text_formatting import format_quantity
from draftwise.schema.answer import RecommendAnswer
from draftwise.schema.assessment import Assessment
from draftwise.schema.diagnosis import Comparison

_COLUMNS = ("Drafter", ">D", ">AL", ">TPOT ms", ">Tokens/s", ">Speedup", "Checkpoint")


def format_plan(plan: TuningPlan, max_runs: int) -> list[str]:
    answer, current = plan.service.initial_answer, plan.service.current_setting
    benchmark, workload = plan.benchmark, plan.benchmark.workload
    rate = workload.request_rate_per_s
    load = f"{rate:g} a second" if rate else f"{workload.concurrency} at a time"
    source = f"of your prompts, each for up to {workload.output_tokens:.0f} tokens"
    if benchmark.dataset:
        source = f"requests of the dataset {benchmark.dataset}"
    lines = [
        f"Plan: measure {answer.model.name or 'the model'} on {answer.deployment.engine}"
        f" {answer.deployment.engine_version}{' as your command runs it,' * current.is_current}"
        f" without speculation, and then with at most {format_quantity(max_runs, 'setting')}.",
        f"Each run restarts the engine on loopback, warms it up, and sends"
        f" {benchmark.request_count} {source}, {load}.",
        f"Logs and results go to {plan.journal.directory}.",
    ]
    if workload.domain == "random":
        lines.append("Warning: Acceptance on random tokens says little about real text.")
    return lines


def format_dry_run(plan: TuningPlan) -> list[str]:
    current = plan.service.current_setting
    blocks = [
        [f"Measure {setting}, with a free port in place of 8000:", *plan.format_commands(setting)]
        for setting in dict.fromkeys((current, BASELINE))
    ]
    answer = plan.service.rank_settings(lambda _: True)
    if not (answer and (run := answer.next_run)):
        return join_sections(*blocks, ["So far, no other run with a drafter is worth a restart."])
    first_run = [f"Then: {run.reason}", plan.format_commands(to_run_setting(run))[0]]
    return join_sections(*blocks, first_run, ["Each later run depends on the results before it."])


def build_result(
    tuning: Tuning, decision: Decision[RunSetting], *, show_info: bool
) -> CommandResult:
    """Return the output for `decision`. Its speedup, which the gate checks, is the measured one."""
    answer = _build_answer(tuning, decision)
    rows = format_table(
        _COLUMNS, [_format_row(tuning, decision, setting) for setting in tuning.entries]
    )
    notes = wrap_paragraphs(_list_notes(tuning))
    launch = answer.launch
    is_new_command = launch and not (tuning.plan.has_user_command or launch.changes)
    lines = join_sections(
        wrap_paragraph(answer.recommendation.summary),
        ["Measured, and in brackets what was predicted without any run:", *rows],
        [*notes, *format_answer_warnings(answer, show_info=show_info)],
        (launch.edited or "").splitlines() if launch and is_new_command else format_launch(launch),
    )
    return CommandResult(answer, lines, decision.speedup, launch)


def _build_answer(tuning: Tuning, decision: Decision[RunSetting]) -> RecommendAnswer:
    """Return the service's answer for the choice, with the measured verdict and its command."""
    service, setting = tuning.plan.service, decision.chosen.setting
    answer = service.get_prediction(setting if service.can_predict(setting) else BASELINE)
    headline, reason = _write_headline(decision), _explain_decision(tuning, decision)
    metrics = read_metrics(tuning.entries[setting])
    fields = {
        "headline": headline,
        "summary": f"{headline} {reason}",
        "speedup": decision.speedup,
        "tpot_ms": metrics.tpot_ms,
        "output_tokens_per_s": metrics.output_tokens_per_s,
    }
    if setting.method in MECHANISMS:
        fields |= setting.model_dump(exclude={"is_current"})
    assessment = Assessment(
        status=decision.status, speedup_over_current=decision.speedup_over_current, reason=reason
    )
    return answer.model_copy(
        update={
            "recommendation": answer.recommendation.model_copy(update=fields),
            "assessment": assessment if tuning.plan.has_user_command else None,
            "launch": service.get_launch(setting),
        }
    )


def _write_headline(decision: Decision[RunSetting]) -> str:
    setting = decision.chosen.setting
    if not setting.speculates:
        return "Do not speculate."
    verb = "Keep" if decision.keeps_current else "Use"
    return f"{verb} {setting}, which measured {decision.speedup:.2f}× the baseline."


def _explain_decision(tuning: Tuning, decision: Decision[RunSetting]) -> str:
    current, gain = decision.current, decision.speedup_over_current
    if current is None or gain is None:
        return "Your command cannot start."
    if not any(setting.speculates for setting in tuning.entries):
        return "No drafter was measured, since none is predicted to be worth a run."
    if decision.keeps_current:
        return (
            f"No other measured setting serves as many requests and gains"
            f" {MIN_DEPLOY_SPEEDUP - 1:.0%} over it."
        )
    if (lost := current.rejected_requests - decision.chosen.rejected_requests) > 0:
        return f"In two runs, {current.setting} failed at least {lost} more of the requests."
    if decision.status == "harmful":
        slowdown = current.score / decision.baseline.score
        return f"Your command is harmful: it measured {slowdown:.2f}× the baseline."
    if current.setting == BASELINE:
        return "It is the best of the measured settings."
    return f"It is {gain:.2f}× as fast as {current.setting}."


def _list_notes(tuning: Tuning) -> list[str]:
    entries = tuning.entries.values()
    notes = [f"Failed: {entry.setting}. {entry.failure}" for entry in entries if entry.failure]
    notes += [
        f"Ruled out: {entry.setting} completed only {entry.completed_requests} requests."
        for entry in tuning.list_incomplete_runs()
    ]
    notes += [
        f"Not learned: the times of {setting}. {observation.times_set_aside}"
        for setting, observation in tuning.observations.items()
        if observation.times_set_aside
    ]
    if proposal := tuning.propose_run():
        notes.append(f"Raise --runs to go on. {proposal.reason}")
    return notes


def _format_row(
    tuning: Tuning, decision: Decision[RunSetting], setting: RunSetting
) -> tuple[object, ...]:
    entry, cells = tuning.entries[setting], ["", "", "", "failed"]
    if observation := tuning.observations.get(setting):
        run = observation.diagnosis
        if setting == BASELINE:
            throughput = _format_cell(run.baseline_output_tokens_per_s, ",.0f")
            cells = ["", _format_cell(run.baseline_tpot_ms, ".2f"), throughput, ""]
        else:
            cells = [
                _format_cell(run.acceptance_length, ".2f"),
                _format_cell(run.speculative_tpot_ms, ".2f"),
                _format_cell(run.speculative_output_tokens_per_s, ",.0f"),
                f"{_compute_speedup(tuning, decision, setting):.2f}"
                f" ({format_number(run.speedup.predicted, '.2f')})",
            ]
    elif entry.run:
        metrics = read_metrics(entry)
        cells = [
            "",
            format_number(metrics.tpot_ms, ".2f"),
            format_number(metrics.output_tokens_per_s, ",.0f"),
            f"{_compute_speedup(tuning, decision, setting):.2f}",
        ]
    name = f"{setting.method} (current)" if setting.is_current else setting.method
    return name, setting.draft_length, *cells, setting.checkpoint or ""


def _compute_speedup(tuning: Tuning, decision: Decision[RunSetting], setting: RunSetting) -> float:
    """Return the measured speedup of `setting`, by the metric of `decision`."""
    run, baseline = (read_metrics(tuning.entries[key]) for key in (setting, BASELINE))
    return compute_score(run, baseline, tuning.objective) / decision.baseline.score


def _format_cell(comparison: Comparison, format_spec: str) -> str:
    measured, predicted = comparison.measured, comparison.predicted
    return f"{format_number(measured, format_spec)} ({format_number(predicted, format_spec)})"
