"""Store and diagnose an observed run, for the route and for the CLI without a server."""

from collections.abc import Sequence
from itertools import chain

from draftwise.advisor.command.observed import resolve_observation_command
from draftwise.advisor.observe import build_observation
from draftwise.advisor.posted_run import diagnose_posted_run
from draftwise.core.values import ResponseWarning
from draftwise.schema.diagnosis import ObservationAnswer
from draftwise.schema.observations import ObservationRequest
from draftwise.store.observations import add_observation
from draftwise.store.store import Store

_EXPIRED_WARNING = ResponseWarning(
    code="observation_expired",
    message="The store is full, and this run is older than those that it keeps. It was not stored.",
)


def store_observations(requests: Sequence[ObservationRequest], store: Store) -> None:
    """Add the runs in `requests` to `store` in one transaction, without diagnosing them."""
    observations = [
        build_observation(
            resolve_observation_command(request, store.catalog)[0],
            store.catalog,
            store.observations.get(request.scope, ()),
        )
        for request in requests
    ]
    cached = {"": [*chain.from_iterable(store.observations.values()), *observations]}
    with store.begin_write("observations") as connection:
        for observation in observations:
            add_observation(connection, observation, cached)


def observe_and_store(request: ObservationRequest, store: Store) -> ObservationAnswer:
    """Diagnose the run in `request`, and add it to `store` unless it is a duplicate."""
    scope = store.observations.get(request.scope, ())
    observation, diagnosis, warnings = diagnose_posted_run(request, store.catalog, scope)
    with store.begin_write("observations") as connection:
        stored = add_observation(connection, observation, store.observations)
    return ObservationAnswer(
        **dict(stored or observation),
        repeat=stored is not observation,
        diagnosis=diagnosis,
        warnings=tuple(warnings if stored else [*warnings, _EXPIRED_WARNING]),
    )
