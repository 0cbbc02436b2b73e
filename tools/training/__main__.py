"""Refit the training model, and rewrite its data file and docs/appendix/training.md.

uv run python -m tools.training
"""

from draftwise.catalog.training_fit import TRAINING_FIT_FILE
from tools.doc_tables import DOCS_DIRECTORY, rewrite_tables
from tools.training.fit import (
    COST_PRIORS,
    CURVE_PRIORS,
    cross_validate,
    fit_training,
    list_acceptance_cases,
    list_cost_cases,
)
from tools.training.report import format_sections
from tools.training.runs import load_runs


def main() -> None:
    runs = load_runs()
    costs = cross_validate(list_cost_cases(runs), COST_PRIORS)
    levels = cross_validate(list_acceptance_cases(runs), CURVE_PRIORS)
    fit_json = fit_training(costs, levels).model_dump_json(indent=1)
    TRAINING_FIT_FILE.write_text(fit_json + "\n", encoding="utf-8")
    rewrite_tables(DOCS_DIRECTORY / "appendix/training.md", format_sections(costs, levels))
    print(fit_json)


if __name__ == "__main__":
    main()
