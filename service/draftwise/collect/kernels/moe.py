"""One layer's routed experts: gather, two grouped GEMMs around SwiGLU, and the weighted sum."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import silu

from draftwise.collect.device import Call, Device
from draftwise.collect.errors import UnsupportedKernelError
from draftwise.collect.shapes import MoeShape

POPULARITY_SHAPE = 2.0  # Of the gamma distribution that the service assumes for served batches.
ROUTING_DRAWS = 15
LARGE_BATCH_TOKENS = 1024

ExpertIds = NDArray[np.intp]
"""The expert ids of each token, with shape (tokens, experts_per_token)."""


class Routing(NamedTuple):
    tokens: torch.Tensor
    """The token index of each row, with rows sorted by expert.

    It has one padding row, because the last offset must be less than the row count.
    """
    ends: torch.Tensor
    """The end offset of each expert's rows."""
    rows: torch.Tensor
    """The row index of each (token, expert) pair."""


def build_moe_calls(kernel: MoeShape, device: Device) -> list[Call]:
    """Build MoE calls that rotate through the experts.

    A small batch activates too few experts to evict the L2 cache by itself.
    """
    if not device.has_grouped_gemm:
        raise UnsupportedKernelError("PyTorch has no grouped GEMM kernel for this GPU")
    hidden, width, experts = kernel.hidden_size, kernel.intermediate_size, kernel.experts
    expert_bytes = 3 * hidden * width * torch.bfloat16.itemsize
    layer_count = device.count_input_copies(experts * expert_bytes)
    up_weights = device.allocate_random(layer_count, experts, 2 * width, hidden, std=hidden**-0.5)
    down_weights = device.allocate_random(layer_count, experts, hidden, width, std=width**-0.5)
    hidden_states, router_weights = (
        device.allocate_random(kernel.tokens, hidden),
        device.allocate_random(kernel.tokens, 1, kernel.experts_per_token),
    )
    expert_ids, active_count = sample_median_routing(kernel), count_active_experts(kernel)
    calls: list[Call] = []
    for call_index in range(device.count_input_copies(active_count * expert_bytes)):
        layer_pass, layer = divmod(call_index, layer_count)
        routing = _sort_by_expert(
            (expert_ids + layer_pass * active_count) % experts, experts, device.torch_device
        )
        calls.append(
            partial(
                _run_routed_experts,
                hidden_states,
                router_weights,
                up_weights[layer],
                down_weights[layer],
                routing,
            )
        )
    return calls


def _run_routed_experts(
    hidden_states: torch.Tensor,
    router_weights: torch.Tensor,
    up: torch.Tensor,
    down: torch.Tensor,
    routing: Routing,
) -> torch.Tensor:
    """Run the experts selected by `routing`, and sum their outputs by `router_weights`."""
    gate_up = torch._grouped_mm(
        hidden_states.index_select(0, routing.tokens), up.mT, offs=routing.ends
    )
    gate, value = gate_up.chunk(2, dim=-1)
    outputs = torch._grouped_mm(silu(gate) * value, down.mT, offs=routing.ends)
    token_outputs = outputs.index_select(0, routing.rows).view(
        len(hidden_states), -1, hidden_states.shape[1]
    )
    return torch.bmm(router_weights, token_outputs).squeeze(1)


def count_active_experts(kernel: MoeShape) -> int:
    """Count the experts that receive at least one token of `kernel`."""
    return np.unique(sample_median_routing(kernel)).size


def sample_median_routing(kernel: MoeShape) -> ExpertIds:
    """Sample skewed routings, and return the one with the median number of active experts.

    The active experts are renumbered from 0.
    """
    generator = np.random.default_rng(0)
    count = ROUTING_DRAWS if kernel.tokens < LARGE_BATCH_TOKENS else 1
    draws = sorted(
        (_sample_routing(kernel, generator) for _ in range(count)),
        key=lambda draw: np.unique(draw).size,
    )
    median = draws[count // 2]
    return np.searchsorted(np.unique(median), median)


def _sample_routing(kernel: MoeShape, generator: np.random.Generator) -> ExpertIds:
    """Sample each token's experts without replacement, with gamma-distributed popularity."""
    popularity = generator.gamma(POPULARITY_SHAPE, size=kernel.experts)
    arrivals = generator.exponential(size=(kernel.tokens, kernel.experts)) / popularity
    return np.argpartition(arrivals, kernel.experts_per_token - 1)[:, : kernel.experts_per_token]


def _sort_by_expert(expert_ids: ExpertIds, experts: int, device: torch.device) -> Routing:
    """Sort the (token, expert) pairs of `expert_ids` by expert, for a grouped GEMM."""
    order = np.argsort(expert_ids, axis=None)
    return Routing(
        tokens=torch.tensor(np.append(order // expert_ids.shape[1], 0), device=device),
        ends=torch.tensor(
            np.bincount(expert_ids.ravel(), minlength=experts).cumsum(),
            dtype=torch.int32,
            device=device,
        ),
        rows=torch.tensor(np.argsort(order), device=device),
    )
