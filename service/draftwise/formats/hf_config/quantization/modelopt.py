"""Parse NVIDIA ModelOpt's quantization section, which has a global or per-module algorithm."""

from collections import defaultdict

from draftwise.core.dtypes import KernelDtype
from draftwise.formats.hf_config.config_section import ConfigSection, format_value
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.quantization.scheme import QuantizationScheme
from draftwise.formats.hf_config.quantization.sections import (
    build_module_set,
    exclude_modules,
    include_modules,
    make_unknown_format_error,
)

MODELOPT_DTYPES: dict[str, KernelDtype] = {
    **dict.fromkeys(("FP8", "FP8_PER_CHANNEL_PER_TOKEN"), "fp8"),
    **dict.fromkeys(("FP8_BLOCK_SCALES", "FP8_PB_WO", "MXFP8"), "fp8_block"),
    **dict.fromkeys(("NVFP4", "NVFP4_AWQ"), "nvfp4"),
    **dict.fromkeys(("MXFP4", "W4A16_MXFP4", "W4A8_MXFP4_FP8", "W4A8_MXFP4_MXFP8"), "mxfp4"),
    **dict.fromkeys(("W4A16_AWQ", "W4A8_AWQ", "INT4_AWQ"), "int4"),
    **dict.fromkeys(("INT8", "INT8_SQ", "W8A8_SQ_PER_CHANNEL"), "int8"),
    "W4A16_NVFP4": "nvfp4_weight_only",
}


def apply_modelopt(model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme) -> None:
    algorithm = section.get_string("quant_algo")
    if algorithm == "MIXED_PRECISION":
        apply_mixed_precision(model, section, scheme)
    elif algorithm:
        exclude_modules(section, scheme)
        scheme.default = scheme.experts_default = _resolve_algorithm_dtype(
            model, section, "quant_algo", algorithm
        )
    elif not section.find_key("kv_cache_quant_algo", "kv_cache_scheme"):
        raise section.make_missing_error("quant_algo")


def apply_mixed_precision(
    model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme
) -> None:
    """Add a rule to `scheme` for each algorithm in `quantized_layers`."""
    if not section.find_key("quantized_layers"):
        raise section.make_missing_error("quantized_layers")
    by_algorithm: dict[str, list[str]] = defaultdict(list)
    for name, entry in section.get_section("quantized_layers").values.items():
        algorithm = entry.get("quant_algo") if isinstance(entry, dict) else None
        if not isinstance(algorithm, str):
            raise section.make_invalid_error(
                "quantized_layers", f"gives no quant_algo for {format_value(name)}"
            )
        by_algorithm[algorithm].append(name)
    for algorithm, names in by_algorithm.items():
        dtype = _resolve_algorithm_dtype(model, section, "quantized_layers", algorithm)
        include_modules(build_module_set(section, "quantized_layers", names), dtype, scheme)


def _resolve_algorithm_dtype(
    model: ModelConfig, section: ConfigSection, key: str, algorithm: str
) -> KernelDtype:
    if algorithm not in MODELOPT_DTYPES:
        raise make_unknown_format_error(section, key, format_value(algorithm))
    if algorithm == "MXFP8":
        model.add_approximation("MXFP8 weights are priced as block-scaled fp8.")
    return MODELOPT_DTYPES[algorithm]
