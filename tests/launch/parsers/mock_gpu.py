"""Stub an engine's compiled modules so that it imports with CPU PyTorch, and mock a GPU."""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import torch
import torch._dynamo
import torch._inductor.compile_fx
import transformers.processing_utils  # noqa: F401 - it must see which packages are really there

COMPILED = [
    "sgl_kernel",
    "sgl_fa3",
    "sgl_flash_mla",
    "flashinfer",
    "deep_gemm",
    "tilelang",
    "cutlass",
    "cuda",
    "tvm_ffi",
    "xgrammar",
    "numba",
    "torchvision",
    "torchaudio",
    "torchcodec",
    "cv2",
    "timm",
    "outlines",
    "quack",
    "torch_memory_saver",
]

COMPILED_IN_VLLM = ("vllm._C", "vllm._moe_C", "vllm._flashmla", "vllm.vllm_flash_attn")


class _StubType(type):
    """A class that can be subclassed, called, indexed and used as a decorator."""

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _create_stub_class(name)

    def __call__(cls, *args, **kwargs):
        if cls.__bases__ != (object,):
            return super().__call__(*args, **kwargs)
        return args[0] if len(args) == 1 and not kwargs and callable(args[0]) else cls

    def __get_pydantic_core_schema__(cls, *_):
        return {"type": "any"}

    def __getitem__(cls, key):
        return cls

    __floordiv__ = __rfloordiv__ = __mul__ = __rmul__ = __add__ = __radd__ = __getitem__


def _create_stub_class(name):
    return _StubType(name, (), {})


class _Stub(ModuleType):
    __version__ = "99.0.0"

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _create_stub_class(name)


class _Stubs(MetaPathFinder, Loader):
    def find_spec(self, name, path, target=None):
        if name.split(".")[0] in COMPILED or name.startswith(COMPILED_IN_VLLM):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return _Stub(spec.name)

    def exec_module(self, module):
        pass


def _block_network(event, _):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        raise OSError("The check makes no connections.")


def install(gpu):
    """Install the stubs and a mock of `gpu`: a name, a capability, memory in bytes and a count."""
    sys.addaudithook(_block_network)
    sys.meta_path.insert(0, _Stubs())
    major, minor = gpu["capability"]
    device = SimpleNamespace(
        name=gpu["name"],
        major=major,
        minor=minor,
        total_memory=gpu["memory_bytes"],
        multi_processor_count=132,
        is_integrated=False,
        shared_memory_per_block_optin=232448,
    )
    torch.ops._C = torch.ops._moe_C = _Stub("operators")
    torch.library.register_fake = lambda *_, **__: lambda function: function
    torch.version.cuda = "13.0"
    for name, value in {
        "is_available": True,
        "is_bf16_supported": True,
        "_is_compiled": True,
        "_device_count_nvml": gpu["count"],
        "device_count": gpu["count"],
        "current_device": 0,
        "get_device_name": device.name,
        "get_device_capability": (major, minor),
        "get_device_properties": device,
        "mem_get_info": (device.total_memory, device.total_memory),
    }.items():
        setattr(torch.cuda, name, lambda *_, value=value, **__: value)
