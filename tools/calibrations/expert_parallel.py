"""Refit the kernels of expert parallelism.

python -m tools.calibrations.expert_parallel WHEEL
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from draftwise.calibration.aiconfigurator.package import Package
from draftwise.calibration.least_squares import fit_log_times, list_coefficient_names
from draftwise.core.errors import DraftwiseError
from draftwise.core.kernels import expert_parallel_fits
from draftwise.core.kernels.all_to_all import AllToAllFit
from draftwise.core.kernels.base import HeldOutErrors
from draftwise.core.kernels.moe import MoeFit
from tools.calibrations.expert_parallel_timings import (
    TimedKernels,
    read_all_to_all_timings,
    read_dispatched_expert_timings,
)
from tools.doc_tables import DOCS_DIRECTORY, format_markdown_table, rewrite_tables

F = TypeVar("F", AllToAllFit, MoeFit)

FITS_FILE = Path(expert_parallel_fits.__file__)
REPORT_PAGE = DOCS_DIRECTORY / "appendix" / "expert-parallelism.md"
FOLD_COUNT = 4

_HEADER = '''"""Fits to the tables of aiconfigurator-core 0.12.0 (NVIDIA, Apache-2.0).

`python -m tools.calibrations.expert_parallel WHEEL` writes this file.
"""

from draftwise.core.kernels.all_to_all import AllToAllFit
from draftwise.core.kernels.moe import MoeFit
'''


def fit_all(package: Package) -> tuple[dict[str, AllToAllFit], dict[str, MoeFit]]:
    """Fit the all-to-all and dispatched-expert kernels.

    A GPU sees only the rows sent to it, so the costs per token of the layer are fixed at 0.
    """
    dispatched = MoeFit(slot_passes=0, token_passes=0)
    frozen = frozenset({"slot_passes", "token_passes", "width_padding", "width_overhead"})
    return (
        {
            name: fit_with_cross_validation(AllToAllFit(), timings)
            for name, timings in read_all_to_all_timings(package)
        },
        {
            name: fit_with_cross_validation(dispatched, timings, frozen)
            for name, timings in read_dispatched_expert_timings(package)
        },
    )


def fit_with_cross_validation(
    start: F, timings: TimedKernels, frozen: frozenset[str] = frozenset()
) -> F:
    """Fit all `timings`, with errors from `FOLD_COUNT`-fold cross-validation over token counts."""

    def build_predictor(rows: Any) -> Callable[[F], Any]:
        return lambda fit: timings.predict_s(fit)[rows]

    folds = np.unique(timings.tokens, return_inverse=True)[1] % FOLD_COUNT
    errors = np.empty(len(folds))
    for held_out_rows in (folds == fold for fold in range(FOLD_COUNT)):
        fit = fit_log_times(
            start, build_predictor(~held_out_rows), timings.latency_s[~held_out_rows], frozen
        )
        errors[held_out_rows] = np.abs(
            build_predictor(held_out_rows)(fit) / timings.latency_s[held_out_rows] - 1
        )
    median, p90 = np.quantile(errors, [0.5, 0.9]).round(4).tolist()
    held_out = HeldOutErrors(samples=len(errors), median=median, p90=p90)
    fit = fit_log_times(start, timings.predict_s, timings.latency_s, frozen)
    return fit.model_copy(update={"source": timings.source, "errors": held_out})


def render_fits_module(all_to_all: dict[str, AllToAllFit], experts: dict[str, MoeFit]) -> str:
    """Render the fits as the source of `expert_parallel_fits.py`."""

    def render_dict(name: str, fits: dict[str, Any]) -> Iterator[str]:
        yield f"\n{name} = {{"
        for key, fit in fits.items():
            yield f'    "{key}": {type(fit).__name__}(\n        source="{fit.source}",'
            yield from (
                f"        {coefficient}={getattr(fit, coefficient)},"
                for coefficient in list_coefficient_names(fit)
            )
            yield "    ),"
        yield "}"

    body = [*render_dict("ALL_TO_ALL", all_to_all), *render_dict("DISPATCHED_EXPERTS", experts)]
    return _HEADER + "\n".join(body) + "\n"


def _format_error_table(fits: dict[str, Any]) -> str:
    def format_row(name: str, fit: Any) -> list[str]:
        errors = fit.errors
        cells = [f"{errors.samples:,}", f"{errors.median:.1%}", f"{errors.p90:.1%}"]
        return [f"`{name}`", fit.source, *cells]

    header = ["Fit", "Timings", "Samples", "Median error", "90th percentile"]
    return format_markdown_table(header, [format_row(*item) for item in fits.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description="Refit the kernels of expert parallelism.")
    parser.add_argument(
        "package", type=Path, help="the aiconfigurator-core 0.12.0 wheel, or its unpacked directory"
    )
    try:
        all_to_all, experts = fit_all(Package(parser.parse_args().package))
    except DraftwiseError as error:
        parser.error(str(error))
    FITS_FILE.write_text(render_fits_module(all_to_all, experts), encoding="utf-8")
    if REPORT_PAGE.exists():
        tables = {
            "Dispatch and combine": _format_error_table(all_to_all),
            "Dispatched experts": _format_error_table(experts),
        }
        rewrite_tables(REPORT_PAGE, tables)


if __name__ == "__main__":
    main()
