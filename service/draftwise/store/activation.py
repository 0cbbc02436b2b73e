"""Activation, rollback and deactivation of stored calibrations."""

from collections.abc import Iterator
from urllib.parse import quote

from sqlalchemy import Connection, delete, insert, select

from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import ConflictError
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.calibration import select_calibration
from draftwise.core.message_templates import Part, build_phrase
from draftwise.core.values import ResponseWarning
from draftwise.schema.calibrations import Calibration
from draftwise.store import tables
from draftwise.store.load import is_calibration_applicable, load_catalog
from draftwise.store.store import Store


def activate_calibration_by_id(
    store: Store, calibration_id: str, gpu_name: str | None = None
) -> list[ResponseWarning]:
    """Activate a calibration for its measured GPU, or for `gpu_name` if that can borrow it.

    Without `gpu_name`, no other GPU's active calibration changes. Return a warning for each GPU
    that still uses a descendant.
    """
    with store.begin_write("calibrations") as connection:
        catalog = load_catalog(connection)
        calibration = catalog.get_calibration(calibration_id)
        gpu = catalog.get_gpu(gpu_name, "gpu") if gpu_name else None
        if gpu and not (calibration.gpu and catalog.find_gpu(calibration.gpu.name) == gpu):
            _fall_back_to_builtin(connection, calibration, gpu, catalog)
            return []
        if not is_calibration_applicable(calibration, catalog):
            raise build_gpu_mismatch_error(calibration)
        descendant_messages = (
            [] if gpu else list(_describe_active_descendants(calibration, catalog))
        )
        if descendant_messages and catalog.is_active(calibration):
            raise ConflictError(
                f"{calibration.id} is active already. {' '.join(descendant_messages)}"
            )
        set_active_calibration(connection, calibration)
    return [
        ResponseWarning(code="not_rolled_back", message=message) for message in descendant_messages
    ]


def deactivate_calibration_by_id(store: Store, calibration_id: str) -> None:
    """Deactivate a user calibration, so that its GPU falls back to a built-in one."""
    active, stored = tables.active_calibrations, tables.calibrations
    with store.begin_write("calibrations") as connection:
        load_catalog(connection).get_calibration(calibration_id)
        if connection.scalar(select(stored.c.builtin).where(stored.c.id == calibration_id)):
            raise ConflictError(
                f"{calibration_id} is built in and cannot be deactivated. Activate another "
                "calibration instead."
            )
        connection.execute(delete(active).where(active.c.calibration_id == calibration_id))


def set_active_calibration(connection: Connection, calibration: Calibration) -> None:
    """Make `calibration` the active row for its GPU and engine."""
    active, gpu = tables.active_calibrations, calibration.gpu.name if calibration.gpu else ""
    connection.execute(
        delete(active).where(active.c.gpu == gpu, active.c.engine == calibration.engine)
    )
    connection.execute(
        insert(active), {"gpu": gpu, "engine": calibration.engine, "calibration_id": calibration.id}
    )


def build_gpu_mismatch_error(calibration: Calibration) -> ConflictError:
    """Build the error for a calibration whose GPU is missing or has different specifications."""
    name = calibration.gpu.name if calibration.gpu else ""
    return ConflictError(
        f"The catalog has no GPU {name} with the specifications that {calibration.id} was "
        "fitted against.",
        remedy=build_phrase(
            "{restore}, or post the samples again to fit them to the new figures.",
            restore=Part("Give the GPU those figures again", "restore_gpu", calibration.id),
        ),
    )


def _fall_back_to_builtin(
    connection: Connection, calibration: Calibration, gpu: Gpu, catalog: Catalog
) -> None:
    """Deactivate the user calibration of `gpu`.

    Raise unless `calibration` is its built-in fallback.
    """
    builtin = [candidate for candidate in catalog.active_calibrations if candidate.is_builtin]
    fallback = select_calibration(gpu, calibration.engine, builtin)
    if fallback.id != calibration.id:
        raise ConflictError(
            f"{calibration.id} cannot be activated for {gpu.name}, whose built-in "
            f"fallback is {fallback.id}.",
            remedy="Activate the fallback, or pin this calibration in your requests.",
        )
    current = select_calibration(gpu, calibration.engine, catalog.active_calibrations)
    if current.id != calibration.id:
        active = tables.active_calibrations
        connection.execute(delete(active).where(active.c.calibration_id == current.id))


def _describe_active_descendants(calibration: Calibration, catalog: Catalog) -> Iterator[str]:
    """Yield a message for each other GPU whose active calibration descends from `calibration`."""
    lineage_ids = {calibration.id}
    for candidate in catalog.calibrations:  # Oldest first, so a parent comes before its children.
        if candidate.parent in lineage_ids:
            lineage_ids.add(candidate.id)
    gpu_name = calibration.gpu and calibration.gpu.name
    for candidate in catalog.active_calibrations:
        if candidate.id in lineage_ids and candidate.gpu and candidate.gpu.name != gpu_name:
            yield (
                f"{candidate.gpu.name} still uses {candidate.id}, which was fitted on "
                "top of it. To roll that GPU back, POST "
                f"/calibrations/{candidate.id}/deactivate, or send this again with "
                f"?gpu={quote(candidate.gpu.name)}."
            )
