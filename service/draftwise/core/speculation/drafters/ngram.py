"""N-gram lookup: copy the tokens that followed an earlier occurrence of the last tokens."""

import numpy as np

from draftwise.core.speculation.drafters.base import Mechanism
from draftwise.core.speculation.drafters.off_gpu import LookupDrafter
from draftwise.core.values import Numbers

# The probability that a match continues for one more token. Estimated from the counts of drafted
# and accepted tokens in arXiv 2604.26469.
MATCH_CONTINUATION_RATE = 0.85


class Ngram(LookupDrafter):
    def estimate_matched_tokens(self, draft_length: Numbers, acceptance_length: Numbers) -> Numbers:
        """Return `draft_length` times the fraction of steps with a match, which AL implies."""
        rate = MATCH_CONTINUATION_RATE
        accepted_per_match = rate * (1 - rate**draft_length) / (1 - rate)
        return draft_length * np.minimum((acceptance_length - 1) / accepted_per_match, 1.0)


NGRAM = Mechanism(
    "n-gram lookup", lambda _config, _target: Ngram(), training_cost=None, is_lookup=True
)
