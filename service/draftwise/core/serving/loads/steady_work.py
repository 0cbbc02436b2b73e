"""The kernel times of the kinds of step that make up a steady load."""

from dataclasses import dataclass, replace
from math import ceil, inf

import numpy as np

from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.serving.front_end import estimate_front_end_s
from draftwise.core.serving.memory import (
    compute_capacity,
    compute_pool_bytes,
    compute_request_limit,
)
from draftwise.core.serving.prefix_reuse import count_recomputed_tokens
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.step_work import Batch, PromptChunk, StepWork, estimate_step_work
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Array, Numbers


@dataclass
class SteadyWork:
    step: StepWork
    """A step in which every running request decodes and one prompt chunk is prefilled."""
    idle_chunk: StepWork
    """The same chunk on an idle replica."""
    full_chunk: KernelTimes
    """A prefill that uses the whole token budget in all lockstep groups."""
    last_request: StepWork
    """A step at the end of a finite job, with one request left. For an unbounded load, `step`."""
    chunks: Numbers
    """The chunk count of one prompt. 0 on a decode worker."""
    chunk_share: Numbers
    """One chunk's tokens, as a fraction of `full_chunk`."""
    recomputed_share: Numbers
    """The cached tokens that are recomputed for the drafter, as a fraction of `full_chunk`."""
    independent_groups: Numbers
    """Independent data-parallel groups, whose prompts stall only their own requests."""
    lockstep_groups: Numbers
    balanced_groups: Numbers
    """The prompts that the scheduler collects, one per group, before it starts them."""
    planned_steps: Numbers
    """The steps that are scheduled ahead, which a new request misses."""
    concurrency: Array
    capacity: Array
    pool_bytes: Array
    front_end_s: Numbers
    output_tokens: Numbers
    total_requests: Numbers
    """Infinite for an unbounded load."""


def estimate_steady_work(
    replica: Replica, drafter: DrafterCostModel, draft: DraftShape, concurrency: Numbers
) -> SteadyWork:
    """Return the kernel times and capacity of a closed loop at `concurrency`."""
    workload = replica.workload
    total_requests = workload.total_requests or inf
    in_flight = np.minimum(concurrency, total_requests)
    memory_capacity = compute_capacity(replica, drafter, draft.drafted_tokens)
    admitted = np.minimum(in_flight, compute_request_limit(replica, draft.budget_tokens))
    running = np.minimum(np.maximum(memory_capacity, 1.0), admitted)

    step_tokens, lockstep_groups = replica.chunk_tokens, replica.lockstep_groups
    chunks = ceil(workload.prefill_tokens / step_tokens)
    chunk = PromptChunk(
        workload.prefill_tokens / chunks, workload.prefill_tokens, workload.attended_tokens
    )

    recomputed_tokens = np.minimum(
        count_recomputed_tokens(replica, drafter), workload.cached_tokens
    )

    def estimate_work(requests: Numbers, prompt: PromptChunk | None) -> StepWork:
        return estimate_step_work(
            replica, Batch(requests, workload.context_tokens, prompt, drafter, draft)
        )

    prefills = replica.deployment.role == "both"
    step = estimate_work(running, chunk if prefills else None)
    return SteadyWork(
        step=step,
        idle_chunk=estimate_work(0.0, chunk),
        full_chunk=estimate_work(
            0.0, replace(chunk, tokens=step_tokens, groups=lockstep_groups)
        ).prefill,
        last_request=estimate_work(np.ones_like(running), None)
        if workload.total_requests
        else step,
        chunks=chunks * prefills,
        chunk_share=chunk.tokens / (step_tokens * lockstep_groups),
        independent_groups=replica.independent_groups,
        lockstep_groups=lockstep_groups,
        balanced_groups=replica.balanced_groups,
        planned_steps=float(replica.overlaps_scheduling),
        recomputed_share=recomputed_tokens * prefills / (step_tokens * lockstep_groups),
        concurrency=in_flight,
        capacity=memory_capacity,
        pool_bytes=compute_pool_bytes(replica, drafter, draft.drafted_tokens),
        front_end_s=estimate_front_end_s(replica, workload.input_tokens),
        output_tokens=workload.output_tokens,
        total_requests=total_requests,
    )
