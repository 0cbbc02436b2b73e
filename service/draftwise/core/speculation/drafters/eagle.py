"""EAGLE-1 and -2: one dense layer fed with the target's last hidden state, and the target's head.

The two have the same weights. EAGLE-2 adds tree drafting; only chains are modelled.
"""

from draftwise.core.model.layers.base import Matrix
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.model.stack import Stack
from draftwise.core.speculation.drafters.base import (
    AcceptanceProxy,
    Drafter,
    DrafterConfig,
    Mechanism,
)
from draftwise.core.speculation.drafters.heads import build_head_layers
from draftwise.core.speculation.drafters.serial import SerialDrafter


def build_eagle(config: DrafterConfig, target: ShardedModel) -> Drafter:
    model = target.architecture
    # Every pass merges a token's embedding with a hidden state, and each GPU has the whole matrix.
    merge = Matrix(model.hidden_size, 2 * model.hidden_size, "bf16")
    stack = Stack(
        build_head_layers(config.head, target, typical_layers=1),
        target.placement,
        hidden_size=model.hidden_size,
        vocab_size=model.vocab_size,
        head_dtype=model.head_dtype,
        extra=[merge],
    )
    return SerialDrafter(stack, stack.weight_bytes)


EAGLE = Mechanism(
    "EAGLE",
    build_eagle,
    training_cost="EAGLE's authors trained each head on about 70,000 conversations.",
    head="serial",
    # An estimate, which puts EAGLE's AL at D = 3 about 15% below that of EAGLE-3.
    acceptance_proxy=AcceptanceProxy("eagle3", level_drop=0.45),
)
