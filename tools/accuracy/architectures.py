"""Fitting the kernel factors of GPU architectures that have published runs but no kernel tables."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from draftwise.advisor.evaluation import evaluate
from draftwise.catalog.catalog import Catalog
from draftwise.core.kernels.factors import KernelFactors
from draftwise.core.values import Array
from tools.accuracy.cases import CaseBuilder, stack_overheads
from tools.accuracy.runs import Run, load_prompt_runs
from tools.doc_tables import format_markdown_table, rewrite_tables

FACTOR_NAMES = "bandwidth", "arithmetic", "latency"
SOFT_L1_SCALE = 0.05
FULL_WEIGHT_RUN_COUNT = 10
TTFT_WEIGHT = 0.3
REGULARIZATION = 0.06
"""Regularization: a factor of e costs as much as this log error on every run of one model."""

Factors = Mapping[str, KernelFactors]


def fit_factors(runs: Sequence[Run], catalog: Catalog) -> Factors:
    """Fit kernel factors for each architecture that has runs but no calibration."""
    return {
        architecture: _fit_architecture(architecture, architecture_runs, catalog)
        for architecture, architecture_runs in group_by_architecture(runs, catalog).items()
    }


def refit_without_author(author: str, runs: Sequence[Run], catalog: Catalog) -> Catalog:
    """Return `catalog` with the factors refitted without the runs of `author`."""
    factors = dict(catalog.kernel_factors)
    for architecture, architecture_runs in group_by_architecture(runs, catalog).items():
        others = [run for run in architecture_runs if run.author != author]
        if len(others) < len(architecture_runs):
            factors[architecture] = _fit_architecture(architecture, others, catalog)
    return replace_factors(catalog, factors)


def replace_factors(catalog: Catalog, factors: Factors) -> Catalog:
    return replace(catalog, kernel_factors=factors).replace_priors(catalog.priors)


def group_by_architecture(runs: Sequence[Run], catalog: Catalog) -> dict[str, list[Run]]:
    """Group the distinct baseline runs by GPU architecture, omitting calibrated architectures."""
    calibrated = {
        catalog.get_gpu(calibration.gpu.name).architecture
        for calibration in catalog.calibrations
        if calibration.gpu
    }
    groups: dict[str, dict[Hashable, Run]] = defaultdict(dict)
    for run in runs:
        architecture = catalog.get_gpu(run.gpu).architecture
        if architecture and architecture not in calibrated and run.baseline.tpot_ms:
            baseline_run = run.model_copy(update={"speculation": None})
            groups[architecture][run.model, run.gpu, run.baseline.tpot_ms] = baseline_run
    return {
        architecture: list(architecture_runs.values())
        for architecture, architecture_runs in sorted(groups.items())
    }


def compute_tpot_log_errors(
    architecture: str, factors: KernelFactors, runs: Sequence[Run], catalog: Catalog
) -> Array:
    """Compute `log(predicted / measured)` of each run's TPOT under `factors`."""
    cases = CaseBuilder().build_cases(
        runs, replace_factors(catalog, {architecture: factors}), given_acceptance=True
    )
    overheads = stack_overheads([catalog.engine_overheads[run.deployment.engine] for run in runs])
    measured_ms = np.array([run.baseline.tpot_ms for run in runs])
    return np.asarray(np.log(cases.predict(overheads).baseline_tpot_ms / measured_ms))


def _compute_ttft_log_errors(
    architecture: str, factors: KernelFactors, runs: Sequence[Run], catalog: Catalog
) -> Array:
    """Compute the TTFT log errors of the same setups, since decode barely constrains compute."""
    catalog = replace_factors(catalog, {architecture: factors})
    setups = {(run.author, run.model, run.gpu) for run in runs}
    errors = []
    for run in load_prompt_runs():
        if run.baseline.ttft_ms and (run.author, run.model, run.gpu) in setups:
            ranking = evaluate(run.build_request(given_acceptance=False), catalog).ranking
            errors.append(np.log(1e3 * ranking.baseline.metrics.ttft_s / run.baseline.ttft_ms))
    return np.array(errors)


def write_factors_report(page: Path, runs: Sequence[Run], catalog: Catalog) -> None:
    header = ["Architecture", "Runs", "Authors", "Models", "Bandwidth", "Arithmetic", "Latency"]
    header += ["Error in the fit", "Each model left out", "Each author left out"]
    rows = []
    for architecture, architecture_runs in group_by_architecture(runs, catalog).items():
        factors, models = (
            catalog.kernel_factors[architecture],
            len({run.model for run in architecture_runs}),
        )
        errors = (
            compute_tpot_log_errors(architecture, factors, architecture_runs, catalog),
            _cross_validate(architecture, "model", architecture_runs, catalog),
            _cross_validate(architecture, "author", architecture_runs, catalog),
        )
        rows.append(
            [
                f"`{architecture}`",
                *map(str, (factors.runs, factors.authors, models)),
                *(f"{getattr(factors, factor):.2f}" for factor in FACTOR_NAMES),
                *(f"{np.median(np.abs(np.expm1(column))):.0%}" for column in errors),
            ]
        )
    rewrite_tables(page, {"The factors and their errors": format_markdown_table(header, rows)})


def _cross_validate(architecture: str, key: str, runs: Sequence[Run], catalog: Catalog) -> Array:
    """Compute TPOT log errors, holding out each value of the run attribute `key` in turn."""
    errors = []
    for value in dict.fromkeys(getattr(run, key) for run in runs):
        factors = _fit_architecture(
            architecture, [run for run in runs if getattr(run, key) != value], catalog
        )
        held_out = [run for run in runs if getattr(run, key) == value]
        errors.append(compute_tpot_log_errors(architecture, factors, held_out, catalog))
    return np.concatenate(errors)


def _fit_architecture(architecture: str, runs: Sequence[Run], catalog: Catalog) -> KernelFactors:
    """Fit the log factors by soft-L1 least squares, with equal weight for each model."""
    if not runs:
        return KernelFactors()
    counts = Counter(run.model for run in runs)
    weights = np.array([1 / max(counts[run.model], FULL_WEIGHT_RUN_COUNT) for run in runs])
    fields = KernelFactors.model_json_schema()["properties"]
    low, high = (
        np.log([fields[factor][bound] for factor in FACTOR_NAMES])
        for bound in ("minimum", "maximum")
    )

    def compute_residuals(log_factors: Array) -> Array:
        factors = KernelFactors().model_copy(
            update=dict(zip(FACTOR_NAMES, np.exp(log_factors), strict=True))
        )
        decoding = np.sqrt(weights) * _apply_soft_l1_loss(
            compute_tpot_log_errors(architecture, factors, runs, catalog)
        )
        prefill = TTFT_WEIGHT**0.5 * _apply_soft_l1_loss(
            _compute_ttft_log_errors(architecture, factors, runs, catalog)
        )
        return np.concatenate([decoding, prefill, REGULARIZATION * log_factors])

    start = np.full(len(FACTOR_NAMES), -0.1)
    log_factors = least_squares(
        compute_residuals, start, bounds=(low, high), ftol=1e-3, max_nfev=8
    ).x
    values = dict(zip(FACTOR_NAMES, np.exp(log_factors).round(2).tolist(), strict=True))
    return KernelFactors(**values, runs=len(runs), authors=len({run.author for run in runs}))


def _apply_soft_l1_loss(errors: Array) -> Array:
    """Transform `errors` so that their squares are the soft-L1 loss."""
    return np.asarray(errors / np.sqrt((1 + np.hypot(1, errors / SOFT_L1_SCALE)) / 2))
