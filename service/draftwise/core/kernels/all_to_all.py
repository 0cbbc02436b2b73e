"""The latency model of one MoE layer's all-to-all dispatch and combine."""

from typing import Annotated

import numpy as np
from pydantic import Field

from draftwise.core.dtypes import ACTIVATION_BYTES, BYTES_PER_VALUE, KernelDtype
from draftwise.core.kernels.base import Efficiency, Fit, Sharpness, compute_overlapped_s
from draftwise.core.values import Numbers

# Assumes one 400 Gb/s port per GPU.
PORT_BYTES_PER_S = 50e9


class AllToAllFit(Fit):
    """A latency that grows with the peer count, overlapped with one GPU's outgoing transfer."""

    latency_us: Annotated[float, Field(ge=5, le=400)] = 30.0
    """The time of the smallest round trip between two peers."""
    doubling_us: Annotated[float, Field(ge=0, le=100)] = 0.0
    """The latency added by each doubling of the peer count."""
    link_efficiency: Efficiency = 0.6
    """The share of the link's peak that large messages reach."""
    sharpness: Sharpness = 1.5
    """How well the latency and the transfer overlap."""

    def estimate_time_s(
        self, link_bytes_per_s: Numbers, peers: Numbers, sent_bytes: Numbers
    ) -> Numbers:
        """Return the round-trip time. `peers` counts GPUs in an NVLink domain, or network nodes."""
        latency_s = (self.latency_us + self.doubling_us * np.log2(peers / 2)) * 1e-6
        transfer_s = sent_bytes / (link_bytes_per_s * self.link_efficiency)
        return compute_overlapped_s(latency_s, transfer_s, self.sharpness)


def compute_round_trip_bytes(dtype: KernelDtype) -> float:
    """Return the bytes sent per hidden value: dispatch in `dtype`, and combine in 16 bits."""
    quantizes_input = dtype in ("fp8", "fp8_block", "nvfp4")
    return (BYTES_PER_VALUE[dtype] if quantizes_input else ACTIVATION_BYTES) + ACTIVATION_BYTES


def count_copies_per_expert(experts_per_token: Numbers, peers: Numbers) -> Numbers:
    """Return the expected remote copies of a token, if one is sent per expert."""
    return experts_per_token * (1 - 1 / peers)


def count_copies_per_peer(experts_per_token: Numbers, peers: Numbers) -> Numbers:
    """Return the expected remote copies of a token, if at most one is sent per peer."""
    copies: Numbers = (peers - 1) * (1 - (1 - 1 / peers) ** experts_per_token)
    return copies
