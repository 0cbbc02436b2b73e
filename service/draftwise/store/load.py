"""Loading a `Catalog` from the database."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Table, Text, cast, select

from draftwise.catalog.catalog import Catalog, CatalogEntry, get_entry_key
from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.model.architecture import ModelEntry
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.core.values import Value
from draftwise.schema.calibrations import Calibration
from draftwise.store import tables

E = TypeVar("E", ModelEntry, GpuEntry, DrafterEntry)

ENTRY_TABLES: dict[type[CatalogEntry], Table] = {
    ModelEntry: tables.models,
    GpuEntry: tables.gpus,
    DrafterEntry: tables.drafters,
}


def load_catalog(connection: Connection) -> Catalog:
    return load_calibrations(connection, load_entries(connection))


def load_entries(connection: Connection) -> Catalog:
    """Load the models, GPUs, drafters and acceptance data, without calibrations."""
    user_entries: set[tuple[type[CatalogEntry], str]] = set()
    acceptance_documents = tuple(
        connection.scalars(
            select(_select_document_text(tables.acceptance_figures)).order_by("position")
        )
    )
    drafters = _load_table(connection, DrafterEntry, user_entries)
    builtin = connection.scalars(
        select(_select_document_text(tables.drafters))
        .where(tables.drafters.c.builtin)
        .order_by("name")
    )
    acceptance, priors = _build_acceptance_priors(
        acceptance_documents, tuple(_parse_document(DrafterEntry, text) for text in builtin)
    )
    return Catalog(
        models=_load_table(connection, ModelEntry, user_entries),
        gpus=_load_table(connection, GpuEntry, user_entries),
        drafters=drafters,
        acceptance=acceptance,
        calibrations=(),
        active_calibrations=(),
        user_entries=frozenset(user_entries),
    ).replace_priors(priors.copy_with_drafters(drafters))


def load_calibrations(connection: Connection, catalog: Catalog) -> Catalog:
    """Return `catalog` with the stored calibrations, oldest first.

    For each GPU and engine, the activated built-in calibration, or else the newest, is kept as a
    fallback.
    """
    stored = tables.calibrations
    active_ids = set(connection.scalars(select(tables.active_calibrations.c.calibration_id)))
    rows = connection.execute(
        select(_select_document_text(stored), stored.c.builtin).order_by(
            stored.c.created_at, stored.c.id
        )
    )
    loaded: list[tuple[Calibration, bool]] = [
        (_parse_document(Calibration, document), builtin) for document, builtin in rows
    ]
    user_calibrations = [
        calibration
        for calibration, builtin in loaded
        if not builtin
        and calibration.id in active_ids
        and is_calibration_applicable(calibration, catalog)
    ]
    by_priority = sorted(
        (calibration for calibration, builtin in loaded if builtin),
        key=lambda calibration: calibration.id in active_ids,
    )
    builtins = {
        (calibration.gpu and calibration.gpu.name, calibration.engine): calibration
        for calibration in by_priority
    }
    active = user_calibrations + sorted(builtins.values(), key=lambda calibration: calibration.id)
    return catalog.replace_calibrations([calibration for calibration, _ in loaded], active)


def is_calibration_applicable(calibration: Calibration, catalog: Catalog) -> bool:
    """Return whether `catalog` has the calibration's GPU with unchanged specifications."""
    if calibration.gpu is None:
        return True
    entry = catalog.find_gpu(calibration.gpu.name)
    return entry is not None and calibration.get_timing_basis(entry) == "calibrated"


def _load_table(
    connection: Connection, entry_class: type[E], user_entries: set[tuple[type[CatalogEntry], str]]
) -> list[E]:
    """Load the entries of `entry_class`, and add the user-defined ones to `user_entries`.

    A user entry shadows a built-in one of the same name.
    """
    table = ENTRY_TABLES[entry_class]
    entries: dict[str, E] = {}
    for text, builtin in connection.execute(
        select(_select_document_text(table), table.c.builtin).order_by(table.c.builtin.desc())
    ):
        entry: E = _parse_document(entry_class, text)
        entries[get_entry_key(entry)] = entry
        if not builtin:
            user_entries.add((entry_class, entry.name))
    return sorted(entries.values(), key=lambda entry: entry.name.lower())


def _select_document_text(table: Table) -> ColumnElement[str]:
    return cast(table.c.document, Text)


@lru_cache(maxsize=3584)
def _parse_document(model_class: type[Value], text: str) -> Any:
    """Parse `text`. Models are immutable, so reloads share the instances of unchanged rows."""
    return model_class.model_validate_json(text)


@lru_cache(maxsize=1)
def _build_acceptance_priors(
    documents: tuple[str, ...], drafters: tuple[DrafterEntry, ...]
) -> tuple[Sequence[AcceptanceMeasurement], AcceptancePriors]:
    measurements = [AcceptanceMeasurement.model_validate_json(text) for text in documents]
    return measurements, AcceptancePriors(measurements, drafters)
