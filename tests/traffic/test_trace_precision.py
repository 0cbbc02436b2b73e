"""Prefix block ids that are not chained, and arrival times that a spreadsheet rounded."""

import pytest

from draftwise.core.errors import InvalidInputError
from draftwise.formats.traces import read_trace
from tests.traffic.simulation_builders import build_trace, run_simulation


@pytest.mark.parametrize(
    "prompts",
    [[[0], [0] * 40], [[1, 2, 3, 4], [5, 6, 7, 8], [1, 6, 7, 8]]],
    ids=["repeated id", "other parent"],
)
def test_block_matches_only_after_equal_prefix(prompts):
    requests = [(5 * index, 512 * len(ids), 10, ids) for index, ids in enumerate(prompts)]
    answer = run_simulation(trace=build_trace(*requests))
    expected = pytest.approx(1 / sum(map(len, prompts)))
    assert answer.baseline.prefix_cache_hit_rate == expected
    assert answer.workload.prefix_cache_hit_rate == expected


def read_times(name, times):
    rows = [f"{name};input_tokens;output_tokens", *(f"{time};1000;200" for time in times)]
    return [request.arrival_s for request in read_trace("\n".join(rows), 512).requests]


@pytest.mark.parametrize(
    "times",
    [["1.70001E+12"] * 3, ["1,70001E+12"] * 3, ["1.7E+12", "1.7E+12", "1.70001E+12"]],
    ids=["point", "comma", "two values"],
)
def test_rounded_unix_times_are_refused(times):
    with pytest.raises(InvalidInputError, match="10,000 seconds"):
        read_times("timestamp", times)


def test_precise_scientific_notation_is_read():
    assert read_times("arrival_s", ["1.500e+00", "1.500e+00", "2.125e+01"]) == [1.5, 1.5, 21.25]
