"""The base class of the engines' memory models. All sizes are per GPU."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from draftwise.core.dtypes import BYTES_PER_VALUE
from draftwise.core.engines.memory.runtime import MemoryEstimates, RuntimeMemory
from draftwise.core.engines.version import Version
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.layers import LatentAttention, Moe
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.rounding import round_up
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Array, Numbers

# The mxfp4 kernels work on whole tiles of an expert.
_MXFP4_WIDTH_TILE = 128
_MXFP4_HIDDEN_TILE = 256

SCALE_BYTES = 4 / 128
"""For each fp8 value of a sparse layer's cache: an fp32 scale serves 128 of them."""


class DraftBuffer(NamedTuple):
    """The size of a drafter's cache that is allocated at startup, outside the pool."""

    slot_tokens: int
    request_limit: int | None
    """One group's limit. None while it can still be lowered to the requests that fit."""


@dataclass(frozen=True)
class EngineMemory:
    """An engine's memory model for one target and one server's settings."""

    target: ShardedModel
    version: Version
    fraction: float | None
    """The engine's memory fraction setting. None means its default."""
    step_tokens: float
    """The limit on the prompt tokens in one step of a data-parallel group."""
    requests: int | None
    """One group's request limit. None leaves it at its default."""
    context_tokens: float
    """The server's limit on a request's length."""
    prefills: bool
    draft_buffer: DraftBuffer | None = None
    """It applies to the engine's `draft_buffer_methods`."""
    has_graphs: bool = True
    estimates: MemoryEstimates = field(default_factory=MemoryEstimates)

    def compute_pool_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        """Return the size of the KV cache and state pool. Negative if the weights do not fit."""
        raise NotImplementedError

    def compute_request_bytes(
        self, tokens: float, drafter: DrafterCostModel, draft_length: Numbers
    ) -> Numbers:
        """Return the pool bytes that a request of `tokens` tokens uses."""
        raise NotImplementedError

    def compute_admission_bytes(
        self, tokens: float, drafter: DrafterCostModel, draft_length: Numbers
    ) -> Numbers:
        """Return the minimum pool size at which the engine accepts a context limit of `tokens`."""
        return self.compute_request_bytes(tokens, drafter, draft_length)

    def compute_working_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        """Return the memory that serving needs in addition to the weights and the pool."""
        raise NotImplementedError

    def compute_spare_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        """Return the unused memory. Negative if the pool takes memory that serving needs."""
        pool_bytes = self.compute_pool_bytes(drafter, draft_length)
        return self.compute_max_pool_bytes(drafter, draft_length) - pool_bytes

    def compute_max_pool_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        """Return the largest pool that any memory fraction could give."""
        weight_bytes = self.weight_bytes + drafter.weight_bytes
        return (
            self.runtime.free_bytes
            - weight_bytes
            - self.compute_working_bytes(drafter, draft_length)
        )

    def select_launch_fraction(self, drafter: DrafterCostModel, draft_length: int) -> float | None:
        """Return the fraction that a command must set, or None if the default was predicted."""
        return self.fraction

    @property
    def max_safe_fraction(self) -> float | None:
        """A higher fraction for loads that do not fit the default, or None if there is none."""
        return None

    @property
    def gpu(self) -> Gpu:
        return self.target.placement.timer.gpu

    @cached_property
    def runtime(self) -> RuntimeMemory:
        graph_layer_bytes = self.has_graphs * self.estimates.graph_layer_bytes
        estimates = replace(self.estimates, graph_layer_bytes=graph_layer_bytes)
        return RuntimeMemory(self.target, self.step_tokens, estimates)

    @cached_property
    def weight_bytes(self) -> float:
        """The size of the target's weights as loaded, padding included."""
        return self.target.weight_bytes + sum(
            map(self._compute_padding_bytes, self.target.stack.moes)
        )

    def compute_target_cache_bytes(self, tokens: float) -> float:
        """Return the target's KV cache size for `tokens` tokens, in the kernels' layout."""
        return self.target.stack.compute_cache_bytes(tokens) + tokens * self._sparse_layout_bytes

    @property
    def uses_flash_mla(self) -> bool:
        """Whether sparse latent attention runs FlashMLA. ROCm and SM100 kernels read plain fp8."""
        return self.gpu.platform.is_cuda and self.gpu.capability_family != 100

    @cached_property
    def sparse_latent_layers(self) -> list[LatentAttention]:
        mixers = self.target.stack.mixers
        return [layer for layer in mixers if isinstance(layer, LatentAttention) and layer.sparse]

    @cached_property
    def _sparse_layout_bytes(self) -> float:
        """The scale bytes per token. FlashMLA also scales an fp8 latent, and has 16-bit RoPE."""
        scaled = self.uses_flash_mla and self.target.placement.kv_dtype == "fp8"
        total_bytes = 0.0
        for layer in self.sparse_latent_layers:
            index_bytes = layer.sparse.compute_cache_bytes(1) if layer.sparse else 0.0
            latent_bytes = layer.kv_rank * SCALE_BYTES + layer.rope_head_dim
            total_bytes += layer.count * (index_bytes * SCALE_BYTES + scaled * latent_bytes)
        return total_bytes

    def _compute_padding_bytes(self, moe: Moe) -> float:
        """Return the bytes that padding to kernel tiles adds to the mxfp4 experts of `moe`."""
        if moe.dtype != "mxfp4":
            return 0.0
        parallelism = self.target.placement.parallelism
        width = moe.intermediate_size / parallelism.moe_tp_size
        hidden = moe.latent_size or self.target.stack.hidden_size
        padded = round_up(width, _MXFP4_WIDTH_TILE) * round_up(hidden, _MXFP4_HIDDEN_TILE)
        matrices = moe.count * moe.experts / parallelism.expert_parallel * (2 + moe.gated)
        return matrices * (padded - width * hidden) * BYTES_PER_VALUE[moe.dtype]


def count_rollback_states(draft_length: Numbers) -> Array:
    """Return the recurrent states that speculation adds: one per verified token, or 0 at D = 0."""
    return np.asarray(np.sign(draft_length) * DraftShape.count_verified_tokens(draft_length))
