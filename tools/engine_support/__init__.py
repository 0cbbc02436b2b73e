"""Extracting what an engine release supports from its unpacked wheel, which is parsed but never
imported.
"""

from collections.abc import Callable
from pathlib import Path

from draftwise.core.engines.support.registry import Names
from draftwise.core.values import Engine
from tools.engine_support import sglang, vllm

READERS: dict[Engine, Callable[[Path], Names]] = {
    "vllm": vllm.read_release,
    "sglang": sglang.read_release,
}
SOURCES = {"vllm": vllm.SOURCES, "sglang": sglang.SOURCES}
