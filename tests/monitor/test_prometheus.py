"""The Prometheus client: selectors, limits, failures and credentials."""

import json
from base64 import b64encode
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from draftwise.cli.errors import UnavailableError
from draftwise.cli.monitor.prometheus import PrometheusClient
from draftwise.cli.monitor.selector import parse_selector
from draftwise.core.errors import InvalidInputError
from tests.cli.mocks import Reply, reserve_closed_port, start_mock_server
from tests.cli.runner import get_error_line
from tests.monitor.scenarios import write_monitored_inventory

SECRET = "s3cr3t-value"


def query_server(url, query="up", times=range(1)):
    with closing(PrometheusClient(url)) as client:
        return client.query_range(query, times)


def build_reply(values=(), status=200, **fields):
    data = {"result": [{"metric": {}, "values": list(values)}]}
    return Reply(status, json.dumps({"status": "success", "data": data} | fields))


def test_selector_is_split_into_matchers():
    text = r""" { a = "x,}\"", b!~'y.*' , c=`z`, } """
    assert parse_selector(text) == [r'a="x,}\""', "b!~'y.*'", "c=`z`"]
    assert parse_selector("{}") == []


@pytest.mark.parametrize(
    "text",
    [
        'a="x"',
        'up{a="x"}',
        '{a="x"} or up{b="y"}',
        '{a="x"}[1h])) # }',
        r'{a="x\"}',
        '{a="x" b="y"}',
        "{a=x}",
        '{__name__="up"}',
        '{a="' + "x" * 2000 + '"}',
    ],
    ids=lambda text: text[:24],
)
def test_other_promql_is_not_a_selector(text):
    with pytest.raises(InvalidInputError, match="prometheus_selector"):
        parse_selector(text)


def test_range_past_point_limit_is_complete(prometheus_url, end_s):
    times = range(end_s - 11_500, end_s)
    assert query_server(prometheus_url, "time()", times) == {(): {time: time for time in times}}


def test_range_is_halved_on_too_many_samples():
    def handle_request(request):
        start, end = (int(parse_qs(request.body.decode())[key][0]) for key in ("start", "end"))
        if end - start > 1:
            error = "query processing would load too many samples into memory in query execution"
            return build_reply(status=422, error=error)
        return build_reply([time, "NaN" if time == 3 else "1"] for time in range(start, end + 1))

    with start_mock_server(handle_request) as server:
        assert query_server(server.url, times=range(5)) == {(): {0: 1, 1: 1, 2: 1, 4: 1}}


def test_credentials_are_sent_as_headers_and_token_file_is_reread(monkeypatch):
    with start_mock_server(lambda _: build_reply()) as server:
        with monkeypatch.context() as patch:
            patch.setenv("DRAFTWISE_PROMETHEUS_USERNAME", "reader")
            patch.setenv("DRAFTWISE_PROMETHEUS_PASSWORD", SECRET)
            query_server(f"{server.url}/prefix")
        monkeypatch.setenv("DRAFTWISE_PROMETHEUS_TOKEN_FILE", "token")
        Path("token").write_text("\ufefffirst\r\n")
        with closing(PrometheusClient(server.url)) as client:
            client.query_range("up", range(1))
            Path("token").write_text("second")
            client.query_range("up", range(1))
    basic = b64encode(f"reader:{SECRET}".encode()).decode()
    headers = [request.headers["authorization"] for request in server.requests]
    assert headers == [f"Basic {basic}", "Bearer first", "Bearer second"]
    assert server.requests[0].path == "/prefix/api/v1/query_range"


@pytest.mark.parametrize(
    "reply",
    [
        Reply(401, SECRET),
        Reply(200, f"<html>{SECRET}"),
        Reply(302, headers=(("Location", f"/login?{SECRET}"),)),
        Reply(500, json.dumps({"status": "error", "error": f"bad header {SECRET}"})),
        build_reply(warnings=[f"no store answered for {SECRET}"]),
        None,
    ],
    ids=["denied", "html", "redirect", "error", "partial", "dropped"],
)
def test_failure_is_unavailable_without_token_in_message(reply, monkeypatch):
    monkeypatch.setenv("DRAFTWISE_PROMETHEUS_TOKEN", SECRET)
    with start_mock_server(lambda _: reply) as server, pytest.raises(UnavailableError) as error:
        query_server(server.url)
    assert SECRET not in str(error.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("url", "token"),
    [
        (f"http://reader:{SECRET}@127.0.0.1:1", ""),
        (f"http://127.0.0.1:1/?token={SECRET}", ""),
        (f"reader:{SECRET}", ""),
        ("http://127.0.0.1:1", f"{SECRET}\nX: y"),
    ],
)
def test_invalid_credentials_are_not_repeated(url, token, monkeypatch):
    monkeypatch.setenv("DRAFTWISE_PROMETHEUS_TOKEN", token)
    write_monitored_inventory("healthy")
    assert SECRET not in get_error_line(2, "monitor --prometheus-url", url)


def test_unreachable_prometheus_exits_with_3():
    write_monitored_inventory("healthy")
    with reserve_closed_port() as url:
        assert url in get_error_line(3, "monitor --prometheus-url", url)
