"""Storing and exporting calibrations."""

import zlib
from collections.abc import Callable

from pydantic_core import to_json
from sqlalchemy import Connection, func, insert, select

from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import ConflictError
from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.kernels.calibration import select_calibration
from draftwise.schema.calibrations import Calibration, CalibrationAnswer, FitReport, FitResult
from draftwise.store import tables
from draftwise.store.activation import build_gpu_mismatch_error, set_active_calibration
from draftwise.store.entries import write_entry
from draftwise.store.load import is_calibration_applicable, load_catalog
from draftwise.store.seed import insert_calibration
from draftwise.store.store import Store, increment_revision

MAX_USER_CALIBRATIONS = 500
MAX_ATTEMPTS = 4

Prepare = Callable[[Catalog], FitResult | str]
"""A function that fits a calibration, or returns the id of a stored one with the same samples."""


class _StaleFitError(Exception):
    """A concurrent writer stored the same samples, or changed an input of the fit."""


def add_calibration(store: Store, prepare: Prepare) -> CalibrationAnswer:
    """Run `prepare` and store its calibration.

    The fit runs outside the transaction, and is retried up to `MAX_ATTEMPTS` times if a concurrent
    write invalidates it.
    """
    for _ in range(MAX_ATTEMPTS):
        store.refresh()
        snapshot = store.catalog
        fitted = prepare(snapshot)
        if isinstance(fitted, str):
            return _build_duplicate_response(store, snapshot.get_calibration(fitted))
        if fitted.calibration in snapshot.calibrations:
            return _build_duplicate_response(store, fitted.calibration)
        try:
            with store.begin_write("calibrations") as connection:
                verdict = _insert_fit(connection, fitted, snapshot)
        except _StaleFitError:
            continue
        return _build_response(
            store.catalog, fitted.calibration, fitted.report, verdict, repeat=False
        )
    raise ConflictError(
        "Concurrent calibrations of this GPU invalidated the fit on every attempt. Send the "
        "samples again."
    )


def read_report(store: Store, calibration: Calibration) -> FitReport | None:
    """Read the fit report of `calibration`. A built-in one has none."""
    if calibration.samples_digest is None:
        return None
    rows = tables.calibration_samples
    with store.database.connect() as connection:
        report = connection.scalar(
            select(rows.c.report).where(rows.c.calibration_id == calibration.id)
        )
    return FitReport.model_validate(report)


def serialize_export(store: Store, calibration: Calibration) -> bytes:
    """Serialize `calibration` as a `CalibrationExport`.

    The stored samples are inserted as raw JSON, because parsing them would block other requests.
    """
    rows, report = tables.calibration_samples, read_report(store, calibration)
    with store.database.connect() as connection:
        compressed_samples = connection.scalar(
            select(rows.c.content).where(rows.c.calibration_id == calibration.id)
        )
    header = to_json(
        {
            "format": 2,
            "checksum": calibration.compute_checksum(),
            "calibration": calibration,
            "environment": report and report.environment,
        }
    )
    return b'%s,"samples":%s}' % (
        header[:-1],
        zlib.decompress(compressed_samples) if compressed_samples else b"[]",
    )


def _insert_fit(connection: Connection, fitted: FitResult, snapshot: Catalog) -> str:
    """Store `fitted`, activate it if requested, and return the verdict message."""
    calibration, catalog = fitted.calibration, load_catalog(connection)
    if _get_fit_dependencies(calibration, catalog) != _get_fit_dependencies(calibration, snapshot):
        raise _StaleFitError
    _require_insertable(connection, calibration, catalog)
    insert_calibration(connection, calibration, builtin=False)
    if calibration.samples_digest is None:
        return fitted.verdict
    samples = {"digest": calibration.samples_digest, "content": fitted.compressed_samples}
    report = {"calibration_id": calibration.id, "report": fitted.report.model_dump(mode="json")}
    connection.execute(insert(tables.calibration_samples), samples | report)
    if not _add_missing_gpu(connection, fitted, catalog) and not is_calibration_applicable(
        calibration, catalog
    ):
        return f"It is stored but not activated. {build_gpu_mismatch_error(calibration)}"
    if fitted.activate:
        set_active_calibration(connection, calibration)
    return fitted.verdict


def _get_fit_dependencies(calibration: Calibration, catalog: Catalog) -> object:
    """Return the catalog state that a fit depends on: duplicates, GPU entry and active id."""
    gpu, digest = calibration.gpu, calibration.samples_digest
    duplicate_ids = [
        stored.id
        for stored in catalog.calibrations
        if stored.id == calibration.id or digest == stored.samples_digest
    ]
    if gpu is None:
        return duplicate_ids
    return (
        duplicate_ids,
        catalog.find_gpu(gpu.name),
        select_calibration(gpu, calibration.engine, catalog.active_calibrations).id,
    )


def _require_insertable(connection: Connection, calibration: Calibration, catalog: Catalog) -> None:
    """Raise `ConflictError` if the id is taken or the calibration limit is reached."""
    stored = tables.calibrations
    if any(stored.id == calibration.id for stored in catalog.calibrations):
        raise ConflictError(
            f"Another calibration has the id {calibration.id}. Post its samples under another"
            " source."
        )
    if (
        connection.scalar(select(func.count()).where(~stored.c.builtin)) or 0
    ) >= MAX_USER_CALIBRATIONS:
        raise ConflictError(
            f"The database holds its limit of {MAX_USER_CALIBRATIONS} own calibrations."
            " Export those"
            " in use, and import them into a new one."
        )


def _add_missing_gpu(connection: Connection, fitted: FitResult, catalog: Catalog) -> bool:
    """Add the GPU of an imported calibration if its name is free, and return whether it was."""
    calibration = fitted.calibration
    if calibration.gpu is None or catalog.find_gpu(calibration.gpu.name):
        return False
    increment_revision(connection, "catalog")
    entry = GpuEntry(
        **dict(calibration.gpu), sources=(f"Imported with calibration {calibration.id}",)
    )
    catalog = load_catalog(connection)  # Reload, now that the catalog lock is held.
    if catalog.find_gpu(entry.name):
        raise _StaleFitError
    return write_entry(connection, catalog, entry)[1]


def _build_duplicate_response(store: Store, calibration: Calibration) -> CalibrationAnswer:
    empty_report = FitReport(samples=0, environment=None, compared_with="", kernels=[], warnings=[])
    verdict = "It was stored already, and nothing has changed."
    if not store.catalog.is_active(calibration):
        verdict += f" POST /calibrations/{calibration.id}/activate makes it the active one."
    return _build_response(
        store.catalog,
        calibration,
        read_report(store, calibration) or empty_report,
        verdict,
        repeat=True,
    )


def _build_response(
    catalog: Catalog, calibration: Calibration, report: FitReport, verdict: str, *, repeat: bool
) -> CalibrationAnswer:
    return CalibrationAnswer(
        **dict(report),
        id=calibration.id,
        gpu=calibration.gpu.name if calibration.gpu else None,
        engine=calibration.engine,
        active=catalog.is_active(calibration),
        verdict=verdict,
        repeat=repeat,
        attention_saturation_rows=calibration.attention_saturation_rows,
        attention_tile_rows=calibration.attention_tile_rows,
    )
