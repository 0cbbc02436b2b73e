"""The limits on a simulation's events, including events that cannot be estimated in advance."""

from dataclasses import replace

import pytest

from draftwise.core.errors import InvalidInputError
from draftwise.core.serving.memory import compute_request_bytes
from draftwise.core.serving.simulator import event_counter
from draftwise.core.serving.simulator.event_counter import EventCounter
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.simulator.simulation import simulate
from draftwise.core.serving.simulator.traffic import Arrival, Traffic
from tests.serving.round_replica import build_round_replica

THRASHING_REQUEST = {
    "model": "Qwen/Qwen3-8B",
    "gpu": "h100-sxm",
    "max_draft_length": 3,
    "deployment": {"max_requests": 1000},
    "workload": {
        "concurrency": 1000,
        "input_tokens": 10,
        "output_tokens": 30000,
        "output_tokens_sd": 3000,
    },
}


def simulate_two_requests(events, kv_cache_tokens):
    """Simulate two simultaneous requests that each grow from 100 to 1,000 tokens."""
    base = build_round_replica()
    kv_cache_gib = float(compute_request_bytes(base, kv_cache_tokens)) / 2**30
    deployment = base.deployment.model_copy(update={"kv_cache_gib": kv_cache_gib})
    traffic = Traffic(base.workload, range(2), [Arrival(0, 100, 900)] * 2)
    return simulate(replace(base, deployment=deployment), Setting(), traffic, events=events)


@pytest.mark.parametrize(("kv_cache_tokens", "preemptions"), [(4000, 0), (1500, 1)])
def test_preemption_counts_with_its_readmission_and_chunk(kv_cache_tokens, preemptions):
    events = EventCounter()
    assert simulate_two_requests(events, kv_cache_tokens).preempted_requests == preemptions
    assert events.event_count == 2 * 3 + preemptions * 3


def test_event_limit_stops_run_whose_estimate_fits():
    simulate_two_requests(EventCounter(max_events=6), 4000)
    with pytest.raises(InvalidInputError) as raised:
        simulate_two_requests(EventCounter(max_events=6, load_field="trace"), 1500)
    assert raised.value.field == "trace"


def test_thrashing_workload_is_rejected(client, monkeypatch):
    # At the real limit, the same rejection takes seconds.
    monkeypatch.setattr(event_counter, "MAX_EXCESS_PREEMPTIONS", 2000)
    response = client.post("/simulate", json=THRASHING_REQUEST)
    assert response.status_code == 422
    assert [error["field"] for error in response.json()["errors"]] == ["workload"]
