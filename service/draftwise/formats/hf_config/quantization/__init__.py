"""Determine the dtype of each layer's weights from a quantization config."""

from draftwise.formats.hf_config.quantization.methods import read_scheme
from draftwise.formats.hf_config.quantization.module_set import LayerPosition
from draftwise.formats.hf_config.quantization.scheme import QuantizationScheme

__all__ = ["LayerPosition", "QuantizationScheme", "read_scheme"]
