"""vLLM's memory: a fraction of the whole GPU, less the usage of a profiling run.

Read from `v1/worker/gpu_worker.py`, `extensible_kv_cache.py` and `config/` of 0.11 to 0.35.
"""

from functools import cached_property

import numpy as np

from draftwise.core.dtypes import ACTIVATION_BYTES
from draftwise.core.engines.memory.base import EngineMemory
from draftwise.core.engines.memory.runtime import GIB, RESIDUAL_COPIES
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.layers import Attention, CompressedAttention
from draftwise.core.model.stack import Stack
from draftwise.core.rounding import round_up
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Numbers

_FUSES_ALL_REDUCE = _SAMPLES_WITHOUT_SORTING = (0, 17)
_COUNTS_GRAPHS = (0, 20)
_DENSE_MODELS_USE_RUNNER_2 = (0, 23)  # Llama, Mistral and Qwen3. The others follow in 0.25.
_OVERLAPS_TWO_STEPS = (0, 26)
_CACHES_STATES = (0, 28)
_ALL_MODELS_USE_RUNNER_2 = (0, 29)
_SIZES_AFTER_WARM_UP = (0, 34)

_MIN_GRAPH_SHARE = 0.4  # An estimate.
_FULL_GRAPH_TOKENS = 256
_BLOCK_TOKENS = 16
_MARGIN_SHARE = 0.75
# vLLM requires an explicit fraction with unified memory. Published runs use this one.
_UNIFIED_MEMORY_FRACTION = 0.85


def get_default_max_requests(gpu: Gpu) -> int:
    """Return the default `max_num_seqs` on `gpu`."""
    return 1024 if gpu.memory_gib >= 70 and gpu.generation != "ampere" else 256


class VllmMemory(EngineMemory):
    def compute_pool_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        peak_bytes = self._compute_peak_bytes(drafter, draft_length)
        used_bytes = self.weight_bytes + drafter.weight_bytes + self._persistent_bytes + peak_bytes
        if self._counts_graphs:
            used_bytes = used_bytes + self._compute_graph_bytes(drafter, draft_length)
        budget_bytes = self._fraction * self.runtime.total_bytes
        if self.version < _SIZES_AFTER_WARM_UP:
            return budget_bytes - used_bytes
        margin_bytes = np.maximum(
            _MARGIN_SHARE * peak_bytes, self.gpu.platform.vllm_memory_margin_gib * GIB
        )
        return np.minimum(budget_bytes, self.runtime.free_bytes - margin_bytes) - used_bytes

    def compute_working_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        graph_bytes = self._compute_graph_bytes(drafter, draft_length)
        return (
            self._persistent_bytes + graph_bytes + self._compute_peak_bytes(drafter, draft_length)
        )

    def compute_request_bytes(
        self, tokens: float, drafter: DrafterCostModel, draft_length: Numbers
    ) -> Numbers:
        """Return a request's KV, a state per verified token, and one prefix-cached state."""
        tokens = round_up(tokens, self._block_tokens)
        states = DraftShape.count_verified_tokens(draft_length) + (self.version >= _CACHES_STATES)
        cache_bytes = self.compute_target_cache_bytes(tokens) + drafter.compute_request_bytes(
            tokens
        )
        return cache_bytes + states * self.target.stack.state_bytes

    def compute_admission_bytes(
        self, tokens: float, drafter: DrafterCostModel, draft_length: Numbers
    ) -> Numbers:
        """Return `compute_request_bytes` plus the tokens of in-flight steps.

        Until a step ends, its tokens stay in windowed layers and as a compressor's inputs.
        """
        tp_size, kv_dtype = (
            self.target.placement.parallelism.attention_tp_size,
            self.target.placement.kv_dtype,
        )
        in_flight = self.step_tokens * (2 if self.version >= _OVERLAPS_TWO_STEPS else 1)
        in_flight_bytes = 0.0
        for layer in self.target.stack.mixers:
            if isinstance(layer, Attention | CompressedAttention) and layer.window_tokens:
                token_bytes = layer.compute_cache_bytes(tp_size, kv_dtype, 1)
                if isinstance(layer, CompressedAttention):
                    token_bytes += layer.compressor_token_bytes
                extra_tokens = min(max(tokens - layer.window_tokens, 0), in_flight)
                in_flight_bytes += layer.count * extra_tokens * token_bytes
        return self.compute_request_bytes(tokens, drafter, draft_length) + in_flight_bytes

    def select_launch_fraction(self, drafter: DrafterCostModel, draft_length: int) -> float | None:
        return self._fraction if self.runtime.is_unified else self.fraction

    @property
    def _fraction(self) -> float:
        if self.fraction:
            return self.fraction
        if self.version >= _SIZES_AFTER_WARM_UP:
            return _UNIFIED_MEMORY_FRACTION if self.runtime.is_unified else 1.0
        return 0.92 if self.version >= _COUNTS_GRAPHS else 0.9

    @cached_property
    def _requests(self) -> float:
        return min(self.requests or get_default_max_requests(self.gpu), self.step_tokens)

    @cached_property
    def _uses_runner_2(self) -> bool:
        is_dense = not (self.target.stack.moes or self.target.stack.recurrent_layers)
        return self.version >= (
            _DENSE_MODELS_USE_RUNNER_2 if is_dense else _ALL_MODELS_USE_RUNNER_2
        )

    @property
    def _counts_graphs(self) -> bool:
        """Whether profiling counts CUDA graphs. Runner 2 did so only once all models used it."""
        if self._uses_runner_2:
            return self.version >= _ALL_MODELS_USE_RUNNER_2
        return self.version >= _COUNTS_GRAPHS

    @property
    def _persistent_bytes(self) -> float:
        fuses = self.version >= _FUSES_ALL_REDUCE
        return self.runtime.persistent_bytes + fuses * self.runtime.fused_all_reduce_bytes

    def _compute_peak_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        """Return the profiling peak: compilation (an embedding copy), a pass or sampling."""
        hidden_bytes = self.step_tokens * self.target.stack.hidden_size * ACTIVATION_BYTES
        draft_pass_bytes = np.sign(drafter.depth) * RESIDUAL_COPIES * hidden_bytes
        pass_bytes = max(self.target.embedding_bytes, self.runtime.forward_bytes) + draft_pass_bytes
        estimates, sorts = self.estimates, self.version < _SAMPLES_WITHOUT_SORTING
        copies: Numbers = estimates.sorting_sampler_copies if sorts else estimates.sampler_copies
        if not self._uses_runner_2:
            copies = copies + estimates.rejection_sampler_copies * np.sign(draft_length)
        sampler_bytes = copies * self._requests * self.runtime.logit_bytes
        return np.asarray(np.maximum(pass_bytes, sampler_bytes))

    def _compute_graph_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        """Return the size of the CUDA graphs. A low request limit needs fewer."""
        share = self._requests * DraftShape.count_verified_tokens(draft_length) / _FULL_GRAPH_TOKENS
        bounded: Numbers = np.minimum(np.maximum(share, _MIN_GRAPH_SHARE), 1.0)
        return bounded * self.runtime.compute_graph_bytes(drafter.depth)

    @cached_property
    def _block_tokens(self) -> float:
        return compute_block_tokens(self.target.stack)


def compute_block_tokens(stack: Stack) -> float:
    """Return the KV block size. With recurrent layers, it grows to the size of a layer's state."""
    if not (stack.recurrent_layers and stack.attention_layers):
        return _BLOCK_TOKENS
    state_bytes = stack.state_bytes / stack.recurrent_layers
    return round_up(
        state_bytes / (stack.compute_cache_bytes(1) / stack.attention_layers), _BLOCK_TOKENS
    )
