"""Format the answer of `draftwise training`."""

import shlex

from draftwise.advisor.text.training import (
    explain_missing_trainer,
    format_amount,
    format_break_even,
    format_head,
    list_leading_options,
)
from draftwise.cli.output import format_answer_warnings
from draftwise.cli.terminal import (
    format_number,
    format_table,
    join_sections,
    wrap_paragraph,
    wrap_paragraphs,
)
from draftwise.schema.training import TrainingAnswer, TrainingOption

_HEADERS = (
    ">Option",
    "Head",
    ">Layers",
    ">Vocabulary",
    ">Samples",
    ">Epochs",
    ">GPU-hours",
    ">Cost",
    ">D",
    ">AL",
    ">Gain",
    ">80% interval",
    ">GPUs saved",
    ">Payback days",
    ">Pays from replicas",
)


def format_training(
    answer: TrainingAnswer, selected: TrainingOption | None, *, show_info: bool
) -> list[str]:
    """Format `answer`, and the trainer's commands for the `selected` option."""
    rows = [
        _format_row(f"{'* ' if option == answer.recommendation else ''}{number}", option)
        for number, option in list_leading_options(answer).items()
    ]
    # The last column matters only where the present fleet does not pay.
    column_count = len(_HEADERS) - bool(answer.recommendation)
    rows = [row[:column_count] for row in rows]
    initial = {
        option.method: option.initial_checkpoint
        for option in answer.options
        if option.initial_checkpoint
    }
    notes = [
        *(f"The adapted {method} head is {name}." for method, name in initial.items()),
        *(f"No {excluded.method} option: {excluded.reason}" for excluded in answer.excluded),
    ]
    if hidden_count := len(answer.options) - len(rows):
        notes.insert(0, f"--json has {hidden_count} more, which gain less for their cost.")
    if (best := answer.best_option) and best.break_even_replicas and best.trainer and not selected:
        notes.append(f"--option {answer.options.index(best) + 1} gives the config to train it.")
    return join_sections(
        wrap_paragraph(answer.summary),
        format_table(_HEADERS[:column_count], rows) if rows else [],
        wrap_paragraphs(notes) if rows else [],
        format_answer_warnings(answer, show_info=show_info),
        _format_trainer(selected) if selected else [],
    )


def _format_row(label: str, option: TrainingOption) -> tuple[object, ...]:
    return (
        label,
        format_head(option),
        option.layers,
        f"{option.draft_vocab_size:,}",
        f"{option.samples:,}",
        f"{option.epochs:g}",
        format_amount(option.gpu_hours),
        format_number(option.cost, ",.0f"),
        option.draft_length,
        f"{option.acceptance_length:.2f}",
        f"{option.gain:.2f}×",
        "{:.2f} to {:.2f}".format(*option.gain_interval),
        f"{option.gpus_saved:,}",
        format_amount(option.payback_days),
        format_break_even(option),
    )


def _format_trainer(option: TrainingOption) -> list[str]:
    if (trainer := option.trainer) is None:
        return wrap_paragraph(explain_missing_trainer(option))
    notes = [
        f"To train with {trainer.name} {trainer.version}, write {' and '.join(trainer.files)} with"
        " --config-to DIRECTORY.",
        *trainer.notes,
    ]
    return [*wrap_paragraphs(notes), *map(shlex.join, trainer.commands)]
