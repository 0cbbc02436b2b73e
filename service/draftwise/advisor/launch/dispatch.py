"""Set the all-to-all dispatch of a server with wide expert parallelism."""

from collections.abc import Iterator

from draftwise.core.model.dispatch import uses_wide_all_to_all
from draftwise.core.serving.micro_batches import MAX_DISPATCHED_TOKENS, is_deepep_enabled
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.step_work import Batch, estimate_step_work
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.values import ResponseWarning
from draftwise.formats.launch.base import Server, Writer


def configure_dispatch(server: Server, replica: Replica, draft_length: int) -> Server:
    """Enable DeepEP on `server`, with micro-batches if its largest step was priced with them."""
    if not is_deepep_enabled(replica) or server.dispatched_tokens > MAX_DISPATCHED_TOKENS:
        return server
    requests = float(server.requests * server.parallelism.attention_data_parallel)
    draft = DraftShape(draft_length, float(DraftShape.count_verified_tokens(draft_length)), 0.0)
    work = estimate_step_work(
        replica, Batch(requests, replica.workload.context_tokens, draft=draft)
    )
    return server._replace(deepep=True, has_micro_batches=bool(work.overlaps))


def check_expert_kernels(
    replica: Replica, writer: Writer, server: Server
) -> Iterator[ResponseWarning]:
    if uses_wide_all_to_all(replica.target.placement) and (
        advice := writer.get_dispatch_advice(server)
    ):
        yield ResponseWarning(code="launch_expert_kernels", message=advice)
