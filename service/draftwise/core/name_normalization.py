"""Normalization and matching of user-supplied names."""

import re
from functools import lru_cache

_HUB_URL = re.compile(
    r"(?:hf://|(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/)([^/?#\s]+/[^/?#\s]+)", re.I
)
_SEPARATORS = re.compile(r"[\s_\u2010-\u2015-]+")


def parse_hub_id(name: str) -> str:
    """Extract `organization/model` from a Hugging Face URL. Other names are only stripped."""
    match = _HUB_URL.match(name.strip())
    return match[1] if match else name.strip()


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Lowercase `name` and remove spaces, dashes and underscores. `3_3` becomes `3.3`."""
    return _SEPARATORS.sub("", re.sub(r"(?<=\d)_(?=\d\b)", ".", name.lower()))


def matches_query(name: str, query: str) -> bool:
    """Return whether every word of `query` occurs in `name`, after normalization."""
    return all(normalize_name(word) in normalize_name(name) for word in parse_hub_id(query).split())
