"""Creating, replacing and deleting user-defined models, GPUs and drafters."""

from typing import TypeVar

from sqlalchemy import Connection, delete, insert

from draftwise.catalog.catalog import Catalog, CatalogEntry, get_entry_key
from draftwise.core.errors import ConflictError, InvalidInputError, UnknownNameError
from draftwise.core.hardware.gpu import GpuEntry, get_gpu_key
from draftwise.core.message_templates import Part
from draftwise.core.model.architecture import ModelEntry
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.store.load import ENTRY_TABLES, load_entries
from draftwise.store.store import Store

E = TypeVar("E", ModelEntry, GpuEntry, DrafterEntry)

MAX_USER_ENTRIES = 500
MAX_ENTRY_BYTES = 2**15
MAX_NAME_CHARACTERS = 200

_ENTRY_LABELS: dict[type[CatalogEntry], str] = {
    ModelEntry: "model",
    GpuEntry: "GPU",
    DrafterEntry: "drafter",
}


def put_entry(store: Store, entry: E) -> tuple[E, bool]:
    """Create or replace `entry`. Return it as stored, and whether it was created."""
    with store.begin_write("catalog") as connection:
        return write_entry(connection, load_entries(connection), entry)


def write_entry(connection: Connection, catalog: Catalog, entry: E) -> tuple[E, bool]:
    """Do the work of `put_entry` inside an open transaction. Aliases of other GPUs are dropped."""
    _validate_size(entry)
    table, existing = ENTRY_TABLES[type(entry)], catalog.find_entry(type(entry), entry.name)
    if existing is None:
        _require_below_limit(catalog, type(entry))
    else:
        _require_user_entry(catalog, existing, entry.name)
        if get_entry_key(existing) != get_entry_key(entry):
            raise ConflictError(
                f"{entry.name} is an alias of {existing.name}. Put it under that name, or choose"
                " another."
            )
        connection.execute(
            delete(table).where(table.c.name == existing.name.lower(), ~table.c.builtin)
        )
    # Keep the existing spelling of the name, which calibrations and observations refer to.
    changes: dict[str, object] = {"name": (existing or entry).name}
    if isinstance(entry, GpuEntry):
        changes["aliases"] = tuple(
            alias
            for alias in entry.aliases
            if catalog.find_entry(GpuEntry, alias) in (None, existing)
        )
    stored = entry.model_copy(update=changes)
    row = {
        "name": stored.name.lower(),
        "builtin": False,
        "document": stored.model_dump(mode="json"),
    }
    connection.execute(insert(table), row)
    return stored, existing is None


def delete_entry(store: Store, entry_class: type[CatalogEntry], name: str) -> None:
    with store.begin_write("catalog") as connection:
        catalog, table = load_entries(connection), ENTRY_TABLES[entry_class]
        existing = catalog.find_entry(entry_class, name)
        if existing is None:
            raise UnknownNameError(
                f"No {_ENTRY_LABELS[entry_class]} of your own is named {name!r}.",
                remedy=Part("Choose one of the catalog.", "choose_entry", table.name),
            )
        _require_user_entry(catalog, existing, name)
        connection.execute(
            delete(table).where(table.c.name == existing.name.lower(), ~table.c.builtin)
        )


def _require_user_entry(catalog: Catalog, entry: CatalogEntry, name: str) -> None:
    if catalog.is_builtin(entry):
        raise ConflictError(
            f"{name} names the built-in {_ENTRY_LABELS[type(entry)]} {entry.name}, which "
            "is read-only. Put a copy under another name."
        )


def _require_below_limit(catalog: Catalog, entry_class: type[CatalogEntry]) -> None:
    if sum(entry_type is entry_class for entry_type, _ in catalog.user_entries) >= MAX_USER_ENTRIES:
        raise ConflictError(
            f"The catalog holds its limit of {MAX_USER_ENTRIES} user-defined "
            f"{_ENTRY_LABELS[entry_class]}s. Delete one first."
        )


def _validate_size(entry: CatalogEntry) -> None:
    if not get_gpu_key(entry.name) or len(entry.name.lower()) > MAX_NAME_CHARACTERS:
        raise InvalidInputError(
            f"Give a name of up to {MAX_NAME_CHARACTERS} characters, with a letter or digit.",
            "name",
        )
    try:
        size = len(entry.model_dump_json().encode())
    except ValueError as error:
        raise InvalidInputError(
            "The entry's text is not valid Unicode. Send it as UTF-8."
        ) from error
    if size > MAX_ENTRY_BYTES:
        raise InvalidInputError(
            f"The entry is over the limit of {MAX_ENTRY_BYTES // 1024} KiB. Shorten its texts."
        )
