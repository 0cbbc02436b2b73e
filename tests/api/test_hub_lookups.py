"""Lookups of unknown models by the service, against a mock Hub on loopback."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from fastapi.testclient import TestClient
from pydantic import ValidationError

from draftwise.api.app import create_app
from draftwise.catalog import hub
from draftwise.catalog.hub import HubClient, HubError
from draftwise.settings import Settings
from tests.cli.mocks import Reply, reply_in_sequence, reserve_closed_port, start_mock_server
from tests.cli.runner import FP8
from tests.request_builders import CONFIG, build_request

CONFIG_REPLY = Reply(text=json.dumps(CONFIG))
REPLIES = {
    "/acme/small/resolve/main/config.json": Reply(307, headers=(("Location", "/cache/config"),)),
    "/cache/config": CONFIG_REPLY,
    "/acme/small/resolve/main/hf_quant_config.json": Reply(text=json.dumps(FP8)),
    "/acme/broken/resolve/main/config.json": Reply(500),
    "/acme/encoder/resolve/main/config.json": Reply(text='{"type_vocab_size": 2}'),
}


@pytest.fixture(scope="module")
def service(seeded_database):
    with start_mock_server(lambda request: REPLIES.get(request.path, Reply(404))) as mock:
        settings = Settings(database_url=seeded_database(), hub_url=mock.url, hub_token="secret")
        with TestClient(create_app(settings)) as client:
            yield client, mock.requests


def test_lookups_are_disabled_by_default(service, client):
    assert service[0].post("/recommend", json=build_request("acme/small")).status_code == 200
    assert client.post("/recommend", json=build_request("acme/small")).status_code == 422


def test_unknown_id_is_fetched_once_for_all_routes(service, monkeypatch):
    client, requests = service
    monkeypatch.setattr(hub, "CACHE_TTL_S", 1e18)
    requests.clear()
    answer = client.post("/recommend", json=build_request("acme/small")).json()
    assert answer["launch"]["command"][2] == "acme/small"
    assert answer["deployment"]["weight_dtype"] == "fp8"
    body = {"command": "vllm serve acme/small", "gpu": "b200"}
    assert client.post("/recommend", json=body).is_success
    assert client.get("/", params={"model": "acme/small", "gpu": "b200"}).is_success
    assert [request.headers["authorization"] for request in requests] == ["Bearer secret"] * 3


@pytest.mark.parametrize("name", ["acme/missing", "acme/broken", "acme/encoder"])
def test_failed_lookup_is_reported_at_model(service, name):
    response = service[0].post("/recommend", json=build_request(name))
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "model")


def test_only_unknown_repository_ids_are_looked_up(service):
    client, requests = service
    requests.clear()
    with start_mock_server(lambda _: CONFIG_REPLY) as other:
        for name in (f"{other.url}/acme/small", "../small", "acme/..", "a/b?c", "a/b/c", "small"):
            assert client.post("/recommend", json=build_request(name)).status_code == 422
    assert client.post("/recommend", json=build_request("unsloth/Qwen3-8B")).is_success
    assert requests + other.requests == []


def test_redirect_to_another_origin_is_not_followed():
    with start_mock_server(lambda _: CONFIG_REPLY) as other:
        redirect = Reply(302, headers=(("Location", other.url),))
        with start_mock_server(lambda _: redirect) as mock, pytest.raises(HubError):
            HubClient(mock.url).fetch_architecture("acme/small")
    assert other.requests == []


@pytest.mark.parametrize(
    "reply",
    [
        Reply(text=json.dumps(CONFIG) + " " * hub.MAX_FILE_BYTES),
        Reply(text="<html>"),
        Reply(text="[]"),
        None,
    ],
    ids=["too_large", "not_json", "not_object", "disconnect"],
)
def test_invalid_reply_fails_and_is_not_cached(reply):
    with start_mock_server(reply_in_sequence(reply, CONFIG_REPLY, Reply(404))) as mock:
        client = HubClient(mock.url)
        with pytest.raises(HubError):
            client.fetch_architecture("acme/small")
        assert client.fetch_architecture("acme/small").hidden_size == CONFIG["hidden_size"]


def test_redirect_loop_and_closed_port_fail():
    loop = Reply(307, headers=(("Location", "/again"),))
    with start_mock_server(lambda _: loop) as mock, reserve_closed_port() as closed_url:
        for url in (mock.url, closed_url):
            with pytest.raises(HubError):
                HubClient(url).fetch_architecture("acme/small")
    assert len(mock.requests) == 1 + hub.MAX_REDIRECTS


def test_cached_result_expires(monkeypatch):
    with start_mock_server(reply_in_sequence(Reply(404), CONFIG_REPLY, Reply(404))) as mock:
        client, is_found = HubClient(mock.url), []
        for now_s in (0, hub.CACHE_TTL_S - 1, hub.CACHE_TTL_S):
            monkeypatch.setattr(hub, "monotonic", lambda now_s=now_s: now_s)
            is_found.append(client.fetch_architecture("acme/small") is not None)
    assert is_found == [False, False, True]


def test_stalled_hub_times_out_and_limits_concurrency(monkeypatch):
    monkeypatch.setattr(hub, "MAX_CONCURRENT_LOOKUPS", 1)
    monkeypatch.setattr(hub, "TIMEOUT_S", 1.0)
    received, released = Event(), Event()

    def stall(_):
        received.set()
        released.wait(30)
        return Reply(404)

    with start_mock_server(stall) as mock, ThreadPoolExecutor() as pool:
        client = HubClient(mock.url)
        first = pool.submit(client.fetch_architecture, "acme/first")
        assert received.wait(30)
        with pytest.raises(HubError):
            client.fetch_architecture("acme/second")
        assert isinstance(first.exception(), HubError)
        released.set()
    assert len(mock.requests) == 1


@pytest.mark.parametrize(
    "settings",
    [{"hub_url": "file:///hub"}, {"hub_url": "http://a:b@localhost"}, {"hub_token": "secret"}],
)
def test_invalid_hub_settings_are_rejected(settings):
    with pytest.raises(ValidationError):
        Settings(**settings)
