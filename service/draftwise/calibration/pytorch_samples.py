"""Selecting which collector samples to fit. Most time PyTorch's kernels and not the engine's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from draftwise.calibration.sample_checks import format_table_label
from draftwise.calibration.sample_table import SampleTable
from draftwise.catalog.catalog import Catalog
from draftwise.core.engines import ENGINES
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.calibration import select_calibration
from draftwise.core.values import Engine, ResponseWarning, build_warning
from draftwise.schema.calibrations import CalibrationRequest


class SampleSelection(NamedTuple):
    tables: list[SampleTable]
    warnings: list[ResponseWarning]
    overrides_engine_fits: bool = False
    """Every table would override a fit to the engine's kernels, so all are kept but not
    activated.
    """


def select_samples(
    tables: Sequence[SampleTable], request: CalibrationRequest, gpu: Gpu, catalog: Catalog
) -> SampleSelection:
    """Drop the collector's tables that would override fits to the engine's kernels.

    Multi-token attention samples are also dropped if the engine's kernel does not pack query rows.
    """
    environment = request.environment
    if environment is None or environment.collector_version is None:
        return SampleSelection(list(tables), [])
    backend_rules = ENGINES[request.engine].backend_rules
    same_attention = environment.attention_kernel in backend_rules.collector_kernels
    pytorch_tables = [table for table in tables if not _is_engine_kernel(table, same_attention)]
    engine_timed = (
        set()
        if request.replace_engine_fits
        else _list_engine_timed_kernels(gpu, request.engine, catalog)
    )
    skipped = [table for table in pytorch_tables if (table.kernel, table.variant) in engine_timed]
    overrides_engine_fits = len(skipped) == len(tables)
    skipped_labels = [] if overrides_engine_fits else list(map(format_table_label, skipped))
    fitted = [table for table in tables if format_table_label(table) not in skipped_labels]
    pytorch_labels = [
        format_table_label(table)
        for table in pytorch_tables
        if format_table_label(table) not in skipped_labels
    ]
    warnings = list(_build_warnings(skipped_labels, pytorch_labels, request.engine))
    unpacked = environment.attention_kernel == "flash_attention_2" or (
        backend_rules.has_unpacked_default(gpu)
    )
    if unpacked and any(map(_has_verification, fitted)):
        fitted = [kept for table in fitted if len(kept := _drop_verification_samples(table))]
        warnings.append(_VERIFICATION_NOT_FITTED)
    return SampleSelection(fitted, warnings, overrides_engine_fits)


def _is_engine_kernel(table: SampleTable, same_attention: bool) -> bool:
    """Return whether the engine runs the kernel that `table` timed.

    PyTorch and all engines use the vendor's library for 16-bit GEMMs.
    """
    if table.kernel == "attention":
        return same_attention
    return (table.kernel, table.dtype) == ("gemm", "bf16")


def _list_engine_timed_kernels(gpu: Gpu, engine: Engine, catalog: Catalog) -> set[tuple[str, str]]:
    """Return the (kernel, variant) pairs that were timed under an engine on `gpu` itself."""
    builtin = (candidate for candidate in catalog.active_calibrations if candidate.is_builtin)
    calibration = select_calibration(gpu, engine, builtin)
    if calibration.get_timing_basis(gpu) != "calibrated":
        return set()
    return {
        (kernel, variant)
        for kernel, variant, fit in calibration.iter_fits()
        if fit.source and fit.source.endswith(f" on {gpu.name}")
    }


def _has_verification(table: SampleTable) -> bool:
    return table.kernel == "attention" and bool(np.any(table["query_tokens"] > 1))


def _drop_verification_samples(table: SampleTable) -> SampleTable:
    return table.select(table["query_tokens"] == 1) if table.kernel == "attention" else table


def _build_warnings(
    skipped: list[str], pytorch_labels: list[str], engine: Engine
) -> Iterator[ResponseWarning]:
    if skipped:
        yield build_warning(
            "engine_fits_kept",
            "Not fitted, because they time PyTorch's kernels and this GPU has timings of an"
            " engine's own: {kinds}. To fit them anyway, set {replace_engine_fits}.",
            kinds=", ".join(skipped),
        )
    if pytorch_labels:
        yield ResponseWarning(
            code="pytorch_kernels",
            message=f"Fitted to PyTorch's kernels, which are often slower than those of {engine}:"
            f" {', '.join(pytorch_labels)}.",
        )


_VERIFICATION_NOT_FITTED = ResponseWarning(
    code="verification_not_fitted",
    message="Attention was fitted to the samples with one query token. With more, this engine's"
    " kernel neither packs a group's heads nor splits the context, as the fit would assume, so"
    " verification is still derived from decoding.",
)
