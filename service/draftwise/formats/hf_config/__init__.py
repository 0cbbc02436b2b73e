"""Parse a Hugging Face `config.json` into an `Architecture`, by its keys and not its model name."""

from collections.abc import Mapping
from typing import Any

from draftwise.core.model.architecture import Architecture
from draftwise.formats.hf_config import unsupported_configs
from draftwise.formats.hf_config.assembly import build_architecture
from draftwise.formats.hf_config.config_section import ConfigSection
from draftwise.formats.hf_config.families import read_plan
from draftwise.formats.hf_config.model_config import extract_language_model
from draftwise.formats.hf_config.packaging import read_packaging
from draftwise.formats.hf_config.quantization import read_scheme
from draftwise.formats.hf_config.unknown_model_type import validate_unknown_type

__all__ = ["read_architecture"]


def read_architecture(
    config: Mapping[str, Any], quant_config: Mapping[str, Any] | None = None
) -> Architecture:
    """Parse `config` (config.json) and the optional `quant_config` (hf_quant_config.json).

    For any JSON input, this raises only `InvalidInputError` or `UnsupportedModelError`, whose
    `field` is a path that starts with `hf_config` or `hf_quant_config`.
    """
    model = extract_language_model(ConfigSection.from_value(config, "hf_config"))
    sidecar = (
        None if quant_config is None else ConfigSection.from_value(quant_config, "hf_quant_config")
    )
    unsupported_configs.reject_unsupported_config(model)
    with validate_unknown_type(model):
        architecture = build_architecture(model, read_plan(model), read_scheme(model, sidecar))
    context = {"unscaled_context_tokens": model.unscaled_context_tokens}
    packaging = read_packaging(config).model_copy(update=context)
    return architecture.model_copy(update={"packaging": packaging})
