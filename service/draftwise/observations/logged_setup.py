"""Look up the engine version and KV cache size that observed startup logs reported."""

from collections.abc import Sequence
from typing import NamedTuple

from draftwise.core.engines.memory.runtime import GIB
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafter_options import DrafterOptions
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.core.values import Engine
from draftwise.schema.observations import Observation

LOGGED_FIELDS = ("engine_version", "kv_cache_gib")
"""The fields of a deployment that a log can supply."""
_FIELDS_NOT_AFFECTING_POOL = {
    "kv_cache_gib",
    "trust_remote_code",
    "prefill",
    "overlap_scheduling",
    *DrafterOptions._fields,
}


class LoggedValue(NamedTuple):
    field: str
    value: str | float
    observation_id: str


def find_logged_version(
    scope: Sequence[Observation], gpu: Gpu, engine: Engine
) -> LoggedValue | None:
    """Return the newest logged version of `engine` on `gpu`. `scope` has one model shape."""
    for observation in reversed(scope):
        same = (observation.gpu.name, observation.deployment.engine) == (gpu.name, engine)
        if same and (version := _get_logged_value(observation, "engine_version")):
            return LoggedValue("engine_version", version, observation.id)
    return None


def find_logged_pool(
    scope: Sequence[Observation], model: Architecture, replica: Replica
) -> LoggedValue | None:
    """Return the newest logged KV cache size for the same model, GPU and deployment."""
    settings = replica.deployment.model_dump(exclude=_FIELDS_NOT_AFFECTING_POOL)
    for observation in reversed(scope):
        if (
            (pool_gib := _get_logged_value(observation, "kv_cache_gib"))
            and (observation.gpu.name, observation.model.architecture) == (replica.gpu.name, model)
            and observation.deployment.model_dump(exclude=_FIELDS_NOT_AFFECTING_POOL) == settings
        ):
            return LoggedValue("kv_cache_gib", pool_gib, observation.id)
    return None


def compute_pool_without_drafter_gib(observation: Observation, replica: Replica) -> float | None:
    """Return the logged KV cache size, adding back the drafter's estimated memory if it ran."""
    baseline, run, config = observation.baseline, observation.speculative, observation.drafter
    if baseline and baseline.kv_cache_gib:
        return baseline.kv_cache_gib
    if not (run and run.kv_cache_gib and config and observation.draft_length):
        return None
    drafter, memory = replica.build_drafter(config), replica.memory
    remaining_bytes = memory.compute_pool_bytes(
        drafter.memory_upper_bound, observation.draft_length
    )
    return (
        run.kv_cache_gib + float(memory.compute_pool_bytes(NO_DRAFTER, 0.0) - remaining_bytes) / GIB
    )


def _get_logged_value(observation: Observation, field: str) -> str | float | None:
    """Return the deployment's `field` if a log of `observation` reported it."""
    runs = observation.baseline, observation.speculative
    is_logged = any(getattr(run, field, None) for run in runs)
    return getattr(observation.deployment, field) if is_logged else None
