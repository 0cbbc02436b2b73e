"""The latency model of attention over a prompt or a prefill chunk."""

from typing import Annotated, Literal

from pydantic import Field

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.attention import (
    REFERENCE_HEAD_DIM,
    ByHeadDim,
    ContextTokens,
    GroupedQueryShape,
    LaunchUs,
    interpolate_head_dim,
)
from draftwise.core.kernels.base import Fit, Sharpness, compute_overlapped_s
from draftwise.core.values import Numbers, Size

REFERENCE_CONTEXT_TOKENS = 1024


class PrefillAttentionKernel(GroupedQueryShape):
    """Attention over a prompt or a chunk of one."""

    kernel: Literal["prefill_attention"]
    """The kind of kernel."""
    query_tokens: Size
    """New tokens per request."""
    context_tokens: ContextTokens
    """The mean number of keys that a query attends to: about half of a causal prompt."""


class PrefillAttentionFit(Fit):
    """Prefill attention, which has many query tokens per request and is compute-bound."""

    launch_us: LaunchUs = 9.0
    """The time of the smallest call."""
    compute_efficiency: ByHeadDim = (0.4, 0.55, 0.55, 0.55, 0.4)
    """The share of peak arithmetic at head sizes 64, 128, 192, 256 and 512."""
    wasted_keys: Annotated[float, Field(ge=0, le=1024)] = 128.0
    """Keys per query that are computed but masked, in the tiles on the diagonal."""
    passes: Annotated[float, Field(ge=0.5, le=16)] = 1.5
    """Passes over the new keys and values, at peak bandwidth."""
    head_ns: Annotated[float, Field(ge=0, le=300)] = 10.0
    """The cost of starting one request's head."""
    walk_us: Annotated[float, Field(ge=0, le=200)] = 15.0
    """The time of one thread block's serial loop over 1,024 keys of size 128. It bounds a call that
    is too small to fill the GPU.
    """
    sharpness: Sharpness = 2.0
    """How well that loop overlaps the other costs."""

    def estimate_time_s(
        self,
        rates: PeakRates,
        batch: Numbers,
        query_tokens: Numbers,
        context_tokens: Numbers,
        query_heads: Numbers,
        kv_heads: Numbers,
        head_dim: Numbers,
    ) -> Numbers:
        """Return the time of one prefill attention call."""
        flops_per_s = rates.flops_per_s * interpolate_head_dim(self.compute_efficiency, head_dim)
        head_values = batch * query_tokens * head_dim
        compute_s = (
            head_values * (context_tokens + self.wasted_keys) * (4 * query_heads / flops_per_s)
        )
        kv_bytes = head_values * (2 * ACTIVATION_BYTES * kv_heads)
        start_s = batch * (query_heads * self.head_ns * 1e-9)
        roofline_s = compute_s + start_s + kv_bytes * (self.passes / rates.memory_bytes_per_s)
        key_s = self.walk_us * 1e-6 / REFERENCE_CONTEXT_TOKENS * head_dim / REFERENCE_HEAD_DIM
        return self.launch_us * 1e-6 + compute_overlapped_s(
            roofline_s, context_tokens * key_s, self.sharpness
        )
