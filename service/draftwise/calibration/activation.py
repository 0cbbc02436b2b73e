"""Deciding whether to activate a new calibration, and the warnings about it."""

from collections.abc import Iterator, Sequence

import numpy as np

from draftwise.catalog.catalog import Catalog
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.values import ResponseWarning
from draftwise.schema.calibrations import Environment, KernelErrors

ERROR_TOLERANCE = 0.005
MAX_ERROR = 0.25
MEMORY_TOLERANCE = 0.1


def decide_activation(kernels: Sequence[KernelErrors], previous_id: str) -> tuple[bool, str]:
    """Return whether to activate the new fit, and the reason.

    It compares the mean of the kernels' median errors, weighted by held-out sample count.
    """
    weights = [kernel.errors.samples for kernel in kernels]
    new_error = np.average([kernel.errors.median for kernel in kernels], weights=weights)
    old_error = np.average([kernel.errors_before.median for kernel in kernels], weights=weights)
    comparison = (
        f"On held-out shapes its error is {new_error:.1%}, against {old_error:.1%} for "
        f"{previous_id}"
    )
    if new_error > old_error + ERROR_TOLERANCE:
        return False, f"{comparison}. That is worse, so it is stored but not activated."
    if new_error > MAX_ERROR:
        return (
            False,
            f"{comparison}. That error is too high for the samples to represent real kernels, so "
            "it is stored but not activated. Time them again on an idle GPU, or activate it "
            "yourself.",
        )
    return True, f"{comparison}, so it takes over."


def build_fit_warnings(kernels: Sequence[KernelErrors]) -> Iterator[ResponseWarning]:
    """Yield a warning for each kernel whose error is high, or higher than before."""
    for kernel in kernels:
        title, new_error, old_error = (
            f"{kernel.kernel} {kernel.variant}".strip(),
            kernel.errors.median,
            kernel.errors_before.median,
        )
        if new_error > MAX_ERROR:
            yield ResponseWarning(
                code="poor_fit",
                message=f"The fit of {title} has a median error of {new_error:.0%} on held-out "
                "shapes.",
            )
        elif new_error > old_error + ERROR_TOLERANCE:
            yield ResponseWarning(
                code="worse_fit",
                message=f"The error of {title} rose from {old_error:.1%} to {new_error:.1%}.",
            )


def build_environment_warnings(
    environment: Environment | None, gpu: Gpu, catalog: Catalog
) -> Iterator[ResponseWarning]:
    """Yield warnings if the measurement was incomplete, or its device does not match `gpu`."""
    if environment is None:
        return
    if environment.complete is False:
        yield ResponseWarning(
            code="incomplete_run",
            message="The measurement was interrupted, so some kernels are missing.",
        )
    detected_gpu = catalog.find_gpu(environment.device_name or "")
    is_memory_mismatch = (
        environment.memory_gib
        and abs(environment.memory_gib / gpu.memory_gib - 1) > MEMORY_TOLERANCE
    )
    if is_memory_mismatch or (
        detected_gpu and detected_gpu.memory_bandwidth_gb_per_s != gpu.memory_bandwidth_gb_per_s
    ):
        message = (
            f"The samples were timed on {environment.device_name or 'a device'}, whose memory is"
            f" not that of {gpu.name}. Check that they were posted under the right GPU."
        )
        yield ResponseWarning(code="other_device", message=message)
