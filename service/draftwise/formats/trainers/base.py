"""What the writers of trainer configs share."""

from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

from draftwise.core.model.architecture import Architecture
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.training.cost import POSITIONS_PER_TOKEN
from draftwise.core.training.plan import Dataset, TrainableMethod
from draftwise.schema.training import TrainerConfig

TRAINED_CHECKPOINT = "./trained-head"
MIN_SEQUENCE_TOKENS = 8192
# The head has its own rotary embedding. These are the values of Qwen3, and of its published heads.
ROPE_THETA = 1_000_000
RMS_NORM_EPS = 1e-6


class TrainingJob(NamedTuple):
    method: TrainableMethod
    shape: HeadShape
    """With every dimension filled in."""
    dataset: Dataset
    target_name: str
    target: Architecture
    initial_checkpoint: str | None = None

    @property
    def sequence_tokens(self) -> int:
        """The trainer's sequence limit: twice the mean sample, within the target's context."""
        tokens = max(MIN_SEQUENCE_TOKENS, 2 * ceil(self.dataset.sample_tokens))
        return min(tokens, self.target.max_context_tokens or tokens)

    @property
    def block_size(self) -> int:
        """DFlash's block has an anchor position that drafts no token, and DSpark's does not."""
        return (self.shape.max_draft_length or 0) + (self.method == "dflash")

    def list_epoch_notes(self) -> list[str]:
        """Return a note on when to stop, if `dataset.epochs` is fractional."""
        epochs = self.dataset.epochs
        return [f"The trainer runs whole epochs. Stop it after {epochs:g}."] if epochs % 1 else []

    def count_anchors(self, sequence_tokens: float) -> int:
        """Return the blocks per sequence of `sequence_tokens` that the priced FLOPs assume."""
        return ceil(POSITIONS_PER_TOKEN * sequence_tokens / self.block_size)

    def list_target_layer_ids(self) -> list[int]:
        """Return the indexes of the tapped hidden states, where 0 is the embedding's output.

        They are evenly spaced from 2 to the depth less 3, as in the published heads.
        """
        taps, depth = self.shape.feature_taps or 1, max(1, round(self.target.depth))
        first, last = (2, depth - 3) if depth >= taps + 4 else (1, depth)
        return sorted({first + (last - first) * tap // max(taps - 1, 1) for tap in range(taps)})

    def build_decoder_config(self) -> dict[str, Any]:
        """Return the head's decoder layers as a config of the transformers library."""
        shape = self.shape
        return {
            "model_type": "llama" if self.method == "eagle3" else "qwen3",
            "num_hidden_layers": shape.layers,
            "hidden_size": shape.hidden_size,
            "intermediate_size": shape.intermediate_size,
            "num_attention_heads": shape.query_heads,
            "num_key_value_heads": shape.kv_heads,
            "head_dim": shape.head_dim,
            "vocab_size": self.target.vocab_size,
            "max_position_embeddings": self.target.max_context_tokens or self.sequence_tokens,
            "rms_norm_eps": RMS_NORM_EPS,
            "rope_theta": ROPE_THETA,
            "tie_word_embeddings": False,
        }

    def build_drafting_config(self) -> dict[str, Any]:
        """Return the keys of the trained head's `config.json` that its decoder config lacks."""
        config: dict[str, Any] = {
            "draft_vocab_size": self.shape.vocab_size,
            "aux_hidden_state_layer_ids": self.list_target_layer_ids(),
        }
        if self.method != "eagle3":
            config |= {"block_size": self.block_size, "sample_from_anchor": self.method == "dspark"}
        return config | ({"markov_rank": rank} if (rank := self.shape.markov_rank) else {})


class Trainer(NamedTuple):
    build_head_config: Callable[[TrainingJob], dict[str, Any]]
    """Returns the keys of the trained head's `config.json` that decide its speed and loading."""
    write_config: Callable[[TrainingJob], TrainerConfig]
