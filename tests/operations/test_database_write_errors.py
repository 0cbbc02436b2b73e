"""A database that can be read but not written."""

import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import event, exc, text

from draftwise.store import disk_space
from draftwise.store.database import open_database
from draftwise.store.failures import classify_database_error
from draftwise.store.upgrade import prepare_database
from tests.operations.common import GPU, MINIMAL_REQUEST, create_test_client, parse_problem
from tests.requirements import require_module
from tests.servers import wait_until

UNAVAILABLE = (503, "database-unavailable")
LARGE_GPU = GPU | {"sources": ["s" * 2000] * 12}


def is_permanent_database_error(response, expected_fragment):
    """Return whether `response` is a 503 without `Retry-After`, whose detail has
    `expected_fragment`.
    """
    return (
        parse_problem(response) == UNAVAILABLE
        and expected_fragment in response.json()["detail"]
        and "retry-after" not in response.headers
    )


def test_read_only_role_serves_reads_only(postgresql):
    url, role = postgresql.create_database(), f"reader_{uuid.uuid4().hex}"
    prepare_database(url)
    database = open_database(url, long_timeouts=True)
    with database.begin() as connection:
        schema = connection.scalar(text("SELECT current_schema()"))
        connection.execute(text(f"CREATE ROLE {role} LOGIN"))
        connection.execute(text(f"GRANT USAGE ON SCHEMA {schema} TO {role}"))
        connection.execute(text(f"GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {role}"))
    database.dispose()
    standby = url + "%20-cdefault_transaction_read_only%3Don"
    for read_only_url in (url.replace("//draftwise:", f"//{role}:"), standby):
        with create_test_client(read_only_url) as client:
            assert is_permanent_database_error(client.put("/gpus/mine", json=GPU), "Grant its role")
            assert client.post("/recommend", json=MINIMAL_REQUEST).is_success
            assert client.get("/readyz").is_success


def test_full_disk_fails_readiness_until_space_is_freed(isolated_client):
    database = isolated_client.app.state.store.database

    def forbid_growth(connection, _record):
        connection.execute("PRAGMA max_page_count = 1")  # It becomes the file's present size.

    event.listen(database, "connect", forbid_growth)
    database.dispose()
    responses = (isolated_client.put(f"/gpus/mine-{n}", json=LARGE_GPU) for n in range(100))
    assert is_permanent_database_error(
        next(response for response in responses if not response.is_success), "disk is full"
    )
    assert disk_space.is_test_write_rejected(database)
    assert is_permanent_database_error(isolated_client.get("/readyz"), "disk is full")
    assert isolated_client.post("/recommend", json=MINIMAL_REQUEST).is_success

    event.remove(database, "connect", forbid_growth)
    database.dispose()
    wait_until(lambda: isolated_client.get("/readyz").is_success)
    assert isolated_client.put("/gpus/later", json=LARGE_GPU).status_code == 201
    with database.connect() as connection:
        assert connection.scalar(text("SELECT min(position) FROM acceptance_figures")) == 0


def test_zero_free_space_fails_readiness_before_any_write(isolated_client, monkeypatch):
    monkeypatch.setattr(disk_space.shutil, "disk_usage", lambda _directory: SimpleNamespace(free=0))
    assert is_permanent_database_error(isolated_client.get("/readyz"), "disk is full")


def test_postgresql_error_classification():
    errors = require_module("psycopg").errors
    assert classify_database_error(exc.OperationalError(None, None, errors.DiskFull())) == "full"
    assert (
        classify_database_error(exc.OperationalError(None, None, errors.AdminShutdown())) == "down"
    )
    assert classify_database_error(exc.ProgrammingError(None, None, errors.SyntaxError())) is None


@pytest.mark.parametrize("replaced", [False, True])
def test_write_to_missing_sqlite_file_returns_503(isolated_client, database_url, replaced):
    file = Path(database_url.removeprefix("sqlite:///"))
    moved = file.rename(file.with_name("moved.db"))
    if replaced:
        file.touch()
    assert is_permanent_database_error(
        isolated_client.put("/gpus/mine", json=GPU), "deleted, moved or replaced"
    )
    assert is_permanent_database_error(isolated_client.get("/readyz"), "deleted, moved or replaced")
    assert isolated_client.post("/recommend", json=MINIMAL_REQUEST).is_success
    assert file.exists() == replaced
    moved.replace(file)
    assert isolated_client.put("/gpus/mine", json=GPU).status_code == 201


def test_write_fails_if_file_is_deleted_before_commit(isolated_client, database_url):
    store = isolated_client.app.state.store
    with pytest.raises(exc.OperationalError, match="deleted"), store.begin_write("catalog"):
        Path(database_url.removeprefix("sqlite:///")).unlink()
