"""Reading the supported models, methods and flags of an SGLang release."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from draftwise.core.engines.support.registry import Kind, Names
from tools.engine_support.python_source import (
    ClassIndex,
    find_assigned_strings,
    find_class_fields,
    find_compared_strings,
    find_flags,
    find_min_capability,
    read_source,
)

SOURCES: dict[Kind, str] = {
    "classes": "Each EntryClass in sglang/srt/models/.",
    "methods": "The algorithms of sglang/srt/speculative/spec_info.py.",
    "speculators": "sglang/srt/configs/speculators.py.",
    "mtp_targets": "The names that _config_draft_model tests, or that srt/configs/ registers.",
    "eagle3_targets": "Classes with set_eagle3_layers_to_capture.",
    "dflash_targets": "Classes with set_dflash_layers_to_capture.",
    "dspark_targets": "Classes with set_dspark_layers_to_capture, or DFlash's.",
    "settings": "sglang/srt/server_args.py and sglang/srt/arg_groups/fields/.",
    "features": "The files that _FEATURES names in tools/engine_support/sglang.py.",
}

_ALGORITHMS = {
    "STANDALONE": ("external",),
    "EAGLE": ("mtp", "eagle"),
    "EAGLE3": ("eagle3",),
    "DFLASH": ("dflash",),
    "DSPARK": ("dspark",),
    "NGRAM": ("ngram",),
}
_FEATURES = {
    "schedule": ("speculative/adaptive_spec_params.py", "list of non-negative ints"),
    "dflash_with_attention_groups": ("arg_groups/*.py", "DFLASH with dp attention requires CUDA"),
    "splits_fp8_blocks": ("layers/quantization/fp8.py", "def _tp_refined_moe_block_sizes"),
}
_ENTRY_CLASSES = re.compile(r"^\s*EntryClass\b[^=\n]*= (\[.*?\]|\w+)", re.MULTILINE | re.DOTALL)


def read_release(directory: Path) -> Names:
    package = directory / "sglang" / "srt"
    models = read_source(package, "models/*.py")
    classes = {
        name
        for entry in _ENTRY_CLASSES.findall(models)
        for name in re.findall(r"\b[A-Z]\w+", re.sub("#.*", "", entry))
    }
    class_index = ClassIndex(models)

    def find_capturing_classes(*mechanisms: str) -> set[str]:
        hooks = [f"set_{mechanism}_layers_to_capture" for mechanism in mechanisms]
        return {name for name in classes if class_index.has_base_or_method(name, hooks)}

    algorithms = read_source(package, "speculative/spec_info.py")
    methods = {
        method
        for algorithm, mechanisms in _ALGORITHMS.items()
        if re.search(rf'^    ({algorithm} = |"{algorithm}",)', algorithms, re.MULTILINE)
        for method in mechanisms
    }
    translations = read_source(package, "configs/speculators.py")
    model_config = ast.parse(read_source(package, "configs/model_config.py"))
    names: Names = {
        "classes": classes,
        "methods": methods,
        "speculators": set(re.findall(r"def normalize_\w+_([a-z0-9]+)_config", translations)),
        "mtp_targets": find_compared_strings(model_config, "_config_draft_model")
        | _read_registered_mtp_targets(package),
        "eagle3_targets": find_capturing_classes("eagle3"),
        "dflash_targets": find_capturing_classes("dflash"),
        "dspark_targets": find_capturing_classes("dspark", "dflash")
        if "dspark" in methods
        else set(),
        "settings": _read_flags(package),
        "features": _detect_features(package),
    }
    # Before it had a class of its own, DeepSeek-V3.2 was renamed while its config was read.
    if "def _load_deepseek_v32_model" in read_source(
        package, "utils/hf_transformers*/*.py", "utils/hf_transformers*.py"
    ):
        for known in names.values():
            if "DeepseekV3ForCausalLM" in known:
                known.add("DeepseekV32ForCausalLM")
    return names


def _read_flags(package: Path) -> set[str]:
    """Read the server flags.

    Newer releases derive them from fields, and older ones spell them out.
    """
    arguments = read_source(package, "server_args.py")
    fields = find_class_fields(ast.parse(arguments), "ServerArgs")
    fields |= find_class_fields(ast.parse(read_source(package, "arg_groups/fields/*.py")), r"\w+")
    public_fields = (field for field in fields if not field.startswith("_"))
    return find_flags(arguments) | {"--" + field.replace("_", "-") for field in public_fields}


def _read_registered_mtp_targets(package: Path) -> set[str]:
    """Read the classes that register a draft config, as they do from 1.0.2."""
    sources = (file.read_text(encoding="utf-8") for file in package.glob("configs/**/*.py"))
    return {
        name
        for source in sources
        if "register_draft_model_" in source
        for name in _find_registered_names(ast.parse(source))
    }


def _find_registered_names(module: ast.Module) -> Iterator[str]:
    """Yield the class names that `module` registers, except for one `speculative_algorithm`."""
    for statement in module.body:
        loop = statement if isinstance(statement, ast.For) else None
        for inner in loop.body if loop else [statement]:
            match inner:
                case ast.Expr(ast.Call(ast.Name(function), [target, *_], keywords)) if (
                    function.startswith("register_draft_model_")
                    and all(keyword.arg != "speculative_algorithm" for keyword in keywords)
                ):
                    yield from _resolve_names(module, loop.iter if loop else target)


def _resolve_names(module: ast.Module, node: ast.expr) -> set[str]:
    """Resolve a string, a constant of `module`, or a tuple of those or of (target, draft) pairs."""
    match node:
        case ast.Constant(str(name)):
            return {name}
        case ast.Name(constant):
            return find_assigned_strings(module, constant)
        case ast.Tuple(items):
            targets = (item.elts[0] if isinstance(item, ast.Tuple) else item for item in items)
            return {name for target in targets for name in _resolve_names(module, target)}
    raise ValueError(f"Cannot resolve the registered target {ast.unparse(node)}.")


def _detect_features(package: Path) -> set[str]:
    features = {
        name for name, (files, marker) in _FEATURES.items() if marker in read_source(package, files)
    }
    modelopt = read_source(package, "layers/quantization/modelopt_quant.py")
    if find_min_capability(modelopt, "ModelOptFp4Config") <= 80:
        features.add("nvfp4_before_blackwell")
    if find_min_capability(modelopt, "ModelOptFp8Config") <= 80:
        features.add("fp8_before_ada")
    return features
