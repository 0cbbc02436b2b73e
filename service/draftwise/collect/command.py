"""The collector command, from options to exit code.

PyTorch is imported only after the options are validated.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from draftwise.collect.errors import CollectError, CollectorUnavailableError, get_first_line
from draftwise.collect.layer_shapes import DEFAULT_LAYER_SHAPES, LayerShapes, add_default_shapes
from draftwise.collect.model_config import read_layer_shapes
from draftwise.collect.options import CollectorOptions
from draftwise.collect.plan import build_plan, shrink_plan
from draftwise.collect.progress import print_status
from draftwise.collect.results import RunResults
from draftwise.collect.shapes import KERNEL_KINDS, Kernel
from draftwise.collect.upload import build_upload_request, upload_samples

if TYPE_CHECKING:
    from draftwise.collect.device import Device

INTERRUPTED_EXIT_CODE = 130
MAX_PRINTED_NOTES = 20


def run_collector(options: CollectorOptions) -> int:
    """Time the kernels, upload the samples if `options.url` is set, and return the exit code."""
    try:
        options.validate()
        request = build_upload_request(options.url) if options.url is not None else None
        record = _measure_kernels(options)
        if request:
            print(upload_samples(request, record))
    except CollectError as error:
        print_status(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        print_status(
            "Interrupted. `draftwise calibrate import --url` uploads a file, even a partial one."
        )
        return INTERRUPTED_EXIT_CODE
    return 0


def _measure_kernels(options: CollectorOptions) -> RunResults:
    """Run the plan that `options` selects, and save the samples to `options.output`."""
    layers = (
        add_default_shapes(read_layer_shapes(options.model, options.tensor_parallel))
        if options.model
        else DEFAULT_LAYER_SHAPES
    )
    device = _open_device(options.rehearse)
    from draftwise.collect.kernels.paged_attention import select_attention_kernel
    from draftwise.collect.runner import describe_environment, run_plan

    plan = _select_kernels(options, layers, device)
    if not options.rehearse and any(kernel.kind == "attention" for kernel in plan):
        print_status(select_attention_kernel(options.engine, device))
    environment = describe_environment(device)
    device_name = str(environment["device_name"])
    source = (
        options.source
        or f"Draftwise's collector on {device_name}, PyTorch {environment['torch_version']}"
    )
    record = RunResults(
        options.output, options.gpu or device_name, options.engine, source, environment
    )
    record.save()
    print_status(
        f"Timing {len(plan):,} kernels on {device_name}. Ctrl-C saves the samples and stops."
    )
    if not layers.heads:
        print_status("This model's latent attention is not timed: PyTorch has no such kernel.")
    try:
        with _interrupt_on_sigterm():
            run_plan(plan, device, record, options.minutes * 60)
    finally:
        _print_summary(record)
    if not record.samples:
        raise CollectorUnavailableError("No kernel could be timed, for the reasons above.")
    return record


def _open_device(rehearse: bool) -> "Device":
    """Return the first CUDA GPU, or the CPU if `rehearse` is set."""
    try:
        from draftwise.collect.cuda import CudaDevice
        from draftwise.collect.device import Device
    except (ImportError, OSError) as error:
        remedy = "Install a CUDA build of PyTorch 2.5 or newer, and numpy."
        raise CollectorUnavailableError(
            f"Measuring needs PyTorch ({get_first_line(error)}). {remedy}"
        ) from error
    try:
        return Device() if rehearse else CudaDevice()
    except RuntimeError as error:
        raise CollectorUnavailableError(f"Cannot use the GPU: {get_first_line(error)}") from error


def _select_kernels(
    options: CollectorOptions, layers: LayerShapes, device: "Device"
) -> list[Kernel]:
    """Build the plan for `layers` on `device`, filtered by `options.kernel`."""
    gpu_count = (
        min(device.gpu_count, options.tensor_parallel) if options.model else device.gpu_count
    )
    full_plan = build_plan(layers, device.gemm_dtypes, device.sm_count, gpu_count)
    plan = [kernel for kernel in full_plan if kernel.kind in (options.kernel or KERNEL_KINDS)]
    if not plan:
        kinds = ", ".join(sorted({kernel.kind for kernel in full_plan}))
        raise CollectError(
            f"--kernel matches no kernel of this device and model. Set --kernel to one of {kinds}."
        )
    return shrink_plan(plan) if options.rehearse else plan


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM, which job schedulers send."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _print_summary(record: RunResults) -> None:
    for note, count in record.notes.most_common(MAX_PRINTED_NOTES):
        print_status(f"{count:,} × {note}")
    if len(record.notes) > MAX_PRINTED_NOTES:
        print_status(f"… and {len(record.notes) - MAX_PRINTED_NOTES} other reasons")
    print_status(f"Measured {len(record.samples):,} samples into {record.path}.")
