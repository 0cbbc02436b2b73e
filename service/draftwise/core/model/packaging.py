"""The checkpoint metadata that engines use to select a model loader."""

from typing import Annotated, Literal

from pydantic import Field

from draftwise.core.values import Name, Value


class Packaging(Value):
    """The config fields that decide whether an engine can load a checkpoint."""

    class_name: Name | None = None
    """The first of the config's `architectures`."""
    model_type: Name | None = None
    """The config's `model_type`."""
    format: Literal["transformers", "speculators"] = "transformers"
    """Whose layout the config has. Red Hat's draft heads have that of its speculators library."""
    remote_code: bool = False
    """The engines must run code that ships with the checkpoint."""
    unscaled_context_tokens: Annotated[int, Field(ge=1, le=2**31)] | None = None
    """The config's `max_position_embeddings`, if its YaRN factor gives a longer context."""
