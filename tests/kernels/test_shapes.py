from collections.abc import Callable
from typing import Any

import pytest
from pydantic import TypeAdapter, ValidationError

from draftwise.core.kernels.any_kernel import Kernel, estimate_latencies_s
from draftwise.core.kernels.timer import KernelTimer

KERNELS = TypeAdapter(list[Kernel])
GEMM = {"kernel": "gemm", "dtype": "bf16", "m": 64, "n": 4096, "k": 2048}
HEADS = {"dtype": "fp8", "batch": 32, "context_tokens": 8192, "query_tokens": 4, "query_heads": 32}
ATTENTION = {"kernel": "attention", "kv_heads": 4, "head_dim": 128, **HEADS}
MOE = {"kernel": "moe", "dtype": "fp8", "tokens": 64, "hidden_size": 4096, "intermediate_size": 192}
MOE |= {"experts": 128, "experts_per_token": 8, "expert_parallel": 1}
STATE = {"heads": 32, "key_head_dim": 128, "value_head_dim": 64}


def test_mixed_kernel_latencies_keep_order(timer_for: Callable[..., KernelTimer]) -> None:
    timer = timer_for("h200-sxm")
    cases: list[tuple[dict[str, Any], Any]] = [
        (GEMM, timer.estimate_gemm_s("bf16", 64, 4096, 2048)),
        (ATTENTION, timer.estimate_attention_s("fp8", 32, 8192, 4, 32, 4, 128)),
        (GEMM | {"dtype": "fp8"}, timer.estimate_gemm_s("fp8", 64, 4096, 2048)),
        (MOE, timer.estimate_moe_s("fp8", 64, 4096, 192, 128, 8, 1)),
        (
            MOE | {"expert_parallel": 4, "gated": False},
            timer.estimate_moe_s("fp8", 64, 4096, 192, 128, 8, 4, gated=False),
        ),
        (GEMM | {"m": 999}, timer.estimate_gemm_s("bf16", 999, 4096, 2048)),
        (
            ATTENTION | {"kernel": "prefill_attention"},
            timer.estimate_prefill_attention_s("fp8", 32, 4, 8192, 32, 4, 128),
        ),
        (
            {"kernel": "latent_attention", **HEADS},
            timer.estimate_latent_attention_s("fp8", 32, 8192, 4, 32),
        ),
        (
            {"kernel": "recurrent_state", "batch": 8, **STATE},
            timer.estimate_recurrent_s(8, 1, 32, 128, 64),
        ),
        (
            {"kernel": "recurrent_prefill", "tokens": 900, **STATE},
            timer.estimate_recurrent_prefill_s(900, 32, 128, 64),
        ),
        (
            {"kernel": "all_reduce", "gpus": 8, "bytes": 524288},
            timer.estimate_all_reduce_s(8, 524288),
        ),
        ({"kernel": "all_reduce", "gpus": 1, "bytes": 524288}, 0),
    ]
    kernels = KERNELS.validate_python([kernel for kernel, _ in cases])
    assert estimate_latencies_s(timer, kernels).tolist() == pytest.approx(
        [float(time_s) for _, time_s in cases]
    )


@pytest.mark.parametrize(
    ("kernel", "error_type", "field"),
    [
        (GEMM | {"m": True}, "value_error", "m"),
        (GEMM | {"m": 0}, "greater_than_equal", "m"),
        (GEMM | {"rows": 1}, "extra_forbidden", "rows"),
        (ATTENTION | {"context_tokens": float("nan")}, "finite_number", "context_tokens"),
        (ATTENTION | {"kv_heads": 64}, "value_error", "kv_heads"),
        (MOE | {"experts_per_token": 129}, "value_error", "experts_per_token"),
        (MOE | {"expert_parallel": 256}, "value_error", "expert_parallel"),
        ({"kernel": "latent_attention", "latent_dim": 256, **HEADS}, "value_error", "latent_dim"),
    ],
)
def test_invalid_kernel_shape_is_rejected(
    kernel: dict[str, Any], error_type: str, field: str
) -> None:
    with pytest.raises(ValidationError) as raised:
        KERNELS.validate_python([kernel])
    (error,) = raised.value.errors()
    assert error["type"] == error_type
    # An error between two fields has no field location, so its message must name the field.
    assert field in error["loc"] or (len(error["loc"]) == 2 and field in error["msg"])
