"""Opening a database, with a timeout on every blocking call."""

import sqlite3
import time
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from draftwise.core.errors import DraftwiseError

_SQLITE_LOCK_TIMEOUT_S = 10
_SQLITE_MIGRATION_TIMEOUT_S = 600
_URL_HINT = (
    "Write it as sqlite:////path/to/file.db or postgresql://user:password@host/database, "
    "with any @ in the password as %40."
)


class DatabaseUrlError(DraftwiseError):
    """The database URL is unusable. The message never includes the URL, which may hold a
    password.
    """


def open_database(url: str, *, long_timeouts: bool = False) -> Engine:
    """Create the engine for `url`.

    Set `long_timeouts` for migrations, which are slow and wait for other replicas' migrations.
    """
    parsed = _parse_url(url)
    if parsed.get_backend_name() == "sqlite":
        return _open_sqlite(
            parsed, _SQLITE_MIGRATION_TIMEOUT_S if long_timeouts else _SQLITE_LOCK_TIMEOUT_S
        )
    try:
        from draftwise.store.postgresql import open_postgresql
    except ImportError as error:
        raise DatabaseUrlError(
            'PostgreSQL needs its driver. In a clone, run: pip install ".[postgresql]"'
        ) from error
    return open_postgresql(parsed, long_timeouts=long_timeouts)


def extract_passwords(url: str) -> list[str]:
    """Return the passwords in `url`, so that they can be redacted."""
    parsed = _parse_url(url)
    query_passwords = [
        *parsed.normalized_query.get("password", ()),
        *parsed.normalized_query.get("sslpassword", ()),
    ]
    return [password for password in (parsed.password, *query_passwords) if password]


def format_driver_error(error: Exception) -> str:
    """Return the first line of the driver's error message, without the SQL statement."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def enable_write_ahead_log(database: Engine) -> None:
    """Enable SQLite's WAL mode, so that readers never block on the writer. The setting persists."""
    if database.dialect.name != "sqlite":
        return
    deadline = time.monotonic() + _SQLITE_LOCK_TIMEOUT_S
    with database.connect() as connection:
        while True:
            try:
                connection.connection.cursor().execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                # This PRAGMA ignores the busy timeout, so it is retried here.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise exc.OperationalError(None, None, error) from error
                time.sleep(0.05)


def _parse_url(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise DatabaseUrlError(f"It is not a URL. {_URL_HINT}") from None
    if parsed.get_backend_name() == "sqlite":
        if parsed.database in (None, "", ":memory:"):
            raise DatabaseUrlError(f"It names no file. {_URL_HINT}")
    elif parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise DatabaseUrlError(f"It is neither SQLite nor PostgreSQL. {_URL_HINT}")
    elif "@" in f"{parsed.host}{parsed.database}":
        # The end of the password would be parsed as the host, and appear in error messages.
        raise DatabaseUrlError(f"It has more than one @. {_URL_HINT}")
    return parsed


def _open_sqlite(url: URL, lock_timeout_s: float) -> Engine:
    path = Path(url.database or "").absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(
        url, connect_args={"timeout": lock_timeout_s}, max_overflow=-1, hide_parameters=True
    )
    if opened_inode := _get_inode(path):
        for event_name in ("do_connect", "begin", "commit"):
            event.listen(engine, event_name, lambda *_: _require_same_file(path, opened_inode))
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "begin", _begin_sqlite)
    return engine


def _get_inode(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _require_same_file(path: Path, opened_inode: int) -> None:
    """Raise if `path` no longer has the inode `opened_inode`.

    SQLite would keep writing to a deleted file, or create an empty one.
    """
    if _get_inode(path) != opened_inode:
        error = FileNotFoundError(f"{path} has been deleted, moved or replaced.")
        raise exc.OperationalError(None, None, error)


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # The driver would commit before DDL. Disabling its transaction handling makes migrations
    # atomic.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")


def _begin_sqlite(connection: Connection) -> None:
    # Writers lock at BEGIN, so that they queue instead of failing mid-transaction.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )
