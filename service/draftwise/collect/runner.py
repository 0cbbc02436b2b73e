"""Runs a plan. A kernel that fails is skipped and counted, and samples are saved on any exit."""

from collections.abc import Sequence
from itertools import groupby

import torch

from draftwise.collect import timing
from draftwise.collect.device import Device
from draftwise.collect.errors import OUT_OF_MEMORY_REASON, CollectorUnavailableError, get_first_line
from draftwise.collect.kernels.all_reduce import measure_all_reduce_times_s
from draftwise.collect.kernels.moe import count_active_experts
from draftwise.collect.progress import Progress
from draftwise.collect.results import COLLECTOR_VERSION, RunResults
from draftwise.collect.shapes import AllReduceShape, Kernel, MoeShape, SingleGpuKernel, build_sample

SAVE_INTERVAL_KERNELS = 50
DEVICE_BENCHMARKS = {
    "memory_bandwidth_gb_per_s": timing.measure_memory_bandwidth_gb_per_s,
    "launch_us": timing.measure_launch_us,
}


def describe_environment(device: Device) -> dict[str, object]:
    """Build the output file's `environment` for `device`, before any benchmark has run."""
    versions = {"torch_version": str(torch.__version__), "collector_version": COLLECTOR_VERSION}
    paged = {"attention_kernel": device.paged_kernel.name} if device.paged_kernel else {}
    return (
        device.describe()
        | versions
        | paged
        | dict.fromkeys(DEVICE_BENCHMARKS)
        | {"complete": False}
    )


def run_plan(plan: Sequence[Kernel], device: Device, record: RunResults, duration_s: float) -> None:
    """Time every kernel of `plan` in about `duration_s`, appending to `record.samples`."""
    progress = Progress(len(plan), duration_s)
    all_reduces = sorted(
        (kernel for kernel in plan if isinstance(kernel, AllReduceShape)),
        key=lambda kernel: (kernel.gpus, kernel.bytes),
    )
    try:
        _run_device_benchmarks(device, record)
        for index, kernel in enumerate(
            kernel for kernel in plan if not isinstance(kernel, AllReduceShape)
        ):
            if index % SAVE_INTERVAL_KERNELS == 0:
                record.save()
            _time_kernel(kernel, device, record, progress.get_replay_budget_s())
            _release_memory(device)
            progress.advance()
        for _, group in groupby(all_reduces, lambda kernel: kernel.gpus):
            record.save()
            _time_all_reduce(kernels := list(group), device, record)
            progress.advance(len(kernels))
        record.environment["complete"] = True
    finally:
        record.save()


def _run_device_benchmarks(device: Device, record: RunResults) -> None:
    """Measure memory bandwidth and launch time into `record.environment`."""
    for name, measure in DEVICE_BENCHMARKS.items():
        try:
            record.environment[name] = round(measure(device), 3)
        except Exception as error:
            record.notes[f"{name} skipped: {_describe_error(error)}"] += 1
        _release_memory(device)


def _time_kernel(
    kernel: SingleGpuKernel, device: Device, record: RunResults, budget_s: float
) -> None:
    def add_note(text: str) -> None:
        record.notes[f"{kernel.kind} {kernel.dtype} {text}"] += 1

    try:
        sample = build_sample(kernel, timing.measure_latency_s(kernel, device, budget_s, add_note))
    except Exception as error:  # A missing kernel's error varies with PyTorch's release.
        add_note(f"skipped: {_describe_error(error)}")
    else:
        routing = (
            {"active_experts": count_active_experts(kernel)} if isinstance(kernel, MoeShape) else {}
        )
        record.samples.append(sample | routing)


def _time_all_reduce(kernels: Sequence[AllReduceShape], device: Device, record: RunResults) -> None:
    pending = list(kernels)
    try:
        for time_s in measure_all_reduce_times_s(
            kernels, on_cuda=device.torch_device.type == "cuda"
        ):
            record.samples.append(build_sample(pending.pop(0), time_s))
    except (RuntimeError, OSError) as error:
        note = f"all_reduce on {kernels[0].gpus} GPUs skipped: {_describe_error(error)}"
        record.notes[note] += len(pending)


def _describe_error(error: Exception) -> str:
    return (
        OUT_OF_MEMORY_REASON
        if isinstance(error, torch.cuda.OutOfMemoryError)
        else get_first_line(error)
    )


def _release_memory(device: Device) -> None:
    try:
        device.release_memory()
    except RuntimeError as error:
        remedy = "Use --kernel to exclude the kind that failed."
        raise CollectorUnavailableError(
            f"The GPU is unusable after an error: {get_first_line(error)}. {remedy}"
        ) from error
