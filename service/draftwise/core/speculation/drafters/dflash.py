"""DFlash: one pass over the last token and D masks, then the target's output head on the D."""

from draftwise.core.model.sharded import ShardedModel
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig, Mechanism
from draftwise.core.speculation.drafters.block import BlockDrafter

TYPICAL_DRAFT_LENGTH = 15


def build_dflash(config: DrafterConfig, target: ShardedModel) -> Drafter:
    return BlockDrafter(config.head, target, typical_length=TYPICAL_DRAFT_LENGTH, anchor_tokens=1)


DFLASH = Mechanism(
    "DFlash",
    build_dflash,
    training_cost="Training a DFlash drafter takes about 1 to 10 billion tokens.",
    head="block",
)
