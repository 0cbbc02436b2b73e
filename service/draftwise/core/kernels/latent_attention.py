"""Multi-head latent attention (MLA) in decode and verification."""

from typing import Literal, Self

from pydantic import model_validator

from draftwise.core.dtypes import ACTIVATION_BYTES, KvDtype
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.attention import (
    DEFAULT_TILING,
    BlockNs,
    ContextTokens,
    LaunchUs,
    TiledAttentionFit,
    Tiling,
    UnitCosts,
)
from draftwise.core.kernels.base import Efficiency
from draftwise.core.values import Count, Numbers, Size, Value


class LatentAttentionKernel(Value):
    """Absorbed multi-head latent attention (MLA), without its projections."""

    kernel: Literal["latent_attention"]
    """The kind of kernel."""
    dtype: KvDtype
    """The cache's format."""
    batch: Size
    """Requests."""
    context_tokens: ContextTokens
    """Cached tokens that each request reads."""
    query_tokens: Size = 1
    """Query tokens per request: 1 in plain decoding, 1 + D in verification."""
    query_heads: Count
    """Query heads, which all share one latent."""
    latent_dim: Count = 576
    """Cached values per token, the rotary part included."""
    value_dim: Count = 512
    """The part of the latent that serves as the value."""

    @model_validator(mode="after")
    def _check_dims(self) -> Self:
        if self.value_dim > self.latent_dim:
            raise ValueError(
                f"value_dim is {self.value_dim}; set it to at most latent_dim, {self.latent_dim}"
            )
        return self


class LatentAttentionFit(TiledAttentionFit):
    """Absorbed MLA: all of a GPU's query heads share one latent per token."""

    launch_us: LaunchUs = 9.0
    """The smallest call, with its cache append and merge of splits."""
    memory_efficiency: Efficiency = 0.8
    """The share of peak bandwidth."""
    block_ns: BlockNs = 50.0
    """What each block past the resident ones adds."""

    def estimate_time_s(
        self,
        rates: PeakRates,
        batch: Numbers,
        context_tokens: Numbers,
        query_tokens: Numbers,
        query_heads: Numbers,
        latent_dim: Numbers = 576,
        value_dim: Numbers = 512,
        tiling: Tiling = DEFAULT_TILING,
    ) -> Numbers:
        """Return the time of one absorbed MLA call in decode or verification."""
        costs = UnitCosts(
            token_read_s=latent_dim
            * rates.value_bytes
            / (rates.memory_bytes_per_s * self.memory_efficiency),
            pair_flops=2 * (latent_dim + value_dim),
            row_bytes=latent_dim * ACTIVATION_BYTES,
            block_s=self.block_ns * 1e-9,
        )
        rows = query_tokens * query_heads
        return self.launch_us * 1e-6 + self._estimate_busy_s(
            rates, tiling, batch, context_tokens, rows, costs
        )
