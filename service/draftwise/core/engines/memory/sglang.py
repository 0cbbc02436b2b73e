"""SGLang's memory: a fraction of what is free at the start holds the weights and the pool.

Read from `server_args.py`, `arg_groups/memory_hook.py` and `pool_configurator.py`, from 0.5.5.
"""

from functools import cached_property
from math import ceil, floor

import numpy as np

from draftwise.core.dtypes import BYTES_PER_VALUE
from draftwise.core.engines.memory.base import SCALE_BYTES, EngineMemory, count_rollback_states
from draftwise.core.engines.memory.runtime import GIB, MIB
from draftwise.core.model.layers import Attention, LatentAttention, Mlp
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Numbers

_HOLDS_FP4_SCALES_ONCE = (0, 5, 12)
_BUDGETS_DRAFTERS = (0, 5, 14)

_LARGE_GPU_GIB = 60
_LARGE_GPU_RESERVE_BYTES = 10 * GIB
_HEAD_RESERVE_BYTES = 2 * GIB
_DRAFT_MODEL_RESERVE_BYTES = 6 * GIB
_PREFILL_GRAPHS = 58
_USUAL_TOWER_PARAMETERS = 12 * 24 * 1024**2
_AITER_SHARE = 0.85
_AITER_CONTEXT_TOKENS = 8192

# The defaults of --mamba-full-memory-ratio and --swa-full-tokens-ratio.
_STATE_POOL_SHARE = 0.9 / 1.9
_WINDOW_SLOTS = 0.8
# States per request: its current one, and four that the prefix cache reserves.
_STATES = 5


class SglangMemory(EngineMemory):
    def compute_pool_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        if self.version >= _BUDGETS_DRAFTERS:
            # A head first loads a separate embedding and output head, which count too.
            drafter_bytes = drafter.weight_bytes + drafter.shared_weight_bytes
            return (
                self._compute_budget_bytes(self.fraction or self._default_fraction) - drafter_bytes
            )
        pool_bytes = self._compute_unbudgeted_pool_bytes(drafter)
        capped_bytes = np.minimum(pool_bytes, self.compute_max_pool_bytes(drafter, draft_length))
        return np.where(drafter.depth, capped_bytes, pool_bytes)

    def compute_working_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        runtime = self.runtime
        return (
            runtime.persistent_bytes
            + runtime.forward_bytes
            + runtime.compute_graph_bytes(drafter.depth)
        )

    def compute_request_bytes(
        self, tokens: float, drafter: DrafterCostModel, draft_length: Numbers
    ) -> Numbers:
        """Return the pool bytes of a request. A token's slot spans all layers, the drafter's too.

        Recurrent states have a separate pool, and the fuller pool sets the limit.
        """
        slots = max(tokens, min(tokens, self._window_tokens) / _WINDOW_SLOTS)
        draft_bytes = slots * self._compute_draft_slot_bytes(
            drafter
        ) + drafter.compute_request_bytes(0)
        cache_bytes = self._compute_slots_bytes(slots) + draft_bytes
        if not self.target.stack.state_bytes:
            return cache_bytes
        state_bytes = (
            _STATES + count_rollback_states(draft_length)
        ) * self.target.stack.state_bytes
        return np.maximum(state_bytes / _STATE_POOL_SHARE, cache_bytes / (1 - _STATE_POOL_SHARE))

    def select_launch_fraction(self, drafter: DrafterCostModel, draft_length: int) -> float | None:
        """Return the fraction to set, lowered if an old release's reserve cannot hold `drafter`."""
        if self.version >= _BUDGETS_DRAFTERS or not drafter.depth:
            return self.fraction
        max_pool_bytes = self.compute_max_pool_bytes(drafter, draft_length)
        if max_pool_bytes >= self._compute_unbudgeted_pool_bytes(drafter):
            return self.fraction
        static_bytes = self.weight_bytes + max_pool_bytes / self._compute_pool_growth(drafter)
        return floor(1000 * static_bytes / self._fraction_base_bytes) / 1000

    @property
    def max_safe_fraction(self) -> float | None:
        """The fraction that leaves a large GPU's minimum reserve, if above the default."""
        fraction = ceil(1000 * (1 - _LARGE_GPU_RESERVE_BYTES / self.gpu.memory_bytes)) / 1000
        return fraction if fraction > self._default_fraction else None

    @cached_property
    def weight_bytes(self) -> float:
        """Dense feed-forward blocks span all the GPUs, whatever the data-parallel groups."""
        model, parallelism = self.target.architecture, self.target.placement.parallelism
        mlp_bytes = sum(
            layer.count * matrix.weight_bytes
            for layer in model.layers
            if isinstance(layer, Mlp)
            for matrix in layer.list_matrices(model.hidden_size, parallelism.attention_tp_size)
        )
        saved_bytes = mlp_bytes * (1 - 1 / parallelism.attention_data_parallel)
        fp4_parameters = sum(
            moe.count
            * moe.experts
            * moe.count_expert_parameters(model.hidden_size)
            / parallelism.gpus
            for moe in self.target.stack.moes
            if moe.dtype == "nvfp4" and self.version < _HOLDS_FP4_SCALES_ONCE
        )
        second_scale_bytes = fp4_parameters * (BYTES_PER_VALUE["nvfp4"] - 0.5)
        return super().weight_bytes - saved_bytes + second_scale_bytes

    def _compute_budget_bytes(self, fraction: Numbers) -> Numbers:
        """Return the static allocation at `fraction`, less the target's weights."""
        return fraction * self._fraction_base_bytes - self.weight_bytes

    @cached_property
    def _fraction_base_bytes(self) -> float:
        """The memory that the fraction multiplies. AITER reduces it for a long context."""
        aiter = self.gpu.platform.has_aiter and all(
            m.shares_kv_reads for m in self.target.stack.mixers
        )
        is_reduced = aiter and self.context_tokens > _AITER_CONTEXT_TOKENS
        return self.runtime.free_bytes * (_AITER_SHARE if is_reduced else 1.0)

    def _compute_unbudgeted_pool_bytes(self, drafter: DrafterCostModel) -> Numbers:
        """Return the pool of a release that allocates `drafter` and its cache from the reserve.

        The default fraction enlarges the reserve for it.
        """
        is_head = np.greater(drafter.shared_weight_bytes, 0)
        reserve_bytes = np.where(is_head, _HEAD_RESERVE_BYTES, _DRAFT_MODEL_RESERVE_BYTES)
        reserve_share = np.sign(drafter.depth) * reserve_bytes / self.gpu.memory_bytes
        fraction = self.fraction or self._default_fraction - reserve_share
        return self._compute_budget_bytes(fraction) * self._compute_pool_growth(drafter)

    def _compute_pool_growth(self, drafter: DrafterCostModel) -> Numbers:
        """Return the factor by which the cache of `drafter` enlarges the pool."""
        slots_share = 1 - _STATE_POOL_SHARE if self.target.stack.state_bytes else 1.0
        return 1 + slots_share * self._compute_draft_slot_bytes(drafter) / max(
            self._compute_slots_bytes(1), 1.0
        )

    @cached_property
    def _default_fraction(self) -> float:
        """SGLang's default, from its estimate in MiB of activations and graphs."""
        gpu, parallelism = self.gpu, self.target.placement.parallelism
        groups, is_large = parallelism.attention_data_parallel, gpu.memory_gib > _LARGE_GPU_GIB
        has_large_batches = parallelism.gpus >= 4 or gpu.memory_gib >= 160
        requests = self.requests or ((512 if has_large_batches else 256) if is_large else 160)
        tokens = max(self.step_tokens * groups * self.prefills, 2048)
        graphs_mib = 2 * requests + (groups > 1) * groups * requests * (
            4.5 if requests > 300 else 3
        )
        if self.prefills and self.version >= _BUDGETS_DRAFTERS:
            latent = any(isinstance(layer, LatentAttention) for layer in self.target.stack.mixers)
            graphs_mib += 1536 if latent else 8 * _PREFILL_GRAPHS
        reserve_bytes = (512 + 1.5 * tokens + 128 * parallelism.gpus + graphs_mib) * MIB
        fraction = 1 - max(reserve_bytes, is_large * _LARGE_GPU_RESERVE_BYTES) / gpu.memory_bytes
        if self.prefills and (tower := self.target.architecture.tower_parameters):
            fraction *= 0.95 * min(max(1.1 - 0.1 * tower / _USUAL_TOWER_PARAMETERS, 0.8), 1.05)
        return round(fraction, 3)

    def _compute_slots_bytes(self, slots: float) -> float:
        """Return the size of `slots` token slots in the target's layers."""
        unwindowed_bytes = self.compute_target_cache_bytes(slots) - self._compute_window_bytes(
            slots
        )
        return unwindowed_bytes + slots * self._fixed_slot_bytes

    def _compute_window_bytes(self, slots: float) -> float:
        """Return the cache size of `slots` tokens in the sliding-window layers."""
        tp_size, kv_dtype = (
            self.target.placement.parallelism.attention_tp_size,
            self.target.placement.kv_dtype,
        )
        return sum(
            layer.count * layer.compute_cache_bytes(tp_size, kv_dtype, slots)
            for layer in self._windowed_layers
        )

    @cached_property
    def _fixed_slot_bytes(self) -> float:
        """A slot's bytes in windowed layers, and for index keys in layers that reuse an index.

        From 0.5.18 SGLang can omit those keys. No log shows that yet, so they are still counted.
        """
        window_slots = _WINDOW_SLOTS if self._window_tokens else 1.0
        index_bytes = sum(
            layer.count * layer.sparse.index_head_dim * (1 + SCALE_BYTES)
            for layer in self.sparse_latent_layers
            if layer.sparse and not layer.sparse.index_heads
        )
        return window_slots * self._compute_window_bytes(1) + index_bytes

    @cached_property
    def _windowed_layers(self) -> list[Attention]:
        mixers = self.target.stack.mixers
        return [layer for layer in mixers if isinstance(layer, Attention) and layer.window_tokens]

    @cached_property
    def _window_tokens(self) -> int:
        """The window size if windowed and full layers have separate pools, or else 0."""
        if (
            sum(layer.count for layer in self._windowed_layers)
            == self.target.stack.attention_layers
        ):
            return 0
        return max((layer.window_tokens or 0 for layer in self._windowed_layers), default=0)

    def _compute_draft_slot_bytes(self, drafter: DrafterCostModel) -> Numbers:
        """Return the cache bytes of `drafter` per token slot."""
        return drafter.compute_request_bytes(1) - drafter.compute_request_bytes(0)
