"""Each engine's flags. A new engine is a file here and a line in `DIALECTS`."""

from draftwise.core.values import Engine
from draftwise.formats.commands.dialects.base import Dialect
from draftwise.formats.commands.dialects.sglang import SglangDialect
from draftwise.formats.commands.dialects.trtllm import TrtllmDialect
from draftwise.formats.commands.dialects.vllm import VllmDialect

DIALECTS: dict[Engine, Dialect] = {
    "vllm": VllmDialect(),
    "sglang": SglangDialect(),
    "trtllm": TrtllmDialect(),
}
