"""Request and response models of the model, GPU and drafter routes."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, model_validator

from draftwise.core.hardware.gpu import Gpu, GpuEntry
from draftwise.core.model.architecture import Architecture, ModelEntry
from draftwise.core.speculation.checkpoints import DrafterEntry, HeadShape
from draftwise.core.values import LOOKUP_METHODS, Method, Name, ResponseWarning, Value

Names = Annotated[tuple[Name, ...], Field(max_length=32)]


class _EntryMetadata(Value):
    builtin: bool
    """Whether it ships with Draftwise, and so is read-only."""
    warnings: tuple[ResponseWarning, ...] = ()
    """Warnings in the response to a `PUT`. They are not stored."""


class ListedModel(_EntryMetadata, ModelEntry):
    """A model in the catalog."""


class ListedGpu(_EntryMetadata, GpuEntry):
    """A GPU in the catalog."""


class ListedDrafter(_EntryMetadata, DrafterEntry):
    """A drafter in the catalog."""


class _EntryRequest(Value):
    name: Name | None = None
    """Ignored, since the path names the entry. A different name gives a warning."""
    sources: Annotated[
        tuple[Annotated[str, Field(max_length=2000)], ...], Field(max_length=32)
    ] = ()
    """The sources of its values."""
    builtin: StrictBool | None = None
    """Ignored: a user entry is never built in."""
    warnings: Annotated[tuple[ResponseWarning, ...], Field(max_length=64)] = ()
    """Ignored, so that a `PUT` response is a valid request body."""


class OwnModel(_EntryRequest):
    """A user-defined model, given as a config or an architecture."""

    hf_config: dict[str, Any] | None = None
    """The whole `config.json`."""
    hf_quant_config: dict[str, Any] | None = None
    """The `hf_quant_config.json`, if the checkpoint has one."""
    architecture: Architecture | None = None
    """Its shape in Draftwise's own schema, in place of a config."""

    @model_validator(mode="before")
    @classmethod
    def _reject_bare_config(cls, value: object) -> object:
        if isinstance(value, dict) and ("model_type" in value or "hidden_size" in value):
            raise ValueError(
                'Put {"hf_config": {…}} around a config.json, or {"architecture": {…}} around a'
                " shape"
            )
        return value

    @model_validator(mode="after")
    def _validate_exclusive_fields(self) -> Self:
        if (self.hf_config is None) == (self.architecture is None):
            raise ValueError("Give either hf_config or architecture")
        if self.architecture and self.hf_quant_config is not None:
            raise ValueError("Remove hf_quant_config, which goes only with hf_config")
        return self


class OwnGpu(_EntryRequest, Gpu):
    """A user-defined GPU, with its datasheet specifications."""

    aliases: Names = ()
    """Alternative names. One that refers to another GPU is dropped."""


class OwnDrafter(_EntryRequest):
    """A user-defined drafter. It is a candidate in every request for one of its targets."""

    method: Method
    """Its mechanism. An external drafter's shape is that of the catalog model of the same name."""
    targets: Annotated[Names, Field(min_length=1)]
    """The names of the models that it drafts for."""
    shape: HeadShape | None = None
    """What is known of its head's shape. Default: the mechanism's typical head."""
    hf_config: dict[str, Any] | None = None
    """Its head's own `config.json`, in place of a shape."""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.method in LOOKUP_METHODS:
            raise ValueError(
                f"The {self.method} method has no weights to store, and always competes. Leave"
                " it out"
            )
        if self.shape and self.hf_config is not None:
            raise ValueError("Give either shape or hf_config, not both")
        return self
