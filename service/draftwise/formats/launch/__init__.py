"""The launch command writers. To add one, write a module here and register it in `WRITERS`."""

from draftwise.core.values import Engine
from draftwise.formats.launch.base import Writer
from draftwise.formats.launch.sglang import SglangWriter
from draftwise.formats.launch.trtllm import TrtllmWriter
from draftwise.formats.launch.vllm import VllmWriter

WRITERS: dict[Engine, Writer] = {
    "vllm": VllmWriter(),
    "sglang": SglangWriter(),
    "trtllm": TrtllmWriter(),
}
