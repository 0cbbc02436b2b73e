"""Correction factors on borrowed fits, for architectures with published runs but no timings."""

from typing import Annotated

import numpy as np
from pydantic import Field

from draftwise.core.kernels.base import Fit
from draftwise.core.kernels.calibration import KernelCalibration, to_calibration_fields
from draftwise.core.values import Value


class KernelFactors(Value):
    """An architecture's kernel performance relative to the fits that it borrows. 1 is equal."""

    bandwidth: Annotated[float, Field(ge=0.4, le=1.15)] = 1.0
    """The multiplier on memory efficiency."""
    arithmetic: Annotated[float, Field(ge=0.3, le=1.25)] = 1.0
    """The multiplier on compute efficiency."""
    latency: Annotated[float, Field(ge=0.5, le=3)] = 1.0
    """The multiplier on fixed latencies: the launch, and one thread block's serial loop."""
    runs: int = 0
    """How many published runs the factors were fitted to."""
    authors: int = 0
    """How many authors published those."""


def apply_kernel_factors(
    calibration: KernelCalibration, factors: KernelFactors
) -> KernelCalibration:
    """Return `calibration` with `factors` applied to every fit."""
    fits = {
        (kind, variant): scale_fit(fit, factors) for kind, variant, fit in calibration.iter_fits()
    }
    return calibration.model_copy(update=to_calibration_fields(fits))


def scale_fit(fit: Fit, factors: KernelFactors) -> Fit:
    """Scale the efficiencies and latencies of `fit` by `factors`. Efficiencies are capped at 1."""
    efficiency_factors = {
        "memory_efficiency": factors.bandwidth,
        "compute_efficiency": factors.arithmetic,
    }
    changes = {}
    for name, value in fit:
        if name in efficiency_factors:
            scaled = np.minimum(np.multiply(value, efficiency_factors[name]), 1).tolist()
        elif name.endswith(("_us", "_ns")):
            scaled = np.multiply(value, factors.latency).tolist()
        else:
            continue
        changes[name] = tuple(scaled) if isinstance(value, tuple) else scaled
    return fit.model_copy(update=changes)
