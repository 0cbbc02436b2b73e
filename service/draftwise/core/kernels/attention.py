"""Shared parts of the attention latency models: head shapes and query-row tiling."""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from draftwise.core.dtypes import KvDtype
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.base import (
    Efficiency,
    Fit,
    Proportion,
    Sharpness,
    accumulate_steps,
    compute_overlapped_s,
    require_one_per_knot,
)
from draftwise.core.values import Count, NotBoolean, Numbers, Size, Value

HEAD_DIM_KNOTS = (64.0, 128.0, 192.0, 256.0, 512.0)
CONTEXT_KNOTS = np.array([1, 128, 256, 512, 2048, 8192, 32768, 131072], dtype=float)
REFERENCE_HEAD_DIM = 128

# Estimates, since no public table has more than one query token.
ARITHMETIC_SHARPNESS = 4.0
MAX_COMPUTE_EFFICIENCY = 0.8  # The softmax keeps tensor cores from their peak.

# A thread block's latency grows with its tile height, up to the height that every table covers. The
# effect is not extrapolated.
_TILE_HEIGHT_KNOTS = np.array([0.0, 32.0])

ContextTokens = Annotated[float, Field(ge=1, le=2**24), NotBoolean]
ByHeadDim = Annotated[tuple[Efficiency, ...], require_one_per_knot(HEAD_DIM_KNOTS)]
BlockNs = Annotated[float, Field(ge=0, le=1000)]
LaunchUs = Annotated[float, Field(ge=0.5, le=40)]
ContextStepsUs = Annotated[
    tuple[Annotated[float, Field(ge=0, le=200)], ...], require_one_per_knot(CONTEXT_KNOTS)
]


class GroupedQueryShape(Value):
    dtype: KvDtype
    """The KV cache's format."""
    batch: Size
    """Requests."""
    query_heads: Count
    """Query heads."""
    kv_heads: Count
    """KV heads."""
    head_dim: Count
    """Size of one head."""

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.kv_heads > self.query_heads:
            raise ValueError(
                f"kv_heads is {self.kv_heads}; set it to at most query_heads, {self.query_heads}"
            )
        return self


class Tiling(NamedTuple):
    """The tile sizes of a kernel. Its rows are query heads per KV head × query tokens."""

    saturation_rows: float = 128
    """Rows that share one read of the KV cache."""
    tile_rows: float = 128
    """Rows in each additional tile."""
    min_rows: float = 1
    """The row count that smaller inputs are padded to."""


DEFAULT_TILING = Tiling()


class UnitCosts(NamedTuple):
    """The per-unit costs that differ between attention kernels."""

    token_read_s: Numbers
    """The time to read one cached token."""
    pair_flops: Numbers
    """The FLOPs of one query row against one cached token."""
    row_bytes: Numbers
    """The size of one query row."""
    block_s: Numbers
    """The time to start one thread block."""


def interpolate_head_dim(values: tuple[float, ...], head_dim: Numbers) -> Numbers:
    """Interpolate `values`, which are given at `HEAD_DIM_KNOTS`, at `head_dim`."""
    if isinstance(head_dim, np.ndarray) or head_dim not in HEAD_DIM_KNOTS:
        return np.interp(head_dim, HEAD_DIM_KNOTS, values)
    return values[HEAD_DIM_KNOTS.index(head_dim)]


class TiledAttentionFit(Fit):
    """Launch time, plus a smooth maximum of KV read time, compute time and block latency.

    A thread block handles one tile of rows for one KV head of one request.
    """

    compute_efficiency: Annotated[float, Field(ge=0.02, le=MAX_COMPUTE_EFFICIENCY)] = 0.55
    """The share of peak arithmetic on full tiles."""
    sharpness: Sharpness = 2.0
    """How well reading overlaps the blocks' latency."""
    resident_blocks: Annotated[float, Field(ge=0, le=600)] = 100.0
    """Thread blocks that run concurrently, and so add no latency."""
    tall_block_share: Annotated[float, Field(ge=0, le=3)] = 0.2
    """The relative increase in a thread block's latency from 0 to 32 rows."""
    walk_steps_us: ContextStepsUs = (1.0, 0.3, 1.0, 0.5, 1.0, 2.0, 3.0, 6.0)
    """The time of one thread block's serial loop over the context, as increments per context knot.
    It bounds small batches.
    """
    query_passes: Annotated[float, Field(ge=1, le=24)] = 3.0
    """Passes over the queries and outputs, at peak bandwidth."""
    tile_reread_share: Proportion = 0.4
    """The cost of an additional tile's KV read relative to the first. It mostly hits the L2
    cache.
    """

    def _estimate_busy_s(
        self,
        rates: PeakRates,
        tiling: Tiling,
        kv_sequences: Numbers,
        context_tokens: Numbers,
        rows: Numbers,
        costs: UnitCosts,
    ) -> Numbers:
        """Return the kernel time without its launch. `kv_sequences` is requests × KV heads."""
        extra_tiles = np.ceil(np.maximum(rows - tiling.saturation_rows, 0) / tiling.tile_rows)
        padded_rows = np.minimum(rows, tiling.saturation_rows) + extra_tiles * tiling.tile_rows
        if tiling.min_rows > 1:
            padded_rows = np.maximum(padded_rows, tiling.min_rows)
        read_s = costs.token_read_s * (1 + self.tile_reread_share * extra_tiles)
        compute_s = padded_rows * (costs.pair_flops / (rates.flops_per_s * self.compute_efficiency))
        roofline_s = (
            kv_sequences
            * context_tokens
            * compute_overlapped_s(read_s, compute_s, ARITHMETIC_SHARPNESS)
        )
        queued_blocks = np.maximum(kv_sequences * (1 + extra_tiles) - self.resident_blocks, 0)
        mainloop_s = np.interp(
            context_tokens, CONTEXT_KNOTS, accumulate_steps(self.walk_steps_us, 1e-6)
        )
        row_factor = np.interp(
            rows, _TILE_HEIGHT_KNOTS, accumulate_steps((1.0, self.tall_block_share))
        )
        latency_s = (queued_blocks * costs.block_s + mainloop_s) * row_factor
        row_s = costs.row_bytes * self.query_passes / rates.memory_bytes_per_s
        return kv_sequences * row_s * rows + compute_overlapped_s(
            roofline_s, latency_s, self.sharpness
        )
