"""Drafters that run one forward pass for each drafted token."""

from functools import lru_cache

from draftwise.core.model.forward import estimate_forward_pass, estimate_prefill_attention
from draftwise.core.model.kernel_times import ZERO_KERNEL_TIMES, KernelTimes
from draftwise.core.model.stack import Stack
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import Numbers


class SerialDrafter(Drafter):
    is_serial = True
    reads_hidden_states = True

    def __init__(
        self,
        stack: Stack,
        weight_bytes: float,
        *,
        modules: int = 1,
        has_kv_cache: bool = True,
        later_stack: Stack | None = None,
    ) -> None:
        """`later_stack` replaces `stack` in the passes after a step's first one."""
        self.stack = stack
        self.later_stack = later_stack
        self.weight_bytes = weight_bytes
        self.depth = stack.blocks / 2
        self.modules = modules
        self.has_kv_cache = has_kv_cache

    def count_passes(self, draft_length: Numbers) -> Numbers:
        return draft_length

    def compute_request_bytes(self, context_tokens: float) -> float:
        if not self.has_kv_cache:
            return 0.0
        return self.modules * (
            self.stack.compute_cache_bytes(context_tokens) + self.stack.state_bytes
        )

    def estimate_step_times(
        self, requests: Numbers, context_tokens: float, draft: DraftShape
    ) -> KernelTimes:
        """Return the times of a first pass over all verified tokens, then of one-token passes."""
        verified = draft.verified_tokens
        first = estimate_forward_pass(
            self.stack, requests, context_tokens, query_tokens=verified, fused_tokens=verified
        )
        later = estimate_forward_pass(self.later_stack or self.stack, requests, context_tokens)
        return first + later * (draft.passes - 1)

    def estimate_prefill_times(self, new_tokens: float, prompt_tokens: float) -> KernelTimes:
        if not self.has_kv_cache:
            return ZERO_KERNEL_TIMES
        return _estimate_prefill_times(self.stack, new_tokens, prompt_tokens)


@lru_cache(maxsize=64)
def _estimate_prefill_times(stack: Stack, new_tokens: float, prompt_tokens: float) -> KernelTimes:
    attention = estimate_prefill_attention(stack, new_tokens, prompt_tokens)
    return estimate_forward_pass(stack, prompt_tokens=new_tokens) + attention
