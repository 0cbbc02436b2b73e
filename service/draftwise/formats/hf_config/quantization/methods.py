"""Parse the quantization configs of transformers, compressed-tensors, ModelOpt, Quark and MLX."""

from collections import defaultdict
from collections.abc import Callable

from draftwise.core.dtypes import KernelDtype, KvDtype, get_weight_dtype
from draftwise.formats.hf_config.config_section import ConfigSection, format_value
from draftwise.formats.hf_config.model_config import ModelConfig
from draftwise.formats.hf_config.quantization.modelopt import apply_mixed_precision, apply_modelopt
from draftwise.formats.hf_config.quantization.scheme import QuantizationScheme
from draftwise.formats.hf_config.quantization.sections import (
    build_module_set,
    exclude_modules,
    include_modules,
    make_unknown_format_error,
)

CONFIG_KEYS = ("quantization_config", "compression_config")
# Keys that declare quantization without naming its format.
UNSPECIFIED_FORMAT_KEYS = ("quantization_bit", "quantize", "load_in_4bit", "load_in_8bit")
MAX_GROUPS = 8
WEIGHT_ONLY_INT8 = (
    "Weight-only int8 is priced with int8 arithmetic (W8A8), which is hopeful for large batches."
)

INTEGER_DTYPES: dict[int, KernelDtype] = {4: "int4", 8: "int8"}
EXPERT_DTYPES: dict[str, KernelDtype] = {"fp4": "mxfp4", "mxfp4": "mxfp4", "nvfp4": "nvfp4"}
MLX_DTYPES: dict[str, KernelDtype] = {"mxfp4": "mxfp4", "nvfp4": "nvfp4", "mxfp8": "fp8_block"}
QUARK_DTYPES: dict[str, KernelDtype] = {
    "fp4": "mxfp4",
    "fp8_e4m3": "fp8",
    "int8": "int8",
    "int4": "int4",
    "uint4": "int4",
}


def read_scheme(model: ModelConfig, sidecar: ConfigSection | None) -> QuantizationScheme:
    """Return the quantization scheme. `sidecar` (hf_quant_config.json) overrides the inline one."""
    base_dtype: KernelDtype = (
        "fp16" if model.get_string("dtype", "torch_dtype") == "float16" else "bf16"
    )
    scheme = QuantizationScheme(
        default=base_dtype, experts_default=base_dtype, head_dtype=base_dtype
    )
    inline = (model if model.find_key(*CONFIG_KEYS) else model.root).get_section(*CONFIG_KEYS)
    if sidecar is not None and sidecar.values:
        if inline.get_string("quant_method") == "fp8":
            _apply_section(model, inline, scheme)
        _apply_section(model, sidecar, scheme)
    elif (section := inline if inline.values else _find_mlx_section(model)).values:
        _apply_section(model, section, scheme)
    elif key := model.root.find_truthy_key(*UNSPECIFIED_FORMAT_KEYS):
        raise make_unknown_format_error(model.root, key, format_value(model.root.get(key)))
    return scheme


def _find_mlx_section(model: ModelConfig) -> ConfigSection:
    """Return the `quantization` section that MLX writes, or an empty one."""
    config = model if model.find_truthy_key("quantization") else model.root
    return (
        config.get_section("quantization")
        if config.find_truthy_key("quantization")
        else ConfigSection({}, "")
    )


def _apply_section(model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme) -> None:
    """Update `scheme` with the handler in `METHODS` for the `quant_method` of `section`."""
    section = section.get_section("quantization") if section.find_key("quantization") else section
    method = section.get_string("quant_method").lower()
    if not method and section.find_key("bits"):
        method = "mlx"
    if not method and not section.find_key("quant_algo", "kv_cache_quant_algo"):
        raise section.make_missing_error("quant_method")
    if method not in METHODS:
        raise make_unknown_format_error(section, "quant_method", format_value(method))
    METHODS[method](model, section, scheme)
    scheme.kv_dtype = _read_kv_dtype(model, section) or scheme.kv_dtype


def _apply_fp8(model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme) -> None:
    """Apply an fp8 section. If ModelOpt requantized some modules, the excluded ones stay fp8."""
    requantized = section.get_string("quant_algo") == "MIXED_PRECISION"
    if not requantized:
        exclude_modules(section, scheme)
    blockwise = (
        section.find_key("weight_block_size") or section.get_string("quant_method") == "mxfp8"
    )
    scheme.default = "fp8_block" if blockwise else "fp8"
    expert_dtype = model.get_string("expert_dtype") or section.get_string(
        "expert_dtype", "store_dtype"
    )
    scheme.experts_default = EXPERT_DTYPES.get(expert_dtype, scheme.default)
    if requantized:
        apply_mixed_precision(model, section, scheme)


def _apply_mxfp4(model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme) -> None:
    """Apply an mxfp4 section, which quantizes only the routed experts."""
    exclude_modules(section, scheme)
    scheme.experts_default = "mxfp4"


def _apply_integer(model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme) -> None:
    """Apply an AWQ, GPTQ or AutoRound section."""
    bits = section.get_count("bits", "w_bit")
    if bits not in INTEGER_DTYPES:
        raise make_unknown_format_error(section, "bits", f"{bits} bits")
    if bits == 8:
        model.add_approximation(WEIGHT_ONLY_INT8)
    exclude_modules(section, scheme)
    if skipped := [
        f"re:{key[2:]}" for key in section.get_section("dynamic").values if key.startswith("-:")
    ]:
        scheme.rules.append((build_module_set(section, "dynamic", skipped), scheme.default))
    scheme.default = scheme.experts_default = INTEGER_DTYPES[bits]
    if section.get_bool("lm_head"):
        scheme.head_dtype = scheme.default


def _apply_mlx(model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme) -> None:
    """Apply an MLX section, which quantizes every matrix including the LM head."""
    mode, bits = section.get_string("mode") or "affine", section.get_count("bits")
    dtype = INTEGER_DTYPES.get(bits) if mode == "affine" else MLX_DTYPES.get(mode)
    if dtype is None:
        raise make_unknown_format_error(
            section, "bits", f"{bits} bits in mode {format_value(mode)}"
        )
    scheme.default = scheme.experts_default = scheme.head_dtype = dtype
    model.add_approximation(
        f"The weights are in Apple's MLX format, and are all priced as {get_weight_dtype(dtype)}."
        " To serve the model on a GPU, use a copy that was quantized for your engine."
    )


def _apply_quark(model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme) -> None:
    """Apply an AMD Quark section: a global setting, and overrides by module glob."""
    exclude_modules(section, scheme)
    by_dtype: dict[KernelDtype, list[str]] = defaultdict(list)
    overrides = section.get_section("layer_quant_config")
    for glob, setting in overrides.values.items():
        by_dtype[_read_quark_dtype(ConfigSection.from_value(setting, overrides.path))].append(glob)
    for dtype, globs in by_dtype.items():
        include_modules(build_module_set(section, "layer_quant_config", globs), dtype, scheme)
    scheme.default = scheme.experts_default = _read_quark_dtype(
        section.get_section("global_quant_config")
    )


def _read_quark_dtype(setting: ConfigSection) -> KernelDtype:
    weight = setting.get_section("weight")
    dtype_name = weight.get_string("dtype")
    if dtype_name not in QUARK_DTYPES:
        raise make_unknown_format_error(weight, "dtype", format_value(dtype_name))
    blockwise = dtype_name == "fp8_e4m3" and weight.get_string("qscheme") == "per_block"
    return "fp8_block" if blockwise else QUARK_DTYPES[dtype_name]


def _apply_compressed_tensors(
    model: ModelConfig, section: ConfigSection, scheme: QuantizationScheme
) -> None:
    groups = section.get_section("config_groups")
    if len(groups.values) > MAX_GROUPS:
        raise section.make_invalid_error("config_groups", f"may hold at most {MAX_GROUPS} groups")
    if section.get_section("sparsity_config").get_string("format") not in ("", "dense"):
        model.add_approximation("Sparse weights are priced as dense ones.")
    exclude_modules(section, scheme)
    for name, value in groups.values.items():
        group = ConfigSection.from_value(value, f"{groups.path}.{format_value(name)[1:-1]}")
        if not group.find_key("weights"):
            continue
        dtype, targets = _read_group_dtype(group), group.get_strings("targets")
        if dtype == "int8" and not group.find_key("input_activations"):
            model.add_approximation(WEIGHT_ONLY_INT8)
        if "Linear" in targets or not targets:
            scheme.default = scheme.experts_default = dtype
        if module_targets := [target for target in targets if target != "Linear"]:
            include_modules(build_module_set(group, "targets", module_targets), dtype, scheme)


def _read_group_dtype(group: ConfigSection) -> KernelDtype:
    """Return the kernel dtype of one compressed-tensors config group."""
    weights = group.get_section("weights")
    bits, is_float = weights.get_count("num_bits"), weights.get_string("type") == "float"
    if bits not in INTEGER_DTYPES:
        raise make_unknown_format_error(weights, "num_bits", f"{bits} bits")
    if not is_float:
        return INTEGER_DTYPES[bits]
    if bits == 8:
        return "fp8_block" if weights.get_string("strategy") in ("block", "group") else "fp8"
    if weights.get("group_size") == 32:
        return "mxfp4"
    return "nvfp4" if group.find_key("input_activations") else "nvfp4_weight_only"


METHODS: dict[str, Callable[[ModelConfig, ConfigSection, QuantizationScheme], None]] = {
    **dict.fromkeys(("fp8", "fbgemm_fp8", "mxfp8"), _apply_fp8),
    **dict.fromkeys(("awq", "awq_marlin", "gptq", "gptq_marlin", "auto-round"), _apply_integer),
    **dict.fromkeys(
        ("", "modelopt", "modelopt_fp4", "modelopt_fp8", "modelopt_mixed"), apply_modelopt
    ),
    **dict.fromkeys(("compressed-tensors", "compressed_tensors"), _apply_compressed_tensors),
    "mxfp4": _apply_mxfp4,
    "mlx": _apply_mlx,
    "quark": _apply_quark,
}


def _read_kv_dtype(model: ModelConfig, section: ConfigSection) -> KvDtype | None:
    """Return "fp8" if `section` quantizes the KV cache in any format, and otherwise None."""
    key = section.find_key("kv_cache_quant_algo", "kv_cache_scheme")
    if key is None:
        return None
    if isinstance(section.get(key), str):
        dtype_name = section.get_string(key).upper()
    else:
        cache = section.get_section(key)
        dtype_name = (
            f"{'FP' if cache.get_string('type') == 'float' else 'INT'}{cache.get_count('num_bits')}"
        )
    if dtype_name in ("", "NONE"):
        return None
    if not dtype_name.startswith("FP8"):
        model.add_approximation(
            f"The checkpoint's {format_value(dtype_name)} KV cache is priced as fp8."
        )
    return "fp8"
