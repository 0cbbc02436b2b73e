"""Suffix decoding: follow the most frequent continuation of the longest matching suffix."""

import numpy as np

from draftwise.core.speculation.drafters.base import Mechanism
from draftwise.core.speculation.drafters.off_gpu import LookupDrafter
from draftwise.core.values import Numbers

# Per step. Estimated from the counts of drafted and accepted tokens in arXiv 2604.26469.
REJECTED_SUFFIX_TOKENS = 1.5


class Suffix(LookupDrafter):
    def estimate_matched_tokens(self, draft_length: Numbers, acceptance_length: Numbers) -> Numbers:
        """Return the accepted drafts plus a few rejected ones: drafting stops at low confidence."""
        return np.minimum(acceptance_length - 1 + REJECTED_SUFFIX_TOKENS, draft_length)


SUFFIX = Mechanism(
    "suffix decoding", lambda _config, _target: Suffix(), training_cost=None, is_lookup=True
)
