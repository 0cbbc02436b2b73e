"""Migrating and seeding a database exactly once, even if replicas start concurrently."""

import hashlib
import logging
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from sqlalchemy import Connection, column, func, inspect, select, table

from draftwise.core.errors import DraftwiseError
from draftwise.store import tables
from draftwise.store.database import enable_write_ahead_log, open_database

RELEASE = version("draftwise")

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_ADVISORY_LOCK = int.from_bytes(b"draftwis")
_ALEMBIC_VERSION = table("alembic_version", column("version_num"))
_REMEDY = "Upgrade Draftwise, or set DRAFTWISE_DATABASE_URL to another database."

_log = logging.getLogger(__name__)


class NewerDatabaseError(DraftwiseError):
    """The database was migrated or seeded by a newer release."""


def prepare_database(url: str) -> None:
    """Migrate and seed the database at `url` in one transaction. An up-to-date one is only read."""
    database = open_database(url, long_timeouts=True)
    try:
        with database.connect() as connection:
            is_current = _is_current(connection)
        if not is_current:
            with database.execution_options(writes=True).begin() as connection:
                _migrate_and_seed(connection)
        enable_write_ahead_log(database)
    finally:
        database.dispose()


def check_schema_revision(connection: Connection) -> str | None:
    """Return the database's schema revision.

    Raise `NewerDatabaseError` if a newer release wrote it.
    """
    stored: str | None = connection.scalar(select(_ALEMBIC_VERSION.c.version_num))
    if stored is None:
        return None
    if stored not in _list_revisions():
        raise NewerDatabaseError(
            f"The database is at format {stored}, which this release does not know. {_REMEDY}"
        )
    release = connection.scalar(select(tables.seeded_catalog.c.release))
    if release and _parse_release(release) > _parse_release(RELEASE):
        raise NewerDatabaseError(
            f"The database is from Draftwise {release}, and this is {RELEASE}. {_REMEDY}"
        )
    return stored


def _is_current(connection: Connection) -> bool:
    if (
        not inspect(connection).has_table(_ALEMBIC_VERSION.name)
        or check_schema_revision(connection) != _list_revisions()[-1]
    ):
        return False
    return bool(
        connection.scalar(select(tables.seeded_catalog.c.digest)) == _compute_catalog_digest()
    )


def _migrate_and_seed(connection: Connection) -> None:
    """Run the migrations and seed the catalog under a lock.

    The imports are local because they take a fifth of a worker's startup, and are rarely needed.
    """
    from alembic import command
    from alembic.config import Config

    from draftwise.catalog.builtin import load_builtin_catalog
    from draftwise.store.seed import seed_catalog

    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    if _is_current(connection):
        return
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_find_migrations_directory()).replace("%", "%%"))
    command.upgrade(config, "head")
    seed_catalog(connection, load_builtin_catalog())
    connection.execute(tables.seeded_catalog.delete())
    connection.execute(
        tables.seeded_catalog.insert().values(digest=_compute_catalog_digest(), release=RELEASE)
    )
    _log.info(
        "Migrated the database to format %s, and seeded the built-in catalog.",
        _list_revisions()[-1],
    )


@cache
def _list_revisions() -> list[str]:
    """List the schema revisions, oldest first, from the migrations' file name prefixes."""
    return sorted(
        path.name.partition("_")[0]
        for path in _find_migrations_directory().glob("versions/[0-9]*.py")
    )


def _find_migrations_directory() -> Path:
    """Find the migrations: inside the package in a wheel, at the repository root in a checkout."""
    packaged = _PACKAGE_DIRECTORY / "migrations"
    return packaged if packaged.is_dir() else _PACKAGE_DIRECTORY.parents[1] / "migrations"


@cache
def _compute_catalog_digest() -> str:
    """Hash the built-in catalog's files, and the code that supplies their defaults."""
    digest = hashlib.sha256(RELEASE.encode())
    for pattern in ("catalog/data/**/*.json*", "catalog/*.py", "core/**/*.py"):
        for path in sorted(_PACKAGE_DIRECTORY.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _parse_release(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
