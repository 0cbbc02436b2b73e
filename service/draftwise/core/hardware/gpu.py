"""The GPU datasheet model."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.hardware.vendors import ARCHITECTURE_PATTERN, PLATFORMS, Vendor, find_platform
from draftwise.core.hardware.vendors.base import Platform
from draftwise.core.values import Count, Name, NotBoolean, Value

Generation = Literal["ampere", "ada", "hopper", "blackwell", "other"]
Teraflops = Annotated[float, Field(ge=1, le=1e6), NotBoolean]

InstructionSet = Annotated[str, Field(pattern=ARCHITECTURE_PATTERN)]
Link = Literal["nvlink", "pcie", "mesh", "network"]

PCIE_4_GB_PER_S = 32.0

# Thresholds that infer a missing `interconnect` or `architecture`. PCIe 5.0 x16 carries 64 GB/s per
# direction, and the slowest NVLink in the catalog 300 GB/s.
_MIN_NVLINK_GB_PER_S = 100.0
_MIN_SM100_GIB = 160.0
IDENTITY_FIELDS = frozenset({"vendor", "architecture", "interconnect"})


class Tflops(Value):
    """Dense tensor-core peaks, without sparsity."""

    bf16: Teraflops
    """TFLOPS in bf16 or fp16."""
    fp8: Teraflops | None = None
    """TFLOPS in fp8, if the GPU has it."""
    fp4: Teraflops | None = None
    """TFLOPS in fp4, if the GPU has it."""


class Gpu(Value):
    """A GPU's datasheet figures."""

    name: Name
    """What to call it."""
    generation: Generation
    """Decides whose kernel efficiencies a GPU without a calibration borrows."""
    memory_gib: Annotated[float, Field(ge=1, le=1e5), NotBoolean]
    """Memory as `nvidia-smi` reports it."""
    memory_bandwidth_gb_per_s: Annotated[float, Field(ge=10, le=1e6), NotBoolean]
    """Peak memory bandwidth."""
    tflops: Tflops
    """Dense peak arithmetic by number format."""
    interconnect_gb_per_s: Annotated[float, Field(ge=1, le=1e5), NotBoolean] = PCIE_4_GB_PER_S
    """Per GPU, one way, inside a node. The default is PCIe 4.0 x16."""
    gpus_per_node: Count = 8
    """How many GPUs share that interconnect."""
    vendor: Vendor | None = None
    """Who makes it. Default: AMD for a `gfx` architecture, else NVIDIA."""
    architecture: InstructionSet | None = None
    """CUDA's compute capability, such as `sm90`, or ROCm's target, such as `gfx942`.

    It decides which kernels an engine runs. Default: the first of its generation, and `sm120` for
    a Blackwell with less than 160 GiB.
    """
    interconnect: Link | None = None
    """What joins its GPUs. In a `mesh`, each pair has its own share of `interconnect_gb_per_s`.

    Default: `nvlink` from 100 GB/s up, else `pcie`.
    """

    @model_validator(mode="after")
    def _check_identity(self) -> Self:
        platform = self.platform
        if self.vendor and PLATFORMS[self.vendor] is not platform:
            raise InvalidValueError(
                f"{self.architecture} is not an architecture of {self.vendor}, whose names start"
                f" with {PLATFORMS[self.vendor].architecture_prefix}."
            )
        if self.generation == "other":
            return self
        if self.generation not in platform.capabilities_by_generation:
            raise InvalidValueError(
                f"{self.generation} is not a generation of {platform.title}. Set generation to"
                " 'other'."
            )
        if self.compute_capability not in platform.capabilities_by_generation[self.generation]:
            raise InvalidValueError(
                f"{self.architecture} is not of the generation {self.generation}. Correct"
                " architecture or generation."
            )
        return self

    @property
    def platform(self) -> Platform:
        return find_platform(self.vendor, self.architecture)

    @property
    def compute_capability(self) -> int | None:
        """CUDA's compute capability, such as 90 for 9.0. None if unknown, or without CUDA."""
        platform = self.platform
        if not platform.is_cuda:
            return None
        if self.architecture:
            return int(self.architecture.removeprefix(platform.architecture_prefix))
        if self.generation == "blackwell" and self.memory_gib < _MIN_SM100_GIB:
            return 120
        capabilities = platform.capabilities_by_generation.get(self.generation)
        return capabilities.start if capabilities else None

    @property
    def capability_family(self) -> int | None:
        """The compute capability's major version times 10: 100 for both 10.0 and 10.3."""
        capability = self.compute_capability
        return capability and capability // 10 * 10

    @property
    def family_title(self) -> str:
        titles = self.platform.family_titles
        return titles.get(self.capability_family, titles[None])

    @property
    def link(self) -> Link:
        is_fast = self.interconnect_gb_per_s >= _MIN_NVLINK_GB_PER_S
        return self.interconnect or ("nvlink" if is_fast else "pcie")

    @property
    def memory_bytes(self) -> float:
        return self.memory_gib * 2**30

    @property
    def memory_bytes_per_s(self) -> float:
        return self.memory_bandwidth_gb_per_s * 1e9


class GpuEntry(Gpu):
    """A GPU in the catalog."""

    aliases: tuple[Name, ...] = ()
    """Other spellings that find it."""
    sources: tuple[str, ...] = ()
    """Where the figures come from, and which are estimates."""


def get_gpu_specs(gpu: Gpu) -> Gpu:
    """Return `gpu` without `vendor`, `architecture`, `interconnect` or catalog metadata.

    A calibration is fitted against these fields, and its id and samples digest cover them.
    """
    return Gpu(**{name: getattr(gpu, name) for name in Gpu.model_fields.keys() - IDENTITY_FIELDS})


def get_datasheet(gpu: Gpu) -> Gpu:
    """Return the `Gpu` fields of `gpu`, without the aliases and sources of a catalog entry."""
    return Gpu(**{name: getattr(gpu, name) for name in Gpu.model_fields})


def get_gpu_key(name: str) -> str:
    """Return the lookup key of a GPU `name`: lowercase, alphanumeric, without "nvidia"."""
    return re.sub(r"[\W_]", "", name.lower()).removeprefix("nvidia")
