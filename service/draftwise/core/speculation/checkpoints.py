"""Published drafters, and the shapes of draft heads."""

from typing import Annotated

from pydantic import Field

from draftwise.core.model.packaging import Packaging
from draftwise.core.values import Count, DraftLength, Method, Name, Size, Value


class HeadShape(Value):
    """A draft head's shape.

    What is null is taken from the target or from the mechanism's typical head.
    """

    layers: Count | None = None
    """Decoder layers."""
    hidden_size: Size | None = None
    """Width of the residual stream."""
    intermediate_size: Size | None = None
    """Width of the feed-forward block."""
    query_heads: Count | None = None
    """Query heads."""
    kv_heads: Count | None = None
    """KV heads."""
    head_dim: Count | None = None
    """Size of one head."""
    vocab_size: Size | None = None
    """Tokens that the draft's output head covers."""
    feature_taps: Count | None = None
    """Target layers whose hidden states it fuses."""
    window_tokens: Size | None = None
    """The sliding window of its windowed layers."""
    windowed_layers: Annotated[int, Field(ge=0, le=4096)] | None = None
    """How many layers have the window. Null with a window means all."""
    markov_rank: Count | None = None
    """Rank of DSpark's serial head."""
    max_draft_length: DraftLength | None = None
    """The longest draft that a block drafter was trained for."""
    like_target: bool = False
    """Its layers are built like the target's own (experts or latent attention included), not dense
    GQA.
    """
    latent_attention: bool = False
    """Dense layers that use the target's latent attention in place of GQA."""
    reads_target_kv: bool = False
    """It attends over the target's KV cache and keeps none of its own."""
    packaging: Packaging | None = None
    """How its checkpoint presents itself to an engine. Without it, support is not checked."""


class DrafterEntry(Value):
    """A published drafter in the catalog."""

    name: Name
    """The checkpoint's Hugging Face id."""
    method: Method
    """Its mechanism."""
    targets: tuple[Name, ...]
    """The models that it drafts for."""
    shape: HeadShape = HeadShape()
    """What is known of its shape.

    An external drafter's shape is that of the catalog model of this name.
    """
    sources: tuple[str, ...] = ()
    """Where these facts come from, and which are second-hand."""
