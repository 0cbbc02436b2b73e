"""Read an engine's release from the name of a container image."""

import re

from draftwise.core.values import Engine

_RELEASE = r":v?(\d{1,3}\.\d{1,3}\.\d{1,3})"
# The engines' own images, in any registry. LMCache's is tagged with LMCache's release, and NGC's
# with a date. A repository named only vllm may have its own numbering, so its tag must look like
# one of vLLM's.
_ENGINE_IMAGES: dict[Engine, re.Pattern[str]] = {
    "vllm": re.compile(
        rf"(?:(?<!lmcache[/-])vllm-openai[\w-]{{0,32}}|\bvllm(?=:v?0\.\d\d\.)){_RELEASE}"
    ),
    "sglang": re.compile(rf"\bsglang(?=:v?[01]\.){_RELEASE}"),
    "trtllm": re.compile(rf"tensorrt-llm[/-]release{_RELEASE}"),
}
_NEWEST_IMAGE = re.compile(
    r".{0,255}\b(vllm-openai[\w-]{0,32}|sglang|release)(:(latest|nightly|dev).*)?"
)
# A build for one model has another suffix, and its own engine release.
_DYNAMO_IMAGE = re.compile(
    r"\b(?:vllm|sglang|tensorrtllm)-runtime:(\d+\.\d+)\.\d+(\.post\d+|-cuda\d+|-efa)*(@|$)"
)
# From docs/fern/components/releases.data.ts in github.com/ai-dynamo/dynamo.
_DYNAMO_ENGINES: tuple[Engine, ...] = ("vllm", "sglang", "trtllm")
_DYNAMO_RELEASES = {
    "0.6": ("0.11.0", "0.5.3", "1.1.0"),
    "0.7": ("0.11.0", "0.5.4", "1.2.0"),
    "0.8": ("0.12.0", "0.5.6", "1.2.0"),
    "0.9": ("0.14.1", "0.5.8", "1.3.0"),
    "1.0": ("0.16.0", "0.5.9", "1.3.0"),
    "1.1": ("0.19.0", "0.5.10", "1.3.0"),
    "1.2": ("0.20.1", "0.5.11", "1.3.0"),
    "1.3": ("0.23.0", "0.5.14", "1.3.0"),
    "1.4": ("0.26.0", "0.5.16", "1.3.0"),
    "1.5": ("0.28.0", "0.5.18", "1.3.0"),
    "1.6": ("0.31.0", "0.5.21", "1.3.0"),
    "1.7": ("0.33.0", "0.5.23", "1.4.0"),
    "1.8": ("0.35.0", "1.0.0", "1.4.0"),
}


def find_engine_version(image: str, engine: Engine) -> str | None:
    """Return the release of `engine` that `image` holds, if its name determines it."""
    if (dynamo := _DYNAMO_IMAGE.search(image)) and dynamo[1] in _DYNAMO_RELEASES:
        return dict(zip(_DYNAMO_ENGINES, _DYNAMO_RELEASES[dynamo[1]], strict=True)).get(engine)
    release = _ENGINE_IMAGES[engine].search(image)
    return release[1] if release else None


def is_newest_image(image: str) -> bool:
    """Return whether `image` is an engine's own, with a tag that follows its newest release."""
    return bool(_NEWEST_IMAGE.fullmatch(image))
