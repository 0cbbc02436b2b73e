"""Simulation of one setting on one traffic pattern, and its per-request metrics."""

from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from random import Random
from statistics import fmean

from draftwise.core.serving.front_end import estimate_front_end_s
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.simulator.decoding import SimulatedRequest
from draftwise.core.serving.simulator.event_counter import EventCounter
from draftwise.core.serving.simulator.request_queue import RequestQueue
from draftwise.core.serving.simulator.scheduler import Scheduler
from draftwise.core.serving.simulator.setting import Setting
from draftwise.core.serving.simulator.step_table import StepTable, build_step_tables
from draftwise.core.serving.simulator.traffic import Traffic


@dataclass
class SimulationResult:
    ttft_s: "array[float]" = field(default_factory=lambda: array("d"))
    tpot_s: "array[float]" = field(default_factory=lambda: array("d"))
    """One value per request that has more than one output token."""
    total_queue_s: float = 0.0
    total_output_tokens: int = 0
    tokens_per_s: float = 0.0
    duration_s: float = 0.0
    input_tokens: int = 0
    cached_tokens: int = 0
    preempted_requests: int = 0
    rejected_requests: int = 0
    """The requests that exceed the context limit or the whole KV cache."""
    peak_requests: int = 0

    @property
    def latency_s(self) -> float:
        """The counterpart of `ServingMetrics.latency_s`. If all outputs are one token, the TTFT."""
        if not self.tpot_s:
            return fmean(self.ttft_s) if self.ttft_s else inf
        return fmean(self.tpot_s) + self.total_queue_s / self.total_output_tokens

    def record(self, request: SimulatedRequest, now_s: float, replica: Replica) -> None:
        """Add `request`, which finished or was rejected at `now_s` on `replica`."""
        if request.first_token_s is None:
            self.rejected_requests += 1
            return
        front_end_s = estimate_front_end_s(replica, request.input_tokens)
        self.ttft_s.append(request.first_token_s - request.arrival_s + front_end_s)
        if request.output_tokens > 1:
            self.tpot_s.append((now_s - request.first_token_s) / (request.output_tokens - 1))
        self.total_queue_s += request.queue_s
        self.total_output_tokens += request.output_tokens
        self.input_tokens += request.input_tokens
        self.cached_tokens += request.cached_tokens
        self.preempted_requests += request.preempted


def simulate(
    replica: Replica,
    setting: Setting,
    traffic: Traffic,
    seed: int = 0,
    on_request: Callable[[], None] = lambda: None,
    events: EventCounter | None = None,
    tables: Mapping[int, StepTable] | None = None,
) -> SimulationResult:
    """Simulate `traffic` on `replica`, round-robin over independent data-parallel groups.

    `on_request` is called per measured request, to report progress. `events` raises at its limits.
    Runs that differ only in their time scales can share `tables`.
    """
    events = events or EventCounter()
    tables = tables or build_step_tables(replica, setting)
    groups = min(replica.independent_groups, traffic.clients or traffic.measured.stop)
    result, output_tokens = SimulationResult(), 0
    for group in range(groups):
        clients = traffic.clients and len(range(group, traffic.clients, groups))
        queue = RequestQueue(
            islice(generate_requests(traffic, seed), group, None, groups),
            clients,
            traffic.measured.stop,
        )
        scheduler = Scheduler(replica, setting, tables, queue, traffic.block_tokens, events)
        warm_up_count = len(range(group, traffic.measured.start, groups))
        measured_count = len(range(group, traffic.measured.stop, groups)) - warm_up_count
        # Throughput is counted over `measured_count` completions after the warm-up.
        start_s = end_s = 0.0
        unfinished_count = measured_count
        for finished_count, request in enumerate(scheduler.run(), start=1):
            if finished_count == warm_up_count:
                start_s = scheduler.now_s
            elif warm_up_count < finished_count <= warm_up_count + measured_count:
                output_tokens += request.output_tokens * (request.first_token_s is not None)
                end_s = scheduler.now_s
            if request.index in traffic.measured:
                result.record(request, scheduler.now_s, replica)
                unfinished_count -= 1
                on_request()
            if not unfinished_count and finished_count >= warm_up_count + measured_count:
                break
        result.duration_s = max(result.duration_s, end_s - start_s)
        result.peak_requests += scheduler.peak_requests
    result.tokens_per_s = output_tokens / result.duration_s if result.duration_s else 0.0
    return result


def generate_requests(traffic: Traffic, seed: int) -> Iterator[SimulatedRequest]:
    random, block_tokens = Random(seed), traffic.block_tokens
    for index, (arrival_s, input_tokens, output_tokens, blocks) in enumerate(
        traffic.generate_arrivals(seed)
    ):
        full_blocks = blocks[: input_tokens // block_tokens]
        yield SimulatedRequest(
            index, arrival_s, input_tokens, output_tokens, full_blocks, random.gauss()
        )


def simulate_replications(
    replica: Replica,
    setting: Setting,
    traffic: Traffic,
    seed: int,
    on_request: Callable[[], None],
    events: EventCounter,
    tables: Mapping[int, StepTable],
) -> SimulationResult:
    """Return the result of `simulate`, with the latencies of all of `traffic.replications`.

    Throughput and request counts are those of the first replication.
    """
    result = simulate(replica, setting, traffic, seed, on_request, events, tables)
    for index in range(1, traffic.replications):
        other = simulate(
            replica, setting, traffic, seed + (index << 64), events=events, tables=tables
        )
        result.ttft_s += other.ttft_s
        result.tpot_s += other.tpot_s
        result.total_queue_s += other.total_queue_s
        result.total_output_tokens += other.total_output_tokens
    return result
