"""The assessment of a command over the loads of a sweep."""

import pytest

from tests.cli.inventories import CANNOT_START, HARMFUL, OPTIMAL, PLAIN, UNKNOWN

SETUP = {"gpu": "h100", "drafters": [{"method": "eagle3"}], "max_draft_length": 5}


def get_series(client, command, weights):
    body = SETUP | {"command": command, "weight_by_concurrency": weights}
    return client.post("/sweep", json=body).json()["series"][0]


def get_recommend_answer(client, command, concurrency):
    body = SETUP | {"command": command, "workload": {"concurrency": concurrency}}
    return client.post("/recommend", json=body).json()


@pytest.mark.parametrize(
    "command",
    [HARMFUL, OPTIMAL, PLAIN, UNKNOWN, CANNOT_START],
    ids=["harmful", "optimal", "plain", "unknown", "cannot_start"],
)
def test_one_load_is_assessed_as_by_recommend(client, command):
    actual = get_series(client, command, {64: 1})["assessment"]
    expected = get_recommend_answer(client, command, 64)["assessment"]
    assert actual["status"] == expected["status"]
    assert actual["speedup_over_current"] == pytest.approx(expected["speedup_over_current"])


def test_current_speedup_is_weighted_geometric_mean(client):
    low, high = (get_recommend_answer(client, HARMFUL, n)["current"]["speedup"] for n in (2, 100))
    series = get_series(client, HARMFUL, {2: 3, 100: 1})
    assert high < 1 < low
    assert series["current_speedup"] == pytest.approx(low**0.75 * high**0.25)
    assert series["assessment"]["status"] == "suboptimal"


def test_idle_tier_is_slightly_slower_than_baseline(client):
    schedule = '"num_speculative_tokens_per_batch_size": [[1, 8, 3], [9, 128, 0]], "model"'
    command = OPTIMAL.replace('"model"', schedule).replace("v0.30.0", "v0.36.0")
    series = get_series(client, command, {4: 0, 64: 1})
    assert 0.85 < series["current_speedup"] < 1
    assert [bool(point["current"]) for point in series["points"]] == [True, False]
