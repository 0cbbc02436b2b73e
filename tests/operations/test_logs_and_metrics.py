"""The log, the metrics and startup errors."""

import json
import logging
import os
import signal

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from draftwise.cli import app
from draftwise.logs import JsonFormatter
from tests.operations.common import GPU, create_http_client, parse_problem
from tests.postgresql import PASSWORD
from tests.servers import build_environment, run_server

KEY = "a-very-secret-key"


def test_log_is_json_with_request_ids_and_no_secrets(postgresql):
    with (
        run_server(postgresql.create_database(), api_keys=KEY, log_level="DEBUG") as server,
        create_http_client(server.url) as client,
    ):
        client.headers["Authorization"] = f"Bearer {KEY}"
        with_id = client.put("/gpus/mine", json=GPU, headers={"X-Request-ID": "from-the-proxy"})
        client.get(f"/gpus/{KEY}?key={KEY}", headers={"X-Request-ID": KEY})
        with postgresql.stop_temporarily():
            failed = client.delete("/gpus/mine")
        server.process.terminate()
        server.process.wait()
        log = server.log
    lines = [json.loads(line) for line in log.splitlines()]
    statuses = {
        line["request_id"]: line["status"] for line in lines if line["message"] == "request"
    }
    assert with_id.headers["x-request-id"] == "from-the-proxy"
    assert (statuses["from-the-proxy"], statuses[failed.headers["x-request-id"]]) == (201, 503)
    assert [
        secret for secret in (KEY, PASSWORD, "of-the-database") if secret in log + failed.text
    ] == []


def test_traceback_is_redacted():
    error = ValueError(f"{KEY} and {PASSWORD}")
    record = logging.makeLogRecord(
        {"msg": "failed", "levelname": "ERROR", "exc_info": (ValueError, error, None)}
    )
    assert (
        json.loads(JsonFormatter([KEY, PASSWORD]).format(record))["exception"]
        == "ValueError: *** and ***"
    )


def test_unexpected_error_returns_counted_500(isolated_client, monkeypatch):
    monkeypatch.setattr("draftwise.catalog.catalog.Catalog.get_gpu", lambda *_: 1 / 0)
    response = TestClient(isolated_client.app, raise_server_exceptions=False).get("/gpus/h100")
    assert parse_problem(response) == (500, "internal-error")
    assert response.headers["x-request-id"]
    assert 'route="/gpus/{name}",status="500"} 1.0' in isolated_client.get("/metrics").text


def test_invalid_request_id_is_replaced(client):
    assert (
        client.get("/healthz", headers={"X-Request-ID": '"} {'}).headers["x-request-id"].isalnum()
    )


def test_metric_labels_do_not_depend_on_caller(client):
    def list_series_after(word):
        for method, path in (("GET", f"/{word}"), ("GET", f"/gpus/{word}?{word}"), (word, "/gpus")):
            client.request(method, path)
        client.get("/metrics")
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            (sample.name, *sample.labels.values())
            for family in families
            for sample in family.samples
        }

    assert list_series_after("ONE") == list_series_after("ANOTHER")


@pytest.fixture
def failed_start(monkeypatch, database_url):
    """A function that runs a failing `draftwise serve` without side effects, and returns its
    stderr.
    """
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("logging.config.dictConfig", lambda _: None)
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("It started."))

    def start(exit_code=3, **settings):
        monkeypatch.setattr(
            os, "environ", build_environment(**{"database_url": database_url} | settings)
        )
        result = CliRunner().invoke(app, ["serve"])
        assert (result.exit_code, len(result.stderr.splitlines())) == (exit_code, 1), (
            result.exception
        )
        return result.stderr

    return start


@pytest.mark.parametrize(
    ("settings", "expected_fragment"),
    [
        ({"database_url": "hunter2"}, "not a URL"),
        ({"database_url": "postgresql://me:hunter2/db"}, "not a URL"),
        ({"database_url": "postgresql://me:x@hunter2@/db"}, "%40"),
        ({"database_url": "mysql://me:hunter2@/db"}, "neither SQLite nor PostgreSQL"),
        ({"database_url": "sqlite://"}, "names no file"),
        ({"api_keys": "hunter2 hunter3"}, "DRAFTWISE_API_KEYS: give keys"),
        ({"api_keys": " , "}, "DRAFTWISE_API_KEYS: give keys"),
        ({"reads_need_key": "true"}, "set DRAFTWISE_API_KEYS"),
        ({"log_level": "loud"}, "DRAFTWISE_LOG_LEVEL"),
    ],
)
def test_invalid_setting_fails_startup_without_leaking_secret(
    failed_start, settings, expected_fragment
):
    stderr = failed_start(3 if "database_url" in settings else 2, **settings)
    assert expected_fragment in stderr
    assert "hunter2" not in stderr


def test_password_in_database_error_is_redacted(failed_start, postgresql):
    url = postgresql.create_database()
    stderr = failed_start(
        database_url=f"postgresql://draftwise:hunter2@/hunter2?{url.partition('?')[2]}"
    )
    assert 'database "***" does not exist' in stderr


def test_non_database_file_is_not_modified(failed_start, tmp_path):
    (path := tmp_path / "notes.txt").write_text("These are notes.")
    assert "not a database" in failed_start(database_url=f"sqlite:///{path}")
    assert path.read_text() == "These are notes."
