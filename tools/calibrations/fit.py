"""Fitting public tables, starting from the default coefficients."""

from collections.abc import Iterable

from draftwise.calibration.least_squares import fit_samples
from draftwise.calibration.sample_table import TILED_KINDS, SampleTable
from draftwise.calibration.timing_filters import drop_bad_timings
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.attention import (
    HEAD_DIM_KNOTS,
    MAX_COMPUTE_EFFICIENCY,
    REFERENCE_HEAD_DIM,
)
from draftwise.core.kernels.calibration import ExcludedSamples, Fits
from draftwise.core.kernels.decode_attention import AttentionFit
from draftwise.core.kernels.prefill_attention import PrefillAttentionFit

MIN_SAMPLES = 12


def fit_tables(
    gpu: Gpu, tables: Iterable[tuple[str, SampleTable]]
) -> tuple[Fits, list[ExcludedSamples]]:
    """Filter and fit each (source, table) pair. Return the fits and the excluded samples."""
    fits: Fits = {}
    excluded: list[ExcludedSamples] = []
    # Decode attention comes last, since it takes its compute ceiling from prefill.
    for source, table in sorted(tables, key=lambda entry: entry[1].kernel == "attention"):
        rates = get_peak_rates(gpu, table.dtype)
        samples, dropped = drop_bad_timings(table, rates)
        excluded += dropped
        if len(samples) >= MIN_SAMPLES:
            fixed = _fix_tile_coefficients(samples) | _fix_compute_efficiency(samples, fits)
            fits[table.kernel, table.variant] = fit_samples(samples, rates, source, fixed)
        elif len(samples):
            excluded.append(samples.build_exclusion("too few to fit"))
    return fits, excluded


def _fix_tile_coefficients(samples: SampleTable) -> dict[str, float]:
    """Return the default `tile_reread_share`, since the public tables never reach a second tile."""
    return (
        {"tile_reread_share": AttentionFit().tile_reread_share}
        if samples.kernel in TILED_KINDS
        else {}
    )


def _fix_compute_efficiency(samples: SampleTable, fits: Fits) -> dict[str, float]:
    """Return prefill's `compute_efficiency` for decode attention, which is memory-bound."""
    if samples.kernel != "attention" or samples["query_tokens"].max() > 1:
        return {}
    prefill = fits.get(("prefill_attention", samples.variant))
    if not isinstance(prefill, PrefillAttentionFit):
        return {"compute_efficiency": AttentionFit().compute_efficiency}
    prefill_efficiency = prefill.compute_efficiency[HEAD_DIM_KNOTS.index(REFERENCE_HEAD_DIM)]
    return {"compute_efficiency": min(prefill_efficiency, MAX_COMPUTE_EFFICIENCY)}
