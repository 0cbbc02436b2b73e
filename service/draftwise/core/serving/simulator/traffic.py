"""The requests of a simulation, from a trace or sampled from a workload."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from draftwise.core.serving.workload import Workload, compute_lognormal_sigma
from draftwise.core.values import Array

# An unbounded load is measured on this many requests, and on at least this many multiples of the
# requests in flight. A further share precedes them as warm-up.
STEADY_REQUESTS = 2000
STEADY_TURNOVERS = 8
WARM_UP_SHARE = 0.25
# A short job at an arrival rate is replicated up to this many requests, since one sample of its
# arrivals can move the median latency by a third.
REPLICATED_REQUESTS, MAX_REPLICATIONS = 1000, 10
_SAMPLE_BATCH_SIZE = 1024


class Arrival(NamedTuple):
    arrival_s: float
    input_tokens: int
    output_tokens: int
    prefix_blocks: Sequence[int] = ()
    """The ids of the prompt's leading blocks. Two prompts share their common prefix of ids."""


@dataclass(frozen=True)
class Traffic:
    workload: Workload
    measured: range
    """The indices of the measured requests. The others only keep the load steady."""
    trace: Sequence[Arrival] = ()
    block_tokens: int = 1
    clients: int | None = None
    """The client count of a closed loop. A client sends a request when its last one finishes."""

    @property
    def replications(self) -> int:
        """The count of independent samples over which latencies are pooled."""
        if self.trace or self.clients:
            return 1
        return min(max(REPLICATED_REQUESTS // len(self.measured), 1), MAX_REPLICATIONS)

    def generate_arrivals(self, seed: int) -> Iterator[Arrival]:
        """Return the arrivals in time order. They depend only on `seed`, not on the setting."""
        if self.trace:
            return iter(self.trace)
        indices = range(self.measured.stop) if self.workload.total_requests else count()
        samples = _sample_arrivals(self.workload, np.random.default_rng(seed))
        return (self._truncate_initial_request(index, next(samples)) for index in indices)

    def _truncate_initial_request(self, index: int, request: Arrival) -> Arrival:
        """Shorten a steady closed loop's first outputs, as if they were already in progress."""
        if self.clients is None or index >= min(self.clients, self.measured.start):
            return request
        share = np.random.default_rng(index).random()
        return request._replace(output_tokens=ceil(share * request.output_tokens))


def build_traffic(workload: Workload, in_flight: float) -> Traffic:
    """Build the traffic of `workload`. `in_flight`, the expected concurrency, sets its length."""
    measured = range(workload.total_requests or 0)
    if not measured:
        requests = max(STEADY_REQUESTS, ceil(STEADY_TURNOVERS * in_flight))
        warm_up = ceil(WARM_UP_SHARE * requests)
        measured = range(warm_up, warm_up + requests)
    clients = None if workload.request_rate_per_s else workload.batch
    return Traffic(workload, measured, (), max(workload.shared_prefix_tokens, 1), clients)


def _sample_arrivals(workload: Workload, random: np.random.Generator) -> Iterator[Arrival]:
    """Yield arrivals with gamma-distributed gaps and lognormal lengths.

    Lengths are evenly spaced quantiles in random order, so a short job has a typical tail. The
    gaps are normalized, so its mean rate is exact.
    """
    shared_tokens, rate, shape = (
        workload.shared_prefix_tokens,
        workload.request_rate_per_s,
        workload.burstiness,
    )
    sample_count = min(workload.total_requests or _SAMPLE_BATCH_SIZE, _SAMPLE_BATCH_SIZE)
    z_scores = np.array(
        [
            NormalDist().inv_cdf((rank + 0.625) / (sample_count + 0.25))
            for rank in range(sample_count)
        ]
    )
    now_s, blocks = 0.0, (0,) if shared_tokens else ()
    while True:
        gaps_s = random.dirichlet(np.full(sample_count, shape)) * (
            sample_count / rate if rate else 0
        )
        private_lengths = _compute_lognormal_lengths(
            workload.input_tokens - shared_tokens,
            workload.input_tokens_sd,
            random.permutation(z_scores),
        )
        outputs = _compute_lognormal_lengths(
            workload.output_tokens, workload.output_tokens_sd, random.permutation(z_scores)
        )
        for gap_s, private_tokens, output in zip(
            gaps_s.tolist(), private_lengths, outputs, strict=True
        ):
            yield Arrival(now_s, shared_tokens + private_tokens, output, blocks)
            now_s += gap_s


def _compute_lognormal_lengths(mean: float, deviation: float, z_scores: Array) -> list[int]:
    mean = max(mean, 1.0)
    sigma = compute_lognormal_sigma(deviation / mean)
    lengths = np.exp(sigma * z_scores)
    rounded: list[int] = (
        np.maximum((mean * lengths / lengths.mean()).round(), 1).astype(int).tolist()
    )
    return rounded
