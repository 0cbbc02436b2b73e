import pytest
from sqlalchemy import text

from draftwise.store import store as store_module
from draftwise.store.database import open_database
from tests.operations.common import GPU, MINIMAL_REQUEST, create_test_client, parse_problem
from tests.requirements import require_module
from tests.servers import wait_until

UNAVAILABLE = (503, "database-unavailable")


@pytest.mark.parametrize("outage", ["stop_temporarily", "suspend_temporarily"])
def test_reads_survive_outage_and_writes_recover(postgresql, monkeypatch, outage):
    monkeypatch.setattr(require_module("draftwise.store.postgresql"), "REPLY_TIMEOUT_S", 1)
    with create_test_client(postgresql.create_database() + "&connect_timeout=2") as client:
        before = client.post("/recommend", json=MINIMAL_REQUEST).json()
        with getattr(postgresql, outage)():
            assert parse_problem(client.put("/gpus/mine", json=GPU)) == UNAVAILABLE
            assert parse_problem(client.get("/readyz")) == UNAVAILABLE
            assert client.post("/recommend", json=MINIMAL_REQUEST).json() == before
            assert client.get("/healthz").is_success
            wait_until(lambda: "draftwise_database_up 0.0" in client.get("/metrics").text)
        wait_until(lambda: "draftwise_database_up 1.0" in client.get("/metrics").text)
        assert client.get("/readyz").is_success
        assert client.put("/gpus/mine", json=GPU).status_code == 201


def test_write_to_locked_sqlite_file_returns_503(database_url, monkeypatch):
    monkeypatch.setattr("draftwise.store.database._SQLITE_LOCK_TIMEOUT_S", 0.1)
    with create_test_client(database_url) as client:
        with client.app.state.store.begin_write("observations"):
            assert parse_problem(client.put("/gpus/mine", json=GPU)) == UNAVAILABLE
        assert client.put("/gpus/mine", json=GPU).status_code == 201


def test_committed_write_succeeds_if_reload_fails(isolated_client, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(store_module, "load_entries", lambda _connection: 1 / 0)
        assert isolated_client.put("/gpus/mine", json=GPU).status_code == 201
        assert parse_problem(isolated_client.get("/readyz")) == UNAVAILABLE
    wait_until(lambda: isolated_client.get("/gpus/mine").is_success)


def test_old_replica_is_read_only_after_newer_migration(isolated_client, database_url):
    database = open_database(database_url)
    with database.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    database.dispose()
    assert parse_problem(isolated_client.put("/gpus/mine", json=GPU)) == UNAVAILABLE
    assert parse_problem(isolated_client.get("/readyz")) == UNAVAILABLE
    assert isolated_client.post("/recommend", json=MINIMAL_REQUEST).is_success
