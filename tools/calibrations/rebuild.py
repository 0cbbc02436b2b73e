"""Refit the built-in calibrations: `python -m tools.calibrations.rebuild WHEEL`."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from draftwise.calibration.aiconfigurator.package import Package
from draftwise.catalog.calibrations import CALIBRATIONS_DIRECTORY
from draftwise.catalog.gpus import load_builtin_gpus
from draftwise.core.errors import DraftwiseError, InvalidInputError
from draftwise.core.hardware.gpu import Gpu, get_gpu_specs
from draftwise.core.kernels.calibration import (
    ExcludedSamples,
    Fits,
    compute_gpu_distance,
    to_calibration_fields,
)
from draftwise.core.values import Engine
from draftwise.schema.calibrations import Calibration
from tools.calibrations.error_tables import format_error_tables
from tools.calibrations.fit import fit_tables
from tools.doc_tables import DOCS_DIRECTORY, rewrite_tables

SOURCE = "Fitted to the kernel tables of aiconfigurator-core 0.12.0 (NVIDIA, Apache-2.0)"
ANALYTIC_SOURCE = "Datasheet peaks with estimated efficiencies"
REPORT_PAGE = DOCS_DIRECTORY / "appendix" / "kernels.md"

# Catalog GPU name to aiconfigurator system name.
SYSTEMS = {
    "a100-sxm-80gb": "a100_sxm",
    "l40s": "l40s",
    "h100-sxm": "h100_sxm",
    "h200-sxm": "h200_sxm",
    "b200": "b200_sxm",
    "b300": "b300_sxm",
    "gb200": "gb200",
    "gb300": "gb300",
    "rtx-pro-6000": "rtx_pro_6000_server",
}

# The engines with the most similar kernels, in order. vLLM and SGLang share most kernel libraries.
FALLBACK_ENGINES: dict[Engine, tuple[Engine, ...]] = {
    "vllm": ("sglang", "trtllm"),
    "sglang": ("vllm", "trtllm"),
    "trtllm": ("sglang", "vllm"),
}

FitsByGpuAndEngine = dict[tuple[Gpu, Engine], Fits]


def rebuild_calibrations(
    package: Path,
    output_directory: Path = CALIBRATIONS_DIRECTORY,
    report_page: Path | None = REPORT_PAGE,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Calibration]:
    """Fit every table of `package`, a wheel or directory.

    Files are written only after all fits succeed.
    """
    tables = Package(package)
    measured: FitsByGpuAndEngine = {}
    excluded: dict[tuple[Gpu, Engine], list[ExcludedSamples]] = {}
    for gpu in _list_measured_gpus():
        for engine in FALLBACK_ENGINES:
            versioned_tables = tables.read_samples(SYSTEMS[gpu.name], engine)
            if not versioned_tables:
                raise InvalidInputError(
                    f"{package} has no {engine} tables for {gpu.name}. Give the whole package."
                )
            sourced = [
                (f"{engine} {version} on {gpu.name}", samples)
                for version, samples in versioned_tables
            ]
            measured[gpu, engine], excluded[gpu, engine] = fit_tables(gpu, sourced)
            progress(f"{gpu.name} {engine}: {len(measured[gpu, engine])} tables")
    calibrations = [
        write_calibration(
            {"gpu": gpu, "engine": engine, "source": SOURCE, "set_aside": excluded[gpu, engine]}
            | to_calibration_fields(add_borrowed_fits(gpu, engine, measured)),
            output_directory,
        )
        for gpu, engine in measured
    ]
    for engine in FALLBACK_ENGINES:
        write_calibration(
            {"gpu": None, "engine": engine, "source": ANALYTIC_SOURCE}, output_directory
        )
    if report_page and report_page.exists():
        rewrite_tables(report_page, format_error_tables(calibrations))
    return calibrations


def write_calibration(fields: dict[str, Any], output_directory: Path) -> Calibration:
    """Write a calibration under a new id. A file with the same content keeps its id."""
    calibration = Calibration.model_validate(fields | {"id": ""})
    gpu_name = calibration.gpu.name if calibration.gpu else "analytic"
    path = output_directory / f"{gpu_name}-{calibration.engine}.json"
    if path.exists():
        existing = Calibration.model_validate_json(path.read_bytes())
        if existing.model_copy(update={"id": ""}) == calibration:
            return existing
    calibration = calibration.assign_content_id()
    path.write_text(_format_json(calibration), encoding="utf-8")
    return calibration


def add_borrowed_fits(gpu: Gpu, engine: Engine, measured: FitsByGpuAndEngine) -> Fits:
    """Fill missing fits from the GPU's other engines, then from the nearest GPU."""
    measured_fits = measured[gpu, engine]
    borrowed: Fits = {}
    for fallback_engine in FALLBACK_ENGINES[engine]:
        borrowed = measured.get((gpu, fallback_engine), {}) | borrowed
    # One grouped kernel runs both kinds of scale. Only SM100 has another for block scales, which
    # the engines share.
    shares_kernel = ("moe", "fp8_block") in measured_fits or gpu.capability_family != 100
    if shares_kernel and measured_fits.keys() & {("moe", "fp8"), ("moe", "fp8_block")}:
        borrowed = {
            key: fit
            for key, fit in borrowed.items()
            if key not in (("moe", "fp8"), ("moe", "fp8_block"))
        }
    for other in sorted(
        measured, key=lambda key: (compute_gpu_distance(gpu, key[0]), key[1] != engine)
    ):
        covered = {kernel for kernel, _ in measured_fits | borrowed} | {"all_reduce"}
        borrowed |= {key: fit for key, fit in measured[other].items() if key[0] not in covered}
    return {
        key: fit.model_copy(update={"borrowed": True}) for key, fit in borrowed.items()
    } | measured_fits


def _list_measured_gpus() -> list[Gpu]:
    entries = {entry.name: entry for entry in load_builtin_gpus()}
    return [get_gpu_specs(entries[name]) for name in SYSTEMS]


def _format_json(calibration: Calibration) -> str:
    """Serialize with one line per fit, so that a refit gives a readable diff."""
    lines = []
    for name, value in calibration.model_dump(mode="json").items():
        if name == "set_aside":
            text = "[" + ",".join(f"\n  {json.dumps(entry)}" for entry in value) + "]"
        elif isinstance(getattr(calibration, name), dict):
            text = (
                "{"
                + ",".join(f'\n  "{key}": {json.dumps(fit)}' for key, fit in value.items())
                + "}"
            )
        else:
            text = json.dumps(value)
        lines.append(f' "{name}": {text}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Refit the built-in calibrations and their error tables."
    )
    parser.add_argument(
        "package", type=Path, help="the aiconfigurator-core 0.12.0 wheel, or its unpacked directory"
    )
    try:
        rebuild_calibrations(parser.parse_args().package, progress=print)
    except DraftwiseError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
