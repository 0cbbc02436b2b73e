"""PostgreSQL connections, through the optional psycopg driver."""

from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Connection, Engine, create_engine, event

CONNECT_TIMEOUT_S = 3
REPLY_TIMEOUT_S = 5
_POOL_TIMEOUT_S = 3

# `lock_timeout` is below `REPLY_TIMEOUT_S`. The idle timeout releases the locks of a hung replica.
_WRITE_SETTINGS_SQL = (
    "SELECT set_config('lock_timeout', '4s', true),"
    " set_config('idle_in_transaction_session_timeout', '60s', true)"
)
_READ_SETTINGS_SQL = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"

Reply = TypeVar("Reply")


class _TimeoutConnection(psycopg.Connection[Any]):
    """A connection with a client-side reply timeout.

    A hung server enforces no `statement_timeout`, and its host still acknowledges keepalives.
    """

    def wait(self, gen: PQGen[Reply], interval: float = 0.1, timeout: float | None = None) -> Reply:
        try:
            return super().wait(gen, interval, timeout or REPLY_TIMEOUT_S)
        except psycopg.OperationalError as error:
            if error.sqlstate is None:
                self.close()
            raise


def open_postgresql(url: URL, *, long_timeouts: bool) -> Engine:
    engine = create_engine(
        url.set(
            drivername="postgresql+psycopg",
            query={"connect_timeout": str(CONNECT_TIMEOUT_S), **url.query},
        ),
        connect_args={"client_encoding": "utf8", "fallback_application_name": "draftwise"},
        pool_pre_ping=True,
        pool_timeout=_POOL_TIMEOUT_S,
        hide_parameters=True,
    )
    if not long_timeouts:
        event.listen(engine, "do_connect", _connect)
        event.listen(engine, "begin", _configure_transaction)
    return engine


def _connect(
    _dialect: object, _record: object, arguments: list[Any], options: dict[str, Any]
) -> _TimeoutConnection:
    return _TimeoutConnection.connect(*arguments, **options)


def _configure_transaction(connection: Connection) -> None:
    """Set a writer's timeouts, or give a reader snapshot isolation as on SQLite."""
    connection.exec_driver_sql(
        _WRITE_SETTINGS_SQL
        if connection.get_execution_options().get("writes")
        else _READ_SETTINGS_SQL
    )
