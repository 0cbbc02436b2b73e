"""The body and answer of POST /timings."""

from typing import Annotated

from pydantic import Field

from draftwise.core.kernels.any_kernel import Kernel
from draftwise.core.values import Engine, Name, Value
from draftwise.schema.evidence import Evidence
from draftwise.schema.inputs import GpuInput

MAX_KERNELS = 50_000


class TimingsRequest(Value):
    """Kernels to time on a GPU."""

    gpu: GpuInput
    """A catalog name, or datasheet figures."""
    engine: Engine = "vllm"
    """Whose kernels."""
    kernels: Annotated[list[Kernel], Field(min_length=1, max_length=MAX_KERNELS)]
    """Shapes, each as one GPU's share."""
    calibration: Name | None = None
    """The id of a calibration to use in place of the active one."""


class Timings(Value):
    """Predicted kernel times."""

    latency_us: list[float]
    """One for each kernel, in order."""
    evidence: Evidence
    """What they rest on."""
