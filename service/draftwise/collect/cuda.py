"""The CUDA device: reads the GPU's properties and times graph replays with CUDA events."""

import itertools
import statistics
import subprocess
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.attention import SDPBackend

from draftwise.collect.device import Call, Device, run_calls
from draftwise.collect.errors import CollectorUnavailableError

AMPERE, ADA, HOPPER = (8, 0), (8, 9), (9, 0)
GROUPED_GEMM_MAJORS = (9, 10)  # Elsewhere PyTorch loops over the experts on the host.
L2_CACHE_MULTIPLE = 8
MIN_ROTATED_BYTES = 2**28  # Keeps a replay long relative to the gap between replays.
USABLE_MEMORY_SHARE = 0.8
MIN_REPLAYS, MAX_REPLAYS = 9, 400


class CudaDevice(Device):
    distributed_backend = "nccl"

    def __init__(self, index: int = 0) -> None:
        if not torch.cuda.is_available():
            raise CollectorUnavailableError(
                f"PyTorch {torch.__version__} finds no CUDA GPU. Run this on a GPU, with a CUDA"
                " build."
            )
        self._properties = torch.cuda.get_device_properties(index)
        capability = self._properties.major, self._properties.minor
        if capability < AMPERE:
            raise CollectorUnavailableError(
                f"{self._properties.name} has no bf16 kernels. Use an Ampere GPU or a newer one."
            )
        torch.cuda.set_device(index)
        super().__init__(f"cuda:{index}")
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self.capability_major = self._properties.major
        self.gpu_count = torch.cuda.device_count()
        self.sm_count = self._properties.multi_processor_count
        self.rotated_bytes = max(
            L2_CACHE_MULTIPLE * self._properties.L2_cache_size, MIN_ROTATED_BYTES
        )
        self.gemm_dtypes = ("bf16", "fp8") if capability >= ADA else ("bf16",)
        self.has_grouped_gemm &= self._properties.major in GROUPED_GEMM_MAJORS
        if capability >= HOPPER:
            self.attention_backends += (SDPBackend.CUDNN_ATTENTION,)

    def get_free_bytes(self) -> int:
        return int(USABLE_MEMORY_SHARE * torch.cuda.mem_get_info(self.torch_device)[0])

    def measure_call_time_s(self, calls: Sequence[Call], budget_s: float) -> float:
        """Return the median time per call, replaying `calls` as a graph for about `budget_s`.

        The first third of the replays is discarded as warm-up.
        """
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            graph = self._capture_graph(calls)
            replay_s = min(_measure_replay_times_s(graph, 2))
            replay_count = min(max(int(budget_s / replay_s), MIN_REPLAYS), MAX_REPLAYS)
            warm_times_s = _measure_replay_times_s(graph, replay_count)[replay_count // 3 :]
        graph.reset()  # NCCL cannot shut down while a graph holds its kernels.
        return statistics.median(warm_times_s) / len(calls)

    def _capture_graph(self, calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
        calls[0]()  # Libraries load, choose kernels and allocate workspaces outside the capture.
        _check_no_host_sync(calls[0])
        graph = torch.cuda.CUDAGraph()
        # NCCL's watchdog thread polls events, which would invalidate a capture in global mode.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            run_calls(calls)
        return graph

    def release_memory(self) -> None:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()

    def describe(self) -> dict[str, Any]:
        return {
            "device_type": "cuda",
            "device_name": self._properties.name,
            "device_count": self.gpu_count,
            "memory_gib": round(self._properties.total_memory / 2**30, 2),
            "driver_version": _query_driver_version(),
            "cuda_version": torch.version.cuda,
        }


def _check_no_host_sync(call: Call) -> None:
    """Run `call`, and raise `RuntimeError` if it synchronizes with the host.

    A synchronization during graph capture could also break later captures.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode("default")


def _measure_replay_times_s(graph: torch.cuda.CUDAGraph, replay_count: int) -> list[float]:
    """Time `replay_count` replays of `graph`, queued so that the GPU never waits for the host."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replay_count + 1)]  # type: ignore[no-untyped-call]
    events[0].record()
    for event in events[1:]:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) / 1e3 for start, end in itertools.pairwise(events)]


def _query_driver_version() -> str | None:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=20
        ).stdout.split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None
