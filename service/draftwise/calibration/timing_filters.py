"""Filters for timings that do not represent an engine's kernels in a CUDA graph with a cold L2
cache.
"""

from collections.abc import Callable

import numpy as np

from draftwise.calibration.sample_table import RowMask, SampleTable
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.calibration import ExcludedSamples
from draftwise.core.kernels.routing import estimate_active_experts
from draftwise.core.values import Array

# Inside a graph, a call with no work takes 2 to 20 µs; a layer of several kernels takes more.
MAX_EMPTY_CALL_S = {"moe": 100e-6, "recurrent_prefill": 80e-6, "all_reduce": 60e-6}
DEFAULT_MAX_EMPTY_CALL_S = 35e-6
EMPTY_KERNEL_S = 2e-6
LARGE_KERNEL_S = 50e-6
MIN_ROOFLINE_FRACTION = {"attention": 0.15, "latent_attention": 0.15, "moe": 0.3}
MAX_MEMORY_BOUND_TOKENS = 128
MAX_GROUP_SLOWDOWN = 2.0


def compute_roofline_s(samples: SampleTable, rates: PeakRates) -> Array:
    """Compute the roofline latency of each sample, with weights and caches read from memory."""
    if samples.kernel == "all_reduce":
        return samples["message_bytes"] / rates.link_bytes_per_s
    moved_bytes, flops = compute_min_bytes_and_flops(samples, rates.value_bytes)
    return np.maximum(moved_bytes / rates.memory_bytes_per_s, flops / rates.flops_per_s)


def compute_min_bytes_and_flops(samples: SampleTable, value_bytes: float) -> tuple[Array, Array]:
    """Compute the minimum bytes read and FLOPs of each sample's kernel."""
    if samples.kernel == "all_reduce":
        return samples["message_bytes"], samples["message_bytes"]
    if samples.kernel == "gemm":
        return samples["n"] * samples["k"] * value_bytes, 2 * samples["m"] * samples["n"] * samples[
            "k"
        ]
    if samples.kernel == "moe":
        weights = (
            (2 + samples.columns.get("gated", 1))
            * samples["hidden_size"]
            * samples["intermediate_size"]
            / samples["expert_parallel"]
        )
        active = samples.columns.get("active_experts")
        if active is None:
            active = estimate_active_experts(
                samples["tokens"], samples["experts"], samples["experts_per_token"]
            )
        return active * weights * value_bytes, 2 * weights * samples["tokens"] * samples[
            "experts_per_token"
        ]
    if samples.kernel == "recurrent_state":
        values = (
            samples["batch"]
            * samples["heads"]
            * samples["key_head_dim"]
            * samples["value_head_dim"]
        )
        return 2 * values * samples["state_bytes"], values
    if samples.kernel == "recurrent_prefill":
        values = samples["tokens"] * samples["heads"] * samples["value_head_dim"]
        return 4 * values, 4 * values * samples["key_head_dim"]
    cached = samples["batch"] * samples["context_tokens"]
    pairs = cached * samples["query_tokens"] * samples["query_heads"]
    if samples.kernel == "latent_attention":
        return cached * samples["latent_dim"] * value_bytes, 2 * pairs * (
            samples["latent_dim"] + samples["value_dim"]
        )
    return 2 * cached * samples["kv_heads"] * samples[
        "head_dim"
    ] * value_bytes, 4 * pairs * samples["head_dim"]


def _find_below_roofline(samples: SampleTable, floor_s: Array) -> RowMask:
    return ~(np.isfinite(samples.latency_s) & (samples.latency_s >= floor_s))


def _find_host_launched(samples: SampleTable, floor_s: Array) -> RowMask:
    """Flag the whole table if its near-empty kernels take as long as a launch from the host."""
    empty_call_s = samples.latency_s[floor_s < EMPTY_KERNEL_S]
    max_s = MAX_EMPTY_CALL_S.get(samples.kernel, DEFAULT_MAX_EMPTY_CALL_S)
    return np.full(len(samples), len(empty_call_s) > 0 and np.quantile(empty_call_s, 0.25) > max_s)


def _find_untuned(samples: SampleTable, floor_s: Array) -> RowMask:
    """Flag the whole table if its large memory-bound kernels are far below peak bandwidth."""
    memory_bound = (floor_s > LARGE_KERNEL_S) & (
        samples.columns.get("tokens", 1) <= MAX_MEMORY_BOUND_TOKENS
    )
    roofline_fraction = (floor_s / samples.latency_s)[memory_bound]
    min_fraction = MIN_ROOFLINE_FRACTION.get(samples.kernel, 0)
    return np.full(
        len(samples), len(roofline_fraction) > 0 and np.median(roofline_fraction) < min_fraction
    )


def _find_slow_group_sizes(samples: SampleTable, floor_s: Array) -> RowMask:
    """Flag GQA group sizes above 8 that are over `MAX_GROUP_SLOWDOWN` times as slow as small ones.

    With one query token a larger group reads no more KV, so it should cost little more.
    """
    is_slow = np.zeros(len(samples), dtype=bool)
    if samples.kernel != "attention":
        return is_slow
    group_size = np.where(
        samples["query_tokens"] == 1, samples["query_heads"] / samples["kv_heads"], 0
    )
    cache = samples.compute_group_ids(("batch", "context_tokens", "kv_heads", "head_dim"))
    small = (group_size >= 2) & (group_size <= 8)
    counts = np.bincount(cache, small)[cache]
    small_group_s = np.bincount(cache, samples.latency_s * small)[cache] / np.maximum(counts, 1)
    comparable = (counts > 0) & (samples["context_tokens"] >= 1024)
    for size in np.unique(group_size[(group_size > 8) & comparable]):
        rows = comparable & (group_size == size)
        if np.median(samples.latency_s[rows] / small_group_s[rows]) > MAX_GROUP_SLOWDOWN:
            is_slow |= group_size == size
    return is_slow


Filters = dict[str, Callable[[SampleTable, Array], RowMask]]

_HOST_LAUNCHED = (
    "calls with no work take as long as launches from the host, so not timed in a graph"
)
_SLOW_GROUP_SIZE = "a group size that takes over twice as long as small groups on the same KV"
_UNTUNED = "large calls reach little of the bandwidth, so timed on a fallback or untuned kernel"

ROOFLINE_FILTER: Filters = {
    "faster than the datasheet allows, as when served from the L2 cache": _find_below_roofline
}
TABLE_FILTERS: Filters = {
    _HOST_LAUNCHED: _find_host_launched,
    _UNTUNED: _find_untuned,
}
GROUP_SIZE_FILTER: Filters = {_SLOW_GROUP_SIZE: _find_slow_group_sizes}


def drop_bad_timings(
    samples: SampleTable, rates: PeakRates
) -> tuple[SampleTable, list[ExcludedSamples]]:
    """Apply every filter. Return the remaining samples and a record of the excluded ones."""
    excluded = []
    for reason, rule in (ROOFLINE_FILTER | TABLE_FILTERS | GROUP_SIZE_FILTER).items():
        flagged = rule(samples, compute_roofline_s(samples, rates))
        if flagged.any():
            excluded.append(samples.select(flagged).build_exclusion(reason))
            samples = samples.select(~flagged)
    return samples, excluded
