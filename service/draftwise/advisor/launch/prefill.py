"""Build the command of the prefill workers that serve a decode worker."""

from dataclasses import replace
from math import ceil

from draftwise.advisor.command.prefill_drafter import needs_prefill_drafter
from draftwise.advisor.launch.context_limit import check_context_limit
from draftwise.advisor.scenario import Scenario
from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.context_limit import select_context_limit
from draftwise.core.serving.memory import compute_capacity
from draftwise.core.serving.micro_batches import is_deepep_enabled
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters import build_drafter
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.core.values import ResponseWarning
from draftwise.formats.launch.base import Server, Speculation, Writer
from draftwise.schema.launch import Launch

# A prefill worker holds two steps' prompts, so that one is sent while the next runs. Long prompts
# wait for their transfer too, hence the minimum.
MIN_PREFILL_REQUESTS, MAX_PREFILL_REQUESTS = 32, 256


def add_prefill_commands(
    launch: Launch,
    scenario: Scenario,
    writer: Writer,
    decode: Server,
    candidate: DrafterCandidate | None,
    speculation: Speculation | None,
) -> tuple[Launch, list[ResponseWarning]]:
    """Return `launch` with the prefill commands for the `decode` server, and their warnings."""
    if reason := scenario.prefill_error:
        message = f"There is no command for the prefill workers. {reason}"
        return launch, [ResponseWarning(code="launch_prefill_not_expressible", message=message)]
    if not isinstance(worker := scenario.prefill, Replica):
        return launch, []
    if candidate:
        candidate = replace(candidate, drafter=build_drafter(candidate.config, worker.target))
    server = _build_prefill_server(decode, worker, candidate, speculation)
    command = baseline = writer.build_command(server, None)
    if speculation and needs_prefill_drafter(worker, candidate):
        command = writer.build_command(server, speculation._replace(tiers=()))
    update = {
        "prefill_command": command.argv,
        "baseline_prefill_command": baseline.argv,
        "files": launch.files | command.files | baseline.files,
    }
    warnings = [ResponseWarning(code="launch_needs_router", message=writer.routing)]
    if server.context_tokens < decode.context_tokens:
        warnings += check_context_limit(worker, server.context_tokens)
    return launch.model_copy(update=update), warnings


def _build_prefill_server(
    decode: Server,
    worker: Replica,
    candidate: DrafterCandidate | None,
    speculation: Speculation | None,
) -> Server:
    drafter = candidate.drafter if candidate else NO_DRAFTER
    draft_length = speculation.draft_length if speculation else 0
    groups = worker.parallelism.attention_data_parallel
    group_capacity = max(1, int(compute_capacity(worker, drafter, draft_length)) // groups)
    two_step_requests = ceil(2 * worker.chunk_tokens / worker.workload.prefill_tokens)
    requests = min(
        max(two_step_requests, MIN_PREFILL_REQUESTS), MAX_PREFILL_REQUESTS, group_capacity
    )
    context_tokens = select_context_limit(worker, candidate, draft_length)
    return decode._replace(
        role="prefill",
        parallelism=worker.parallelism,
        context_tokens=min(context_tokens, decode.context_tokens),
        requests=requests,
        step_tokens=max(
            decode.default_step_tokens,
            decode.support.get_min_step_tokens(worker.target.architecture),
        ),
        verified_tokens=requests,
        graph_tokens=decode.default_graph_tokens,
        prompt_tokens=None,
        memory_fraction=worker.memory.select_launch_fraction(
            drafter.memory_upper_bound, draft_length
        ),
        deepep=is_deepep_enabled(worker),
        has_micro_batches=False,
    )
