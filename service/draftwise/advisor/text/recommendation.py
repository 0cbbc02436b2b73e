"""A recommendation in one paragraph."""

from math import isnan

from draftwise.advisor.evaluation import Evaluation
from draftwise.advisor.text.load import describe_load
from draftwise.advisor.text.speedup import format_speedup
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.planning.length_selection import NEAR_BEST_RATIO
from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import MECHANISMS

START_ERROR_HEADLINE = "This set-up would not start."
_ACCEPTANCE_ORIGINS = {
    "request": "follows the acceptance in the request",
    "observations": "comes from your observations",
    "checkpoint": "comes from published figures for this drafter",
    "model": "is borrowed from other drafters of this kind on this model",
    "mechanism": "is borrowed from this mechanism on other models",
}


def write_headline(evaluation: Evaluation) -> str:
    """Return what to do, in one short sentence."""
    scenario, ranking, _ = evaluation
    if scenario.start_error:
        return START_ERROR_HEADLINE
    if not ranking.speculates:
        return "Do not speculate."
    verb, speedup = "Keep" if evaluation.keeps_current else "Use", ranking.chosen_speedup
    title = MECHANISMS[ranking.leader.candidate.config.method].title
    setting = f"{title} at D = {ranking.leader.best_length}"
    return f"{verb} {setting} for a {format_speedup(speedup)} speedup."


def write_summary(evaluation: Evaluation) -> str:
    """Return the decision with its set-up, its gain or its reason, and what it rests on."""
    scenario, ranking, _ = evaluation
    replica, leader = scenario.replica, ranking.leader
    setup = (
        f"{scenario.model.name or 'this model'} on {replica.parallelism.gpus} ×"
        f" {replica.gpu.name} with {replica.engine.title} {describe_load(replica.workload)}"
    )
    if scenario.request.setting:
        if not ranking.speculates:
            return f"The request selects no speculation for {setup}."
        selection = f"The request selects {_describe_setting(leader)} for {setup}."
        return f"{selection} It gives {_describe_speedup(leader)}. {_describe_acceptance(leader)}"
    if ranking.speculates:
        verb = "Keep" if evaluation.keeps_current else "Use"
        sentences = [f"{verb} {_describe_setting(leader)} for {setup}.", _describe_gain(ranking)]
    else:
        sentences = [f"Do not speculate for {setup}.", _explain_no_speculation(leader)]
    if ranking.speculates and ranking.by_latency and replica.workload.request_rate_per_s:
        sentences.append(_explain_concurrency_drop(ranking))
    sentences.append(_describe_acceptance(leader))
    if replica.workload.request_rate_per_s and not ranking.chosen.fits:
        max_rate = ranking.chosen.max_rate_per_s
        sentences.append(f"The replica sustains only {max_rate:.3g} requests a second.")
    if ranking.speculates:
        sentences.append(_explain_higher_speedup(leader, is_current=evaluation.keeps_current))
    if error := scenario.start_error:
        sentences.insert(0, f"{START_ERROR_HEADLINE} {error} If it did:")
    return " ".join(filter(None, sentences))


def _describe_setting(curve: Curve) -> str:
    return f"{curve.candidate.title} at D = {curve.best_length}"


def _describe_speedup(curve: Curve) -> str:
    low, high = curve.best.speedup_low, curve.best.speedup_high
    return f"{format_speedup(curve.best_speedup)} (80% interval {low:.2f} to {high:.2f})"


def _describe_gain(ranking: Ranking) -> str:
    before, after = ranking.baseline, ranking.chosen
    if ranking.by_latency:
        metric = "Time per output token" + ("" if after.fits else ", with the wait in the queue,")
        before_ms, after_ms = 1e3 * before.metrics.latency_s, 1e3 * after.metrics.latency_s
        change = f"{metric} falls from {before_ms:.1f} to {after_ms:.1f} ms"
    elif before.max_rate_per_s:
        change = (
            f"The highest rate rises from {before.max_rate_per_s:.3g} to"
            f" {after.max_rate_per_s:.3g} requests a second"
        )
    else:
        change = (
            f"Tokens per second rise from {before.metrics.tokens_per_s:,.0f} to"
            f" {after.metrics.tokens_per_s:,.0f}"
        )
    return f"{change}: {_describe_speedup(ranking.leader)}."


def _explain_concurrency_drop(ranking: Ranking) -> str:
    """Return why the speedup at a request rate can exceed that at any fixed concurrency."""
    before, after = (
        round(float(point.concurrency)) for point in (ranking.baseline, ranking.chosen)
    )
    if before <= max(after, 1):
        return ""
    return (
        f"Part of that gain is that the mean concurrency falls from {before:,} to"
        f" {max(after, 1):,} at this rate."
    )


def _explain_no_speculation(leader: Curve) -> str:
    candidate, point = leader.candidate, leader.best
    setting, speedup = _describe_setting(leader), _describe_speedup(leader)
    if not candidate.available:
        is_trained = candidate.availability == "not_loadable"
        cause = "this engine cannot load it" if is_trained else "nobody has trained one"
        return f"The best, {setting}, would give {speedup}, but {cause}. {candidate.reason}"
    if leader.deployable:
        return (
            f"The best available, {setting}, gives {speedup}, under the {MIN_DEPLOY_SPEEDUP}× worth"
            " deploying."
        )
    if not point.capacity:
        return f"Memory holds no request beside any drafter, such as {setting}."
    if point.max_rate_per_s and not point.fits:
        return f"No drafter sustains the rate: {setting} reaches {point.max_rate_per_s:.3g}."
    return f"Every drafter, such as {setting}, would lower the server's context limit."


def _describe_acceptance(curve: Curve) -> str:
    point = curve.best
    origin = _ACCEPTANCE_ORIGINS[curve.candidate.acceptance.source.basis]
    max_length = DraftShape.get_max_acceptance_length(curve.best_length)
    if isnan(length := float(point.break_even_length)):
        break_even = "no AL would make it break even"
    else:
        reach = f", more than the {max_length} that it can reach" if length > max_length else ""
        break_even = f"it breaks even at {length:.2f}{reach}"
    return f"Its AL of {point.acceptance_length:.2f} {origin}, and {break_even}."


def _explain_higher_speedup(curve: Curve, *, is_current: bool) -> str:
    """Return a sentence where another D shows a higher speedup than the chosen one."""
    speedups, top = curve.points.speedup, int(curve.points.speedup.argmax())
    if round(speedups[top], 2) == round(curve.best_speedup, 2):
        return ""
    higher = f"D = {curve.candidate.draft_lengths[top]:.0f} shows {format_speedup(speedups[top])}"
    if not curve.allowed[top]:
        return f"{higher}, but memory or the engine does not allow it at this load."
    if is_current:
        return f"{higher}, which is too little more to be worth a restart."
    reason = (
        "the shorter draft loses less if acceptance falls"
        if curve.best_index < top
        else f"D = {curve.best_length} has been measured or fills attention's last tile"
    )
    return f"{higher}, but a gap under {1 - NEAR_BEST_RATIO:.0%} is a tie, and {reason}."
