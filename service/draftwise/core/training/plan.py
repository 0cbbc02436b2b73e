"""A training run: the head's shape and the data that it is trained on."""

from math import gcd
from typing import Literal, NamedTuple

from draftwise.core.model.layers import Attention, Mlp
from draftwise.core.model.sharded import ShardedModel
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import block, dflash, dspark, eagle3
from draftwise.core.speculation.drafters.heads import build_head_layers

TrainableMethod = Literal["eagle3", "dflash", "dspark"]

TYPICAL_SHAPES: dict[TrainableMethod, HeadShape] = {
    "eagle3": HeadShape(
        layers=1, feature_taps=eagle3.TYPICAL_FEATURE_TAPS, vocab_size=eagle3.TYPICAL_VOCAB_SIZE
    ),
    "dflash": HeadShape(
        layers=block.TYPICAL_LAYERS,
        feature_taps=block.TYPICAL_FEATURE_TAPS,
        max_draft_length=dflash.TYPICAL_DRAFT_LENGTH,
    ),
    "dspark": HeadShape(
        layers=block.TYPICAL_LAYERS,
        feature_taps=block.TYPICAL_FEATURE_TAPS,
        max_draft_length=dspark.TYPICAL_DRAFT_LENGTH,
        markov_rank=dspark.TYPICAL_MARKOV_RANK,
    ),
}


class Dataset(NamedTuple):
    """Prompts with the target's responses. The token counts are means per sample."""

    samples: float
    prompt_tokens: float
    response_tokens: float
    epochs: float

    @property
    def sample_tokens(self) -> float:
        return self.prompt_tokens + self.response_tokens

    @property
    def trained_tokens(self) -> float:
        """The tokens of all epochs."""
        return self.samples * self.sample_tokens * self.epochs


def complete_head_shape(
    method: TrainableMethod, shape: HeadShape, target: ShardedModel
) -> HeadShape:
    """Fill the unset fields of `shape` from the typical head of `method` and from `target`."""
    model = target.architecture
    attention, mlp = build_head_layers(HeadShape(), target, typical_layers=1)
    assert isinstance(attention, Attention)
    assert isinstance(mlp, Mlp)
    query_heads = attention.query_heads
    if model.hidden_size % query_heads:  # The transformers library rejects such a Llama config.
        query_heads = max(1, model.hidden_size // attention.head_dim)
    from_target = {
        "hidden_size": model.hidden_size,
        "intermediate_size": mlp.intermediate_size,
        "query_heads": query_heads,
        "kv_heads": gcd(query_heads, attention.kv_heads),
        "head_dim": attention.head_dim,
    }
    known = {
        name: value
        for source in (TYPICAL_SHAPES[method], shape)
        for name, value in source
        if value is not None
    }
    vocab_size = min(known.get("vocab_size", model.vocab_size), model.vocab_size)
    return shape.model_copy(update=from_target | known | {"vocab_size": vocab_size})
