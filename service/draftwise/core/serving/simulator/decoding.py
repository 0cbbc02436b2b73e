"""The batch of decoding requests, advanced by many steps at a time.

Between two changes of the batch, a request gains a fixed number of tokens per step. A step
therefore needs only sums over the batch and a heap of finish steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import ceil, exp, sqrt

from draftwise.core.serving.loads.steady_load import LAST_STEP_LOSS
from draftwise.core.speculation.draft_shape import DraftShape


@dataclass(eq=False, slots=True)
class SimulatedRequest:
    index: int
    arrival_s: float
    input_tokens: int
    output_tokens: int
    prefix_blocks: Sequence[int]
    acceptance_z_score: float
    """A standard normal draw that sets this request's acceptance relative to the mean."""
    queue_s: float = 0.0
    """The time from arrival to first admission."""
    first_token_s: float | None = None
    generated_tokens: float = 0.0
    computed_tokens: int = 0
    """The context tokens that are already in the KV cache, during prefill."""
    allocated_bytes: float = 0.0
    """Its KV bytes, excluding shared prefix blocks."""
    final_bytes: float = 0.0
    """`allocated_bytes` at its full length."""
    token_bytes: float = 0.0
    """The KV bytes that one generated token adds."""
    cached_tokens: int = 0
    """The prompt tokens that hit the prefix cache at first admission."""
    preempted: bool = False
    eviction_start_bytes: float = 0.0
    """After preemption, the pool's cumulative allocation at which its blocks start to be reused."""

    tokens_per_step: float = 1.0
    joined_step: int = 0
    last_step: int = 0

    @property
    def context_tokens(self) -> int:
        return self.input_tokens + int(self.generated_tokens)


class DecodingBatch:
    def __init__(self, acceptance_spread: float) -> None:
        self._spread = acceptance_spread
        self._requests: dict[SimulatedRequest, int] = {}
        """In admission order, each with the sequence number of its entry in `_finish_heap`."""
        self._finish_heap: list[tuple[int, int, SimulatedRequest]] = []
        """A heap with lazy deletion. Its first entry is never stale."""
        self._sequence_numbers = count()
        self._step = 0
        self.draft_length, self._acceptance_length = 0, 1.0
        self.context_tokens = self.tokens_per_step = 0.0
        self.allocated_bytes = self.bytes_per_step = 0.0
        self.cumulative_bytes = 0.0
        """All bytes that decode steps have allocated, including those freed since."""

    def __len__(self) -> int:
        return len(self._requests)

    def set_draft_length(self, draft_length: int, acceptance_length: float) -> None:
        """Switch to `draft_length`, and recompute every request's finish step."""
        if draft_length == self.draft_length:
            return
        self.draft_length, self._acceptance_length = draft_length, acceptance_length
        running = list(self._requests)
        for request in running:
            self._remove(request)
        self._finish_heap.clear()
        for request in running:
            self.add(request)

    def add(self, request: SimulatedRequest) -> None:
        remaining_tokens = request.output_tokens - request.generated_tokens
        steps = (remaining_tokens - LAST_STEP_LOSS) * self._compute_steps_per_token(
            request
        ) + LAST_STEP_LOSS
        min_steps = ceil(remaining_tokens / DraftShape.get_max_acceptance_length(self.draft_length))
        step_count = max(round(steps), min_steps, 1)
        request.tokens_per_step = remaining_tokens / step_count
        request.joined_step, request.last_step = self._step, self._step + step_count
        self._requests[request] = sequence_number = next(self._sequence_numbers)
        heappush(self._finish_heap, (request.last_step, sequence_number, request))
        self._update_totals(request, 1)

    def count_steps_to_next_finish(self) -> int:
        return self._finish_heap[0][0] - self._step

    def advance(self, steps: int) -> Iterator[SimulatedRequest]:
        """Advance by `steps`, and yield the requests that finish."""
        self._step += steps
        self.context_tokens += steps * self.tokens_per_step
        self.allocated_bytes += steps * self.bytes_per_step
        self.cumulative_bytes += steps * self.bytes_per_step
        while self._finish_heap and self._finish_heap[0][0] <= self._step:
            yield self._pop(heappop(self._finish_heap)[2])

    def pop_newest(self) -> SimulatedRequest:
        return self._pop(next(reversed(self._requests)))

    def pop_shortest_output(self) -> SimulatedRequest:
        """Remove the request with the fewest output tokens and, of several, the longest prompt."""
        return self._pop(
            min(
                self._requests,
                key=lambda request: (self._count_generated_tokens(request), -request.input_tokens),
            )
        )

    def sum_output_tokens(self) -> tuple[float, int]:
        """Return the batch's output tokens so far, and at the end of its requests."""
        return (
            sum(map(self._count_generated_tokens, self._requests)),
            sum(request.output_tokens for request in self._requests),
        )

    def _count_generated_tokens(self, request: SimulatedRequest) -> float:
        steps = self._step - request.joined_step
        return request.generated_tokens + steps * request.tokens_per_step

    def _pop(self, request: SimulatedRequest) -> SimulatedRequest:
        self._remove(request)
        self._drop_stale_entries()
        return request

    def _drop_stale_entries(self) -> None:
        """Pop the entries of preempted requests from the top of the heap."""
        heap = self._finish_heap
        while heap and self._requests.get(heap[0][2]) != heap[0][1]:
            heappop(heap)

    def _compute_steps_per_token(self, request: SimulatedRequest) -> float:
        """Return the steps per token of `request`, drawn from a lognormal with mean 1 / AL.

        The variance comes from the request's text and, for a short output, from sampling noise.
        """
        length = self._acceptance_length
        sigma = (1 - 1 / length) * sqrt(self._spread**2 + length / request.output_tokens)
        return min(exp(-sigma * request.acceptance_z_score - sigma**2 / 2) / length, 1.0)

    def _remove(self, request: SimulatedRequest) -> None:
        new_tokens = (self._step - request.joined_step) * request.tokens_per_step
        request.generated_tokens += new_tokens
        request.allocated_bytes += new_tokens * request.token_bytes
        del self._requests[request]
        self._update_totals(request, -1)

    def _update_totals(self, request: SimulatedRequest, sign: int) -> None:
        self.context_tokens += sign * (request.input_tokens + request.generated_tokens)
        self.tokens_per_step += sign * request.tokens_per_step
        self.allocated_bytes += sign * request.allocated_bytes
        self.bytes_per_step += sign * request.tokens_per_step * request.token_bytes
