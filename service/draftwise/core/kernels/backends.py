"""How each attention backend handles several query tokens. Kernel timings have only one."""

from math import inf
from typing import NamedTuple

import numpy as np

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.attention import Tiling
from draftwise.core.values import Numbers

# A single thread block gets one SM's fraction of the bandwidth. The datasheets have no SM count, so
# it is estimated from the bandwidth: 48 on a DGX Spark, 76 on an RTX 3090, 108 on an A100.
_SM_BYTES_PER_S = 12.3e9
_MIN_SM_COUNT, _MAX_SM_COUNT = 48.0, 108.0

_MAX_NARROW_HEAD_DIM = 96


class AttentionBackend(NamedTuple):
    """An attention kernel. The defaults pack a KV head's G(1 + D) rows and use split-KV."""

    title: str = "a kernel that packs the rows"
    min_rows: float = 1.0
    """The minimum tile height, to which fewer rows are padded."""
    narrow_head_tile_rows: int | None = None
    """The tile height at head sizes up to 96, if it differs from the calibration's."""
    tile_per_token: bool = False
    """Whether each query token reads the KV cache separately."""
    head_tile_rows: int | None = None
    """If set, each query head gets its own tiles of this height when split-KV is off."""
    max_split_kv_tokens: float = inf
    """The most query tokens that use split-KV. Above it, one block scans a request's context."""
    max_split_kv_speedup: float = inf
    """The maximum speedup of split-KV over a single-block scan."""
    unsplit_slowdown: float = 1.0
    """The time of its single-block scan, relative to one that overlaps loads with arithmetic."""
    shares_prefill_call: bool = False
    """Whether a step with a prefill chunk runs its decoding requests in the chunk's kernel call."""
    windowed: "AttentionBackend | None" = None
    """The kernel of sliding-window layers, if it is another one."""
    remedy: str = ""
    """The engine release from which this kernel has packing and split-KV, if there is one."""

    @property
    def shares_kv_reads(self) -> bool:
        """Whether draft tokens share one KV read while their rows fit in the first tile."""
        return not self.tile_per_token and self.max_split_kv_tokens > 1

    def select_tiling(self, default: Tiling, head_dim: Numbers) -> Tiling:
        """Return the tile sizes at `head_dim`, given the calibration's `default`."""
        max_head_dim = head_dim.max() if isinstance(head_dim, np.ndarray) else head_dim
        if (rows := self.narrow_head_tile_rows) and max_head_dim <= _MAX_NARROW_HEAD_DIM:
            return Tiling(rows, rows)
        return default

    def compute_tiling(
        self, tiling: Tiling, group_size: Numbers, query_tokens: Numbers
    ) -> tuple[Tiling, Numbers]:
        """Return this backend's tiling, and `query_tokens` with padding included."""
        if self.tile_per_token:
            rows = min(float(np.max(group_size)), tiling.saturation_rows)
            return tiling._replace(saturation_rows=rows, tile_rows=rows), query_tokens
        if height := self.head_tile_rows:
            padding = np.ceil(query_tokens / height) * height - query_tokens
            return Tiling(height, height), query_tokens + padding * _compute_fraction_above(
                query_tokens, self.max_split_kv_tokens
            )
        return Tiling(tiling.saturation_rows, tiling.tile_rows, self.min_rows), query_tokens

    def apply_serial_scan_bound(
        self, seconds: Numbers, rates: PeakRates, cached_values: Numbers, query_tokens: Numbers
    ) -> Numbers:
        """Raise `seconds` to the time of a single-block scan, as far as split-KV is unavailable.

        `cached_values` counts the elements of one KV head of one request. The scan is bound by
        the latency of its loop iterations, so an 8-bit cache does not shorten it.
        """
        if self.max_split_kv_tokens == inf:
            return seconds
        estimated_sm_count = rates.memory_bytes_per_s / _SM_BYTES_PER_S
        sm_count = min(max(estimated_sm_count, _MIN_SM_COUNT), _MAX_SM_COUNT)
        scan_s = cached_values * ACTIVATION_BYTES * sm_count / rates.memory_bytes_per_s
        unsplit_fraction = _compute_fraction_above(query_tokens, self.max_split_kv_tokens)
        unsplit_s = unsplit_fraction * scan_s * self.unsplit_slowdown
        split_s = (1 - unsplit_fraction) * scan_s / self.max_split_kv_speedup
        return np.maximum(seconds, unsplit_s + split_s)


class AttentionBackends(NamedTuple):
    grouped: AttentionBackend = AttentionBackend()
    latent: AttentionBackend = AttentionBackend()

    def select_for_mixed_step(self) -> "AttentionBackends":
        """Return the kernels of the decoding requests in a step that also has a prefill chunk.

        A shared call selects its path by its longest query, so no request in it uses split-KV.
        """
        if not self.grouped.shares_prefill_call:
            return self
        return self._replace(grouped=self.grouped._replace(max_split_kv_tokens=0))


MAX_FLASH_HEAD_DIM = 256

PACKED = AttentionBackend()

# Hopper's matrix instructions take 64 rows. It shows on the H20: FlashMLA's issue 30.
# `tile_size_fwd_sm90` in its hopper/tile_size.h has the tile heights.
FLASH_ATTENTION_3 = AttentionBackend("FlashAttention 3", min_rows=64, narrow_head_tile_rows=192)

# Pull request 190 of vllm-project/flash-attention.
FLASH_ATTENTION_2 = AttentionBackend(
    "FlashAttention 2", head_tile_rows=64, max_split_kv_tokens=1, shares_prefill_call=True
)

# FlashInfer's pull request 2265 for grouped-query attention, and its issue 4390 for MLA.
UNPACKED_TRTLLM_GEN = AttentionBackend("trtllm-gen", tile_per_token=True)

# The gain is that of Gemma 4 on an A100 from 2K to 32K tokens, in cadamcat/dual-radeon-vllm.
TRITON = AttentionBackend(
    "Triton", max_split_kv_tokens=1, max_split_kv_speedup=4.3, shares_prefill_call=True
)

# SGLang's `extend_attention_fwd` has one block per request and query head, and `num_stages=1`, so
# loads and arithmetic alternate. The slowdown is an estimate from a profile in
# fractalyze/sglang: 4.7 ms for Gemma 4's 30 layers at 1K tokens on an RTX 5090.
TRITON_EXTEND = TRITON._replace(head_tile_rows=64, unsplit_slowdown=2.0)


def _compute_fraction_above(query_tokens: Numbers, limit: float) -> Numbers:
    """Return the fraction of steps with more than `limit` query tokens.

    It is 0 or 1 for an integer. For a lookup drafter `query_tokens` is a mean, and can lie between.
    """
    return np.minimum(np.maximum(query_tokens - limit, 0.0), 1.0)
