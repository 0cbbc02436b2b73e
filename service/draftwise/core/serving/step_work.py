"""The contents of a step and their kernel times. `step.py` adds the engine's overheads."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from draftwise.core.model.forward import estimate_forward_pass, estimate_prefill_attention
from draftwise.core.model.kernel_times import ZERO_KERNEL_TIMES, KernelTimes
from draftwise.core.model.stack import Stack
from draftwise.core.serving.adaptive_verification import compute_verification_factor
from draftwise.core.serving.micro_batches import can_overlap, select_micro_batching
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.draft_shape import NO_DRAFT, DraftShape
from draftwise.core.speculation.drafters.base import NO_DRAFTER, DrafterCostModel
from draftwise.core.values import Mask, Numbers


@dataclass(frozen=True)
class PromptChunk:
    """A chunk of `tokens` from a prompt whose last `new_tokens` miss the prefix cache."""

    tokens: float
    new_tokens: float
    prompt_tokens: float
    groups: int = 1
    """The data-parallel groups that each prefill such a chunk in this step."""


@dataclass(frozen=True)
class Batch:
    """The input of one step. Array fields describe several steps, all of which decode."""

    requests: Numbers = 0.0
    """The decoding requests of the whole replica, split evenly over data-parallel groups."""
    context_tokens: float = 0.0
    """Their mean context length."""
    prompt: PromptChunk | None = None
    drafter: DrafterCostModel = NO_DRAFTER
    draft: DraftShape = NO_DRAFT


@dataclass
class StepWork:
    """The kernel times and flags of a step. They exclude overheads, so a fit reuses them."""

    requests: Numbers
    group_requests: Numbers
    """The requests of one data-parallel group, which has its own scheduler and CUDA graphs."""
    draft: DraftShape
    verification: KernelTimes
    drafting: KernelTimes
    prefill: KernelTimes
    """The kernel times that the prompt chunk adds, in the target and in the drafter."""
    is_eager: Mask | bool
    """Whether the step exceeds the CUDA graph sizes, and so runs in eager mode."""
    overlaps: Mask | bool
    """Whether the step runs as two micro-batches."""
    has_prompt: bool
    mixes_prefill: bool
    graphs_prompt: bool
    """Whether a step with this chunk runs in piecewise CUDA graphs, split at attention."""
    has_graphs: bool
    """False if the server is in eager mode, so that the drafter has no CUDA graphs either."""
    stalls_host: bool
    """Whether scheduling is synchronous even without speculation."""
    plans_states: bool
    """Whether the host assigns a recurrent state slot to every drafted token."""
    untimed_states: bool
    """Whether no kernel timings cover verification in the recurrent layers."""
    is_sampling: bool
    """Whether the temperature is above 0."""
    attention_layers: Numbers
    recurrent_layers: Numbers
    lockstep_layers: Numbers
    """The count of layers at which data-parallel groups synchronize."""
    draft_layers: Numbers
    off_gpu_token_s: Numbers


def estimate_step_work(replica: Replica, batch: Batch) -> StepWork:
    """Return the kernel times of the verification, drafting and prefill in `batch`."""
    stack, drafter, chunk = replica.target.stack, batch.drafter, batch.prompt
    verification = drafting = prefill = ZERO_KERNEL_TIMES
    is_eager: Mask | bool = False
    overlaps: Mask | bool = False
    groups = replica.parallelism.attention_data_parallel
    group_requests = np.ceil(batch.requests / groups)
    has_graphs = not replica.deployment.enforce_eager
    decodes = bool(np.count_nonzero(batch.requests))
    if decodes:
        graph_requests = replica.engine.pad_to_graph(
            replica.gpu, group_requests, batch.draft.verified_tokens
        )
        is_eager = replica.is_eager_step(group_requests, batch.draft)
        padding = graph_requests / group_requests if has_graphs else 1.0
        estimate_pass = partial(_estimate_verification_pass, stack, batch, padding)
        verification = unsplit_pass = estimate_pass(batch.requests)
        if groups > 1 and can_overlap(replica):
            verification, overlaps = select_micro_batching(
                replica, estimate_pass, batch.requests, batch.draft.verified_tokens
            )
        if stack.recurrent_layers and replica.engine.copies_accepted_states:
            verification += _estimate_state_copies(stack, group_requests, batch.draft)
        drafting = drafter.estimate_step_times(batch.requests, batch.context_tokens, batch.draft)
        if np.count_nonzero(batch.draft.adaptive_length):
            verification *= compute_verification_factor(
                lambda draft: _estimate_verification_pass(
                    stack, replace(batch, draft=draft), padding, batch.requests
                ),
                drafting,
                batch.draft,
                replica.engine.overheads,
            )
    if chunk:
        if decodes and replica.engine.mixes_prefill:
            prefill = estimate_pass(batch.requests, chunk) - unsplit_pass
        else:
            prefill = _estimate_prefill_pass(stack, chunk.tokens, chunk.groups)
        prompt_times = estimate_whole_prompt_times(
            stack, drafter, chunk.new_tokens, chunk.prompt_tokens
        )
        prefill += prompt_times * (chunk.tokens / chunk.new_tokens)
    return StepWork(
        requests=batch.requests,
        group_requests=group_requests,
        draft=batch.draft,
        verification=verification,
        drafting=drafting,
        prefill=prefill,
        is_eager=is_eager,
        overlaps=overlaps,
        has_prompt=chunk is not None,
        mixes_prefill=replica.engine.mixes_prefill,
        graphs_prompt=has_graphs
        and chunk is not None
        and replica.engine.has_prefill_graph(replica.gpu, chunk.tokens),
        stalls_host=not replica.overlaps_scheduling,
        has_graphs=has_graphs,
        plans_states=replica.engine.plans_states and stack.has_linear_attention,
        untimed_states=stack.has_untimed_states,
        is_sampling=replica.workload.temperature > 0,
        attention_layers=stack.attention_layers,
        recurrent_layers=stack.recurrent_layers,
        lockstep_layers=sum(moe.count for moe in stack.moes) if groups > 1 else 0,
        draft_layers=drafter.depth,
        off_gpu_token_s=drafter.off_gpu_token_s,
    )


def _estimate_verification_pass(
    stack: Stack,
    batch: Batch,
    padding: Numbers,
    requests: Numbers,
    chunk: PromptChunk | None = None,
) -> KernelTimes:
    """Return T_verify(B · (1 + D)): the target's pass and logits for every verified token."""
    verified_tokens = batch.draft.verified_tokens
    return estimate_forward_pass(
        stack,
        requests,
        batch.context_tokens,
        query_tokens=verified_tokens,
        head_tokens=verified_tokens,
        prompt_tokens=chunk.tokens if chunk else 0.0,
        prompt_groups=chunk.groups if chunk else 1,
        padding=padding,
    )


def _estimate_state_copies(stack: Stack, requests: Numbers, draft: DraftShape) -> KernelTimes:
    """Return the time to read and write the accepted recurrent state of each of `requests`."""
    moved_bytes = np.where(draft.drafted_tokens > 0, 2 * stack.state_bytes * requests, 0.0)
    return KernelTimes(recurrent_s=stack.placement.timer.estimate_memory_transfer_s(moved_bytes))


@lru_cache(maxsize=256)
def _estimate_prefill_pass(stack: Stack, tokens: float, groups: int) -> KernelTimes:
    return estimate_forward_pass(stack, prompt_tokens=tokens, prompt_groups=groups)


@lru_cache(maxsize=16)
def estimate_whole_prompt_times(
    stack: Stack, drafter: DrafterCostModel, new_tokens: float, prompt_tokens: float
) -> KernelTimes:
    """Return a prompt's attention and drafter prefill times, which its chunks share evenly."""
    attention = estimate_prefill_attention(stack, new_tokens, prompt_tokens)
    return attention + drafter.estimate_prefill_times(new_tokens, prompt_tokens)
