import json
import pickle
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from threading import Event
from types import SimpleNamespace

import pytest

from draftwise.api.catalog_examples import CALIBRATION_EXAMPLES
from draftwise.client import (
    Client,
    ClientError,
    ObservationRequest,
    ProblemError,
    RecommendRequest,
    UnreachableError,
)
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Attention
from tests.cli.mocks import Reply, reply_in_sequence, reserve_closed_port, start_mock_server
from tests.cli.runner import list_loaded_modules
from tests.reports.synthetic import build_vllm_json
from tests.request_builders import build_request

KEY = "key-not-to-be-shown"
EMPTY_PAGE = Reply(text='{"items": [], "total": 0}')


@pytest.fixture(scope="module")
def authenticated_url(start_service):
    return start_service(api_keys=KEY)


@pytest.fixture
def service(authenticated_url):
    with Client(authenticated_url, api_key=KEY) as opened:
        yield opened


@pytest.fixture
def sleeps_s(monkeypatch):
    durations_s = []
    monkeypatch.setattr(
        "draftwise.client.transport.time", SimpleNamespace(sleep=durations_s.append)
    )
    return durations_s


def test_import_does_not_load_server_modules():
    server = {"fastapi", "sqlalchemy", "scipy", "draftwise.catalog", "draftwise.advisor"}
    assert list_loaded_modules("from draftwise.client import *") & server == set()


@pytest.mark.parametrize(
    ("route", "request_body"),
    [
        ("recommend", build_request(concurrency=8)),
        ("sweep", build_request(vary={"concurrency": [1, 8]})),
        (
            "timings",
            {
                "gpu": "l4",
                "kernels": [{"kernel": "gemm", "dtype": "bf16", "m": 8, "n": 4096, "k": 4096}],
            },
        ),
    ],
)
def test_response_matches_http_api(service, client, route, request_body):
    expected = client.post(f"/{route}", json=request_body).json()
    assert getattr(service, route)(request_body).model_dump(mode="json") == expected


def test_typed_request_matches_json_request(service):
    layer = Attention(query_heads=32, kv_heads=8, head_dim=128, count=4)
    model = {"architecture": Architecture(hidden_size=4096, vocab_size=32000, layers=(layer,))}
    request = RecommendRequest(model=model, gpu="l4")
    assert service.recommend(request) == service.recommend(request.model_dump(mode="json"))


def test_observation_lifecycle(service):
    run = {
        "drafter": {"method": "eagle3"},
        "draft_length": 3,
        "speculative": {"reports": [build_vllm_json()]},
    }
    request = ObservationRequest(**build_request(scope="a & b", domain="coding"), **run)
    stored = service.add_observation(request)
    assert stored.workload.concurrency == 4, "What the request leaves out comes from the report."
    assert service.add_observation(request).id == stored.id
    assert service.observations(scope="a & b") == [service.observation(stored.id)]
    assert service.observations(scope="other") == []
    service.delete_observation(stored.id)
    with pytest.raises(ProblemError) as caught:
        service.delete_observation(stored.id)
    assert caught.value.status == 404


def test_calibration_lifecycle(service):
    fitted = service.add_calibration(CALIBRATION_EXAMPLES["gemms"]["value"])
    assert [
        calibration.id for calibration in service.calibrations(gpu="h100-pcie", engine="vllm")
    ] == [fitted.id]
    assert service.activate_calibration(fitted.id).active
    assert not service.deactivate_calibration(fitted.id).active
    assert service.calibration(fitted.id).report.samples == fitted.samples
    again = service.import_calibration(service.export_calibration(fitted.id))
    assert (again.id, again.repeat) == (fitted.id, True)


def test_listing_follows_pagination(client):
    def serve_two_items(received):
        return Reply(text=client.get(f"{received.path}&limit=2").text)

    with start_mock_server(serve_two_items) as mock:
        calibrations = Client(mock.url).calibrations(engine="vllm")
    assert [calibration.id for calibration in calibrations] == [
        calibration["id"] for calibration in client.get("/calibrations?engine=vllm").json()["items"]
    ]
    assert len(mock.requests) > 1


def test_problem_error_has_problem_fields(service):
    with pytest.raises(ProblemError) as caught:
        service.recommend(build_request(concurrency=0))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.status, error.type) == (422, "urn:draftwise:problem:invalid-input")
        assert error.errors[0].field == "workload.concurrency"
        assert error.errors[0].message in str(error)


def test_unknown_response_fields_are_ignored(client):
    response = client.post("/recommend", json=build_request()).json()
    speedup = response["recommendation"]["speedup"]
    for part in (
        response,
        response["workload"],
        response["guidelines"][0],
        response["candidates"][0]["curve"][0],
    ):
        part["added_later"] = 1
    with start_mock_server(reply_in_sequence(Reply(text=json.dumps(response)))) as mock:
        assert Client(mock.url).recommend(build_request()).recommendation.speedup == speedup


def test_non_json_response_raises_client_error():
    with (
        start_mock_server(reply_in_sequence(Reply(text="<html>"))) as mock,
        pytest.raises(ClientError) as caught,
    ):
        Client(mock.url).recommend(build_request())
    assert caught.type is ClientError


def test_retries_use_exponential_backoff(sleeps_s):
    with start_mock_server(reply_in_sequence(None, Reply(502), Reply(504), EMPTY_PAGE)) as mock:
        assert Client(mock.url).observations() == []
    assert [
        low <= sleep_s <= 2 * low for sleep_s, low in zip(sleeps_s, (0.125, 0.25, 0.5), strict=True)
    ] == [True] * 3


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_header_is_respected(sleeps_s, as_date):
    value = (
        format_datetime(datetime.now(UTC) + timedelta(seconds=29), usegmt=True) if as_date else "29"
    )
    with start_mock_server(
        reply_in_sequence(Reply(503, headers=(("Retry-After", value),)), EMPTY_PAGE)
    ) as mock:
        Client(mock.url).observations()
    assert 1 < sleeps_s[0] <= 29


@pytest.mark.parametrize(
    ("reply", "attempt_count"),
    [
        (Reply(503), 3),
        (Reply(503, headers=(("Retry-After", "soon"),)), 3),
        (Reply(503, headers=(("Retry-After", "3600"),)), 1),
        (Reply(500), 1),
        (Reply(422), 1),
        (Reply(307, headers=(("Location", "/elsewhere"),)), 1),
    ],
)
def test_retry_count_by_status(sleeps_s, reply, attempt_count):
    with start_mock_server(reply_in_sequence(reply)) as mock, pytest.raises(ProblemError) as caught:
        Client(mock.url, retries=2).add_observation({})
    assert (len(mock.requests), caught.value.status) == (attempt_count, reply.status)


def test_retried_delete_accepts_404(sleeps_s):
    with start_mock_server(reply_in_sequence(None, Reply(404))) as mock:
        Client(mock.url).delete_observation("a/b")
    assert [received.path for received in mock.requests] == ["/observations/a%2Fb"] * 2


def test_read_timeout_is_not_retried(sleeps_s):
    released = Event()
    with start_mock_server(lambda _: released.wait() and None) as mock:
        try:
            with pytest.raises(UnreachableError, match="timed out"):
                Client(mock.url, timeout_s=0.2).recommend(build_request())
        finally:
            released.set()
    assert sleeps_s == []


def test_api_key_defaults_to_environment(authenticated_url, monkeypatch):
    monkeypatch.setenv("DRAFTWISE_API_KEY", f"{KEY}\n")
    for key, status in ((None, 404), ("", 401)):
        with pytest.raises(ProblemError) as caught:
            Client(authenticated_url, api_key=key).delete_observation("gone")
        assert caught.value.status == status


def test_api_key_is_redacted(sleeps_s):
    def echo_authorization(received):
        problem = {
            "type": "t",
            "title": "t",
            "status": 403,
            "detail": received.headers["authorization"],
            "errors": [],
        }
        return Reply(403, json.dumps(problem))

    with start_mock_server(echo_authorization) as mock, reserve_closed_port() as down:
        with_password = down.replace("//", f"//me:{KEY}@")
        for url, key in (
            (mock.url, KEY),
            (with_password, KEY),
            (mock.url, f"{KEY}\nX"),
            (f"me:{KEY}@host", KEY),
        ):
            with pytest.raises(ClientError) as caught:
                Client(url, api_key=key).observations()
            assert KEY not in repr(caught.value) + "".join(traceback.format_exception(caught.value))
        assert KEY not in repr(Client(with_password, api_key=KEY))
