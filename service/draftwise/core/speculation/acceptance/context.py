"""The decay of a drafter's level with context length, which depends on its training data."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import log2
from statistics import fmean
from typing import NamedTuple

from draftwise.core.grouping import group_by
from draftwise.core.speculation.acceptance.samples import LevelSample

# Estimates. Ordinary benchmarks reach about 2K tokens with their outputs, which is also the
# shortest training length. A drop smaller than the variation between datasets is ignored.
SHORT_CONTEXT_TOKENS = 2048
MIN_SIGNIFICANT_DROP = 0.25
# A drop of this size reduces an AL of 2.8 at D = 3 to about 1.05.
MAX_DROP = 2.5


def is_short_context(sample: LevelSample) -> bool:
    return (sample.measurement.context_tokens or 0) < SHORT_CONTEXT_TOKENS


class ContextProfile(NamedTuple):
    """The drop in level at each of a list of increasing context lengths. The first drop is 0."""

    tokens: tuple[int, ...] = (SHORT_CONTEXT_TOKENS,)
    drops: tuple[float, ...] = (0.0,)

    def interpolate_drop(self, context_tokens: float) -> float:
        """Interpolate the drop at `context_tokens`, linearly in log context and clamped."""
        index = bisect_right(self.tokens, context_tokens)
        if index in (0, len(self.tokens)):
            return self.drops[index - 1] if index else 0.0
        start, end = self.tokens[index - 1 : index + 1]
        fraction = log2(context_tokens / start) / log2(end / start)
        return self.drops[index - 1] + fraction * (self.drops[index] - self.drops[index - 1])

    def extrapolate_drop(self, context_tokens: float) -> float:
        """Return the drop at `context_tokens`, with its trend extrapolated up to `MAX_DROP`."""
        drop = self.interpolate_drop(context_tokens)
        trend = self.count_unmeasured_doublings(context_tokens) * self.drop_per_doubling
        return max(drop, min(drop + trend, MAX_DROP))

    def count_unmeasured_doublings(self, context_tokens: float) -> float:
        """Return log2 of `context_tokens` over the longest measured context, at least 0."""
        return max(0.0, log2(context_tokens / self.tokens[-1]))

    @property
    def drop_per_doubling(self) -> float:
        return self.drops[-1] / max(1.0, log2(self.tokens[-1] / self.tokens[0]))


UNMEASURED = ContextProfile()


def build_context_profile(
    samples: Sequence[LevelSample], get_short_context_level: Callable[[LevelSample], float]
) -> ContextProfile:
    """Build one drafter's profile. Each drop is capped by the drops at all longer contexts."""
    if all(map(is_short_context, samples)):
        return UNMEASURED
    with_context = (sample for sample in samples if sample.measurement.context_tokens)
    sweeps = group_by(
        with_context,
        lambda sample: (sample.study, sample.dataset, sample.domain, sample.temperature),
    ).values()
    by_tokens = group_by(
        (point for sweep in sweeps for point in _compute_drops(sweep, get_short_context_level)),
        lambda point: point[0],
    )
    tokens = sorted(length for length in by_tokens if length > SHORT_CONTEXT_TOKENS)
    drops = [fmean(drop for _, drop in by_tokens[length]) for length in tokens]
    persistent_drops = list(accumulate(reversed(drops), min))[::-1]
    significant_drops = [drop if drop >= MIN_SIGNIFICANT_DROP else 0.0 for drop in persistent_drops]
    return ContextProfile((SHORT_CONTEXT_TOKENS, *tokens), (0.0, *significant_drops))


def _compute_drops(
    sweep: Sequence[LevelSample], get_short_context_level: Callable[[LevelSample], float]
) -> list[tuple[int, float]]:
    """Return (context, drop in level) for each sample of `sweep`.

    The reference is the sweep's shortest context, or the pooled level if it has only one.
    """
    points = sorted((sample.measurement.context_tokens or 0, sample.level) for sample in sweep)
    reference_level = (
        points[0][1] if points[0][0] < points[-1][0] else get_short_context_level(sweep[0])
    )
    return [(tokens, reference_level - level) for tokens, level in points]
