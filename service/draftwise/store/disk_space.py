"""Detecting a full database disk."""

import secrets
import shutil
from pathlib import Path

from sqlalchemy import Engine, exc, insert

from draftwise.store import tables
from draftwise.store.failures import classify_database_error

# More than SQLite's page cache of 2 MB, so that it reaches the disk without a commit.
_PROBE_BYTES = 3 * 2**20


def has_no_free_space(database: Engine) -> bool:
    """Return whether a SQLite file's disk has no free bytes. Always false for PostgreSQL."""
    if database.dialect.name != "sqlite":
        return False
    return shutil.disk_usage(Path(database.url.database or "").parent).free == 0


def is_test_write_rejected(database: Engine) -> bool:
    """Return whether a test write fails because the disk is full or the database is unavailable.

    The write is rolled back. Its data is random, so that it cannot be compressed.
    """
    probe_row = {"position": -1, "document": secrets.token_hex(_PROBE_BYTES // 2)}
    try:
        with database.execution_options(writes=True).connect() as connection:
            connection.execute(insert(tables.acceptance_figures), probe_row)
    except exc.SQLAlchemyError as error:
        return classify_database_error(error) in ("full", "down")
    return False
