"""EAGLE-3: one dense layer fed with three of the target's hidden states, and a pruned head."""

from draftwise.core.model.sharded import ShardedModel
from draftwise.core.model.stack import build_stack
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig, Mechanism
from draftwise.core.speculation.drafters.heads import build_fusion_matrix, build_head_layers
from draftwise.core.speculation.drafters.serial import SerialDrafter

TYPICAL_FEATURE_TAPS = 3
TYPICAL_VOCAB_SIZE = 32_000


def build_eagle3(config: DrafterConfig, target: ShardedModel) -> Drafter:
    model, shape = target.architecture, config.head
    hidden_size = shape.hidden_size or model.hidden_size
    layers = build_head_layers(shape, target, typical_layers=1)
    # The first layer's attention reads the embedding beside the hidden state, so its input is twice
    # as wide.
    second_input = layers[0].list_matrices(
        hidden_size, target.placement.parallelism.attention_tp_size
    )[0]
    stack = build_stack(
        tuple(layers),
        target.placement,
        hidden_size=hidden_size,
        vocab_size=shape.vocab_size or min(TYPICAL_VOCAB_SIZE, model.vocab_size),
        extra=(second_input,),
        fusion=(build_fusion_matrix(shape, target, TYPICAL_FEATURE_TAPS),),
    )
    return SerialDrafter(stack, stack.weight_bytes + stack.head.weight_bytes)


EAGLE3 = Mechanism(
    "EAGLE-3",
    build_eagle3,
    training_cost="Training an EAGLE-3 head takes about 1 to 10 billion tokens.",
    head="serial",
    unshared_weights="output head",
)
