"""Fill unset deployment fields from the startup logs in a request's scope."""

from collections.abc import Sequence

from draftwise.advisor.resolve import resolve_replica, resolve_timer
from draftwise.catalog.catalog import Catalog
from draftwise.core.model.architecture import Architecture
from draftwise.core.serving.replica import Replica
from draftwise.core.values import ResponseWarning
from draftwise.observations.logged_setup import LoggedValue, find_logged_pool, find_logged_version
from draftwise.observations.scope import select_by_shape
from draftwise.schema.observations import Observation
from draftwise.schema.request import RecommendRequest

_CODES = {"engine_version": "engine_version_from_log", "kv_cache_gib": "kv_cache_gib_from_log"}


def apply_log_defaults(
    request: RecommendRequest, model: Architecture, catalog: Catalog, scope: Sequence[Observation]
) -> tuple[RecommendRequest, list[LoggedValue]]:
    """Return `request` with `engine_version` and `kv_cache_gib` from logs, and their sources."""
    requested, filled = request.deployment, list[LoggedValue]()
    if not (logged_runs := select_by_shape(scope, model).logged):
        return request, filled
    gpu = resolve_timer(request.gpu, requested.engine, request.calibration, catalog).gpu
    if not requested.engine_version and (
        version := find_logged_version(logged_runs, gpu, requested.engine)
    ):
        filled.append(version)
        request = update_deployment(request, engine_version=version.value)
    replica = None if requested.kv_cache_gib else resolve_replica(request, model, catalog)
    if isinstance(replica, Replica) and (pool := find_logged_pool(logged_runs, model, replica)):
        filled.append(pool)
        deployment = replica.deployment.model_copy(update={pool.field: pool.value})
        request = request.model_copy(update={"deployment": deployment})
    return request, filled


def update_deployment(request: RecommendRequest, **fields: object) -> RecommendRequest:
    return request.model_copy(update={"deployment": request.deployment.model_copy(update=fields)})


def build_log_default_warnings(filled: Sequence[LoggedValue]) -> list[ResponseWarning]:
    subjects = {
        "engine_version": "engine's version, {},",
        "kv_cache_gib": "KV cache pool, {:.1f} GiB,",
    }
    return [
        ResponseWarning(
            code=_CODES[logged.field],
            message=(
                f"The {subjects[logged.field].format(logged.value)} comes from the start-up log in"
                f" observation {logged.observation_id}. State it if your server has changed."
            ),
        )
        for logged in filled
    ]
