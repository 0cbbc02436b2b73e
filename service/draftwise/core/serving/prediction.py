"""The predicted performance of a replica. Every field has one element per evaluated case."""

from dataclasses import dataclass

from draftwise.core.serving.step import StepTime
from draftwise.core.values import Array, Mask, Numbers


@dataclass
class ServingMetrics:
    """Client-side latency and throughput."""

    tpot_s: Array
    ttft_s: Array
    tokens_per_s: Array
    peak_tokens_per_s: Array
    """At an arrival rate, the maximum sustainable throughput. Otherwise `tokens_per_s`."""
    queue_per_token_s: Array
    """A request's queueing time for memory or the request limit, divided by its output tokens."""

    @property
    def latency_s(self) -> Array:
        """TPOT including queueing, so that running fewer requests does not count as a gain."""
        return self.tpot_s + self.queue_per_token_s

    def scale_times(self, factor: Numbers) -> "ServingMetrics":
        """Multiply times by `factor`, and divide throughputs by it."""
        if isinstance(factor, float) and factor == 1:
            return self
        return ServingMetrics(
            tpot_s=self.tpot_s * factor,
            ttft_s=self.ttft_s * factor,
            tokens_per_s=self.tokens_per_s / factor,
            peak_tokens_per_s=self.peak_tokens_per_s / factor,
            queue_per_token_s=self.queue_per_token_s * factor,
        )


@dataclass
class Prediction:
    """The baseline is the prediction with a D of 0 and an AL of 1."""

    draft_length: Array
    budget_tokens: Array
    """The tokens that one request takes of the step limit."""
    acceptance_length: Array
    concurrency: Array
    """The mean requests in flight."""
    requests: Array
    """The running requests. The rest wait for memory or the server's request limit."""
    capacity: Array
    """The requests that fit in the KV cache at their full length."""
    pool_bytes: Array
    fits: Mask
    """Whether no request queues or, at an arrival rate, whether the rate is sustained."""
    is_eager: Mask
    """Whether the step exceeds the CUDA graph sizes, and so runs in eager mode."""
    max_rate_per_s: Array
    """At an arrival rate, the maximum sustainable rate. Otherwise 0."""
    time_scale: Array
    """The factor, learned from observed runs, that was applied to all times."""
    step: StepTime
    metrics: ServingMetrics
