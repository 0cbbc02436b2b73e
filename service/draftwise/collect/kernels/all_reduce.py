"""All-reduce timing, with one process per GPU as in an engine.

Ranks that hang are killed, and the run continues.
"""

import multiprocessing
import signal
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import torch
import torch.distributed as dist

from draftwise.collect.cuda import CudaDevice
from draftwise.collect.device import Device
from draftwise.collect.errors import get_first_line
from draftwise.collect.shapes import AllReduceShape

BUFFER_COUNT = 8
RESULT_TIMEOUT_S = 120.0
SHUTDOWN_TIMEOUT_S = 3.0


def measure_all_reduce_times_s(kernels: Sequence[AllReduceShape], on_cuda: bool) -> Iterator[float]:
    """Yield the latency of each of `kernels`, which must all have the same `gpus`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as directory, receiver:
        rank_arguments = kernels, on_cuda, Path(directory, "rendezvous").as_uri(), sender
        processes = [
            context.Process(target=_run_rank, args=(rank, *rank_arguments), daemon=True)
            for rank in range(kernels[0].gpus)
        ]
        try:
            with sender:
                for process in processes:
                    process.start()
            for _ in kernels:
                yield _receive_time_s(receiver)
            for process in processes:
                process.join(SHUTDOWN_TIMEOUT_S)
        finally:
            for process in filter(lambda process: process.pid, processes):
                process.kill()
                process.join()


def _receive_time_s(receiver: Connection) -> float:
    """Receive one latency from the ranks. Raise `RuntimeError` on an error or timeout."""
    if not receiver.poll(RESULT_TIMEOUT_S):
        raise RuntimeError(f"the rank processes timed out after {RESULT_TIMEOUT_S:.0f} s")
    try:
        result = receiver.recv()
    except EOFError:
        result = "the rank processes exited early"
    if isinstance(result, str):
        raise RuntimeError(result)
    return float(result)


def _run_rank(
    rank: int, kernels: Sequence[AllReduceShape], on_cuda: bool, rendezvous: str, sender: Connection
) -> None:
    """Run `kernels` as `rank`. Rank 0 sends latencies to `sender`, and any rank sends errors."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent terminates the ranks.
    try:
        device = CudaDevice(rank) if on_cuda else Device()
        dist.init_process_group(
            device.distributed_backend,
            init_method=rendezvous,
            rank=rank,
            world_size=kernels[0].gpus,
        )
        for kernel in kernels:
            time_s = _measure_all_reduce_s(kernel, device)
            if rank == 0:
                sender.send(time_s)
        dist.destroy_process_group()
    except Exception as error:
        sender.send(get_first_line(error))


def _measure_all_reduce_s(kernel: AllReduceShape, device: Device) -> float:
    """Time `kernel` with a fixed replay count, because all ranks must make the same calls."""
    device.release_memory()
    buffers = device.allocate_random(BUFFER_COUNT, kernel.bytes // torch.bfloat16.itemsize)
    return device.measure_call_time_s(
        [partial(_all_reduce_in_place, buffer) for buffer in buffers], budget_s=0
    )


def _all_reduce_in_place(buffer: torch.Tensor) -> torch.Tensor:
    dist.all_reduce(buffer)
    return buffer
