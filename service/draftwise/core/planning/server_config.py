"""A server with every setting explicit. It is what gets predicted, and what gets rendered."""

from dataclasses import dataclass
from math import ceil

from draftwise.core.planning.candidates import DrafterCandidate
from draftwise.core.planning.context_limit import select_context_limit
from draftwise.core.rounding import round_up
from draftwise.core.serving.memory import compute_capacity, compute_request_limit
from draftwise.core.serving.replica import ROUND_TOKENS, Replica
from draftwise.core.speculation.draft_schedule import Tiers, get_scheduled_length
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import NO_DRAFTER, Drafter


@dataclass(frozen=True)
class ServerConfig:
    replica: Replica
    """Parallelism, number formats, attention backend and limits. All limits are final."""
    candidate: DrafterCandidate | None = None
    draft_length: int = 0
    """With a schedule, its maximum D."""
    schedule: Tiers = ()
    """Tiers by the batch size of one data-parallel group. Empty for a fixed D."""

    @property
    def drafter(self) -> Drafter:
        return self.candidate.drafter if self.candidate else NO_DRAFTER

    def get_draft_length(self, group_requests: float) -> int:
        """Return the D that runs at a batch of `group_requests` in one data-parallel group."""
        if not self.schedule:
            return self.draft_length
        return get_scheduled_length(self.schedule, group_requests)


def build_server_config(
    replica: Replica,
    candidate: DrafterCandidate | None = None,
    draft_length: int = 0,
    schedule: Tiers = (),
) -> ServerConfig:
    """Fill in the limits of `replica` that depend on the drafter and on `draft_length`.

    `schedule` counts the whole replica's requests, and overrides `draft_length`.
    """
    groups, limits = replica.parallelism.attention_data_parallel, replica.limits
    tiers = _convert_to_group_tiers(schedule, groups, (limits.max_requests or groups) // groups)
    draft_length = max((length for _, length in tiers), default=draft_length)
    if not (candidate and draft_length):
        candidate, draft_length, tiers = None, 0, []
    max_requests = _select_request_limit(replica, candidate, draft_length)
    planned = ceil(min(limits.planned_requests, max_requests) / groups)
    tokens = planned * DraftShape.count_verified_tokens(draft_length)
    step_tokens = select_step_tokens(replica, candidate, draft_length)
    if candidate and limits.planned_requests:
        group_limit = _get_max_group_limit(replica, candidate, draft_length, planned, step_tokens)
        max_requests = int(min(max_requests, group_limit * groups))
    replica = replica.with_limits(max_requests=max_requests, max_step_tokens=step_tokens)
    can_raise = limits.can_raise_graphs and tokens <= replica.engine.max_graph_tokens
    replica = replica.with_limits(
        max_graph_tokens=max(replica.graph_tokens, tokens * can_raise),
        max_graph_requests=max(limits.max_graph_requests, planned * limits.can_raise_graphs),
        max_context_tokens=select_context_limit(replica, candidate, draft_length),
        planned_requests=0,
        can_raise_step_tokens=False,
    )
    if len(tiers) > 1:
        tiers = _convert_to_group_tiers(tiers, 1, max_requests // groups)
    return ServerConfig(replica, candidate, draft_length, tuple(tiers) if len(tiers) > 1 else ())


def select_step_tokens(
    replica: Replica, candidate: DrafterCandidate | None, draft_length: int
) -> int:
    """Return a token budget that holds the planned drafts, plus half the default for prompts."""
    if not (replica.limits.can_raise_step_tokens and replica.engine.mixes_prefill):
        return int(replica.chunk_tokens)
    groups = replica.parallelism.attention_data_parallel
    planned = slot_requests = ceil(replica.limits.planned_requests / groups)
    if replica.engine.reserves_draft_slots and replica.deployment.max_requests:
        slot_requests = replica.deployment.max_requests // groups
    draft_tokens = planned * DraftShape.count_verified_tokens(draft_length)
    slot_tokens = slot_requests * _count_draft_slots(replica, candidate, draft_length)
    needed_tokens = max(
        draft_tokens + slot_tokens + replica.default_chunk_tokens / 2,
        replica.engine.support.get_min_step_tokens(replica.target.architecture),
    )
    return int(max(replica.chunk_tokens, round_up(needed_tokens, ROUND_TOKENS)))


def _count_draft_slots(
    replica: Replica, candidate: DrafterCandidate | None, draft_length: int
) -> int:
    if candidate is None:
        return 0
    return int(replica.engine.count_draft_slots(candidate.config.method, draft_length))


def _get_max_group_limit(
    replica: Replica, candidate: DrafterCandidate, draft_length: int, planned: int, step_tokens: int
) -> float:
    """Return one group's highest request limit that starts with a step limit of `step_tokens`.

    Reserved draft slots leave room for `planned` requests, or as many as a step holds, and then
    for half of a default step of prompts.
    """
    verified_tokens = DraftShape.count_verified_tokens(draft_length)
    request_tokens = verified_tokens + _count_draft_slots(replica, candidate, draft_length)
    running = max(min(planned, step_tokens // request_tokens), 1)
    scheduled_tokens = (
        running * verified_tokens + min(replica.default_chunk_tokens, step_tokens) / 2
    )
    limit = replica.engine.get_max_request_limit(
        candidate.config.method, draft_length, step_tokens, scheduled_tokens
    )
    return max(limit, running)


def _select_request_limit(
    replica: Replica, candidate: DrafterCandidate | None, draft_length: int
) -> int:
    """Return the limit on running requests (`max_num_seqs`) for `candidate` at `draft_length`.

    An engine preallocates recurrent states up to this limit, or fails to start. Every drafted token
    needs a state, so a drafter lowers the limit. So does one whose cache is preallocated.
    """
    groups = replica.parallelism.attention_data_parallel
    default = replica.engine.get_default_request_limit(replica.gpu, groups, draft_length)
    requests: float = replica.limits.max_requests or default
    if not replica.limits.planned_requests:
        return int(requests)
    if draft_length and replica.limits.keeps_default_requests:
        requests = max(requests, default)
    has_buffer = candidate and candidate.config.method in replica.engine.draft_buffer_methods
    if draft_length and (has_buffer or replica.target.stack.recurrent_layers):
        drafter = candidate.drafter if candidate else NO_DRAFTER
        requests = min(requests, float(compute_capacity(replica, drafter, draft_length)))
    if not (replica.limits.can_raise_step_tokens or replica.deployment.max_requests):
        verified_tokens = DraftShape.count_verified_tokens(draft_length)
        request_tokens = verified_tokens + _count_draft_slots(replica, candidate, draft_length)
        requests = min(requests, float(compute_request_limit(replica, request_tokens)))
    return max(int(requests) // groups, 1) * groups


def _convert_to_group_tiers(
    schedule: Tiers, groups: int, max_requests: int
) -> list[tuple[int, int]]:
    """Return the tiers of one data-parallel group, up to `max_requests`, with equal ones merged."""
    tiers: list[tuple[int, int]] = []
    for index, (batch, length) in enumerate(schedule, 1):
        bound = max_requests if index == len(schedule) else min(ceil(batch / groups), max_requests)
        if tiers and tiers[-1][1] == length:
            tiers[-1] = (bound, length)
        elif not tiers or bound > tiers[-1][0]:
            tiers.append((bound, length))
    return tiers
