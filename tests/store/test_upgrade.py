import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

from draftwise.store import upgrade
from draftwise.store.database import open_database
from draftwise.store.upgrade import NewerDatabaseError, prepare_database
from tests.store.dumps import dump_rows

NEWER_RELEASE_STATEMENTS = [
    "UPDATE alembic_version SET version_num = '9999'",
    "UPDATE seeded_catalog SET release = '0.9999.0'",
]


def execute_sql(url, statement):
    database = open_database(url)
    with database.begin() as connection:
        connection.execute(text(statement))
    database.dispose()


def test_concurrent_starts_seed_once(any_database_url, caplog):
    with caplog.at_level(logging.INFO, upgrade.__name__), ThreadPoolExecutor(4) as pool:
        list(pool.map(prepare_database, [any_database_url] * 4))
    assert caplog.text.count("seeded") == 1
    assert {row["revision"] for row in dump_rows(any_database_url)["revisions"]} == {1}


def test_failed_seed_rolls_back_migrations(any_database_url, monkeypatch):
    monkeypatch.setattr("draftwise.store.seed.seed_catalog", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        prepare_database(any_database_url)
    assert dump_rows(any_database_url) == {}


def test_changed_catalog_digest_reseeds(any_database_url):
    prepare_database(any_database_url)
    execute_sql(any_database_url, "DELETE FROM gpus")
    execute_sql(any_database_url, "UPDATE seeded_catalog SET digest = 'earlier', release = '0.0.9'")
    prepare_database(any_database_url)
    assert "h100-sxm" in [row["name"] for row in dump_rows(any_database_url)["gpus"]]


def test_newer_database_is_rejected_unmodified(any_database_url):
    prepare_database(any_database_url)
    for statement in reversed(NEWER_RELEASE_STATEMENTS):
        execute_sql(any_database_url, statement)
        before = dump_rows(any_database_url)
        with pytest.raises(NewerDatabaseError, match="9999"):
            prepare_database(any_database_url)
        assert dump_rows(any_database_url) == before


def test_newer_sqlite_backup_is_byte_identical(database_url, tmp_path):
    prepare_database(database_url)
    execute_sql(database_url, NEWER_RELEASE_STATEMENTS[0])
    with closing(sqlite3.connect(tmp_path / "draftwise.db")) as live:
        live.execute("VACUUM INTO ?", [str(backup := tmp_path / "backup.db")])
    before = backup.read_bytes()
    with pytest.raises(NewerDatabaseError):
        prepare_database(f"sqlite:///{backup}")
    assert backup.read_bytes() == before
