"""The prefix cache hits that are lost to a drafter."""

from math import inf

import numpy as np

from draftwise.core.engines.memory.vllm import compute_block_tokens
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters.base import DrafterCostModel
from draftwise.core.values import Numbers


def count_recomputed_tokens(replica: Replica, drafter: DrafterCostModel) -> Numbers:
    """Return the tokens at the end of a cache hit that are recomputed for `drafter`.

    A head needs the target's hidden states for the last block, or on some engines for all.
    """
    if methods := replica.engine.hit_recomputing_methods:
        return np.where(np.isin(drafter.method, methods), inf, 0.0)
    if not replica.engine.drops_last_cached_block:
        return 0.0
    return drafter.reads_hidden_states * compute_block_tokens(replica.target.stack)
