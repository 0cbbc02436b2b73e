"""Classification of database errors, each class with its own remedy."""

from typing import Literal

from sqlalchemy import exc

DatabaseFailure = Literal["down", "read-only", "full", "gone"]

_UNAVAILABLE_ERRORS = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.InternalError,
    exc.TimeoutError,
)
# Keyed by a prefix of PostgreSQL's SQLSTATE or of SQLite's result code name.
_FAILURE_BY_CODE_PREFIX: dict[str, DatabaseFailure] = {
    "42501": "read-only",  # insufficient_privilege
    "25006": "read-only",  # read_only_sql_transaction, as on a standby
    "53100": "full",  # disk_full
    "SQLITE_READONLY": "read-only",
    "SQLITE_FULL": "full",
    "SQLITE_IOERR_WRITE": "full",  # A quota or file size limit.
    "SQLITE_IOERR_SHMSIZE": "full",
}


def classify_database_error(error: Exception) -> DatabaseFailure | None:
    """Classify a database `error`. Return None for a programming error."""
    original = getattr(error, "orig", None)
    if isinstance(original, FileNotFoundError):
        return "gone"
    code = getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorname", None) or ""
    matches = (
        failure for prefix, failure in _FAILURE_BY_CODE_PREFIX.items() if code.startswith(prefix)
    )
    return next(matches, "down" if isinstance(error, _UNAVAILABLE_ERRORS) else None)
