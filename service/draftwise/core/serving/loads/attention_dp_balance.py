"""Attention-DP balancing: prompts are delayed so that all data-parallel groups prefill together.

This is TensorRT-LLM's `enable_balance`, at the defaults of its `AttentionDpConfig`.
"""

import numpy as np

from draftwise.core.values import Array, Numbers

TIMEOUT_STEPS = 50
"""The maximum wait for every group to have a prompt."""
BATCHING_STEPS = 10
"""The additional wait for more prompts, once every group has one."""


def estimate_delay_steps(groups: Numbers, requests: Numbers, prompts_per_step: Numbers) -> Array:
    """Return a prompt's mean delay in steps. It is 0 unless every group has a decoding request."""
    fill_steps = (groups - 1) / np.maximum(prompts_per_step, 1e-9)
    delay_steps = np.where(fill_steps < TIMEOUT_STEPS, fill_steps + BATCHING_STEPS, TIMEOUT_STEPS)
    # The first prompt waits for the whole delay, and those that arrive during it for half.
    later_prompts = prompts_per_step * delay_steps
    mean_steps = delay_steps * (1 + later_prompts / 2) / (1 + later_prompts)
    return np.asarray(mean_steps * (groups > 1) * (requests > groups))


class PromptBalancer:
    """Counts the steps for which one scheduler has delayed its prompts."""

    def __init__(self, groups: int) -> None:
        self._groups = groups
        self._waited_steps = 0
        self._all_groups_ready = False

    def count_remaining_steps(self, groups_with_prompts: int, decoding_requests: int) -> int:
        """Return the remaining delay in steps. At 0 the prompts run, and the count is reset."""
        if groups_with_prompts == self._groups and not self._all_groups_ready:
            self._waited_steps, self._all_groups_ready = 0, True
        remaining_steps = (
            BATCHING_STEPS if self._all_groups_ready else TIMEOUT_STEPS
        ) - self._waited_steps
        if remaining_steps > 0 and 1 < self._groups <= decoding_requests:
            return remaining_steps
        self._waited_steps, self._all_groups_ready = 0, False
        return 0

    def advance(self, steps: int) -> None:
        self._waited_steps += steps
