"""KV cache size errors by source, with the built-in estimates and under cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from statistics import mean, median

from draftwise.core.engines.memory.runtime import MemoryEstimates
from tools.accuracy.capacity.startups import StartupCase

Ratios = dict[str, list[float]]
"""Predicted / logged KV cache size, by source."""

OVERESTIMATE_RATIO = 1.15
# Errors are clipped here, so that an outlier does not drive the fit.
_MAX_ERROR = 0.25
# Multiples of the default. Zero comes first, so an estimate that no other source needs is dropped.
_FACTORS = (0.0, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
_ROUNDS = 2


def compute_ratios(cases: Sequence[StartupCase], estimates: MemoryEstimates) -> Ratios:
    by_source = defaultdict(list)
    for case in cases:
        by_source[case.startup.source].append(case.compute_ratio(estimates))
    return dict(by_source)


def compute_source_error(source_ratios: Sequence[float]) -> float:
    return median(abs(ratio - 1) for ratio in source_ratios)


def compute_mean_error(by_source: Ratios) -> float:
    return mean(map(compute_source_error, by_source.values()))


def compute_overestimate_rate(by_source: Ratios) -> float:
    return mean(
        mean(ratio > OVERESTIMATE_RATIO for ratio in source_ratios)
        for source_ratios in by_source.values()
    )


def compute_held_out_ratios(cases: Sequence[StartupCase]) -> Ratios:
    """Compute each source's ratios under estimates fitted to the others by coordinate descent."""
    defaults = MemoryEstimates()

    @cache
    def compute_cached_ratios(estimates: MemoryEstimates) -> Ratios:
        return compute_ratios(cases, estimates)

    def compute_loss(estimates: MemoryEstimates, held_out: str) -> float:
        others = (
            source_ratios
            for source, source_ratios in compute_cached_ratios(estimates).items()
            if source != held_out
        )
        return sum(
            mean(min(abs(ratio - 1), _MAX_ERROR) for ratio in source_ratios)
            for source_ratios in others
        )

    def fit_without(held_out: str) -> MemoryEstimates:
        best = defaults
        for name, value in [*asdict(defaults).items()] * _ROUNDS:
            trials = [replace(best, **{name: factor * value}) for factor in _FACTORS]
            best = min(trials, key=lambda trial: compute_loss(trial, held_out))
        return best

    return {
        source: compute_cached_ratios(fit_without(source))[source]
        for source in compute_cached_ratios(defaults)
    }
