"""Construction of a replica from a deployment, on the requested or the minimum GPU count."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf, lcm

from draftwise.core.dtypes import KvDtype
from draftwise.core.engines.attention import get_attention_kernels
from draftwise.core.engines.memory.runtime import GIB
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.engines.support.rules import find_incompatibility
from draftwise.core.errors import DoesNotFitError, DraftwiseError, InvalidInputError
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Moe
from draftwise.core.model.layers.base import Placement
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.model.quantization import convert_weight_dtype
from draftwise.core.model.sharded import shard_model
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.limit_validation import require_within_limits
from draftwise.core.serving.loads import build_load
from draftwise.core.serving.memory import (
    can_fit_context,
    compute_capacity,
    compute_request_bytes,
    compute_request_limit,
)
from draftwise.core.serving.memory_setting import (
    TYPICAL_DRAFT_LENGTH,
    build_typical_head,
    find_memory_setting_error,
    raise_default_memory_fraction,
)
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.setting_validation import find_setting_error
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafters.base import NO_DRAFTER

MAX_DEFAULT_GPUS = 64
NODE_GPUS = 8
# Above this fraction of the maximum rate, a small error in step time is a large one in latency.
MAX_UTILIZATION = 0.85
# A request limit binds if removing it multiplies the maximum rate by at least this.
MIN_LIMIT_GAIN = 1.1


@dataclass(frozen=True)
class CannotRun:
    """A setup that cannot run. A search skips it, and a single request raises `error`."""

    error: DraftwiseError


def build_replica(
    model: Architecture,
    deployment: Deployment,
    workload: Workload,
    timer: KernelTimer,
    engine: EngineProfile,
) -> Replica | CannotRun:
    """Build the replica of `deployment`, choosing the GPU count if `tensor_parallel` is unset.

    The default count reserves memory for a typical head, whichever drafters are compared.
    """
    _validate_deployment(deployment, model)
    require_within_limits(deployment, workload, timer.gpu)
    if setting_error := find_setting_error(deployment, engine, timer.gpu):
        return CannotRun(setting_error)
    model = convert_weight_dtype(model, deployment.weight_dtype or model.weight_dtype)
    min_gpus = lcm(deployment.expert_parallel, deployment.attention_data_parallel)
    first_gpus = deployment.tensor_parallel or min_gpus
    if error := model.find_sharding_error(_build_parallelism(deployment, first_gpus)):
        return CannotRun(error)

    def iter_doubled_replicas(gpus: int) -> Iterator[Replica]:
        while not model.find_sharding_error(_build_parallelism(deployment, gpus)):
            split = _select_expert_parallelism(model, deployment, gpus, engine)
            yield _build_replica_on_gpus(model, split, gpus, workload, timer, engine)
            if (gpus := 2 * gpus) > MAX_DEFAULT_GPUS:
                return

    if deployment.tensor_parallel:
        replica = next(iter_doubled_replicas(first_gpus))
    else:
        replica = (
            _select_smallest_replica(filter(_can_load, iter_doubled_replicas(min_gpus)))
            or _select_smallest_replica(iter_doubled_replicas(min_gpus))
            or list(iter_doubled_replicas(min_gpus))[-1]
        )
    if not compute_capacity(replica):
        return CannotRun(
            find_memory_setting_error(replica)
            or _build_does_not_fit_error(replica, iter_doubled_replicas(min_gpus))
        )
    return replica


def _build_parallelism(deployment: Deployment, gpus: int) -> Parallelism:
    return Parallelism(gpus, deployment.expert_parallel, deployment.attention_data_parallel)


def _build_replica_on_gpus(
    model: Architecture,
    deployment: Deployment,
    gpus: int,
    workload: Workload,
    timer: KernelTimer,
    engine: EngineProfile,
) -> Replica:
    weight_dtype = model.weight_dtype
    activation_dtype: KvDtype = weight_dtype if weight_dtype in ("fp16", "fp32") else "bf16"
    kv_dtype = deployment.kv_dtype or model.kv_dtype or activation_dtype
    parallelism = _build_parallelism(deployment, gpus)
    backends = get_attention_kernels(engine, timer, model, kv_dtype, deployment.attention_backend)
    placement = Placement(
        timer,
        parallelism,
        kv_dtype,
        backends,
        engine.has_native_all_to_all,
        is_float32=weight_dtype == "fp32",
    )
    filled = {"tensor_parallel": gpus, "weight_dtype": weight_dtype, "kv_dtype": kv_dtype}
    deployment = deployment.model_copy(update=filled)
    replica = Replica(
        shard_model(model, placement), engine, deployment, workload, deployment.limits
    )
    return raise_default_memory_fraction(replica)


def _select_expert_parallelism(
    model: Architecture, deployment: Deployment, gpus: int, engine: EngineProfile
) -> Deployment:
    """Enable expert parallelism if the GPU count is unset and sharded experts would not load."""
    if deployment.tensor_parallel or deployment.expert_parallel > 1:
        return deployment
    tensor_parallel = _build_parallelism(deployment, gpus)
    expert_parallel, check_split = (
        tensor_parallel._replace(expert_parallel=gpus),
        engine.support.check_parallelism,
    )
    finding_count = len(list(check_split(model, tensor_parallel)))
    if (
        finding_count
        and len(list(check_split(model, expert_parallel))) < finding_count
        and not model.find_sharding_error(expert_parallel)
    ):
        return deployment.model_copy(update={"expert_parallel": gpus})
    return deployment


def _can_load(replica: Replica) -> bool:
    model = replica.target.architecture
    return not find_incompatibility(
        replica.engine.support.check_parallelism(model, replica.parallelism)
    )


def _select_smallest_replica(replicas: Iterable[Replica]) -> Replica | None:
    """Return the first of `replicas` that fits the workload.

    Otherwise return the largest within one node that fits a request, or the first that does.
    """
    runnable = []
    for replica in replicas:
        if _can_fit_workload(replica):
            return replica
        if compute_capacity(replica):
            runnable.append(replica)
    in_one_node = [
        replica
        for replica in runnable
        if replica.parallelism.gpus <= min(NODE_GPUS, replica.gpu.gpus_per_node)
    ]
    return in_one_node[-1] if in_one_node else next(iter(runnable), None)


def _can_fit_workload(replica: Replica) -> bool:
    if logged_gib := replica.deployment.kv_cache_gib:
        return replica.memory.weight_bytes + logged_gib * GIB <= replica.gpu.memory_bytes
    head, explicit_tokens = build_typical_head(replica), replica.deployment.max_context_tokens or 0
    context_limit = min(explicit_tokens, replica.target.architecture.max_context_tokens or inf)
    if context_limit and not can_fit_context(replica, context_limit, head, TYPICAL_DRAFT_LENGTH):
        return False
    max_requests = compute_capacity(replica, head, TYPICAL_DRAFT_LENGTH)
    return bool(max_requests >= _compute_required_capacity(replica))


def _compute_required_capacity(replica: Replica) -> float:
    """Return the requests that must fit: the batch or, at a rate, the mean requests in flight.

    If the rate exceeds `MAX_UTILIZATION` of the maximum, the result is inf, unless an explicit
    request limit causes that. Raising the limit is then the remedy, and not more GPUs.
    """
    rate = replica.workload.request_rate_per_s
    if not rate:
        return float(min(replica.workload.batch, compute_request_limit(replica)))
    baseline = build_load(replica, 1).predict()
    max_rate = baseline.max_rate_per_s.item()
    if rate <= MAX_UTILIZATION * max_rate:
        return baseline.concurrency.item()
    if max_requests := replica.limits.max_requests:
        unlimited = build_load(replica.with_limits(max_requests=None), 1).predict()
        if unlimited.max_rate_per_s.item() >= MIN_LIMIT_GAIN * max_rate:
            return max_requests
    return inf


def _build_does_not_fit_error(replica: Replica, replicas: Iterator[Replica]) -> DoesNotFitError:
    """Build the error for `replica`, suggesting the first of `replicas` that fits a request."""
    gpus, tokens = replica.parallelism.gpus, replica.workload.reserved_tokens
    weight_bytes = replica.memory.weight_bytes
    # A memory fraction would scale down a negative pool, and understate the shortfall.
    free_bytes = replica.memory.compute_pool_bytes(NO_DRAFTER, 0.0)
    if free_bytes < 0:
        free_bytes = min(
            float(free_bytes), float(replica.memory.compute_max_pool_bytes(NO_DRAFTER, 0.0))
        )
    usable_bytes = float(free_bytes) + weight_bytes
    requirement = f"The weights need {weight_bytes * gpus / 1e9:,.0f} GB"
    if usable_bytes > weight_bytes:
        cache_bytes = (
            float(compute_request_bytes(replica, tokens)) * replica.parallelism.attention_tp_size
        )
        requirement += (
            f", one request of {tokens:,.0f} tokens needs {cache_bytes / 1e9:,.1f} GB more,"
        )
    required_gpus = next(
        (option.parallelism.gpus for option in replicas if compute_capacity(option)), None
    )
    more_gpus = build_phrase(
        "Set {deployment.tensor_parallel} to {gpus} or more, or use", gpus=required_gpus
    )
    cause = (
        f"{requirement} and {gpus} × {replica.gpu.name} leave"
        f" {max(usable_bytes, 0) * gpus / 1e9:,.0f} GB after {replica.engine.title}'s own use"
    )
    return DoesNotFitError(
        build_phrase("{cause}, at the stated {deployment.memory_fraction}.", cause=cause)
        if replica.deployment.memory_fraction
        else f"{cause}.",
        "deployment.tensor_parallel",
        remedy=build_phrase(
            "{larger} a smaller {deployment.weight_dtype} or {deployment.kv_dtype}, or shorter"
            " requests.",
            larger=more_gpus if required_gpus else "Use a larger GPU,",
        ),
        suggestions=[required_gpus] if required_gpus else [],
    )


def _validate_deployment(deployment: Deployment, model: Architecture) -> None:
    for field in ("expert_parallel", "attention_data_parallel"):
        size, gpus = getattr(deployment, field), deployment.tensor_parallel
        if gpus and gpus % size:
            raise InvalidInputError(
                build_phrase(
                    "{split} is {size}, which does not divide the replica's {gpus} GPUs.",
                    split=build_field_part(f"deployment.{field}"),
                    size=size,
                    gpus=gpus,
                ),
                f"deployment.{field}",
                remedy=build_phrase(
                    "Set it to a divisor of {deployment.tensor_parallel}, which counts all of them."
                ),
            )
    if deployment.prefill and deployment.role != "decode":
        raise InvalidInputError(
            "Only a decode worker has prefill workers.",
            "deployment.role",
            remedy=build_phrase("Set {deployment.role} to decode, or remove {deployment.prefill}."),
            suggestions=["decode"],
        )
    if deployment.expert_parallel > 1 and not any(isinstance(layer, Moe) for layer in model.layers):
        raise InvalidInputError(
            "The model has no experts to split.",
            "deployment.expert_parallel",
            remedy=build_phrase("Remove {deployment.expert_parallel}."),
        )
