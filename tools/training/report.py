"""Summarize the errors of the cross-validated fits."""

from collections.abc import Sequence
from math import exp
from typing import NamedTuple

import numpy as np

from tools.doc_tables import format_markdown_table
from tools.training.fit import Residual, compute_acceptance_length, compute_study_weights

COST_TOLERANCE = 2.0
ACCEPTANCE_TOLERANCE = 0.15


class Score(NamedTuple):
    """Means over runs, with equal weight per study."""

    error: float
    """For GPU-hours the geometric mean factor, and for AL the mean absolute relative error."""
    within_tolerance: float
    coverage: float


def score_costs(residuals: Sequence[Residual]) -> Score:
    errors = np.abs([residual.predicted - residual.case.measured for residual in residuals])
    score = _average_errors(residuals, errors.tolist(), float(np.log(COST_TOLERANCE)))
    return score._replace(error=exp(score.error))


def score_acceptance(residuals: Sequence[Residual]) -> Score:
    errors = [
        abs(compute_acceptance_length(case.run, level) / (case.run.acceptance_length or 1) - 1)
        for case, level, _ in residuals
    ]
    return _average_errors(residuals, errors, ACCEPTANCE_TOLERANCE)


def format_sections(costs: Sequence[Residual], levels: Sequence[Residual]) -> dict[str, str]:
    """Return the two tables of errors, by title."""
    tables = [
        ("GPU-hours", costs, score_costs, "{:.2f}×", "Within 2×"),
        ("Acceptance length", levels, score_acceptance, "{:.1%}", "Within 15%"),
    ]
    sections = {}
    for title, residuals, compute_score, error_format, tolerance in tables:
        groups: dict[str, list[Residual]] = {}
        urls: dict[str, str] = {}
        for residual in residuals:
            study, url = residual.case.run.study, residual.case.run.url
            groups.setdefault(f"[{study}]({urls.setdefault(study, url)})", []).append(residual)
        rows = []
        for label, group in [*groups.items(), ("**All**", list(residuals))]:
            error, *shares = compute_score(group)
            rows.append(
                [label, str(len(group)), error_format.format(error), *map("{:.0%}".format, shares)]
            )
        header = ["Study left out", "Runs", "Mean error", tolerance, "In the 80% interval"]
        sections[title] = format_markdown_table(header, rows)
    return sections


def _average_errors(residuals: Sequence[Residual], errors: list[float], tolerance: float) -> Score:
    weights = compute_study_weights([residual.case for residual in residuals])
    columns = [
        errors,
        [float(error <= tolerance) for error in errors],
        [float(residual.is_covered) for residual in residuals],
    ]
    return Score(*np.average(columns, axis=1, weights=weights).tolist())
