from typing import Any, get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.values import Method
from tests.acceptance.helpers import estimate_acceptance, get_warning_codes


@pytest.mark.parametrize(
    ("fields", "error_type", "terms"),
    [
        ({}, "value_error", ["length_by_draft_length", "per_position", "rate"]),
        ({"rate": 0.5, "per_position": [0.5]}, "value_error", ["per_position", "rate"]),
        ({"length_by_draft_length": {}}, "value_error", ["length_by_draft_length"]),
        ({"length_by_draft_length": {"3": 4.2}}, "value_error", ["4.2", "1 + D = 4"]),
        ({"length_by_draft_length": {"3": 0.8}}, "value_error", ["0.8", "rate"]),
        ({"length_by_draft_length": {"0": 1.0}}, "greater_than_equal", []),
        ({"length_by_draft_length": {"3": float("nan")}}, "finite_number", []),
        ({"per_position": []}, "value_error", ["per_position"]),
        ({"per_position": [80, 60]}, "value_error", ["80", "0.8"]),
        ({"per_position": [0.7, 0.75]}, "value_error", ["0.75", "conditional"]),
        ({"rate": 75}, "value_error", ["0.75"]),
        ({"rate": -0.1}, "value_error", ["-0.1"]),
        ({"rate": True}, "value_error", ["number"]),
    ],
)
def test_invalid_acceptance_is_rejected(
    fields: dict[str, Any], error_type: str, terms: list[str]
) -> None:
    with pytest.raises(ValidationError) as raised:
        ExplicitAcceptance(**fields)
    (error,) = raised.value.errors()
    assert error["type"] == error_type
    assert error["loc"][:1] == (tuple(fields) if len(fields) == 1 else ())
    assert all(term in error["msg"] for term in terms)


def test_explicit_lengths_are_used_exactly() -> None:
    estimate = estimate_acceptance(
        "mtp", at=(3, 6, 7), explicit={"length_by_draft_length": {"7": 3.0, "3": 2.97, "6": 3.16}}
    )
    assert (
        estimate.lengths.tolist()
        == estimate.low.tolist()
        == estimate.high.tolist()
        == [2.97, 3.16, 3.0]
    )
    assert estimate.source.basis == "request"


def test_per_position_rates_sum_to_acceptance_length() -> None:
    estimate = estimate_acceptance(
        "eagle3", at=(1, 2, 3, 4), explicit={"per_position": [0.8, 0.5, 0.3]}
    )
    assert estimate.lengths[:3] == pytest.approx([1.8, 2.3, 2.6])
    assert 2.6 < estimate.lengths[3] < 2.9


@pytest.mark.parametrize("rate", [0.0, 0.3, 0.8, 0.99])
def test_constant_rate_gives_geometric_series(rate: float) -> None:
    expected = [(1 - rate ** (d + 1)) / (1 - rate) for d in (1, 5, 16)]
    assert estimate_acceptance(
        "dflash", at=(1, 5, 16), explicit={"rate": rate}
    ).lengths == pytest.approx(expected)


def test_interval_widens_with_distance_from_explicit_length() -> None:
    estimate = estimate_acceptance(
        "eagle3", at=(3, 4, 8), explicit={"length_by_draft_length": {3: 2.6}}
    )
    widths = estimate.high - estimate.low
    assert 0 == widths[0] < widths[1] < widths[2]


def test_explicit_length_beyond_block_is_kept_with_warning() -> None:
    estimate = estimate_acceptance(
        "dspark", at=(11, 15), block=7, explicit={"length_by_draft_length": {11: 7.6}}
    )
    assert estimate.lengths.tolist() == [7.6, 7.6]
    assert get_warning_codes(estimate) == {"past_trained_block"}


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    method=st.sampled_from(get_args(Method)),
    fractions=st.dictionaries(st.integers(1, 128), st.floats(0, 1), min_size=1, max_size=4),
    block=st.none() | st.integers(1, 16),
)
def test_curve_passes_through_explicit_lengths_within_bounds(
    method: Method, fractions: dict[int, float], block: int | None
) -> None:
    explicit = {d: 1 + d * fraction for d, fraction in sorted(fractions.items())}
    estimate = estimate_acceptance(
        method, at=range(1, 129), block=block, explicit={"length_by_draft_length": explicit}
    )
    assert {d: estimate.lengths[d - 1] for d in explicit} == explicit
    assert np.all(
        np.diff(
            [np.ones(128), estimate.low, estimate.lengths, estimate.high, np.arange(2, 130)], axis=0
        )
        >= 0
    )
    if list(explicit.values()) == sorted(explicit.values()):
        assert np.all(np.diff(estimate.lengths) >= -1e-9)
