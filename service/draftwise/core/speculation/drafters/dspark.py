"""DSpark: a block pass whose anchor also predicts, then a serial head that links the drafts."""

import numpy as np

from draftwise.core.dtypes import BYTES_PER_VALUE
from draftwise.core.model.kernel_times import KernelTimes
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters.base import DrafterConfig, Mechanism
from draftwise.core.speculation.drafters.block import BlockDrafter
from draftwise.core.values import Numbers

TYPICAL_DRAFT_LENGTH = 7
TYPICAL_MARKOV_RANK = 256

# A serial step looks up a vector, adds its logits to the block's and samples.
MARKOV_SMALL_KERNELS = 3


class Dspark(BlockDrafter):
    def __init__(self, config: DrafterConfig, target: ShardedModel) -> None:
        super().__init__(config.head, target, typical_length=TYPICAL_DRAFT_LENGTH, anchor_tokens=0)
        self.markov_rank = config.head.markov_rank or TYPICAL_MARKOV_RANK
        self.weight_bytes += 2 * self.markov_rank * self.stack.vocab_size * BYTES_PER_VALUE["bf16"]

    def estimate_step_times(
        self, requests: Numbers, context_tokens: float, draft: DraftShape
    ) -> KernelTimes:
        timer, parallelism = self.stack.placement.timer, self.stack.placement.parallelism
        rows = np.maximum(requests / parallelism.attention_data_parallel, 1.0)
        markov_step = KernelTimes(
            head_s=timer.estimate_gemm_s("bf16", rows, self.stack.vocab_size, self.markov_rank),
            launches_s=MARKOV_SMALL_KERNELS * timer.launch_s,
        )
        block = super().estimate_step_times(requests, context_tokens, draft)
        return block + markov_step * draft.drafted_tokens


DSPARK = Mechanism(
    "DSpark",
    Dspark,
    training_cost="DeepSeek's DSpark drafters were trained for ten epochs on 1.3 million samples.",
    head="block",
    can_be_bundled=True,
)
