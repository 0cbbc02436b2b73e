"""The base of the kernel latency models: bounded coefficients and their provenance."""

from collections.abc import Sized
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from draftwise.core.values import Array, Numbers, Value

KernelKind = Literal[
    "gemm",
    "attention",
    "latent_attention",
    "prefill_attention",
    "moe",
    "recurrent_state",
    "recurrent_prefill",
    "all_reduce",
]

Efficiency = Annotated[float, Field(ge=0.02, le=1)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Sharpness = Annotated[float, Field(ge=1, le=6)]


class HeldOutErrors(Value):
    """Relative errors on shapes that were held out of the fit."""

    samples: int
    """How many samples were left out."""
    median: float
    """The median of |predicted / measured − 1|."""
    p90: float
    """Its 90th percentile."""
    serving_median: float | None = None
    """The median over shapes of the size that serving meets."""
    ratio_median: float | None = None
    """On those shapes, the median error of the ratio of two times 2 to 8 times apart in tokens."""


class Fit(Value):
    """One latency model's coefficients. The defaults are estimates for unmeasured kernels.

    Each subclass has a method `estimate_time_s`, which takes `PeakRates` and the kernel's shape.
    """

    source: str | None = None
    """The timings that it was fitted to. Null for the defaults."""
    borrowed: bool = False
    """Those timings are another engine's, another GPU's or an earlier calibration's."""
    errors: HeldOutErrors | None = None
    """How well it predicts those timings."""


def compute_overlapped_s(first_s: Numbers, second_s: Numbers, sharpness: float) -> Numbers:
    """Return the p-norm of two partly overlapping times.

    It is their sum at `sharpness` 1, and tends to their maximum as `sharpness` grows.
    """
    total_s: Numbers = (first_s**sharpness + second_s**sharpness) ** (1 / sharpness)
    return total_s


@lru_cache(maxsize=2048)
def accumulate_steps(steps: tuple[float, ...], unit: float = 1.0) -> Array:
    """Return the cumulative sum of `steps` × `unit`. Steps are non-negative, so it is monotonic."""
    return np.cumsum([step * unit for step in steps])


def require_one_per_knot(knots: Sized) -> object:
    """Return a pydantic constraint that a tuple has one coefficient for each of `knots`."""
    return Field(min_length=len(knots), max_length=len(knots))
