"""Grouped-query attention in decode and verification."""

from typing import Annotated, Literal

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.attention import (
    DEFAULT_TILING,
    HEAD_DIM_KNOTS,
    BlockNs,
    ByHeadDim,
    ContextTokens,
    GroupedQueryShape,
    LaunchUs,
    TiledAttentionFit,
    Tiling,
    UnitCosts,
    interpolate_head_dim,
)
from draftwise.core.kernels.base import require_one_per_knot
from draftwise.core.values import Numbers, Size


class AttentionKernel(GroupedQueryShape):
    """Decode or verification attention, whose query tokens share one read of the KV cache."""

    kernel: Literal["attention"]
    """The kind of kernel."""
    context_tokens: ContextTokens
    """Cached tokens that each request reads: at most the window, if the layer has one."""
    query_tokens: Size = 1
    """Query tokens per request: 1 in plain decoding, 1 + D in verification."""


class AttentionFit(TiledAttentionFit):
    """Grouped-query attention: a group's query heads and tokens share one read of its KV head."""

    launch_us: Annotated[tuple[LaunchUs, ...], require_one_per_knot(HEAD_DIM_KNOTS)] = (9.0,) * 5
    """The smallest call, with its KV append and merge of splits, at head sizes 64, 128, 192, 256
    and 512.
    """
    memory_efficiency: ByHeadDim = (0.8, 0.88, 0.8, 0.88, 0.8)
    """The share of peak bandwidth at those head sizes."""
    block_ns: Annotated[tuple[BlockNs, ...], require_one_per_knot(HEAD_DIM_KNOTS)] = (
        15.0,
        20.0,
        25.0,
        30.0,
        50.0,
    )
    """What each block past the resident ones adds, at those head sizes."""

    def estimate_time_s(
        self,
        rates: PeakRates,
        batch: Numbers,
        context_tokens: Numbers,
        query_tokens: Numbers,
        query_heads: Numbers,
        kv_heads: Numbers,
        head_dim: Numbers,
        tiling: Tiling = DEFAULT_TILING,
    ) -> Numbers:
        """Return the time of one decode or verification attention call."""
        bytes_per_s = rates.memory_bytes_per_s * interpolate_head_dim(
            self.memory_efficiency, head_dim
        )
        costs = UnitCosts(
            token_read_s=2 * head_dim * rates.value_bytes / bytes_per_s,
            pair_flops=4 * head_dim,
            row_bytes=head_dim * ACTIVATION_BYTES,
            block_s=interpolate_head_dim(self.block_ns, head_dim) * 1e-9,
        )
        rows = query_tokens * query_heads / kv_heads
        busy_s = self._estimate_busy_s(rates, tiling, batch * kv_heads, context_tokens, rows, costs)
        return interpolate_head_dim(self.launch_us, head_dim) * 1e-6 + busy_s
