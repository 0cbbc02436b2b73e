"""Expert parallelism with data-parallel attention.

An all-to-all dispatches each token to the ranks of its experts, and combines their results.
"""

from math import ceil

import numpy as np

from draftwise.core.kernels.all_to_all import (
    PORT_BYTES_PER_S,
    compute_round_trip_bytes,
    count_copies_per_expert,
    count_copies_per_peer,
)
from draftwise.core.kernels.expert_parallel_fits import ALL_TO_ALL, DISPATCHED_EXPERTS
from draftwise.core.kernels.moe import MoeFit
from draftwise.core.model.layers import Moe
from draftwise.core.model.layers.base import Placement
from draftwise.core.values import Numbers


def uses_all_to_all(placement: Placement) -> bool:
    """Return whether tokens are exchanged by all-to-all instead of all-gather.

    All-gather is needed if experts are tensor-sharded, or the GPUs have no fast link.
    """
    parallelism, gpu = placement.parallelism, placement.timer.gpu
    return (
        parallelism.attention_data_parallel > 1
        and parallelism.moe_tp_size == 1
        and gpu.link in ("nvlink", "mesh")
    )


def uses_wide_all_to_all(placement: Placement) -> bool:
    """Return whether this is a wide expert-parallel deployment that uses all-to-all."""
    return placement.parallelism.is_wide_ep and uses_all_to_all(placement)


def count_nodes(placement: Placement) -> int:
    return ceil(placement.parallelism.gpus / placement.timer.gpu.gpus_per_node)


def estimate_all_to_all_s(
    placement: Placement, moe: Moe, hidden_size: int, decode_tokens: Numbers, prompt_tokens: float
) -> Numbers:
    """Return one layer's dispatch and combine time, for one data-parallel group's tokens."""
    gpu, parallelism, nodes = placement.timer.gpu, placement.parallelism, count_nodes(placement)
    token_bytes = (
        (moe.latent_size or hidden_size)
        * compute_round_trip_bytes(moe.dtype)
        / parallelism.attention_tp_size
    )
    if nodes > 1:
        link_bytes_per_s, peers = PORT_BYTES_PER_S, nodes
        decode_kernel, prompt_kernel = "network", "bulk"
    else:
        link_bytes_per_s, peers = gpu.interconnect_gb_per_s * 1e9, parallelism.gpus
        decode_kernel, prompt_kernel = _select_decode_kernel(placement), "one_sided"

    def estimate_round_trip_s(kernel: str, tokens: Numbers) -> Numbers:
        count_copies = (
            count_copies_per_peer if kernel in ("one_sided", "bulk") else count_copies_per_expert
        )
        sent_bytes = tokens * token_bytes * count_copies(moe.experts_per_token, peers)
        busy_s = ALL_TO_ALL[kernel].estimate_time_s(link_bytes_per_s, peers, sent_bytes)
        return np.where(tokens > 0, busy_s, 0.0)

    return estimate_round_trip_s(decode_kernel, decode_tokens) + estimate_round_trip_s(
        prompt_kernel, prompt_tokens
    )


def find_dispatched_moe_fit(placement: Placement, moe: Moe) -> MoeFit | None:
    """Return the fit of the grouped GEMM for dispatched tokens, or None if none applies.

    Without `has_native_all_to_all`, an engine runs it only in a wide deployment. An engine without
    such timings uses the first other engine's. A user's MoE timings take precedence.
    """
    timer = placement.timer
    has_kernel = placement.parallelism.is_wide_ep or placement.has_native_all_to_all
    if not (has_kernel and uses_all_to_all(placement)):
        return None
    calibrated_fit = timer.calibration.moe.get(moe.dtype)
    if timer.calibration.samples_digest and calibrated_fit and not calibrated_fit.borrowed:
        return None
    dtype = "fp8_block" if moe.dtype == "fp8" else moe.dtype
    kind = f"sm{timer.gpu.capability_family} {dtype}"
    fallbacks = (fit for key, fit in DISPATCHED_EXPERTS.items() if key.endswith(f" {kind}"))
    return DISPATCHED_EXPERTS.get(f"{timer.calibration.engine} {kind}") or next(fallbacks, None)


def _select_decode_kernel(placement: Placement) -> str:
    """Return the `ALL_TO_ALL` key: the engine's native NVLink kernels, or else DeepEP."""
    if placement.has_native_all_to_all:
        return "one_sided"
    return "blackwell" if placement.timer.gpu.generation == "blackwell" else "hopper"
