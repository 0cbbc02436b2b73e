"""Reading the supported models, methods and flags of a vLLM release."""

import ast
import re
from pathlib import Path

from draftwise.core.engines.support.registry import Kind, Names
from tools.engine_support.python_source import (
    ClassIndex,
    find_assigned_strings,
    find_assigned_values,
    find_class_fields,
    find_compared_strings,
    find_flags,
    find_min_capability,
    find_strings,
    read_source,
)

SOURCES: dict[Kind, str] = {
    "classes": "The tables of vllm/model_executor/models/registry.py.",
    "methods": "SpeculativeMethod in vllm/config/speculative.py, and the draft model's proposer.",
    "speculators": "vllm/transformers_utils/configs/speculators/algos.py.",
    "mtp_targets": "The names that hf_config_override tests, in vllm/config/speculative.py.",
    "eagle3_targets": "Classes with SupportsEagle3, within SpeculativeConfig's list if it has one.",
    "dflash_targets": "As for EAGLE-3, whose interface it uses.",
    "dspark_targets": "As for EAGLE-3, whose interface it uses.",
    "settings": "vllm/engine/arg_utils.py, and the classes and choices of vllm/config/.",
    "features": "The files that _FEATURES names in tools/engine_support/vllm.py.",
}

_TABLES = "_(TEXT_GENERATION|MULTIMODAL|SPECULATIVE_DECODING|TRANSFORMERS_SUPPORTED)_MODELS"
_MECHANISMS = {"mtp", "eagle", "eagle3", "dflash", "dspark", "ngram", "suffix"}
_FEATURES = {
    "draft_model": ("v1/**/spec_decode/**/*.py", "class (DraftModelProposer|StandaloneARSpec)"),
    "draft_model_is_text_only": ("v1/spec_decode/*.py", "does not support multimodal models yet"),
    "suffix_needs_arctic": ("config/speculative.py", "has_arctic_inference"),
    "dspark_draft_model": ("config/speculative.py", r'(?s)"DSparkDraftModel".{0,160}== "qwen3"'),
    "graphs_count_drafts": ("config/vllm.py", "decode_query_len"),
    "splits_fp8_blocks": ("model_executor/layers/**/*fp8*.py", "def refine_fp8_moe_block_shape"),
    "sparse_attention_on_120": ("v1/attention/backends/mla/*sparse*.py", "major == 12"),
    "block_drafts_in_triton": ("v1/attention/backends/triton_attn.py", "def supports_non_causal"),
    "fp8_flash_attention_on_100": (
        "v1/attention/backends/fa_utils.py",
        r"(?s)def flash_attn_supports_kv_cache_dtype(?:(?!\ndef ).)*family\(100\)",
    ),
}


def read_release(directory: Path) -> Names:
    package = directory / "vllm"
    speculative = ast.parse(read_source(package, "config/speculative.py"))
    classes = _read_model_registry(package)
    features = {
        name
        for name, (files, pattern) in _FEATURES.items()
        if re.search(pattern, read_source(package, files))
    }
    modelopt = read_source(package, "model_executor/layers/quantization/modelopt.py")
    if find_min_capability(modelopt, "ModelOptNvFp4Config") <= 80:
        features.add("nvfp4_before_blackwell")
    if find_min_capability(modelopt, "ModelOptFp8Config") <= 80:
        features.add("fp8_before_ada")
    methods = find_assigned_strings(speculative, "SpeculativeMethod|[A-Z]\\w+Types") & _MECHANISMS
    aux_models = _find_aux_hidden_state_models(package, classes, speculative)
    algorithms = read_source(package, "transformers_utils/configs/speculators/algos.py")
    return {
        "classes": set(classes),
        "methods": methods | ({"external"} if "draft_model" in features else set()),
        "speculators": set(re.findall(r'@register_speculator\("(\w+)"', algorithms)) & methods,
        "mtp_targets": find_compared_strings(speculative, "hf_config_override"),
        "eagle3_targets": aux_models,
        "dflash_targets": aux_models if "dflash" in methods else set(),
        "dspark_targets": aux_models if "dspark" in methods else set(),
        "settings": _read_settings(package, speculative),
        "features": features - {"draft_model"},
    }


def _read_model_registry(package: Path) -> dict[str, str]:
    """Map each architecture name to the class that implements it."""
    registry = ast.parse(read_source(package, "model_executor/models/registry.py"))
    return {
        ast.literal_eval(name): ast.literal_eval(location)[1]
        for table in find_assigned_values(registry, _TABLES)
        if isinstance(table, ast.Dict)
        for name, location in zip(table.keys, table.values, strict=True)
        if name
    }


def _find_aux_hidden_state_models(
    package: Path, classes: dict[str, str], speculative: ast.AST
) -> set[str]:
    """Find the models that expose intermediate hidden states to a draft head."""
    class_index = ClassIndex(
        read_source(package, "model_executor/models/**/*.py", "models/**/*.py")
    )
    families = [
        family.replace("_", "")
        for listed in find_assigned_values(
            speculative, "eagle3_target_supported|aux_hidden_states_supported"
        )
        for family in find_strings(listed)
    ]
    return {
        name
        for name, implementation in classes.items()
        if class_index.has_base_or_method(implementation, ["SupportsEagle3"])
        and any(family in name.lower().replace("_", "") for family in families or [""])
    }


def _read_settings(package: Path, speculative: ast.AST) -> set[str]:
    """Read the flags, the keys of JSON-valued flags, and the dtype choices."""
    flags = find_flags(read_source(package, "engine/arg_utils.py", "entrypoints/**/cli_args.py"))
    keys = find_class_fields(speculative, "SpeculativeConfig")
    compilation = ast.parse(read_source(package, "config/compilation.py"))
    graphs = {
        key for key in find_class_fields(compilation, "CompilationConfig") if "capture" in key
    }
    quantization = read_source(package, "model_executor/layers/quantization/__init__.py")
    weights = find_assigned_strings(ast.parse(quantization), "QuantizationMethods")
    caches = find_assigned_strings(ast.parse(read_source(package, "config/cache.py")), "CacheDType")
    return {
        *flags,
        *keys,
        *graphs,
        *(f"--quantization={choice}" for choice in weights if choice.startswith("fp8")),
        *(f"--kv-cache-dtype={choice}" for choice in caches),
    }
