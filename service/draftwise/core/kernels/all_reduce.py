"""The latency model of all-reduce across the GPUs of a replica."""

import math
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.base import Fit
from draftwise.core.values import Array, Count, NotBoolean, Numbers, Value

# Engines select the algorithm by message size, so each size range has its own efficiency.
BYTE_KNOTS = np.array([0, 2**17, 2**20, 2**23, 2**26, 2**70], dtype=float)

# Estimates. Between nodes, each GPU has a 400 Gb/s port, of which NCCL reaches 80%.
NETWORK_BYTES_PER_S = 40e9
NETWORK_DOUBLING_S = 20e-6
LINK_DOUBLING_S = 4e-6

LinkEfficiency = Annotated[float, Field(ge=0.005, le=1)]


class AllReduceKernel(Value):
    """An all-reduce across the GPUs of a replica."""

    kernel: Literal["all_reduce"]
    """The kind of kernel."""
    gpus: Count
    """GPUs that take part."""
    bytes: Annotated[int, Field(ge=1, le=2**40), NotBoolean]
    """Size of the tensor on each."""


class AllReduceFit(Fit):
    """A fixed latency, plus the transfer of 2(n − 1)/n of the message over each GPU's link."""

    latency_us: Annotated[float, Field(ge=1, le=150)] = 6.0
    """The time of the smallest message."""
    link_efficiency: Annotated[tuple[LinkEfficiency, ...], Field(min_length=5, max_length=5)] = (
        0.2,
        0.4,
        0.5,
        0.65,
        0.75,
    )
    """The share of the link's peak for the bytes up to 128 KiB, 1 MiB, 8 MiB, 64 MiB and beyond."""

    def estimate_time_s(self, rates: PeakRates, gpus: Numbers, message_bytes: Numbers) -> Numbers:
        """Return the time to all-reduce `message_bytes` across `gpus` GPUs."""
        effective_bytes = np.interp(
            message_bytes, BYTE_KNOTS, _compute_effective_bytes(self.link_efficiency)
        )
        return self.latency_us * 1e-6 + effective_bytes * (
            2 * (gpus - 1) / gpus / rates.link_bytes_per_s
        )


# Estimates by GPU count. Over PCIe, more GPUs mean more hops through switches and the host.
NVLINK_DEFAULTS = {
    2: AllReduceFit(latency_us=5),
    4: AllReduceFit(latency_us=5.5),
    8: AllReduceFit(),
}
PCIE_DEFAULTS = {
    2: AllReduceFit(latency_us=7, link_efficiency=(0.55,) * 5),
    4: AllReduceFit(latency_us=14, link_efficiency=(0.3,) * 5),
    8: AllReduceFit(latency_us=25, link_efficiency=(0.2,) * 5),
}


def find_fitted_gpu_count(fits: dict[int, AllReduceFit], gpus: int) -> int:
    """Return the smallest GPU count in `fits` that is at least `gpus`, else the largest."""
    return (
        gpus if gpus in fits else min((count for count in fits if count > gpus), default=max(fits))
    )


def estimate_intra_node_s(
    fits: dict[int, AllReduceFit], rates: PeakRates, gpus: int, message_bytes: Numbers
) -> Numbers:
    """Return the all-reduce time inside one node.

    Uses the fit for the next larger GPU count. Beyond the largest, each doubling adds a hop.
    """
    if gpus == 1:
        return message_bytes * 0.0
    fitted_gpus = find_fitted_gpu_count(fits, gpus)
    hops_s = LINK_DOUBLING_S * max(math.log2(gpus / fitted_gpus), 0)
    return fits[fitted_gpus].estimate_time_s(rates, gpus, message_bytes) + hops_s


def estimate_inter_node_s(nodes: int, gpus_per_node: int, message_bytes: Numbers) -> Numbers:
    """Return the inter-node all-reduce time. Each GPU reduces its own slice with its peers."""
    byte_s = 2 * (nodes - 1) / nodes / (gpus_per_node * NETWORK_BYTES_PER_S)
    return NETWORK_DOUBLING_S * math.log2(nodes) + message_bytes * byte_s


@lru_cache(maxsize=256)
def _compute_effective_bytes(link_efficiency: tuple[float, ...]) -> Array:
    """Return, at each of `BYTE_KNOTS`, the bytes that take equally long at peak bandwidth."""
    return np.concatenate([[0], np.cumsum(np.diff(BYTE_KNOTS) / link_efficiency)])
