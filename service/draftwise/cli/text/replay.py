"""Format a replay and the recommendation that uses its acceptance."""

from collections.abc import Sequence

from draftwise.cli.terminal import format_table, join_sections, wrap_paragraphs
from draftwise.cli.text.recommend import format_assessment, format_recommendation
from draftwise.cli.text.warnings import format_warnings
from draftwise.core.engines import ENGINES
from draftwise.core.text_formatting import format_quantity
from draftwise.schema.answer import RecommendAnswer
from draftwise.schema.diagnosis import ObservationAnswer
from draftwise.schema.replay import ReplayAnswer


def format_replay(
    replayed: ReplayAnswer,
    before: RecommendAnswer,
    answer: RecommendAnswer,
    stored: Sequence[ObservationAnswer],
    *,
    show_info: bool,
) -> list[str]:
    """Format `replayed`, the headline of the recommendation `before` it, and `answer`."""
    heading = (
        f"Replayed {format_quantity(replayed.requests, 'request')}, of"
        f" {replayed.input_tokens:,.0f} tokens in and {replayed.output_tokens:,.0f} out on average,"
        f" as {ENGINES[replayed.engine].title} {replayed.engine_version} would draft them."
    )
    algorithms = [f"{drafter.method}: {drafter.algorithm}" for drafter in replayed.drafters]
    notes = [
        *format_replay_notes(replayed, stored, show_info=show_info),
        f"Without this replay: {before.recommendation.headline}"
        f" With it: {answer.recommendation.headline}",
    ]
    return join_sections(
        format_assessment(answer.assessment),
        wrap_paragraphs((heading, *algorithms)),
        _format_acceptance_table(replayed),
        wrap_paragraphs(notes),
        format_recommendation(answer, show_info=show_info),
    )


def format_replay_notes(
    replayed: ReplayAnswer, stored: Sequence[ObservationAnswer], *, show_info: bool
) -> list[str]:
    """Format the warnings of `replayed` and the ids of the `stored` observations."""
    return [
        *format_warnings(replayed.warnings, show_info=show_info),
        *(f"Stored as {observation.id} in scope {observation.scope}." for observation in stored),
    ]


def _format_acceptance_table(replayed: ReplayAnswer) -> list[str]:
    columns: dict[str, dict[int, float]] = {}
    for drafter in replayed.drafters:
        columns[f">{drafter.method} AL"] = drafter.acceptance.length_by_draft_length or {}
        columns[f">{drafter.method} drafted"] = drafter.drafted_tokens_by_draft_length
    rows = [
        (length, *(f"{column[length]:.2f}" for column in columns.values()))
        for length in replayed.drafters[0].drafted_tokens_by_draft_length
    ]
    return format_table((">D", *columns), rows)
