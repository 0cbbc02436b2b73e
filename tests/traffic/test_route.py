from tests.request_builders import build_request
from tests.traffic.simulation_builders import EAGLE_AT_3, build_trace, run_simulation

JOB = {"concurrency": 4, "total_requests": 8}


def test_route_matches_simulator(client):
    answer = client.post("/simulate", json=build_request(drafters=EAGLE_AT_3, **JOB))
    assert answer.json() == run_simulation(**JOB).model_dump(mode="json")


def test_invalid_trace_request_error_has_index(client):
    answer = client.post(
        "/simulate", json=build_request(trace=build_trace((0, 10, 10), (1, 10, 0)))
    )
    assert [error["field"] for error in answer.json()["errors"]] == [
        "trace.requests.1.output_tokens"
    ]


def test_oversized_trace_is_rejected_before_item_validation(client):
    answer = client.post("/simulate", json=build_request(trace={"requests": [0] * 100_001}))
    assert [error["field"] for error in answer.json()["errors"]] == ["trace.requests"]
