"""A smaller model of the same vocabulary, with its own weights and KV cache."""

from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Attention, Mlp
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.model.sharded import ShardedModel, shard_model
from draftwise.core.speculation.drafters.base import Drafter, DrafterConfig, Mechanism
from draftwise.core.speculation.drafters.serial import SerialDrafter


class DraftModel(SerialDrafter):
    reads_hidden_states = False


def build_draft_model(config: DrafterConfig, target: ShardedModel) -> Drafter:
    model = config.architecture or build_default_architecture(target.architecture.vocab_size)
    parallelism = target.placement.parallelism._replace(expert_parallel=1)
    if model.find_sharding_error(parallelism):
        # Its heads are not divisible by the TP size, so it is replicated on every GPU.
        groups = parallelism.attention_data_parallel
        parallelism = Parallelism(gpus=groups, attention_data_parallel=groups)
    sharded = shard_model(model, target.placement._replace(parallelism=parallelism))
    return DraftModel(sharded.stack, sharded.weight_bytes)


def build_default_architecture(vocab_size: int) -> Architecture:
    """Return the architecture of Llama-3.2-1B with the target's `vocab_size`."""
    layers = (
        Attention(count=16, query_heads=32, kv_heads=8, head_dim=64),
        Mlp(count=16, intermediate_size=8192),
    )
    return Architecture(
        hidden_size=2048, vocab_size=vocab_size, layers=layers, tied_embeddings=True
    )


EXTERNAL = Mechanism(
    "an external draft model",
    build_draft_model,
    training_cost=(
        "Training a draft model with this vocabulary takes from 100 billion to over 10 trillion"
        " tokens."
    ),
    unshared_weights="both",
    is_standalone=True,
)
