"""The verdict of POST /training."""

from math import inf

from draftwise.core.planning.decision import MIN_DEPLOY_SPEEDUP
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.text_formatting import format_quantity
from draftwise.schema.answer import Choice
from draftwise.schema.training import TrainingAnswer, TrainingOption, TrainingRequest

_SIMILAR_COST_RATIO = 1.5


def write_headline(answer: TrainingAnswer) -> str:
    option = answer.recommendation
    if option is None:
        best = answer.best_option
        if not (best and best.break_even_replicas):
            return "Do not train"
        return "Do not train to save GPUs" if best.trainer else "No run is ready to train"
    title = MECHANISMS[option.method].title
    return f"Adapt the {title} head" if option.initial_checkpoint else f"Train {title} from scratch"


def write_summary(answer: TrainingAnswer, request: TrainingRequest) -> str:
    headline, existing = write_headline(answer), _describe_existing_choice(answer.without_training)
    if answer.start_error:
        return f"{headline}. {answer.start_error}"
    if (option := answer.recommendation) is None:
        return f"{headline}. {_explain_rejection(answer, request)} {existing}"
    sentences = [
        f"{headline}, on {_describe_data(option)}. That takes {_describe_cost(option, answer)}.",
        existing,
        f"The trained head is {_describe_gain(option)}, at D = {option.draft_length}. It frees"
        f" {option.gpus_saved:,} of {answer.fleet_gpus:,} GPUs, and pays back in"
        f" {format_amount(option.payback_days)} days ({format_payback_interval(option)}).",
    ]
    cheaper = (
        other
        for other in answer.options
        if not other.trainer
        and other.gpu_hours < option.gpu_hours
        and (other.break_even_replicas or inf) <= request.replicas
    )
    if other := max(cheaper, key=lambda other: other.gain, default=None):
        sentences += [_describe_option(other, answer), explain_missing_trainer(other)]
    return " ".join(sentences)


def format_amount(value: float | None) -> str:
    """Format hours or days with at least two significant digits. None is a payback of never."""
    if value is None:
        return "never"
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.1 else "under 0.1"


def format_head(option: TrainingOption) -> str:
    name = f"{'Adapted' if option.initial_checkpoint else 'New'} {MECHANISMS[option.method].title}"
    return name if option.trainer else f"{name} (no trainer)"


def format_break_even(option: TrainingOption) -> str:
    return f"{option.break_even_replicas:,}" if option.break_even_replicas else "-"


def list_leading_options(answer: TrainingAnswer) -> dict[int, TrainingOption]:
    """Return the options that a short table shows, by their number from 1.

    They are the best one, the fastest of each head, and the best at each level of cost.
    """
    options = answer.options
    fastest = {format_head(option): option for option in sorted(options, key=lambda row: row.gain)}
    return {
        index + 1: option
        for index, option in enumerate(options)
        if option in (answer.best_option, *fastest.values())
        or not any(
            other.gain > option.gain and other.gpu_hours <= _SIMILAR_COST_RATIO * option.gpu_hours
            for other in options
            if other.trainer or not option.trainer
        )
    }


def format_payback_interval(option: TrainingOption) -> str:
    low, high = map(format_amount, option.payback_days_interval)
    return low if low == high else f"{low} to {high}"


def explain_missing_trainer(option: TrainingOption) -> str:
    return (
        "No known trainer adapts this head in a format that the engine loads. Use the code that"
        f" trained {option.initial_checkpoint}."
    )


def _describe_existing_choice(choice: Choice) -> str:
    if choice.method == "none":
        return "No existing drafter helps."
    name = choice.checkpoint or MECHANISMS[choice.method].title
    return f"Today's best is {name}, at {choice.speedup:.2f}×."


def _describe_gain(option: TrainingOption) -> str:
    low, high = option.gain_interval
    return f"{option.gain:.2f}× as fast as today's best (80% interval {low:.2f} to {high:.2f})"


def _describe_data(option: TrainingOption) -> str:
    return f"{option.samples:,} samples for {format_quantity(option.epochs, 'epoch', 'g')}"


def _describe_cost(option: TrainingOption, answer: TrainingAnswer) -> str:
    cost = f", at a cost of {option.cost:,.2f}" if option.cost else ""
    return f"{format_amount(option.gpu_hours)} GPU-hours of {answer.training_gpu}{cost}"


def _describe_option(option: TrainingOption, answer: TrainingAnswer) -> str:
    start = "An adapted" if option.initial_checkpoint else "A new"
    return (
        f"{start} {MECHANISMS[option.method].title} head, trained on {_describe_data(option)},"
        f" would be {_describe_gain(option)}, for {_describe_cost(option, answer)}."
    )


def _explain_rejection(answer: TrainingAnswer, request: TrainingRequest) -> str:
    best = answer.best_option
    if best is None:
        return " ".join(dict.fromkeys(method.reason for method in answer.excluded))
    if best.gain < MIN_DEPLOY_SPEEDUP:
        return f"No run gains {MIN_DEPLOY_SPEEDUP - 1:.0%} over what exists."
    description = _describe_option(best, answer)
    if not any(option.gain_interval[0] >= 1 for option in answer.options):
        return f"No run is clearly better than what exists. {description}"
    if not best.break_even_replicas:
        return f"No run clearly raises throughput enough to pay for any fleet. {description}"
    break_even = (
        f"It pays within {request.training.horizon_days:g} days from"
        f" {best.break_even_replicas:,} replicas, and you have {request.replicas:,}."
    )
    if not best.trainer:
        return f"{description} {break_even} {explain_missing_trainer(best)}"
    return f"{description} {break_even} Train it only if the speed itself is worth that cost."
