"""Storing and loading observations. Rows are immutable, so each is parsed once."""

from collections.abc import Mapping, Sequence
from itertools import islice

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, true

from draftwise.core.errors import ConflictError, UnknownNameError
from draftwise.core.grouping import group_by
from draftwise.core.message_templates import Part
from draftwise.observations.retention import select_evicted_run
from draftwise.observations.scope import IndexedScope
from draftwise.schema.observations import Observation
from draftwise.store.tables import observations as table

MAX_IN_SCOPE = 1000
MAX_OBSERVATIONS = 5000
_BATCH_SIZE = 500

Observations = Mapping[str, Sequence[Observation]]
"""By scope, oldest first."""


def load_observations(connection: Connection, cached: Observations) -> Observations:
    """Load all observations, reusing those in `cached` and the indexes of unchanged scopes."""
    by_scope = group_by(_load_rows(connection, true(), cached), lambda item: item.scope)
    scopes = {name: IndexedScope(items) for name, items in by_scope.items()}
    return {name: cached[name] if cached.get(name) == new else new for name, new in scopes.items()}


def add_observation(
    connection: Connection, observation: Observation, cached: Observations
) -> Observation | None:
    """Insert `observation` and return it, or return the stored one with the same id.

    At a limit, evict one observation, and return None if that is `observation` itself. `cached` is
    as in `load_observations`.
    """
    if document := connection.scalar(select(table.c.document).where(table.c.id == observation.id)):
        return Observation.model_validate(document)
    count = select(func.count()).select_from(table)
    limits = (
        ("This scope", table.c.scope == observation.scope, MAX_IN_SCOPE),
        ("The service", true(), MAX_OBSERVATIONS),
    )
    for subject, condition, limit in limits:
        if connection.execute(count.where(condition)).scalar_one() < limit:
            continue
        evicted = select_evicted_run(_load_rows(connection, condition, cached), observation)
        if evicted is None:
            raise ConflictError(
                f"{subject} holds {limit:,} observations, the most that it can. Delete some first."
            )
        if evicted is observation:
            return None
        delete_observation(connection, evicted.id)
    row = {"id": observation.id, "scope": observation.scope, "created_at": observation.created_at}
    connection.execute(insert(table).values(**row, document=observation.model_dump(mode="json")))
    return observation


def _load_rows(
    connection: Connection, condition: ColumnElement[bool], cached: Observations
) -> list[Observation]:
    """Load the observations that meet `condition` in insertion order, parsing only new ones."""
    loaded = {item.id: item for scope in cached.values() for item in scope}
    query = select(table.c.id).where(condition).order_by(table.c.created_at, table.c.id)
    ids = list(connection.scalars(query))
    missing = iter([row_id for row_id in ids if row_id not in loaded])
    while batch := list(islice(missing, _BATCH_SIZE)):
        for document in connection.scalars(select(table.c.document).where(table.c.id.in_(batch))):
            loaded[document["id"]] = Observation.model_validate(document)
    return [loaded[row_id] for row_id in ids if row_id in loaded]


def delete_observation(connection: Connection, observation_id: str) -> None:
    if not connection.execute(delete(table).where(table.c.id == observation_id)).rowcount:
        raise build_unknown_observation_error(observation_id)


def build_unknown_observation_error(observation_id: str) -> UnknownNameError:
    return UnknownNameError(
        f"No observation has the id {observation_id!r}.",
        remedy=Part("Give an id from an answer's evidence.", "choose_id", "observations"),
    )
