"""Format the diagnosis of an observation."""

from draftwise.cli.terminal import format_number, format_table, join_sections, wrap_paragraphs
from draftwise.cli.text.warnings import format_warnings
from draftwise.observations.logged_setup import LOGGED_FIELDS
from draftwise.schema.diagnosis import Diagnosis, ObservationAnswer


def format_diagnosis(answer: ObservationAnswer, *, show_info: bool) -> list[str]:
    diagnosis = answer.diagnosis
    # The summary holds the first cause.
    causes = [f"Also: {cause.message} {cause.remedy}" for cause in diagnosis.causes[1:]]
    notes = dict.fromkeys(
        note for run in (answer.baseline, answer.speculative) if run for note in run.notes
    )
    logged = [
        name for name in LOGGED_FIELDS if answer.is_logged and getattr(answer.deployment, name)
    ]
    learned = (
        ", ".join([*answer.teaches, *logged]).replace("_", " ").replace("kv cache gib", "memory")
        or "nothing"
    )
    is_expired = any(warning.code == "observation_expired" for warning in answer.warnings)
    outcome = f"Stored as {answer.id} in scope {answer.scope}. It teaches {learned}."
    return join_sections(
        wrap_paragraphs([diagnosis.summary, *causes]),
        _format_comparison_table(diagnosis),
        wrap_paragraphs(f"Note: {note}" for note in notes),
        wrap_paragraphs(format_warnings(answer.warnings, show_info=show_info)),
        wrap_paragraphs(
            [
                f"Now: {diagnosis.recommendation.summary}",
                f"Measure next: {diagnosis.next_measurement}",
            ]
        ),
        ["Not stored: the scope is full of newer runs." if is_expired else outcome],
    )


def _format_comparison_table(diagnosis: Diagnosis) -> list[str]:
    metrics = (
        ("Speedup", diagnosis.speedup, ".2f"),
        ("Acceptance length", diagnosis.acceptance_length, ".2f"),
        ("Baseline TPOT ms", diagnosis.baseline_tpot_ms, ".2f"),
        ("Speculative TPOT ms", diagnosis.speculative_tpot_ms, ".2f"),
        ("Baseline tokens/s", diagnosis.baseline_output_tokens_per_s, ",.0f"),
        ("Speculative tokens/s", diagnosis.speculative_output_tokens_per_s, ",.0f"),
    )
    rows = [
        (
            title,
            format_number(comparison.predicted, format_spec),
            format_number(comparison.measured, format_spec),
        )
        for title, comparison, format_spec in metrics
        if comparison.predicted is not None
    ]
    return format_table(("", ">Predicted", ">Measured"), rows)
