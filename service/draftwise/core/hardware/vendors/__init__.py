"""The GPU vendors. To add one, write a module with its `Platform` and register it here."""

from functools import lru_cache
from typing import Literal

from draftwise.core.hardware.vendors.amd import AMD
from draftwise.core.hardware.vendors.base import Platform
from draftwise.core.hardware.vendors.nvidia import NVIDIA

Vendor = Literal["nvidia", "amd"]
PLATFORMS: dict[Vendor, Platform] = {"nvidia": NVIDIA, "amd": AMD}

ARCHITECTURE_PATTERN = "^({})$".format(
    "|".join(
        platform.architecture_prefix + platform.architecture_suffix_pattern
        for platform in PLATFORMS.values()
    )
)


@lru_cache(maxsize=256)
def find_platform(vendor: Vendor | None, architecture: str | None) -> Platform:
    """Return the platform of `architecture`, else that of `vendor`, else NVIDIA's."""
    for platform in PLATFORMS.values():
        if architecture and architecture.startswith(platform.architecture_prefix):
            return platform
    return PLATFORMS[vendor] if vendor else NVIDIA
