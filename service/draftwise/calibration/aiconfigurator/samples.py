"""Converting one GPU's aiconfigurator tables to samples for `POST /calibrations`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from draftwise.calibration.aiconfigurator.package import Package
from draftwise.calibration.sample_table import SampleTable
from draftwise.calibration.timing_filters import drop_bad_timings
from draftwise.core.errors import InvalidInputError
from draftwise.core.hardware.gpu import Gpu, get_gpu_key
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.calibration import ExcludedSamples
from draftwise.core.values import Engine

MAX_SAMPLES = 50_000
_FLOAT_COLUMNS = ("context_tokens", "active_experts", "state_bytes")


def read_tables(
    path: Path, gpu: Gpu, engine: Engine, system: str | None = None
) -> tuple[str, list[dict[str, Any]], list[ExcludedSamples]]:
    """Return a source label, a uniform subsample of each table, and the excluded samples."""
    package = Package(path)
    system = _select_system(package.list_systems(), system, gpu)
    tables = package.read_samples(system, engine)
    if not tables:
        raise InvalidInputError(
            f"It has no {engine} tables for {system}. Set --engine to the one that was timed."
        )
    cleaned = [drop_bad_timings(table, get_peak_rates(gpu, table.dtype)) for _, table in tables]
    samples = [
        row
        for table, _ in cleaned
        for row in convert_to_samples(_subsample(table, MAX_SAMPLES // len(tables)))
    ]
    versions = ", ".join(sorted({version for version, _ in tables}))
    excluded = [entry for _, entries in cleaned for entry in entries]
    return f"aiconfigurator tables of {system}, {engine} {versions}", samples, excluded


def convert_to_samples(table: SampleTable) -> Iterator[dict[str, Any]]:
    """Convert `table` to JSON samples."""
    common_fields = {"kernel": table.kernel} | (
        {"dtype": table.dtype} if table.variant == table.dtype else {}
    )
    columns = {
        "bytes" if name == "message_bytes" else name: _convert_column(name, table)
        for name in table.columns
    }
    columns["latency_us"] = (table.latency_s * 1e6).round(4).tolist()
    return (
        common_fields | dict(zip(columns, values, strict=True))
        for values in zip(*columns.values(), strict=True)
    )


def _convert_column(name: str, table: SampleTable) -> Any:
    if name in _FLOAT_COLUMNS:
        return table[name].round(2).tolist()
    return table[name].round().astype(bool if name == "gated" else int).tolist()


def _subsample(table: SampleTable, max_count: int) -> SampleTable:
    return table.select(np.random.default_rng(0).permutation(len(table))[:max_count])


def _select_system(systems: list[str], requested: str | None, gpu: Gpu) -> str:
    """Return the system that is `requested`, the only one, or the one named like `gpu`."""
    if requested is None and len(systems) == 1:
        return systems[0]
    for system in systems:
        if get_gpu_key(system).removesuffix("sxm") == get_gpu_key(
            requested or gpu.name
        ).removesuffix("sxm"):
            return system
    raise InvalidInputError(f"It has tables for {', '.join(systems)}. Choose one with --system.")
