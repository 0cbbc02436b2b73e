"""The vendor-specific data that the performance model and the engine profiles read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from draftwise.core.dtypes import KernelDtype


@dataclass(frozen=True, kw_only=True)
class Platform:
    """One GPU vendor's hardware and software stack."""

    title: str
    """The vendor's name in messages."""
    architecture_prefix: str
    """The start of each architecture name, such as `sm` in `sm90`."""
    architecture_suffix_pattern: str
    """A regular expression for the rest of an architecture name."""
    capabilities_by_generation: Mapping[str, range]
    """The compute capabilities of each named generation."""
    family_titles: Mapping[int | None, str]
    """Display names by `Gpu.capability_family`. The key None holds the default."""
    fp4_compute_dtypes: Mapping[KernelDtype, Literal["fp8", "fp4"]]
    """For each supported 4-bit float format, the `Tflops` field at which its GEMMs run."""
    is_cuda: bool
    """Whether it has compute capabilities and runs CUDA-only code: FlashMLA and TensorRT-LLM."""
    driver_reserves_memory: bool
    """Whether the driver's reserve is subtracted from the memory that an engine sees."""
    has_aiter: bool
    """Whether SGLang uses the AITER attention kernels, which need an extra workspace."""
    has_prefill_graphs: bool
    """Whether SGLang can capture prefill in piecewise graphs."""
    vllm_attention_backend: Literal["ROCM_ATTN"] | None
    """vLLM's default attention backend. None where the compute capability selects it."""
    vllm_memory_margin_gib: int
    """The minimum memory that vLLM leaves free when it sizes the KV cache after warm-up."""

    @property
    def supports_nvfp4(self) -> bool:
        return "nvfp4" in self.fp4_compute_dtypes
