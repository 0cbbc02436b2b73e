"""Refit the engines' costs and rewrite docs/appendix/accuracy.md, in a checkout: `python -m
tools.accuracy`.
"""

from pydantic_core import to_json

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.catalog.engine_overheads import OVERHEADS_FILE
from draftwise.catalog.kernel_factors import FACTORS_FILE
from draftwise.catalog.tested_regimes import REGIMES_FILE
from tools.accuracy.architectures import fit_factors, replace_factors, write_factors_report
from tools.accuracy.predictions import Evaluation
from tools.accuracy.regimes import Regimes
from tools.accuracy.report import write_report
from tools.accuracy.runs import load_published_runs
from tools.doc_tables import DOCS_DIRECTORY


def main() -> None:
    runs, catalog = load_published_runs(), load_builtin_catalog()
    catalog = replace_factors(catalog, fit_factors(runs, catalog))
    FACTORS_FILE.write_bytes(to_json(catalog.kernel_factors, indent=2) + b"\n")
    write_factors_report(DOCS_DIRECTORY / "appendix" / "gpu-factors.md", runs, catalog)
    evaluation = Evaluation(runs, catalog)
    OVERHEADS_FILE.write_bytes(to_json(evaluation.refit.overheads, indent=2) + b"\n")
    regimes = Regimes(runs, catalog)
    REGIMES_FILE.write_bytes(to_json(regimes.speculative_runs, indent=2) + b"\n")
    write_report(DOCS_DIRECTORY / "appendix" / "accuracy.md", evaluation, regimes)
    print(f"Wrote {FACTORS_FILE.name}, {OVERHEADS_FILE.name}, {REGIMES_FILE.name} and their pages.")


if __name__ == "__main__":
    main()
