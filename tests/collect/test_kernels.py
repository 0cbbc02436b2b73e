"""The timed calls, against reference implementations and PyTorch's CUDA layout checks."""

import numpy as np
import pytest

from tests.requirements import require_module

torch = require_module("torch")

from torch.nn.attention import sdpa_kernel  # noqa: E402

from draftwise.collect.device import Device  # noqa: E402
from draftwise.collect.kernels.moe import sample_median_routing  # noqa: E402
from draftwise.collect.layer_shapes import DEFAULT_LAYER_SHAPES  # noqa: E402
from draftwise.collect.plan import build_plan  # noqa: E402
from draftwise.collect.shapes import AttentionShape, GemmShape, MoeShape, PrefillAttentionShape  # noqa: E402
from draftwise.collect.timing import build_calls  # noqa: E402


def compute_relative_error(result, reference):
    """Return the relative L2 error of `result` against `reference`."""
    return float((result.double() - reference).norm() / reference.norm())


def compute_reference_attention(queries, keys, values, causal=False):
    """Compute float64 attention on (batch, head, token, dim) tensors, repeating KV heads."""
    group_size = queries.shape[1] // keys.shape[1]
    keys, values = (
        tensor.double().repeat_interleave(group_size, dim=1) for tensor in (keys, values)
    )
    scores = queries.double() @ keys.mT / queries.shape[-1] ** 0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    return scores.softmax(-1) @ values


@pytest.mark.parametrize(
    ("query_heads", "kv_heads", "tokens"), [(2, 2, 1), (8, 2, 4), (14, 2, 19), (32, 1, 16)]
)
def test_packed_verification_matches_per_head_attention(device, query_heads, kv_heads, tokens):
    call = build_calls(AttentionShape(3, 200, tokens, query_heads, kv_heads, 64), device)[0]
    queries, keys, values = call.args
    assert keys.shape == values.shape == (3, kv_heads, 200, 64)
    assert queries.shape[1] == kv_heads, "A KV head must be read by one block of rows."
    per_head_shape = (3, query_heads, tokens, 64)
    for backend in device.attention_backends:
        with sdpa_kernel(backend):
            assert (
                compute_relative_error(
                    call().reshape(per_head_shape),
                    compute_reference_attention(queries.reshape(per_head_shape), keys, values),
                )
                < 0.01
            )


def test_prefill_is_causal(device):
    call = build_calls(PrefillAttentionShape(2, 40, 8, 2, 64), device)[0]
    for backend in device.attention_backends:
        with sdpa_kernel(backend):
            assert (
                compute_relative_error(call(), compute_reference_attention(*call.args, causal=True))
                < 0.01
            )


@pytest.mark.parametrize(
    ("dtype", "weight_bytes", "tolerance"), [("bf16", 2, 0.01), ("fp8", 1, 0.05)]
)
def test_gemm_matches_reference(device, dtype, weight_bytes, tolerance):
    if dtype not in device.gemm_dtypes:
        pytest.skip("this GPU has no fp8")
    call = build_calls(GemmShape(17, 96, 256, dtype), device)[0]
    inputs, weight = call.args[:2]
    assert (len(inputs), weight.nbytes) == (17, 96 * 256 * weight_bytes)
    assert compute_relative_error(call(), inputs.double() @ weight.double().T) < tolerance


def test_moe_matches_per_token_reference(device):
    if not device.has_grouped_gemm:
        pytest.skip("PyTorch has no grouped GEMM here")
    kernel = MoeShape(
        tokens=5, hidden_size=64, intermediate_size=32, experts=16, experts_per_token=3
    )
    call = build_calls(kernel, device)[0]
    hidden_states, router_weights, up, down = (tensor.double() for tensor in call.args[:4])
    expected = torch.zeros_like(hidden_states)
    for (token, slot), expert in np.ndenumerate(sample_median_routing(kernel)):
        gate, value = (up[expert] @ hidden_states[token]).chunk(2)
        expected[token] += router_weights[token, 0, slot] * (
            down[expert] @ (gate * gate.sigmoid() * value)
        )
    assert compute_relative_error(call(), expected) < 0.02


@pytest.mark.parametrize("tokens", [1, 8, 32, 256])
@pytest.mark.parametrize(("experts", "per_token"), [(128, 8), (512, 10), (64, 6)])
def test_active_expert_count_matches_routing_model(tokens, experts, per_token):
    # Imported here so that the `cuda` tests run without the service's dependencies.
    from draftwise.core.kernels.routing import estimate_active_experts

    expert_ids = sample_median_routing(MoeShape(tokens, 64, 64, experts, per_token))
    assert all(len(set(row)) == per_token for row in expert_ids)
    assert np.unique(expert_ids).size == pytest.approx(
        estimate_active_experts(tokens, experts, per_token), rel=0.08
    )


@pytest.mark.parametrize(
    "kernel",
    [GemmShape(1, 32, 64), GemmShape(1, 32, 64, "fp8"), AttentionShape(1, 32, 2, 4, 2, 16)],
    ids=str,
)
def test_input_copies_exceed_cache_size(kernel):
    device = Device()
    device.rotated_bytes = 100_000
    input_tensors = [
        tensor for call in build_calls(kernel, device) for tensor in call.args[1:] if tensor.dim()
    ]
    assert sum({tensor.data_ptr(): tensor.nbytes for tensor in input_tensors}.values()) >= 100_000
    assert all(tensor.float().std() > 0.5 for tensor in input_tensors)


def test_small_moe_batch_rotates_experts():
    device = Device()
    device.rotated_bytes = 8 * 3 * 16 * 16 * 2
    calls = build_calls(MoeShape(1, 16, 16, experts=8, experts_per_token=2), device)
    rows_per_expert = sum(np.diff(call.args[-1].ends.numpy(), prepend=0) for call in calls)
    assert rows_per_expert.tolist() == [1] * 8


class MetaDevice(Device):
    """A device of meta tensors, on which PyTorch applies CUDA's layout and alignment checks."""

    def __init__(self):
        self.torch_device = torch.device("meta")

    def allocate_random(self, *shape, std=1.0):
        return torch.empty(shape, dtype=torch.bfloat16, device=self.torch_device)


def test_full_size_shapes_pass_cuda_layout_checks():
    with pytest.raises(RuntimeError, match="divisible by 16"):
        build_calls(GemmShape(1, 1000, 1000, "fp8"), MetaDevice())[0]()
    for kernel in build_plan(DEFAULT_LAYER_SHAPES, ("fp8",), sm_count=132, gpu_count=1):
        if isinstance(kernel, GemmShape):
            assert build_calls(kernel, MetaDevice())[0]().shape == (kernel.m, kernel.n)
        elif isinstance(kernel, MoeShape):
            assert build_calls(kernel, MetaDevice())[0]().shape == (
                kernel.tokens,
                kernel.hidden_size,
            )
