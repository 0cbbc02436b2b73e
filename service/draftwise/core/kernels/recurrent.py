"""The latency model of linear attention: a short convolution and a fixed-size state update."""

from typing import Annotated, Literal

from pydantic import Field

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.base import Efficiency, Fit, Sharpness, compute_overlapped_s
from draftwise.core.values import Count, NotBoolean, Numbers, Size, Value


class _RecurrentShape(Value):
    heads: Count
    """Value heads, each with its own state."""
    key_head_dim: Count
    """Rows of one head's state."""
    value_head_dim: Count
    """Columns of one head's state."""


class RecurrentStateKernel(_RecurrentShape):
    """A linear-attention layer's decode or verification: short convolution and state update."""

    kernel: Literal["recurrent_state"]
    """The kind of kernel."""
    batch: Size
    """Requests."""
    query_tokens: Size = 1
    """Query tokens per request. Each writes a state."""
    state_bytes: Annotated[float, Field(ge=1, le=8), NotBoolean] = 4.0
    """Size of one value of the state."""


class RecurrentPrefillKernel(_RecurrentShape):
    """A linear-attention layer's prefill."""

    kernel: Literal["recurrent_prefill"]
    """The kind of kernel."""
    tokens: Size
    """Prompt tokens."""


class RecurrentFit(Fit):
    """Decode and verification: read the state once, and write one state per query token."""

    launch_us: Annotated[float, Field(ge=0.5, le=40)] = 6.0
    """The time of the smallest call of both kernels."""
    memory_efficiency: Efficiency = 0.8
    """The share of peak bandwidth at which states move."""
    sharpness: Sharpness = 1.2
    """How well that traffic overlaps the kernels' own latency."""
    further_token_us: Annotated[float, Field(ge=0, le=10)] = 1.0
    """What each further query token adds to that latency, since they update a state in turn."""

    def estimate_time_s(
        self,
        rates: PeakRates,
        batch: Numbers,
        query_tokens: Numbers,
        heads: Numbers,
        key_head_dim: Numbers,
        value_head_dim: Numbers,
        state_bytes: Numbers = 4.0,
    ) -> Numbers:
        """Return the time of one layer in decode or verification."""
        bytes_per_s = rates.memory_bytes_per_s * self.memory_efficiency
        state_s = heads * key_head_dim * value_head_dim * state_bytes / bytes_per_s
        latency_s = (self.launch_us + self.further_token_us * (query_tokens - 1)) * 1e-6
        return compute_overlapped_s(batch * state_s * (1 + query_tokens), latency_s, self.sharpness)


class RecurrentPrefillFit(Fit):
    """Chunked prefill of a linear-attention layer."""

    launch_us: Annotated[float, Field(ge=0.5, le=100)] = 25.0
    """The launches of its several kernels."""
    passes: Annotated[float, Field(ge=1, le=100)] = 16.0
    """Passes over the keys and values, at peak bandwidth."""
    token_ns: Annotated[float, Field(ge=0, le=300)] = 25.0
    """The serial scan across chunks, per token. It bounds a layer with few heads."""
    sharpness: Sharpness = 1.5
    """How well the two overlap."""

    def estimate_time_s(
        self,
        rates: PeakRates,
        tokens: Numbers,
        heads: Numbers,
        key_head_dim: Numbers,
        value_head_dim: Numbers,
    ) -> Numbers:
        """Return the time of one layer's prefill of `tokens` tokens."""
        token_bytes = heads * (key_head_dim + value_head_dim) * ACTIVATION_BYTES * self.passes
        token_s = compute_overlapped_s(
            token_bytes / rates.memory_bytes_per_s, self.token_ns * 1e-9, self.sharpness
        )
        return self.launch_us * 1e-6 + tokens * token_s
