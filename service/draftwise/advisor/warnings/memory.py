"""The warnings about memory settings, and about what memory was assumed for a drafter."""

from collections.abc import Iterator

from draftwise.core.engines.memory.runtime import GIB
from draftwise.core.message_templates import build_field_part
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.core.values import ResponseWarning, build_warning

# A logged pool that is this much larger than our estimate was made with another setting.
MAX_LOGGED_CACHE_RATIO = 1.15


def check_memory(replica: Replica, ranking: Ranking) -> Iterator[ResponseWarning]:
    memory, deployment, title = replica.memory, replica.deployment, replica.engine.title
    candidate, draft_length = ranking.leader.candidate, int(ranking.chosen.draft_length)
    drafter = candidate.drafter.memory_upper_bound if ranking.speculates else NO_DRAFTER
    fraction = memory.select_launch_fraction(drafter, draft_length)
    if fraction != deployment.memory_fraction:
        source = "The stated" if deployment.memory_fraction else f"{title}'s default"
        yield ResponseWarning(
            code="memory_setting_needed",
            message=(
                f"{source} memory fraction does not suit this load and its drafters, so the"
                f" prediction and the command use {fraction}."
            ),
        )
    spare_bytes = min(
        float(memory.compute_spare_bytes(NO_DRAFTER, 0)),
        float(memory.compute_spare_bytes(drafter, draft_length)),
    )
    if logged_gib := deployment.kv_cache_gib:
        estimated_gib = max(float(memory.compute_pool_bytes(NO_DRAFTER, 0.0)), 0.0) / GIB
        if logged_gib > MAX_LOGGED_CACHE_RATIO * estimated_gib:
            yield build_warning(
                "logged_cache_larger",
                "The logged cache is {logged} GiB, and the command's settings should give about"
                " {estimated}. Check that {deployment.memory_fraction} and the server's limits"
                " are those of the run that logged it.",
                logged=f"{logged_gib:g}",
                estimated=f"{estimated_gib:.1f}",
            )
    elif deployment.memory_fraction and spare_bytes < 0:
        yield build_warning(
            "memory_fraction_too_high",
            "This {deployment.memory_fraction} leaves an estimated {shortfall} GiB too little for"
            " the runtime, activations and graphs. {engine} may not start.",
            shortfall=f"{-spare_bytes / GIB:.1f}",
            engine=title,
        )
    if candidate.drafter.upper_bound and candidate.available:
        yield build_warning(
            "drafter_shape_unknown",
            "The shape of {drafter} is not known. It is timed as a typical head, and its"
            " memory and the interval's low end allow for a large one. A closer answer needs"
            " {config}.",
            config=build_field_part("drafters.hf_config", "its config.json"),
            drafter=candidate.title,
        )
