"""The policies by which a scheduler reserves KV cache for output tokens, and preempts requests."""

from math import inf

from draftwise.core.serving.simulator.decoding import DecodingBatch, SimulatedRequest
from draftwise.core.serving.simulator.request_queue import RequestQueue


class AdmissionPolicy:
    """Reserve a fixed share of future output, and preempt the newest request to the queue's front.

    The share is 0 in vLLM and 1 in TensorRT-LLM.
    """

    max_reserved_tokens = inf
    """The limit on one request's output tokens that count toward the reserve."""
    caches_preempted_requests = True
    """Whether a preempted request's blocks stay in the prefix cache until they are evicted."""

    def __init__(self, reserved_share: float) -> None:
        self.decoding_share = self.prefilling_share = reserved_share
        self.is_batch_full = False

    def record_rejection(self) -> None:
        """Record that the KV cache had no room for the next request."""

    def record_decode_steps(self, step_count: int) -> None:
        """Record `step_count` decode steps without a preemption."""

    def reset_reserve(self) -> None:
        """Record that the scheduler is idle."""

    def preempt_request(
        self, batch: DecodingBatch, queue: RequestQueue, now_s: float
    ) -> SimulatedRequest:
        """Move one request from `batch` to `queue`, and return it."""
        request = batch.pop_newest()
        queue.push_front(request)
        return request


class RetractionPolicy(AdmissionPolicy):
    """SGLang's `NewTokenRatioTracker`, `PrefillAdder` and `retract_decode`, with their defaults."""

    INITIAL_SHARE, DECAY_STEPS, RETRACT_DECODE_STEPS = 0.7, 600, 20
    max_reserved_tokens = 4096
    caches_preempted_requests = False

    def __init__(self, reserved_share: float) -> None:
        """`reserved_share` is the value to which the share of decoding requests decays."""
        super().__init__(1.0)
        self._min_share = reserved_share
        self.reset_reserve()

    def record_rejection(self) -> None:
        self.is_batch_full = True

    def record_decode_steps(self, step_count: int) -> None:
        decay = step_count * (self.INITIAL_SHARE - self._min_share) / self.DECAY_STEPS
        self.decoding_share = max(self.decoding_share - decay, self._min_share)

    def reset_reserve(self) -> None:
        self.decoding_share = self.INITIAL_SHARE

    def preempt_request(
        self, batch: DecodingBatch, queue: RequestQueue, now_s: float
    ) -> SimulatedRequest:
        """Move the request with the fewest output tokens to the back of `queue`."""
        request = batch.pop_shortest_output()
        queue.push_back(request, now_s)
        generated_tokens, output_tokens = batch.sum_output_tokens()
        reserved_tokens = generated_tokens + self.RETRACT_DECODE_STEPS * len(batch)
        self.decoding_share = min(reserved_tokens / (output_tokens + 1), 1.0)
        return request
