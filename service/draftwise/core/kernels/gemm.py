"""The latency model of a GEMM: m rows of activations times an n × k weight."""

from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from draftwise.core.dtypes import ACTIVATION_BYTES, KernelDtype
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.base import (
    Efficiency,
    Fit,
    Proportion,
    Sharpness,
    accumulate_steps,
    compute_overlapped_s,
    require_one_per_knot,
)
from draftwise.core.values import Array, Numbers, Size, Value

# Libraries switch to a taller tile just past these m.
ROW_KNOTS = np.array([1, 16, 17, 64, 65, 128, 129, 256, 257, 1024], dtype=float)
DEPTH_KNOTS = np.array([32, 256, 1024, 2048, 4096, 8192, 16384, 65536], dtype=float)
WIDTH_KNOTS = np.array([32, 256, 1024, 4096], dtype=float)
WEIGHT_KNOTS = 4.0 ** np.arange(8, 15)

# Tiles double up to 128 rows and are then stacked. Past the last edge the padding no longer
# matters.
_EDGES = np.array([16, 32, 64, *range(128, 8193, 128)], dtype=float)
_ROWS = np.array([0, *np.column_stack([_EDGES, _EDGES + 1]).flat, 2.0**60])
_TILED_ROWS = np.array([*np.repeat(_EDGES, 2), _EDGES[-1] + 128, 2.0**60])
_PAIRED_ROWS = np.where(_TILED_ROWS > 128, np.ceil(_TILED_ROWS / 256) * 256, _TILED_ROWS)
_DOUBLINGS = np.array([*np.arange(0, 13, 1 / 8), *np.arange(13, 20.1, 1 / 2)])
INTERPOLATION_ROWS = np.unique([*_ROWS[1:], *ROW_KNOTS, *np.round(2**_DOUBLINGS)])
"""Between two consecutive values of m here, a GEMM's time is linear to within 0.1%."""

RampUs = Annotated[
    tuple[Annotated[float, Field(ge=0, le=30)], ...], require_one_per_knot(WEIGHT_KNOTS)
]
WalkStepsUs = Annotated[
    tuple[Annotated[float, Field(ge=0, le=150)], ...], require_one_per_knot(DEPTH_KNOTS)
]
RowSteps = Annotated[
    tuple[Annotated[float, Field(ge=0, le=2)], ...], require_one_per_knot(ROW_KNOTS[1:])
]
WidthSteps = Annotated[
    tuple[Annotated[float, Field(ge=0, le=2)], ...], require_one_per_knot(WIDTH_KNOTS[1:])
]


class GemmKernel(Value):
    """A linear layer: m rows of activations times an n × k weight."""

    kernel: Literal["gemm"]
    """The kind of kernel."""
    dtype: KernelDtype
    """The weights' format."""
    m: Size
    """Rows, one per token."""
    n: Size
    """Output features."""
    k: Size
    """Input features."""


class GemmFit(Fit):
    """Fixed time, plus a smooth maximum of weight read time, compute time and the loop over k."""

    memory_efficiency: Efficiency = 0.88
    """The share of peak bandwidth at which large weights stream."""
    compute_efficiency: Efficiency = 0.72
    """The share of peak arithmetic that a large GEMM reaches."""
    sharpness: Sharpness = 2.5
    """How well reading overlaps arithmetic."""
    padding: Proportion = 0.5
    """The fraction of a partial tile's padding rows that costs compute time."""
    pairing: Proportion = 0.2
    """The fraction of 128-row tiles that run in pairs, so that time steps every 256 rows."""
    input_passes: Annotated[float, Field(ge=0, le=8)] = 0.8
    """Passes over the input that overlap nothing, such as quantizing it."""
    output_passes: Annotated[float, Field(ge=0, le=8)] = 0.8
    """Passes over the output that overlap nothing."""
    row_ns: Annotated[float, Field(ge=0, le=10)] = 0.2
    """The fixed cost per row."""
    launch_us: Annotated[float, Field(ge=0.5, le=30)] = 1.5
    """The launch time, which overlaps nothing."""
    ramp_us: RampUs = (0.2, 0.3, 0.5, 0.7, 1.0, 1.5, 2.0)
    """Time to fill and drain the memory pipeline, for 4^8 to 4^14 weights."""
    walk_steps_us: WalkStepsUs = (1.0, 0.5, 1.0, 1.0, 1.0, 1.5, 2.0, 8.0)
    """The time of one thread block's serial loop over k, as increments per knot in k. It bounds a
    GEMM that is too small to fill the GPU.
    """
    walk_row_steps: RowSteps = (0.03,) * 9
    """The relative increase in that loop's time per knot in m, as tiles grow taller."""
    walk_width_steps: WidthSteps = (0.03,) * 3
    """The same per knot in n, as fewer thread blocks remain for split-K."""
    walk_sharpness: Sharpness = 2.5
    """How well that loop overlaps the other costs."""

    def estimate_time_s(self, rates: PeakRates, m: Numbers, n: Numbers, k: Numbers) -> Numbers:
        """Return the time to multiply `m` rows by an `n` × `k` weight."""
        byte_s = 1 / (rates.memory_bytes_per_s * self.memory_efficiency)
        flop_s = 1 / (rates.flops_per_s * self.compute_efficiency)
        weights = n * k
        multiply_s = np.interp(
            m, _ROWS, _compute_effective_padded_rows(self.padding, self.pairing)
        ) * (2 * flop_s)
        roofline_s = weights * compute_overlapped_s(
            rates.value_bytes * byte_s, multiply_s, self.sharpness
        )
        busy_s = compute_overlapped_s(
            roofline_s, self._estimate_mainloop_s(m, n, k), self.walk_sharpness
        )
        pass_s = ACTIVATION_BYTES * byte_s
        row_s = (
            k * (self.input_passes * pass_s)
            + n * (self.output_passes * pass_s)
            + self.row_ns * 1e-9
        )
        fixed_s = np.interp(weights, WEIGHT_KNOTS, _compute_fixed_s(self.launch_us, self.ramp_us))
        return fixed_s + m * row_s + busy_s

    def compute_ridge_rows(self, rates: PeakRates) -> float:
        """Return the m at which a large GEMM's compute time equals its weight read time."""
        read_s = rates.value_bytes / (rates.memory_bytes_per_s * self.memory_efficiency)
        return read_s * rates.flops_per_s * self.compute_efficiency / 2

    def _estimate_mainloop_s(self, m: Numbers, n: Numbers, k: Numbers) -> Numbers:
        """Return the time of one thread block's serial loop over `k`."""
        depth_s = np.interp(k, DEPTH_KNOTS, accumulate_steps(self.walk_steps_us, 1e-6))
        width_factor = np.interp(n, WIDTH_KNOTS, accumulate_steps((1.0, *self.walk_width_steps)))
        row_factor = np.interp(m, ROW_KNOTS, accumulate_steps((1.0, *self.walk_row_steps)))
        return depth_s * width_factor * row_factor


@lru_cache(maxsize=512)
def _compute_effective_padded_rows(padding: float, pairing: float) -> Array:
    """Return the rows that cost compute time at each m in `_ROWS`, tile padding included."""
    padded_rows = _TILED_ROWS + pairing * (_PAIRED_ROWS - _TILED_ROWS)
    return np.asarray(_ROWS + padding * (padded_rows - _ROWS))


@lru_cache(maxsize=512)
def _compute_fixed_s(launch_us: float, ramp_us: tuple[float, ...]) -> Array:
    """Return the launch time plus the ramp time at each of `WEIGHT_KNOTS`."""
    return np.array([(launch_us + time_us) * 1e-6 for time_us in ramp_us])
