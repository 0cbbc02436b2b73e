"""Samples: kernel shapes with their measured latency."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from draftwise.core.kernels.all_reduce import AllReduceKernel
from draftwise.core.kernels.decode_attention import AttentionKernel
from draftwise.core.kernels.gemm import GemmKernel
from draftwise.core.kernels.latent_attention import LatentAttentionKernel
from draftwise.core.kernels.moe import MoeKernel
from draftwise.core.kernels.prefill_attention import PrefillAttentionKernel
from draftwise.core.kernels.recurrent import RecurrentPrefillKernel, RecurrentStateKernel
from draftwise.core.values import NotBoolean, Value


class _Latency(Value):
    latency_us: Annotated[float, Field(gt=0, le=1e9), NotBoolean]
    """The time of one call on the GPU, in microseconds, without the host's time to launch it."""


class GemmSample(_Latency, GemmKernel):
    """A timed linear layer."""


class AttentionSample(_Latency, AttentionKernel):
    """Timed decode or verification attention."""


class LatentAttentionSample(_Latency, LatentAttentionKernel):
    """Timed latent attention."""


class PrefillAttentionSample(_Latency, PrefillAttentionKernel):
    """Timed attention over a prompt."""


class MoeSample(_Latency, MoeKernel):
    """One layer's routed experts, timed."""

    active_experts: Annotated[float, Field(ge=1, le=4096), NotBoolean] | None = None
    """The number of experts, over all GPUs, that received a token.

    Default: the expected count under moderately skewed routing.
    """

    @model_validator(mode="after")
    def _validate_active_experts(self) -> Self:
        if self.active_experts and self.active_experts > self.experts:
            raise ValueError(
                f"active_experts is {self.active_experts:g}; set it to at most experts,"
                f" {self.experts}"
            )
        return self


class RecurrentStateSample(_Latency, RecurrentStateKernel):
    """A linear-attention layer's decode or verification, timed."""


class RecurrentPrefillSample(_Latency, RecurrentPrefillKernel):
    """A linear-attention layer's prefill, timed."""


class AllReduceSample(_Latency, AllReduceKernel):
    """A timed sum over GPUs."""


AnySample = (
    GemmSample
    | AttentionSample
    | LatentAttentionSample
    | PrefillAttentionSample
    | MoeSample
    | RecurrentStateSample
    | RecurrentPrefillSample
    | AllReduceSample
)
Sample = Annotated[AnySample, Field(discriminator="kernel")]
