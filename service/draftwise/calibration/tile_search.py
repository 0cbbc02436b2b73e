"""Searching for attention's saturation point and tile size, from multi-token samples."""

from dataclasses import replace

import numpy as np

from draftwise.calibration.least_squares import LOSSES, list_coefficient_names, refine_fit
from draftwise.calibration.sample_table import TILED_KINDS, SampleTable
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.attention import Tiling
from draftwise.core.kernels.base import Fit
from draftwise.core.values import Array

CANDIDATE_ROWS = (16, 32, 64, 96, 128, 192, 256)
MIN_VERIFICATION_SAMPLES = 8
MAX_SAMPLES = 600
FINALIST_COUNT = 4
# A tiling replaces the current one only if `loss + NOISE_FLOOR**2` is under this fraction of its
# loss.
MAX_LOSS_RATIO = 0.8
NOISE_FLOOR = 0.01

_TILE_COEFFICIENTS = {"compute_efficiency", "tile_reread_share"}


def compute_query_rows(samples: SampleTable) -> Array:
    """Compute attention's M for each sample: `query_tokens` times the GQA group size."""
    return samples["query_tokens"] * samples["query_heads"] / samples.columns.get("kv_heads", 1)


def count_verification_samples(samples: SampleTable) -> int:
    """Count the attention samples with more than one query token."""
    return int((samples["query_tokens"] > 1).sum()) if samples.kernel in TILED_KINDS else 0


def find_best_tiling(prior: Fit, samples: SampleTable, rates: PeakRates, current: Tiling) -> Tiling:
    """Return the tiling that fits `samples` best, or `current` if none is clearly better.

    Candidates are ranked by fitting only the tile coefficients. The best `FINALIST_COUNT` get a
    full fit.
    """
    if count_verification_samples(samples) < MIN_VERIFICATION_SAMPLES:
        return current
    samples = samples.select(np.random.default_rng(0).permutation(len(samples))[:MAX_SAMPLES])
    current_loss, current_fit = _fit_and_score(
        prior, replace(samples, tiling=current), rates, prior, frozenset()
    )
    non_tile_coefficients = frozenset(list_coefficient_names(prior)) - _TILE_COEFFICIENTS
    tilings = [
        replace(samples, tiling=tiling)
        for tiling in _list_tilings(compute_query_rows(samples).max(), current)
    ]
    tilings.sort(
        key=lambda tiled: _fit_and_score(current_fit, tiled, rates, prior, non_tile_coefficients)[0]
    )
    finalists = [
        (_fit_and_score(prior, tiled, rates, prior, frozenset())[0], tiled.tiling)
        for tiled in tilings[:FINALIST_COUNT]
    ]
    loss, best = min(finalists, key=lambda finalist: finalist[0], default=(current_loss, current))
    return best if best and loss + NOISE_FLOOR**2 < MAX_LOSS_RATIO * current_loss else current


def _list_tilings(max_rows: float, current: Tiling) -> list[Tiling]:
    """List the tilings that saturate below `max_rows`, with `tile_rows <= saturation_rows`."""
    return [
        Tiling(saturation, tile)
        for saturation in CANDIDATE_ROWS
        for tile in reversed(CANDIDATE_ROWS)
        if tile <= saturation < max_rows and Tiling(saturation, tile) != current
    ]


def _fit_and_score(
    start: Fit, samples: SampleTable, rates: PeakRates, prior: Fit, frozen: frozenset[str]
) -> tuple[float, Fit]:
    """Fit `samples`, and return the mean Cauchy loss of the log latency, and the fit."""
    fit = refine_fit(start, samples, rates, frozen, prior, LOSSES[:1])
    log_errors = np.log(samples.predict_s(fit, rates) / samples.latency_s)
    scale = LOSSES[-1][1]
    return float(np.mean(np.log1p((log_errors / scale) ** 2))) * scale**2, fit
