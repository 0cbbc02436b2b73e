"""Suggest the next benchmark run, for `/recommend` and for a diagnosis."""

from draftwise.core.planning.next_run import UsefulRun, select_next_run
from draftwise.core.planning.optimizer import Ranking
from draftwise.schema.answer import NextRun
from draftwise.schema.observations import Observation

LIGHT_LOAD, HEAVY_LOAD = 8, 64


def suggest_next_run(ranking: Ranking) -> NextRun | None:
    run = select_next_run(ranking)
    if run is None:
        return None
    candidate = run.curve.candidate
    return NextRun(
        method=candidate.config.method,
        checkpoint=candidate.config.checkpoint,
        draft_length=int(candidate.draft_lengths[run.length_index]),
        reason=_explain_run(run, ranking),
    )


def describe_next_measurement(observation: Observation, ranking: Ranking) -> str:
    """Describe what to measure next: a missing AL first, since that needs no restart."""
    if observation.speculative and not observation.speculative.acceptance_length:
        return "The acceptance length of this same run, which tells acceptance from step cost."
    if run := suggest_next_run(ranking):
        return run.reason
    settled = "No other run is worth a restart at this load."
    if not ranking.speculates:
        return settled
    heavy = min(HEAVY_LOAD, int(ranking.chosen.capacity))
    concurrency = 1 if observation.workload.batch > LIGHT_LOAD else heavy
    return (
        f"{settled} If your load varies, take a pair of runs at concurrency {concurrency}, without"
        f" speculation and with {ranking.leader.candidate.title}."
    )


def _explain_run(run: UsefulRun, ranking: Ranking) -> str:
    curve, index = run
    candidate, points = curve.candidate, curve.points
    interval = f"{points.speedup_low[index]:.2f}× to {points.speedup_high[index]:.2f}×"
    reason = f"Run {candidate.title} at D = {candidate.draft_lengths[index]:.0f}."
    if candidate.has_published_acceptance:
        reason += f" Its acceptance on your traffic is not known, and it could give {interval}."
        if candidate.drafter.is_serial and index > 0:
            reason += " The run also shows its acceptance at every shorter D."
    else:
        reason += f" It has not been timed there, and could give {interval}."
        if curve is not ranking.leader or index != curve.best_index or not ranking.speculates:
            reason += f" Today's choice gives {ranking.chosen_speedup:.2f}×."
    return reason
