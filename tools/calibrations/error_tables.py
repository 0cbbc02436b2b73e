"""The docs' calibration error tables, generated from the calibrations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from draftwise.calibration.sample_table import KERNEL_TRAITS
from draftwise.core.kernels.base import HeldOutErrors
from draftwise.schema.calibrations import Calibration
from tools.doc_tables import format_markdown_table

TARGET_ERRORS = {"gemm": 0.06, "attention": 0.08, "moe": 0.15}


class TableErrors(NamedTuple):
    gpu: str
    engine: str
    kernel: str
    variant: str
    errors: HeldOutErrors


def list_table_errors(calibrations: Iterable[Calibration]) -> list[TableErrors]:
    """List the held-out errors of each measured table, skipping borrowed fits."""
    return [
        TableErrors(calibration.gpu.name, calibration.engine, kernel, variant, fit.errors)
        for calibration in calibrations
        for kernel, variant, fit in calibration.iter_fits()
        if calibration.gpu and fit.errors and not fit.borrowed
    ]


def format_error_tables(calibrations: Sequence[Calibration]) -> dict[str, str]:
    tables = sorted(list_table_errors(calibrations), key=lambda table: table[:4])
    return {
        "By kind of kernel": _format_kernel_table(tables),
        "Tables that do worse than the target": _format_above_target_table(tables),
        "Samples set aside": _format_excluded_table(calibrations),
    }


def _format_kernel_table(tables: list[TableErrors]) -> str:
    rows = []
    for kernel in KERNEL_TRAITS:
        errors = [table.errors for table in tables if table.kernel == kernel]
        names = ("median", "p90", "serving_median", "ratio_median")
        cells = [_format_median_percent(getattr(error, name) for error in errors) for name in names]
        rows.append(
            [
                f"`{kernel}`",
                str(len(errors)),
                _format_median_percent([TARGET_ERRORS.get(kernel)]),
                *cells,
            ]
        )
    return format_markdown_table(
        ["Kernel", "Tables", "Target", "Median", "p90", "Serving sizes", "Ratio"], rows
    )


def _format_above_target_table(tables: list[TableErrors]) -> str:
    cells: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for table in tables:
        if table.errors.median > TARGET_ERRORS.get(table.kernel, float("inf")):
            cells[table.gpu, table.engine][table.kernel].append(
                f"{table.variant} {table.errors.median:.1%}"
            )
    rows = [
        [*key, *(", ".join(cell[kernel]) for kernel in TARGET_ERRORS)]
        for key, cell in cells.items()
    ]
    return format_markdown_table(
        ["GPU", "Engine", *(f"`{kernel}`" for kernel in TARGET_ERRORS)], rows
    )


def _format_excluded_table(calibrations: Sequence[Calibration]) -> str:
    samples: Counter[str] = Counter()
    kernels: dict[str, set[str]] = defaultdict(set)
    unfitted_tables: dict[str, set[str]] = defaultdict(set)
    for calibration in calibrations:
        fitted = {
            (kernel, variant)
            for kernel, variant, fit in calibration.iter_fits()
            if not fit.borrowed
        }
        for entry in calibration.set_aside:
            samples[entry.reason] += entry.samples
            kernels[entry.reason].add(f"`{entry.kernel}`")
            if (
                calibration.gpu
                and (entry.kernel, entry.variant) not in fitted
                and entry.samples > 100
            ):
                unfitted_tables[entry.reason].add(
                    f"{calibration.gpu.name} {calibration.engine} {entry.kernel} {entry.variant}"
                )
    rows = [
        [
            reason,
            f"{count:,}",
            ", ".join(sorted(kernels[reason])),
            ", ".join(sorted(unfitted_tables[reason])),
        ]
        for reason, count in samples.most_common()
    ]
    return format_markdown_table(["Rule", "Samples", "Kernels", "Tables left with no fit"], rows)


def _format_median_percent(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{median(known):.1%}" if known else ""
