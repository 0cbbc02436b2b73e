"""Drafters that take no GPU time or memory: text lookups, and a model on other hardware."""

from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import Numbers

# Measured for suffix lookup in arXiv 2411.04975, and an estimate for n-gram.
LOOKUP_TOKEN_S = 12e-6


class OffGpuDrafter(Drafter):
    def __init__(self, token_s: float, trained_length: int | None = None) -> None:
        self.off_gpu_token_s = token_s
        self.trained_length = trained_length


class LookupDrafter(Drafter):
    def estimate_matched_tokens(self, draft_length: Numbers, acceptance_length: Numbers) -> Numbers:
        """Return the mean drafted tokens per step, counting steps without a match."""
        raise NotImplementedError
