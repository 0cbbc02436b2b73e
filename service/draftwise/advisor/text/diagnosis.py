"""A diagnosis in one paragraph."""

from collections.abc import Sequence

from draftwise.advisor.current import decide_draft_length
from draftwise.advisor.evaluation import Evaluation
from draftwise.advisor.points import build_deployment
from draftwise.advisor.text.assessment import describe_config
from draftwise.advisor.text.speedup import format_speedup
from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.serving.deployment import Deployment
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.observations.diagnosis import RunComparison
from draftwise.schema.answer import Alternative

# The first field that differs names an alternative. The later ones can follow from it.
_CHANGE_TEMPLATES = {
    "kv_dtype": "an {} KV cache",
    "attention_data_parallel": "data-parallel attention",
    "attention_backend": "the {} attention backend",
    "max_requests": "a limit of {} requests",
    "max_step_tokens": "a limit of {} tokens a step",
}


def write_headline(comparison: RunComparison, evaluation: Evaluation) -> str:
    """Return the better setting if there is one, or else the result of the run, in one sentence."""
    if change := _describe_change(evaluation, with_checkpoint=False):
        return change
    predicted, measured = comparison.speedup.predicted, comparison.speedup.measured
    if measured and predicted:
        return f"Measured {measured:.2f}× against a predicted {predicted:.2f}×."
    return "This run shows a problem." if comparison.causes else "Nothing looks wrong."


def write_summary(comparison: RunComparison, evaluation: Evaluation) -> str:
    """Start with a better setting if there is one, then compare the run with its prediction."""
    predicted, measured = comparison.speedup.predicted, comparison.speedup.measured
    change = _describe_change(evaluation)
    sentences = [change] if change else []
    if measured:
        sentences.append(f"Measured {measured:.2f}× against a predicted {predicted:.2f}×.")
    acceptance = comparison.acceptance_factor
    factors = {
        "Acceptance": acceptance,
        "Step cost" if acceptance else "Acceptance or step cost": comparison.step_cost_factor,
    }
    sentences += [
        f"{name} moves the speedup by {factor - 1:+.0%}."
        for name, factor in factors.items()
        if factor
    ]
    if comparison.causes:
        sentences += [comparison.causes[0].message, comparison.causes[0].remedy]
    elif change or (measured is not None and measured < MIN_DEPLOY_SPEEDUP):
        sentences.append(f"Nothing is broken{'' if change else ', but this set-up does not pay'}.")
    else:
        sentences.append("Nothing looks wrong.")
    return " ".join(sentences)


def write_remedy(evaluation: Evaluation, alternatives: Sequence[Alternative]) -> str:
    """Describe the choice of `evaluation` if it is a change, and the `alternatives` to it."""
    actions = _list_actions(evaluation)
    sentences = [f"On this deployment, {actions[-1][0]}."] if actions else []
    deployment = build_deployment(evaluation.config.replica)
    sentences += [
        f"Use {_describe_alternative(alternative, deployment)}: it gains"
        f" {alternative.speedup_over_recommendation - 1:.0%} over the recommendation."
        for alternative in alternatives
    ]
    return " ".join(sentences) or "No evaluated change on these GPUs is faster."


def _describe_alternative(alternative: Alternative, deployment: Deployment) -> str:
    """Name the main change from `deployment` to `alternative`, and the latter's setting."""
    change = next(
        (
            template.format(value)
            for name, template in _CHANGE_TEMPLATES.items()
            if (value := getattr(alternative.deployment, name)) != getattr(deployment, name)
        ),
        "higher server limits",
    )
    if alternative.method == "none":
        return f"{change} without speculation"
    drafter = alternative.checkpoint or MECHANISMS[alternative.method].title
    return f"{change} with {drafter} at D = {alternative.draft_length}"


def _list_actions(
    evaluation: Evaluation, *, with_checkpoint: bool = True
) -> list[tuple[str, float]]:
    """Return the better settings with their speedups.

    A better D for the running drafter comes first, because it rests on the measured acceptance.
    """
    decision, config = evaluation.ranking.decision, evaluation.config
    if decision.current is None or decision.keeps_current:
        return []
    running = decision.current.setting.curve
    if config.candidate is None:
        return [("turn speculation off", decision.speedup)]
    switch = (f"use {describe_config(config, with_checkpoint=with_checkpoint)}", decision.speedup)
    if running is None:
        return [switch]
    change = f"change D from {running.best_length} to"
    if running.candidate.config == config.candidate.config:
        return [(f"{change} {config.draft_length}", decision.speedup)]
    same_drafter = decide_draft_length(evaluation.ranking)
    if same_drafter.keeps_current or (curve := same_drafter.chosen.setting.curve) is None:
        return [switch]
    return [(f"{change} {curve.best_length}", same_drafter.speedup), switch]


def _describe_change(evaluation: Evaluation, *, with_checkpoint: bool = True) -> str | None:
    actions = _list_actions(evaluation, with_checkpoint=with_checkpoint)
    current = evaluation.ranking.current
    if not (actions and current):
        return None
    options = ", or ".join(f"{action} for {format_speedup(speedup)}" for action, speedup in actions)
    sentence = f"{options}, where this setting gives {format_speedup(current.score)}."
    return sentence[0].upper() + sentence[1:]
