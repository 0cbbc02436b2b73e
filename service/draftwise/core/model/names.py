"""Normalization of model names, to decide whether two name the same model."""

import re
from functools import lru_cache

from draftwise.core.dtypes import WeightDtype
from draftwise.core.name_normalization import normalize_name, parse_hub_id

_FORMAT = (
    r"(?:nv|mx)?fp(?:4|8|16)(?:a16)?|bf16|int[48]|w[48]a(?:fp)?(?:4|8|16)|[48]bit|awq|gptq|bnb|gguf"
    r"|w-mxfp4-a|qat|mlx"
)
_SCHEME = r"dynamic|static|block|per-?tensor|per-?channel|mtp|kv|ct|preview|g\d+|v\d+"
_QUANTIZED = re.compile(rf"(?:[-_.](?:{_FORMAT}|quantized|autoround)(?:[-_.](?:{_SCHEME}))*)+$")
# The first match wins: "mxfp4" also contains "fp4", and "w4afp8" contains "fp8".
_WEIGHT_DTYPE_PATTERNS: dict[WeightDtype, str] = {
    "mxfp4": "mxfp4",
    "nvfp4": "fp4",
    "int4": "int4|w4a|4bit",
    "fp8": "fp8",
    "int8": "int8|w8a|8bit",
    "bf16": "bf16",
    "fp16": "fp16",
}
_INT4_METHODS = re.compile("awq|gptq|auto-?round|bnb|bitsandbytes|wna16")
_VENDOR = re.compile(r"^(?:meta|nvidia)-")
_HUB_CACHE = re.compile(r"models--([^/]+)")
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_CACHED_HUB_ID = re.compile(r"models--([^/]*?)--([^/]+)")


def get_exact_key(checkpoint: str | None) -> str:
    """Return the case-insensitive key of `checkpoint`.

    Unlike `get_model_key`, it keeps a copy distinct from its original, so that their runs are not
    confused.
    """
    return (checkpoint or "").lower()


def list_aliases(name: str) -> set[str]:
    """Return the normalized aliases of the Hub id `name`, with and without its organization."""
    organization, _, model = name.lower().rpartition("/")
    stem = _VENDOR.sub("", model)
    # Meta and NVIDIA put their own name before some of their models' names, and not before others.
    vendor = organization.partition("-")[0]
    variants = (model, stem, f"{vendor}-{stem}")
    return {
        normalize_name(prefix + variant)
        for prefix in ("", f"{organization}/", organization)
        for variant in variants
    }


def get_quantization_suffix(name: str) -> str:
    """Return the quantization suffix of `name`, such as `awq`, or ""."""
    match = _QUANTIZED.search(name.lower())
    return match[0][1:] if match else ""


def parse_weight_dtype(quantization: str) -> WeightDtype | None:
    """Return the format that a name's suffix or an engine's `--quantization` implies, if any."""
    for dtype, pattern in _WEIGHT_DTYPE_PATTERNS.items():
        if re.search(pattern, quantization):
            return dtype
    return "int4" if _INT4_METHODS.search(quantization) else None


def get_path_components(name: str) -> list[str]:
    """Split the id, URL or path `name`. In the Hub's cache, stop at the model's directory."""
    path = parse_hub_id(name).replace("\\", "/").rstrip("/")
    cached = _HUB_CACHE.search(path)
    return re.split("/|--", cached[1] if cached else path)


@lru_cache(maxsize=4096)
def get_model_key(name: str) -> str:
    """Return a key shared by a model's aliases, copies and quantizations, but not fine-tunes."""
    stem = _VENDOR.sub("", get_path_components(name.lower())[-1])
    return re.sub(r"(?<=\d)_(?=\d)", ".", _QUANTIZED.sub("", stem)) or name


def is_hub_id(name: str) -> bool:
    return bool(_HUB_ID.fullmatch(name))


def extract_model_name(name: str) -> str:
    """Return the Hub id in `name`, or else its last directory, which usually names the original."""
    if cached := _CACHED_HUB_ID.search(name):
        return "/".join(cached.groups())
    return name if is_hub_id(name) else name.rstrip("/").rpartition("/")[2]
