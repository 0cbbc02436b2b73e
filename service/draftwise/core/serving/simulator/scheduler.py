"""An engine's scheduler loop: admit the requests that fit, run a step, and finish requests."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import chain
from math import ceil, inf

from draftwise.core.serving.loads.attention_dp_balance import PromptBalancer
from draftwise.core.serving.memory import compute_request_limit
from draftwise.core.serving.prefix_reuse import count_recomputed_tokens
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.simulator.admission import AdmissionPolicy, RetractionPolicy
from draftwise.core.serving.simulator.cache_pool import CachePool
from draftwise.core.serving.simulator.decoding import DecodingBatch, SimulatedRequest
from draftwise.core.serving.simulator.event_counter import EventCounter
from draftwise.core.serving.simulator.request_queue import RequestQueue
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.simulator.step_table import Chunk, StepTable
from draftwise.core.speculation.draft_schedule import get_scheduled_length

Prefill = list[list[tuple[SimulatedRequest, int]]]
"""The (request, token count) pairs of one step, per data-parallel group that has any."""


class Scheduler:
    """The scheduler of one data-parallel group, or of all groups that run in lockstep."""

    def __init__(
        self,
        replica: Replica,
        setting: Setting,
        tables: Mapping[int, StepTable],
        queue: RequestQueue,
        block_tokens: int,
        events: EventCounter,
    ) -> None:
        """`tables` has one `StepTable` per D of `setting`."""
        self._replica, self._setting, self._tables, self._queue = replica, setting, tables, queue
        self._block_tokens, self._events = block_tokens, events
        drafter, max_draft_length = setting.drafter, setting.max_draft_length
        self._groups, self._step_tokens = replica.lockstep_groups, replica.chunk_tokens
        self._overlaps_scheduling = replica.overlaps_scheduling
        self._mixes_prefill = replica.engine.mixes_prefill
        self._reserves_draft_slots = replica.engine.reserves_draft_slots
        self._is_decode_worker = replica.deployment.role == "decode"
        self._recomputed_tokens = float(count_recomputed_tokens(replica, drafter))
        max_requests = float(compute_request_limit(replica, tables[max_draft_length].budget_tokens))
        self._max_requests = max(max_requests / replica.independent_groups, 1)
        self._decoding = DecodingBatch(replica.engine.overheads.acceptance_spread)
        self._pool = CachePool(replica, drafter, max_draft_length, block_tokens, self._decoding)
        self._prefilling: deque[SimulatedRequest] = deque()
        self._balancer = PromptBalancer(replica.balanced_groups)
        policy_class = RetractionPolicy if replica.engine.retracts_requests else AdmissionPolicy
        self._policy = policy_class(replica.engine.reserved_output_share)
        stack = replica.target.stack
        self._keeps_preempted_blocks = (
            self._policy.caches_preempted_requests and not stack.recurrent_layers
        )
        self._just_finished: list[SimulatedRequest] = []
        """With async scheduling, the last step's finished requests. They keep their slots and
        cache for one more step, which was scheduled before they finished.
        """
        self._running_count = 0
        """The requests in `_prefilling` and `_decoding`."""
        self._last_step_s = 0.0
        self.now_s = 0.0
        self.peak_requests = 0

    def run(self) -> Iterator[SimulatedRequest]:
        """Yield requests as they finish. A rejected request has no `first_token_s`."""
        while self._running_count or self._queue.peek():
            if not self._running_count and (waiting := self._queue.peek()):
                self._wait_for_arrival(waiting)
            while self._is_next_request_oversized():
                yield self._finish_request(self._queue.pop())
            self._preempt_requests()
            draft_length = get_scheduled_length(self._setting.tiers, self._running_count)
            if draft_length != self._decoding.draft_length:
                self._events.count_events(len(self._decoding))
                acceptance_length = self._setting.acceptance_lengths.get(draft_length, 1.0)
                self._decoding.set_draft_length(draft_length, acceptance_length)
            table = self._tables[draft_length]
            delay_steps = 0
            if prefill := self._schedule_prefill(table):
                self._events.count_events(sum(map(len, prefill)))
                self.peak_requests = max(self.peak_requests, self._running_count)
                delay_steps = self._balancer.count_remaining_steps(
                    len(prefill), len(self._decoding)
                )
            if prefill and not delay_steps:
                yield from self._run_prefill(table, prefill)
            elif self._decoding:
                steps = self._count_steps_to_next_event(table, delay_steps or inf)
                self._balancer.advance(steps if prefill else 0)
                yield from self._run_decoding(table, steps)

    @property
    def _scheduled_at_s(self) -> float:
        """When this step was scheduled. With async scheduling, that is one step earlier."""
        return self.now_s - self._overlaps_scheduling * self._last_step_s

    def _wait_for_arrival(self, request: SimulatedRequest) -> None:
        if request.arrival_s > self.now_s:
            self._policy.reset_reserve()
        self.now_s, self._last_step_s = max(self.now_s, request.arrival_s), 0.0
        self._just_finished.clear()
        self._policy.is_batch_full = False

    def _is_next_request_oversized(self) -> bool:
        request = self._queue.peek()
        if request is None or request.arrival_s > self.now_s:
            return False
        return not self._can_run(request)

    def _can_run(self, request: SimulatedRequest) -> bool:
        limit = self._replica.limits.max_context_tokens or inf
        tokens = request.input_tokens + request.output_tokens
        return tokens <= limit and self._pool.can_ever_fit(request)

    def _preempt_requests(self) -> None:
        """Preempt requests until the next step fits. They are recomputed later."""
        while (
            self._pool.count_steps_until_full() < 1 and self._running_count > 1 and self._decoding
        ):
            request = self._policy.preempt_request(self._decoding, self._queue, self.now_s)
            self._running_count -= 1
            self._pool.release_preempted(request)
            request.preempted, self._policy.is_batch_full = True, False
            self._events.count_preemption()
        self._pool.evict()

    def _schedule_prefill(self, table: StepTable) -> Prefill:
        """Assign the token budget that decoding leaves to prompts, first come, first served."""
        if not (self._prefilling or self._find_arrived_request()):
            return []
        groups, budget, prompt_slots = self._groups, self._step_tokens, table.draft_slots
        requests = ceil(len(self._decoding) / groups)
        if self._mixes_prefill:
            slot_requests = requests
            if self._reserves_draft_slots:
                slot_requests, prompt_slots = ceil(self._max_requests / groups), 0
            budget -= requests * table.verified_tokens + slot_requests * table.draft_slots
        if not requests:
            budget = max(budget, prompt_slots + 1)
        prefill: dict[int, list[tuple[SimulatedRequest, int]]] = {}
        budgets, index = [int(budget)] * groups, 0
        while (remaining_budget := max(budgets)) > prompt_slots and (
            index < len(self._prefilling) or self._try_admit_request()
        ):
            request, group = self._prefilling[index], budgets.index(remaining_budget)
            remaining_tokens = request.context_tokens - request.computed_tokens
            tokens = min(remaining_tokens, remaining_budget - prompt_slots)
            prefill.setdefault(group, []).append((request, tokens))
            budgets[group] -= tokens + prompt_slots
            index += 1
        return list(prefill.values())

    def _find_arrived_request(self) -> SimulatedRequest | None:
        """Return the next request, if it arrived before this step was scheduled."""
        request = self._queue.peek()
        return request if request and request.arrival_s <= self._scheduled_at_s + 1e-12 else None

    def _try_admit_request(self) -> bool:
        if (request := self._find_arrived_request()) is None:
            return False
        used_slots = self._running_count + len(self._just_finished)
        if used_slots + 1 > self._max_requests or not self._can_run(request):
            return False
        if self._running_count and not self._has_memory_for(request):
            return False
        request.computed_tokens = self._count_cached_tokens(request)
        if not request.preempted:
            request.cached_tokens = request.computed_tokens
            request.queue_s = self._scheduled_at_s - request.arrival_s
        self._pool.allocate(request)
        self._prefilling.append(self._queue.pop())
        self._running_count += 1
        self._events.count_events()
        return True

    def _has_memory_for(self, request: SimulatedRequest) -> bool:
        if self._policy.is_batch_full:
            return False
        locked_bytes = sum(finished.allocated_bytes for finished in self._just_finished)
        if self._pool.can_allocate(request, self._policy, locked_bytes):
            return True
        # SGLang's `batch_is_full` is lost when a prefill batch replaces an empty running batch.
        if self._decoding:
            self._policy.record_rejection()
        return False

    def _count_cached_tokens(self, request: SimulatedRequest) -> int:
        """Return the tokens that skip prefill. The last is always computed, for its logits."""
        if self._is_decode_worker and not request.preempted:
            return request.context_tokens - 1
        hits = self._pool.prefixes.match_prefix(request.prefix_blocks) * self._block_tokens
        if request.preempted and self._keeps_preempted_blocks:
            hits = max(hits, int(self._pool.count_surviving_tokens(request)))
        explicit_hits = self._replica.workload.prefix_cache_hit_rate * request.input_tokens
        cached = max(hits, explicit_hits) - self._recomputed_tokens
        return int(min(max(cached, 0), request.context_tokens - 1))

    def _run_prefill(self, table: StepTable, prefill: Prefill) -> Iterator[SimulatedRequest]:
        chunks: list[list[Chunk]] = [
            [(tokens, request.computed_tokens) for request, tokens in prompts]
            for prompts in prefill
        ]
        is_kv_transfer = self._is_decode_worker and all(
            tokens == 1 for group in chunks for tokens, _ in group
        )
        mixed_requests = len(self._decoding) if self._mixes_prefill else 0
        if not is_kv_transfer:
            decode_s = self._estimate_decode_s(table) if mixed_requests else 0.0
            self._advance_clock(decode_s + table.estimate_prefill_s(mixed_requests, chunks))
            if mixed_requests:
                yield from self._advance_batch(1)
        for request, tokens in chain.from_iterable(prefill):
            request.computed_tokens += tokens
            if request.computed_tokens >= request.context_tokens:
                yield from self._start_decoding(request)

    def _start_decoding(self, request: SimulatedRequest) -> Iterator[SimulatedRequest]:
        self._prefilling.remove(request)
        self._pool.finish_prefill(request)
        if request.first_token_s is None:
            request.first_token_s = self.now_s
        request.generated_tokens += 1
        if request.generated_tokens < request.output_tokens:
            self._decoding.add(request)
        else:
            self._running_count -= 1
            self._pool.release(request)
            yield self._finish_request(request)

    def _count_steps_to_next_event(self, table: StepTable, max_steps: float) -> int:
        """Return the steps until a finish, an arrival or a full cache, up to `max_steps`."""
        batch = self._decoding
        steps = max(
            min(batch.count_steps_to_next_finish(), self._pool.count_steps_until_full(), max_steps),
            1,
        )
        waiting = self._queue.peek()
        if waiting and waiting.arrival_s <= self._scheduled_at_s:
            return 1 if self._just_finished else int(steps)
        if waiting:
            # Steps lengthen with the context, so this mean never skips past the arrival.
            step_s = self._estimate_decode_s(table, int(steps)) * self._setting.time_scale
            until_arrival = ceil(max(waiting.arrival_s - self.now_s, 0.0) / step_s)
            steps = min(steps, max(until_arrival, 1))
        return int(steps)

    def _run_decoding(self, table: StepTable, steps: int) -> Iterator[SimulatedRequest]:
        self._advance_clock(self._estimate_decode_s(table, steps), steps)
        self._policy.record_decode_steps(steps)
        yield from self._advance_batch(steps)

    def _estimate_decode_s(self, table: StepTable, steps: int = 1) -> float:
        """Return the mean decode time of the next `steps`, before `time_scale`."""
        batch, requests = self._decoding, len(self._decoding)
        mean_context = (batch.context_tokens + batch.tokens_per_step * (steps - 1) / 2) / requests
        return table.estimate_decode_s(requests, mean_context) * self._setting.decode_scale

    def _advance_clock(self, step_s: float, steps: int = 1) -> None:
        self._last_step_s = step_s * self._setting.time_scale
        self.now_s += steps * self._last_step_s
        if self._just_finished:
            self._just_finished.clear()
            self._policy.is_batch_full = False

    def _advance_batch(self, steps: int) -> Iterator[SimulatedRequest]:
        for request in self._decoding.advance(steps):
            if self._overlaps_scheduling:
                self._just_finished.append(request)
            self._running_count -= 1
            self._pool.release(request)
            yield self._finish_request(request)

    def _finish_request(self, request: SimulatedRequest) -> SimulatedRequest:
        self._queue.release_client(self.now_s)
        self._events.count_completion()
        return request
