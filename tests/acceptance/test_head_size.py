"""Acceptance as a function of a drafter's depth, vocabulary and MTP module count."""

import numpy as np
import pytest

from draftwise.core.speculation.acceptance.curve import StretchedCurve
from draftwise.core.speculation.acceptance.estimate import AcceptanceEstimate, AcceptanceSource
from draftwise.core.speculation.acceptance.head_size import (
    HeadSize,
    apply_head_size,
    apply_mtp_modules,
    apply_vocabulary_size,
    estimate_depth_shift,
)

DRAFT_LENGTHS = np.arange(1.0, 16)
DFLASH_CURVE, MTP_CURVE = StretchedCurve(1.32), StretchedCurve(1.52)


def build_estimate(curve, draft_length, length):
    lengths = curve.interpolate_lengths({draft_length: length}, len(DRAFT_LENGTHS))
    source = AcceptanceSource(basis="checkpoint", description="")
    return AcceptanceEstimate(lengths, lengths, lengths, source)


@pytest.mark.parametrize(("layers", "published_length"), [(3, 5.64), (5, 5.99), (8, 6.33)])
def test_depth_reproduces_published_dflash_lengths(layers, published_length):
    estimate = apply_head_size(
        build_estimate(DFLASH_CURVE, 15, 5.99),
        DRAFT_LENGTHS,
        DFLASH_CURVE,
        HeadSize(layers, 150_000),
        HeadSize(5, 150_000),
        is_block=True,
    )
    assert estimate.lengths[-1] == pytest.approx(published_length, rel=0.005)


def test_depth_error_is_larger_outside_measured_range():
    measured = estimate_depth_shift(8, 4, is_block=True)
    deeper = estimate_depth_shift(16, 8, is_block=True)
    assert 0 < deeper.level < measured.level
    assert deeper.error > 2 * measured.error
    assert estimate_depth_shift(8, 4, is_block=False).error > 2 * measured.error
    assert estimate_depth_shift(4, 8, is_block=True) == pytest.approx((-measured[0], measured[1]))


@pytest.mark.parametrize(
    ("reference", "reference_length", "vocab_size", "published_length"),
    [(248_000, 4.71, 64_000, 4.62), (248_000, 4.71, 32_000, 4.46), (32_000, 4.46, 248_000, 4.71)],
)
def test_vocabulary_reproduces_published_mtp_lengths(
    reference, reference_length, vocab_size, published_length
):
    estimate = build_estimate(MTP_CURVE, 5, reference_length)
    estimate = apply_vocabulary_size(estimate, DRAFT_LENGTHS, vocab_size, reference)
    assert estimate.lengths[4] == pytest.approx(published_length, rel=0.01)


def test_vocabulary_below_measured_range_widens_interval():
    estimate = apply_vocabulary_size(
        build_estimate(MTP_CURVE, 5, 4.0), DRAFT_LENGTHS, 16_000, 248_000
    )
    assert estimate.low[4] < estimate.lengths[4] < estimate.high[4] < 4.0


def test_mtp_modules_raise_only_later_positions():
    single = build_estimate(MTP_CURVE, 3, 2.8)
    three, seven = (apply_mtp_modules(single, DRAFT_LENGTHS, MTP_CURVE, count) for count in (3, 7))
    assert seven.lengths[0] == pytest.approx(single.lengths[0])
    assert seven.lengths[:3] == pytest.approx(three.lengths[:3])
    assert single.lengths[6] < three.lengths[6] < seven.lengths[6] < seven.high[6]
    assert seven.low == pytest.approx(single.lengths)
