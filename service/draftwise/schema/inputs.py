"""A model or a GPU, given by name or by its specification."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture
from draftwise.core.values import Name, Value


class ConfigModel(Value):
    """A model given by its Hugging Face config."""

    hf_config: dict[str, Any]
    """The whole `config.json`."""
    hf_quant_config: dict[str, Any] | None = None
    """The `hf_quant_config.json`, if the checkpoint has one."""
    name: Name | None = None
    """Its Hugging Face id, which finds published drafters."""
    base_model: Name | None = None
    """For a fine-tune or LoRA: the model whose drafters may be tried."""


class ArchitectureModel(Value):
    """A model given in Draftwise's own schema, as `GET /models/{name}` shows it."""

    architecture: Architecture
    """Its shape."""
    name: Name | None = None
    """Its Hugging Face id, which finds published drafters."""
    base_model: Name | None = None
    """For a fine-tune or LoRA: the model whose drafters may be tried."""


class FineTunedModel(Value):
    """A fine-tune, or a merged LoRA, with the shape of a model in the catalog."""

    name: Name
    """The Hugging Face id or the folder that is served."""
    base_model: Name
    """The model that it was tuned from, whose shape it has and whose drafters may be tried."""


def _get_model_tag(value: object) -> str | None:
    if isinstance(value, str):
        return "as name"
    fields = vars(value) if isinstance(value, Value) else value
    if not isinstance(fields, dict):
        return None
    if "architecture" in fields:
        return "as architecture"
    if "base_model" in fields and fields.keys() <= FineTunedModel.model_fields.keys():
        return "as fine-tune"
    is_bare_config = "hf_config" not in fields and (
        "model_type" in fields or "hidden_size" in fields
    )
    return None if is_bare_config else "as config"


def _get_gpu_tag(value: object) -> str | None:
    if isinstance(value, str):
        return "as name"
    return "as datasheet" if isinstance(value, dict | Gpu) else None


ModelInput = Annotated[
    Annotated[Name, Tag("as name")]
    | Annotated[ConfigModel, Tag("as config")]
    | Annotated[ArchitectureModel, Tag("as architecture")]
    | Annotated[FineTunedModel, Tag("as fine-tune")],
    Discriminator(
        _get_model_tag,
        custom_error_type="model_form",
        custom_error_message=(
            'Give a catalog name, {"hf_config": {…}} around a config.json, or {"architecture": {…}}'
        ),
    ),
]
GpuInput = Annotated[
    Annotated[Name, Tag("as name")] | Annotated[Gpu, Tag("as datasheet")],
    Discriminator(
        _get_gpu_tag,
        custom_error_type="gpu_form",
        custom_error_message="Give a catalog name, or an object of datasheet values",
    ),
]
