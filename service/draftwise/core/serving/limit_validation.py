"""Validation of a deployment's explicit limits against the workload and the GPU."""

from math import ceil

from draftwise.core.errors import InvalidInputError
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload


def require_within_limits(deployment: Deployment, workload: Workload, gpu: Gpu) -> None:
    """Raise `InvalidInputError` if a limit in `deployment` rules out `workload` or `gpu`."""
    tokens, groups = ceil(workload.full_tokens), deployment.attention_data_parallel
    if deployment.max_context_tokens and tokens > deployment.max_context_tokens:
        raise InvalidInputError(
            f"A request has {tokens:,} tokens, and the server takes at most"
            f" {deployment.max_context_tokens:,}.",
            "deployment.max_context_tokens",
            remedy=build_phrase(
                "Raise {deployment.max_context_tokens}, or lower {workload.input_tokens} or"
                " {workload.output_tokens}."
            ),
            suggestions=[tokens],
        )
    if deployment.max_requests and deployment.max_requests < groups:
        raise InvalidInputError(
            f"A limit of {deployment.max_requests} leaves some of the {groups} data-parallel groups"
            " without a request.",
            "deployment.max_requests",
            remedy=build_phrase("{deployment.max_requests} counts the whole replica's requests."),
            suggestions=[groups],
        )
    if deployment.kv_cache_gib and deployment.kv_cache_gib >= gpu.memory_gib:
        raise InvalidInputError(
            f"A cache of {deployment.kv_cache_gib:g} GiB does not fit one {gpu.name}, which has"
            f" {gpu.memory_gib:.1f} GiB.",
            "deployment.kv_cache_gib",
            remedy=build_phrase("Set {deployment.kv_cache_gib} to one GPU's pool, in GiB."),
        )
