"""A model architecture, as a list of layer types with counts."""

from collections import Counter
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from draftwise.core.dtypes import KernelDtype, KvDtype, WeightDtype, get_weight_dtype
from draftwise.core.errors import InvalidInputError
from draftwise.core.model.layers import AnyLayer, Moe
from draftwise.core.model.packaging import Packaging
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.values import Count, Name, Size, Value

MAX_LAYER_KINDS = 64

Layers = Annotated[tuple[AnyLayer, ...], Field(min_length=1, max_length=MAX_LAYER_KINDS)]


class MtpHead(Value):
    """A multi-token-prediction head that ships with the model."""

    layers: Layers
    """The layers of one module, which runs once per drafted token."""
    modules: Count = 1
    """Modules in the checkpoint."""


class Architecture(Value):
    """A model's shape.

    A transformer layer is two entries: its attention and its feed-forward block.
    """

    hidden_size: Size
    """Width of the residual stream."""
    vocab_size: Size
    """Tokens in the vocabulary."""
    layers: Layers
    """Each kind of layer once, with its count. The order does not matter."""
    tied_embeddings: bool = False
    """The embedding and the output head are one matrix."""
    head_dtype: KernelDtype = "bf16"
    """The format of the output head."""
    residual_streams: Count = 1
    """Copies of the residual stream, which is above 1 with hyper-connections."""
    mtp: MtpHead | None = None
    """Its built-in draft head, if it has one."""
    kv_dtype: KvDtype | None = None
    """The KV cache format that the checkpoint asks for, if any."""
    max_context_tokens: Annotated[int, Field(ge=1, le=2**31)] | None = None
    """The longest context that the config allows."""
    approximations: Annotated[tuple[str, ...], Field(max_length=16)] = ()
    """Ways in which this differs from the real model. Each becomes a warning."""
    packaging: Packaging | None = None
    """How its checkpoint presents itself to an engine. Without it, support is not checked."""
    tower_parameters: Annotated[int, Field(ge=0, le=2**40)] = 0
    """The vision tower's parameters, which take memory even if no request has an image."""
    int4_group_size: Size | None = None
    """Weights that share a scale in its int4 layers. Null is the usual 128."""

    @property
    def total_parameters(self) -> int:
        return self._count_parameters(active_only=False)

    @property
    def active_parameters(self) -> int:
        return self._count_parameters(active_only=True)

    @property
    def depth(self) -> float:
        """The number of transformer layers, each of which is a mixer and a feed-forward block."""
        return sum(layer.count for layer in self.layers) / 2

    @property
    def weight_dtype(self) -> WeightDtype:
        """The checkpoint's nominal format: the quantized one with the most weights, if any."""
        return _find_weight_dtype(self.layers, self.hidden_size)

    @property
    def declared_context_tokens(self) -> int | None:
        """The config's context limit without a YaRN factor."""
        unscaled_tokens = self.packaging and self.packaging.unscaled_context_tokens
        return unscaled_tokens or self.max_context_tokens

    def find_sharding_error(self, parallelism: Parallelism) -> InvalidInputError | None:
        """Return the first layer's error if `parallelism` cannot shard the model, else None."""
        return next(
            filter(None, (layer.find_sharding_error(parallelism) for layer in self.layers)), None
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The hidden size, vocabulary size and parameter count, which no dtype changes."""
        return self.hidden_size, self.vocab_size, self.total_parameters

    def has_same_shape(self, other: "Architecture") -> bool:
        return self.shape == other.shape

    def _count_parameters(self, *, active_only: bool) -> int:
        embeddings = (1 if self.tied_embeddings else 2) * self.vocab_size * self.hidden_size
        return embeddings + count_layer_parameters(
            self.layers, self.hidden_size, active_only=active_only
        )


class ModelEntry(Value):
    """A model in the catalog."""

    name: Name
    """Its Hugging Face id."""
    architecture: Architecture
    """Its shape."""
    sources: tuple[str, ...] = ()
    """Where the shape comes from."""


@lru_cache(maxsize=1024)
def _find_weight_dtype(layers: tuple[AnyLayer, ...], hidden_size: int) -> WeightDtype:
    sizes: Counter[WeightDtype] = Counter()
    for layer in layers:
        sizes[get_weight_dtype(layer.dtype)] += count_layer_parameters((layer,), hidden_size)
    return max(sizes, key=lambda dtype: (dtype not in ("bf16", "fp16"), sizes[dtype]))


@lru_cache(maxsize=4096)
def count_layer_parameters(
    layers: tuple[AnyLayer, ...], hidden_size: int, *, active_only: bool = False
) -> int:
    """Count the parameters of `layers`. With `active_only`, count only one token's experts."""
    total = 0.0
    for layer in layers:
        per_layer = sum(
            matrix.outputs * matrix.inputs for matrix in layer.list_matrices(hidden_size, 1)
        )
        if isinstance(layer, Moe):
            experts = layer.experts_per_token if active_only else layer.experts
            per_layer += experts * layer.count_expert_parameters(hidden_size)
        total += layer.count * per_layer
    return round(total)
