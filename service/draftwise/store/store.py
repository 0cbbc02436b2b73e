"""An in-memory copy of the database, refreshed after any replica's write."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Literal

from sqlalchemy import Connection, exc, select, update

from draftwise.catalog.catalog import Catalog
from draftwise.store import tables
from draftwise.store.database import format_driver_error, open_database
from draftwise.store.disk_space import has_no_free_space, is_test_write_rejected
from draftwise.store.failures import DatabaseFailure, classify_database_error
from draftwise.store.load import load_calibrations, load_entries
from draftwise.store.observations import Observations, load_observations
from draftwise.store.upgrade import NewerDatabaseError, check_schema_revision, prepare_database
from draftwise.store.write_notification import WriteToken

POLL_INTERVAL_S = 1.0
_REFRESH_LOCK_TIMEOUT_S = 10

Partition = Literal["catalog", "calibrations", "observations"]

_log = logging.getLogger(__name__)


class Store:
    catalog: Catalog

    def __init__(
        self, url: str, workers_directory: Path | None = None, cached: Observations | None = None
    ) -> None:
        """Open the database at `url`. The observations in `cached` are not parsed again."""
        prepare_database(url)
        self.database = open_database(url)
        self.observations: Observations = cached or {}
        self.failure: DatabaseFailure | None = None
        """The failure of the last refresh, or None if it succeeded."""
        self.disk_was_full = False
        """A write failed on a full disk, and no test write has succeeded since."""
        self._revisions: dict[str, int] = {}
        self._refresh_lock = Lock()
        self._write_token = WriteToken(workers_directory)
        self._last_token = self._write_token.read()
        self._load_changed_partitions()

    @property
    def is_reachable(self) -> bool:
        return self.failure is None

    @property
    def is_disk_full(self) -> bool:
        return self.disk_was_full or has_no_free_space(self.database)

    @property
    def has_unseen_write(self) -> bool:
        """True if the database is reachable and another worker wrote since the last refresh."""
        return self._last_token != self._write_token.read() and self.is_reachable

    def refresh(self) -> bool:
        """Reload the changed partitions, and return whether that succeeded.

        A failure keeps the old data.
        """
        if not self._refresh_lock.acquire(timeout=_REFRESH_LOCK_TIMEOUT_S):
            return False
        try:
            token = self._write_token.read()
            self.failure = self._try_load()
            self._last_token = token
            return self.is_reachable
        finally:
            self._refresh_lock.release()

    @contextmanager
    def begin_write(self, partition: Partition) -> Iterator[Connection]:
        """Open a write transaction on `partition`. On exit, commit it and refresh this replica."""
        try:
            with self._begin_transaction(partition) as connection:
                yield connection
        except exc.SQLAlchemyError as error:
            self.disk_was_full |= classify_database_error(error) == "full"
            raise
        self.notify_workers()
        self.refresh()

    def notify_workers(self) -> None:
        """Notify this replica's other workers of a write."""
        self._write_token.regenerate()

    @contextmanager
    def _begin_transaction(self, partition: Partition) -> Iterator[Connection]:
        with self.database.execution_options(writes=True).begin() as connection:
            increment_revision(connection, partition)
            check_schema_revision(connection)
            yield connection

    @contextmanager
    def poll_in_background(self) -> Iterator[None]:
        """Poll for other processes' writes in a background thread."""
        stop = Event()
        thread = Thread(
            target=self._poll_until_stopped, args=(stop,), name="draftwise-store", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def close(self) -> None:
        self.database.dispose()

    def _poll_until_stopped(self, stop: Event) -> None:
        while not stop.wait(POLL_INTERVAL_S):
            if self.refresh() and self.disk_was_full:
                self.disk_was_full = is_test_write_rejected(self.database)

    def _try_load(self) -> DatabaseFailure | None:
        """Reload, and return the failure if any.

        The start and end of an outage are each logged once.
        """
        try:
            self._load_changed_partitions()
        except Exception as error:
            if self.is_reachable:
                is_unexpected = not (
                    classify_database_error(error) or isinstance(error, NewerDatabaseError)
                )
                message = "The database cannot be read, so answers come from what is loaded: %s"
                _log.warning(message, format_driver_error(error), exc_info=is_unexpected)
            return "gone" if classify_database_error(error) == "gone" else "down"
        if not self.is_reachable:
            _log.info("The database can be read again.")
        return None

    def _load_changed_partitions(self) -> None:
        with self.database.connect() as connection:
            check_schema_revision(connection)
            revisions = {
                row.part: row.revision for row in connection.execute(select(tables.revisions))
            }
            changed = {
                partition
                for partition, revision in revisions.items()
                if revision != self._revisions.get(partition)
            }
            if changed & {"catalog", "calibrations"}:
                entries = load_entries(connection) if "catalog" in changed else self.catalog
                self.catalog = load_calibrations(connection, entries)
            if "observations" in changed:
                self.observations = load_observations(connection, self.observations)
            self._revisions = revisions


def increment_revision(connection: Connection, partition: Partition) -> None:
    """Increment the revision of `partition`. Call it first: its row lock serializes the writers."""
    counters = tables.revisions
    connection.execute(
        update(counters)
        .where(counters.c.part == partition)
        .values(revision=counters.c.revision + 1)
    )
