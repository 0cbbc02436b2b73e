"""Writing the built-in catalog into the database."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection, Table, delete, insert, select, update

from draftwise.catalog.catalog import Catalog
from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.model.architecture import ModelEntry
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.schema.calibrations import Calibration
from draftwise.store import tables


def seed_catalog(connection: Connection, catalog: Catalog) -> None:
    """Replace the built-in entries with those of `catalog`.

    User rows and old calibrations are kept.
    """
    # Lock the revision counters first, as every write does, to serialize with running replicas.
    connection.execute(update(tables.revisions).values(revision=tables.revisions.c.revision + 1))
    _replace_entries(connection, tables.models, catalog.models)
    _replace_entries(connection, tables.gpus, catalog.gpus)
    _replace_entries(connection, tables.drafters, catalog.drafters)
    connection.execute(delete(tables.acceptance_figures))
    acceptance_rows = [
        {"position": index, "document": measurement.model_dump(mode="json")}
        for index, measurement in enumerate(catalog.acceptance)
    ]
    connection.execute(insert(tables.acceptance_figures), acceptance_rows)
    _add_calibrations(connection, catalog)


def insert_calibration(connection: Connection, calibration: Calibration, *, builtin: bool) -> None:
    row = {
        "id": calibration.id,
        "builtin": builtin,
        "created_at": datetime.now(UTC),
        "document": calibration.model_dump(mode="json"),
    }
    connection.execute(insert(tables.calibrations), row)


def _replace_entries(
    connection: Connection, table: Table, entries: Sequence[ModelEntry | GpuEntry | DrafterEntry]
) -> None:
    connection.execute(delete(table).where(table.c.builtin))
    rows = [
        {"name": entry.name.lower(), "builtin": True, "document": entry.model_dump(mode="json")}
        for entry in entries
    ]
    connection.execute(insert(table), rows)


def _add_calibrations(connection: Connection, catalog: Catalog) -> None:
    """Insert new built-in calibrations, and activate them unless a user calibration is active."""
    stored, active = tables.calibrations, tables.active_calibrations
    stored_ids = set(connection.scalars(select(stored.c.id)))
    connection.execute(
        delete(active).where(
            active.c.calibration_id.in_(select(stored.c.id).where(stored.c.builtin))
        )
    )
    user_activated = set(connection.execute(select(active.c.gpu, active.c.engine)))
    for calibration in catalog.calibrations:
        if calibration.id not in stored_ids:
            insert_calibration(connection, calibration, builtin=True)
        gpu = calibration.gpu.name if calibration.gpu else ""
        if (gpu, calibration.engine) not in user_activated:
            connection.execute(
                insert(active),
                {"gpu": gpu, "engine": calibration.engine, "calibration_id": calibration.id},
            )
