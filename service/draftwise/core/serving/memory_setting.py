"""Cases where the engine's memory setting, not the GPU's memory, limits the load."""

from dataclasses import replace

from draftwise.core.engines.memory.runtime import GIB
from draftwise.core.errors import DoesNotFitError
from draftwise.core.message_templates import build_field_part, build_phrase
from draftwise.core.serving.memory import (
    can_fit_context,
    compute_capacity,
    compute_pool_bytes,
    compute_request_bytes,
    compute_request_limit,
)
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters import build_drafter
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig

TYPICAL_DRAFT_LENGTH = 3
_WORST_CASE_HEAD, _WORST_CASE_DRAFT_LENGTH = DrafterConfig(method="dflash"), 15


def build_typical_head(replica: Replica) -> Drafter:
    """Build the drafter that default sizing reserves memory for: MTP if present, else EAGLE-3."""
    method = "mtp" if replica.target.architecture.mtp else "eagle3"
    return build_drafter(DrafterConfig(method=method), replica.target)


def can_fit_worst_case_head(replica: Replica, requests: float) -> bool:
    """Return whether `requests` fit, and one at the context limit, with a worst-case head."""
    head = build_drafter(_WORST_CASE_HEAD, replica.target)
    return can_fit_load(replica, requests, head, _WORST_CASE_DRAFT_LENGTH)


def can_fit_load(replica: Replica, requests: float, drafter: Drafter, draft_length: int) -> bool:
    """Return whether `requests` fit, and one at the context limit, beside `drafter`."""
    return bool(compute_capacity(replica, drafter, draft_length) >= requests) and can_fit_context(
        replica, replica.memory.context_tokens, drafter, draft_length
    )


def raise_default_memory_fraction(replica: Replica) -> Replica:
    """Raise a conservative default memory fraction if it would exclude a drafter that fits."""
    deployment, fraction = replica.deployment, replica.memory.max_safe_fraction
    if fraction is None or deployment.memory_fraction or deployment.kv_cache_gib:
        return replica
    if can_fit_worst_case_head(
        replica, min(replica.workload.batch, float(compute_request_limit(replica)))
    ):
        return replica
    return replica.with_limits(memory_fraction=fraction)


def find_memory_setting_error(replica: Replica) -> DoesNotFitError | None:
    """Return the error for an explicit memory setting that alone leaves no room for a request."""
    for name in ("kv_cache_gib", "memory_fraction"):
        unset = replica.deployment.model_copy(update={name: None})
        if compute_capacity(replace(replica, deployment=unset, limits=unset.limits)):
            tokens, field = replica.workload.full_tokens, f"deployment.{name}"
            cause = build_phrase(
                "This {setting} leaves {pool:.2f} GiB of cache on a GPU, and one request of"
                " {tokens:,.0f} tokens needs {need:.2f}.",
                setting=build_field_part(field),
                pool=float(compute_pool_bytes(replica)) / GIB,
                tokens=tokens,
                need=float(compute_request_bytes(replica, tokens)) / GIB,
            )
            return DoesNotFitError(cause, field, remedy="Raise it, or leave it out.")
    return None
