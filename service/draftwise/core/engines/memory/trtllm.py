"""TensorRT-LLM's memory: a fraction of what is free at the peak of a profiling run.

DFlash's context buffer is allocated during that run (`_validate_dflash_ctx_budget` in
`llm_args.py`). It has one slot for each request of `max_batch_size`, and one spare.
"""

import numpy as np

from draftwise.core.engines.memory.base import EngineMemory, count_rollback_states
from draftwise.core.engines.methods.trtllm import CONTEXT_BUFFER_METHODS
from draftwise.core.rounding import round_up
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Numbers

_DEFAULT_FRACTION = 0.9
DEFAULT_REQUESTS = 2048
_BLOCK_TOKENS = 32
_COUNTS_PENALTIES = (1, 4)


class TrtllmMemory(EngineMemory):
    def compute_pool_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        return self._pool_fraction * self.compute_max_pool_bytes(drafter, draft_length)

    def compute_working_bytes(self, drafter: DrafterCostModel, draft_length: Numbers) -> Numbers:
        runtime, requests = self.runtime, min(self.requests or DEFAULT_REQUESTS, self.step_tokens)
        logit_bytes = requests * runtime.logit_bytes
        # `enable_penalty` counts every token of every request. A count is estimated to be as large
        # as a logit.
        penalty_bytes = (self.version >= _COUNTS_PENALTIES) * np.sign(draft_length) * logit_bytes
        buffer_bytes = self._count_buffer_slots(draft_length) * self._compute_slot_bytes(drafter)
        persistent_bytes = runtime.persistent_bytes + runtime.fused_all_reduce_bytes
        graph_bytes = runtime.compute_graph_bytes(drafter.depth)
        peak_bytes = max(runtime.forward_bytes, self.estimates.sampler_copies * logit_bytes)
        drafting_bytes: Numbers = penalty_bytes + buffer_bytes
        return persistent_bytes + graph_bytes + drafting_bytes + peak_bytes

    def compute_request_bytes(
        self, tokens: float, drafter: DrafterCostModel, draft_length: Numbers
    ) -> Numbers:
        """Return a request's pool bytes, with its buffer slot if the limit follows the load."""
        tokens = round_up(tokens, _BLOCK_TOKENS)
        cache_bytes = self.compute_target_cache_bytes(tokens) + drafter.compute_request_bytes(
            tokens
        )
        state_bytes = (1 + count_rollback_states(draft_length)) * self.target.stack.state_bytes
        adds_slot = self.draft_buffer is not None and self.draft_buffer.request_limit is None
        slot_bytes = adds_slot * self._pool_fraction * self._compute_slot_bytes(drafter)
        return cache_bytes + state_bytes + slot_bytes

    @property
    def uses_flash_mla(self) -> bool:
        return False

    @property
    def _pool_fraction(self) -> float:
        return self.fraction or _DEFAULT_FRACTION

    def _count_buffer_slots(self, draft_length: Numbers) -> Numbers:
        """Count the slots of a fixed request limit, which DFlash caps at what a step verifies."""
        limit = (self.draft_buffer.request_limit if self.draft_buffer else None) or 0
        step_requests = self.step_tokens // DraftShape.count_verified_tokens(draft_length)
        return 1 + np.minimum(limit, step_requests)

    def _compute_slot_bytes(self, drafter: DrafterCostModel) -> Numbers:
        """Return the size of a buffer slot. It has the full length in sliding-window layers too."""
        if self.draft_buffer is None:
            return 0.0
        has_buffer = np.isin(drafter.method, CONTEXT_BUFFER_METHODS)
        return has_buffer * self.draft_buffer.slot_tokens * drafter.compute_request_bytes(1)
