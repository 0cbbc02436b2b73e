"""The effect of a drafter's depth, vocabulary and MTP module count on its acceptance.

Each effect is relative to a reference drafter whose acceptance is known, with the same training.
"""

from dataclasses import replace
from functools import lru_cache
from math import log2
from typing import NamedTuple

import numpy as np

from draftwise.core.speculation.acceptance.curve import StretchedCurve
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import Array

# The level per doubling of layers. DFlash with 3, 5 and 8 layers has an AL of 5.64, 5.99 and 6.33
# at D = 15 (https://arxiv.org/abs/2602.06036, table 5, read in a summary).
MIN_MEASURED_LAYERS, MAX_MEASURED_LAYERS = 3, 8
LEVEL_PER_DOUBLING = 0.125
# A block drafter loses more below 3 layers: P-EAGLE with 4 has 45.7% more AL than with 1
# (https://arxiv.org/abs/2602.01469, read in a summary). An estimate, since its D is not known.
SHALLOW_BLOCK_LEVEL_PER_DOUBLING = 0.32
# Estimates: the slope above 8 layers, and the 80% error per doubling inside and outside the
# measured range. Every depth of a serial drafter is outside it.
DEEP_LEVEL_PER_DOUBLING = LEVEL_PER_DOUBLING / 2
MEASURED_ERROR_PER_DOUBLING, UNMEASURED_ERROR_PER_DOUBLING = 0.05, 0.2

# The probability that a token is missing from a head of `MIN_MEASURED_TOKENS`, and the power of the
# head's size by which it falls. Estimated from one MTP head with a vocabulary of 248,000, whose AL
# at D = 5 fell from 4.71 to 4.62 with 64,000 tokens and to 4.46 with 32,000
# (https://github.com/Yuchi017/qwen35-spec-decode).
MISS_RATE, MIN_MEASURED_TOKENS, MISS_EXPONENT = 0.023, 32_000, 1.5
MAX_MISS_RATE = 0.5
# An estimate: the 80% error, as a factor, of the miss rate that is extrapolated to smaller heads.
UNMEASURED_MISS_FACTOR = 2.0

# An estimate. Every published MTP curve is of one module, reused. A position that has a module
# trained for it is given the exponent fitted to EAGLE-3, whose training also unrolls the draft.
TRAINED_POSITION_EXPONENT = 1.22


class HeadSize(NamedTuple):
    layers: float
    vocab_size: int


class LevelShift(NamedTuple):
    level: float
    error: float
    """The half-width of the 80% interval of `level`."""


def estimate_depth_shift(layers: float, reference_layers: float, *, is_block: bool) -> LevelShift:
    """Estimate the change in acceptance level from `reference_layers` to `layers`.

    `is_block` is true for a drafter that drafts all tokens in one pass, as DFlash and DSpark do.
    """

    def count_doublings(lower: float, upper: float) -> float:
        end, start = (min(max(depth, lower), upper) for depth in (layers, reference_layers))
        return log2(end / start)

    shallow = count_doublings(0, MIN_MEASURED_LAYERS)
    measured = count_doublings(MIN_MEASURED_LAYERS, MAX_MEASURED_LAYERS)
    deep = count_doublings(MAX_MEASURED_LAYERS, np.inf)
    level = (
        shallow * (SHALLOW_BLOCK_LEVEL_PER_DOUBLING if is_block else LEVEL_PER_DOUBLING)
        + measured * LEVEL_PER_DOUBLING
        + deep * DEEP_LEVEL_PER_DOUBLING
    )
    middle_error = MEASURED_ERROR_PER_DOUBLING if is_block else UNMEASURED_ERROR_PER_DOUBLING
    error = abs(measured) * middle_error + abs(shallow + deep) * UNMEASURED_ERROR_PER_DOUBLING
    return LevelShift(level, error)


def apply_head_size(
    estimate: AcceptanceEstimate,
    draft_lengths: Array,
    curve: StretchedCurve,
    size: HeadSize,
    reference: HeadSize,
    *,
    is_block: bool,
) -> AcceptanceEstimate:
    """Convert `estimate`, which is of a drafter of size `reference`, to one of `size`."""
    if size.layers != reference.layers:
        level, error = estimate_depth_shift(size.layers, reference.layers, is_block=is_block)
        shifts = np.array([level, level - error, level + error])
        weights = np.exp(-shifts)[:, None] * _get_positions(draft_lengths) ** curve.exponent
        estimate = _reweight_positions(estimate, draft_lengths, curve, weights)
    return apply_vocabulary_size(estimate, draft_lengths, size.vocab_size, reference.vocab_size)


def apply_mtp_modules(
    estimate: AcceptanceEstimate, draft_lengths: Array, curve: StretchedCurve, modules: int
) -> AcceptanceEstimate:
    """Convert `estimate`, which is of one reused MTP module, to `modules` of them.

    The interval spans from no gain to a constant acceptance rate over the first `modules` drafts.
    """
    if modules == 1:
        return estimate
    positions = _get_positions(draft_lengths)
    trained = np.minimum(positions, modules)
    exponents = np.minimum([[TRAINED_POSITION_EXPONENT], [np.inf], [1.0]], curve.exponent)
    weights = trained**exponents + positions**curve.exponent - trained**curve.exponent
    return _reweight_positions(estimate, draft_lengths, curve, weights)


def apply_vocabulary_size(
    estimate: AcceptanceEstimate, draft_lengths: Array, vocab_size: int, reference_vocab_size: int
) -> AcceptanceEstimate:
    """Convert `estimate`, which is of a head of `reference_vocab_size` tokens, to `vocab_size`.

    A token outside the head ends the accepted run, so the effect compounds with a draft's position.
    """
    if vocab_size == reference_vocab_size:
        return estimate
    rate, reference_rate = (
        MISS_RATE * (MIN_MEASURED_TOKENS / tokens) ** MISS_EXPONENT
        for tokens in (vocab_size, reference_vocab_size)
    )
    unmeasured_rate = max(rate, MISS_RATE) - max(reference_rate, MISS_RATE)
    low_rate, high_rate = sorted(
        rate - reference_rate + unmeasured_rate * (factor - 1)
        for factor in (UNMEASURED_MISS_FACTOR, 1 / UNMEASURED_MISS_FACTOR)
    )

    def scale_lengths(lengths: Array, miss_rate: float) -> Array:
        hit_rate = 1 - min(max(miss_rate, -MAX_MISS_RATE), MAX_MISS_RATE)
        # Exact if all drafts pass, (D + 1) / 2, and for an unbounded D, AL.
        mean_position = lengths * (1 - (lengths - 1) / (2 * draft_lengths))
        scaled = np.maximum.accumulate(1 + (lengths - 1) * hit_rate**mean_position)
        return np.asarray(np.minimum(scaled, DraftShape.get_max_acceptance_length(draft_lengths)))

    lengths = scale_lengths(estimate.lengths, rate - reference_rate)
    return replace(
        estimate,
        lengths=lengths,
        low=np.minimum(lengths, scale_lengths(estimate.low, high_rate)),
        high=np.maximum(lengths, scale_lengths(estimate.high, low_rate)),
    )


def _get_positions(draft_lengths: Array) -> Array:
    return np.arange(1.0, draft_lengths.max() + 1)


def _reweight_positions(
    estimate: AcceptanceEstimate, draft_lengths: Array, curve: StretchedCurve, weights: Array
) -> AcceptanceEstimate:
    """Replace k^s in S_k = p^(k^s) by `weights`, whose rows are for AL and its two bounds."""
    columns = (draft_lengths, estimate.lengths, estimate.low, estimate.high)
    lengths, low, high = _reweight_cached(curve, np.array(columns).tobytes(), weights.tobytes())
    return replace(
        estimate, lengths=lengths, low=np.minimum(low, lengths), high=np.maximum(high, lengths)
    )


@lru_cache(maxsize=1024)
def _reweight_cached(curve: StretchedCurve, columns: bytes, weights: bytes) -> list[Array]:
    """Reweight packed float64 arrays. It is cached, since many targets share a drafter's curves."""
    draft_lengths, *rows = np.frombuffer(columns).reshape(4, -1)
    pairs = zip(rows, np.frombuffer(weights).reshape(3, -1), strict=True)
    return [curve.reweight_lengths(draft_lengths, *pair) for pair in pairs]
