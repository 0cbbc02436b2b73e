"""The serving engines. To add one, write its profile here and register it in `ENGINES`."""

from draftwise.core.engines.profile import EngineProfile
from draftwise.core.engines.sglang import Sglang
from draftwise.core.engines.trtllm import Trtllm
from draftwise.core.engines.vllm import Vllm
from draftwise.core.values import Engine

ENGINES: dict[Engine, type[EngineProfile]] = {
    "vllm": Vllm,
    "sglang": Sglang,
    "trtllm": Trtllm,
}
