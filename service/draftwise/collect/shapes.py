"""The kernel shapes that can be timed. Field names match `POST /calibrations`."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class GemmShape:
    kind: ClassVar[str] = "gemm"
    m: int
    n: int
    k: int
    dtype: str = "bf16"


@dataclass(frozen=True)
class AttentionShape:
    kind: ClassVar[str] = "attention"
    batch: int
    context_tokens: int
    query_tokens: int
    query_heads: int
    kv_heads: int
    head_dim: int
    dtype: str = "bf16"


@dataclass(frozen=True)
class PrefillAttentionShape:
    kind: ClassVar[str] = "prefill_attention"
    batch: int
    query_tokens: int
    query_heads: int
    kv_heads: int
    head_dim: int
    dtype: str = "bf16"


@dataclass(frozen=True)
class MoeShape:
    kind: ClassVar[str] = "moe"
    tokens: int
    hidden_size: int
    intermediate_size: int
    experts: int
    experts_per_token: int
    dtype: str = "bf16"


@dataclass(frozen=True)
class AllReduceShape:
    kind: ClassVar[str] = "all_reduce"
    gpus: int
    bytes: int


SingleGpuKernel = GemmShape | AttentionShape | PrefillAttentionShape | MoeShape
Kernel = SingleGpuKernel | AllReduceShape
KERNEL_KINDS = (
    GemmShape.kind,
    AttentionShape.kind,
    PrefillAttentionShape.kind,
    MoeShape.kind,
    AllReduceShape.kind,
)


def build_sample(kernel: Kernel, latency_s: float) -> dict[str, Any]:
    """Convert `kernel` and its `latency_s` to a sample for `POST /calibrations`."""
    fields = asdict(kernel)
    if isinstance(kernel, PrefillAttentionShape):
        fields["context_tokens"] = (kernel.query_tokens + 1) / 2  # The mean over a causal prompt.
    return {"kernel": kernel.kind, **fields, "latency_us": round(latency_s * 1e6, 3)}
