"""The fitted kernel models of one GPU and engine, and the selection of one for a GPU."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field

from draftwise.core.dtypes import KernelDtype
from draftwise.core.hardware.gpu import Gpu, get_gpu_specs
from draftwise.core.kernels.all_reduce import AllReduceFit
from draftwise.core.kernels.base import Fit, KernelKind
from draftwise.core.kernels.decode_attention import AttentionFit
from draftwise.core.kernels.gemm import GemmFit
from draftwise.core.kernels.latent_attention import LatentAttentionFit
from draftwise.core.kernels.moe import MoeFit
from draftwise.core.kernels.prefill_attention import PrefillAttentionFit
from draftwise.core.kernels.recurrent import RecurrentFit, RecurrentPrefillFit
from draftwise.core.values import Count, Engine, Value

TimingBasis = Literal["calibrated", "transferred", "analytic"]
# The factor on an interval's width. Estimates: too few published runs use uncalibrated GPUs.
WIDENING_BY_BASIS = {"calibrated": 1.0, "transferred": 1.15, "analytic": 1.6}
F = TypeVar("F", bound=Fit)

Fits = dict[tuple[str, str], Fit]
"""Fits keyed by (kernel type, variant), as `KernelCalibration.iter_fits` yields them."""


def _require_bf16(fits: dict[KernelDtype, F]) -> dict[KernelDtype, F]:
    if "bf16" not in fits:
        raise ValueError("add a fit for bf16, which is the fallback for the formats that have none")
    return fits


ByDtype = Annotated[dict[KernelDtype, F], AfterValidator(_require_bf16)]


class ExcludedSamples(Value):
    """Measured timings that were excluded from the fit."""

    kernel: KernelKind
    """Their kind of kernel."""
    variant: str
    """Their number format, or for all-reduce their GPU count."""
    samples: int
    """How many."""
    reason: str
    """The rule that they broke."""


class KernelCalibration(Value):
    """Kernel efficiencies relative to a datasheet. Omitted fits take the documented defaults."""

    id: str
    """A permanent id of this content."""
    gpu: Gpu | None
    """The datasheet that it was fitted against. Null for an engine's analytic default."""
    engine: Engine
    """The engine whose kernels were timed."""
    source: str
    """Where the timings come from."""
    parent: str | None = None
    """The previously active calibration, which supplied the fits that the samples did not cover.

    Null for a built-in one.
    """
    samples_digest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    """The SHA-256 of its datasheet, engine and samples. Null for a built-in one."""
    attention_saturation_rows: Count = 128
    """Query rows that share one read of the KV cache."""
    attention_tile_rows: Count = 128
    """Rows in each further tile."""
    timed_verification: tuple[KernelKind, ...] = ()
    """The kinds of kernel that a caller timed with several query tokens.

    Their verification is estimated from those timings, whatever the engine's default kernel.
    """
    gemm: ByDtype[GemmFit] = {"bf16": GemmFit()}  # noqa: RUF012
    """Linear layers, by weight format."""
    attention: ByDtype[AttentionFit] = {"bf16": AttentionFit()}  # noqa: RUF012
    """Decode and verification attention, by KV format."""
    latent_attention: ByDtype[LatentAttentionFit] = {"bf16": LatentAttentionFit()}  # noqa: RUF012
    """Latent attention, by KV format."""
    prefill_attention: ByDtype[PrefillAttentionFit] = {"bf16": PrefillAttentionFit()}  # noqa: RUF012
    """Prefill attention, by KV format."""
    moe: ByDtype[MoeFit] = {"bf16": MoeFit()}  # noqa: RUF012
    """Routed experts, by weight format."""
    recurrent_state: RecurrentFit = RecurrentFit()
    """Linear attention in decode and verification."""
    recurrent_prefill: RecurrentPrefillFit = RecurrentPrefillFit()
    """Linear attention in prefill."""
    all_reduce: dict[Count, AllReduceFit] = {}  # noqa: RUF012
    """All-reduce inside a node, by GPU count."""
    set_aside: tuple[ExcludedSamples, ...] = ()
    """The timings that were not fitted, and why."""

    @property
    def is_builtin(self) -> bool:
        return self.samples_digest is None

    def get_timing_basis(self, gpu: Gpu) -> TimingBasis:
        """Return whether this was fitted on `gpu`, on another GPU, or on no timings."""
        if self.gpu is None:
            return "analytic"
        return "calibrated" if get_gpu_specs(self.gpu) == get_gpu_specs(gpu) else "transferred"

    def iter_fits(self) -> Iterator[tuple[str, str, Fit]]:
        """Yield (kernel type, variant, fit). The variant is a dtype, a GPU count or ""."""
        for kernel, value in self:
            if isinstance(value, Fit):
                yield kernel, "", value
            elif isinstance(value, dict):
                yield from ((kernel, str(variant), fit) for variant, fit in value.items())


def to_calibration_fields(fits: Fits) -> dict[str, Any]:
    """Convert `fits` to the nested field values of a `KernelCalibration`."""
    fields: dict[str, Any] = {}
    for (kernel, variant), fit in sorted(fits.items()):
        fields[kernel] = fields.get(kernel, {}) | {variant: fit} if variant else fit
    return fields


def select_calibration(
    gpu: Gpu, engine: Engine, calibrations: Iterable[KernelCalibration]
) -> KernelCalibration:
    """Select the calibration of `gpu`, else the nearest of its generation, else the default.

    The first of `calibrations` wins a tie. A user's calibration applies only to its own GPU, so
    that an upload never changes another GPU's predictions.
    """
    candidates = [calibration for calibration in calibrations if calibration.engine == engine]
    same_generation = [
        (compute_gpu_distance(gpu, calibration.gpu), calibration)
        for calibration in candidates
        if calibration.gpu and calibration.gpu.generation == gpu.generation
    ]
    for _, calibration in same_generation:
        if (
            calibration.gpu
            and calibration.gpu.name == gpu.name
            and calibration.get_timing_basis(gpu) == "calibrated"
        ):
            return calibration
    same_generation = [pair for pair in same_generation if pair[1].is_builtin]
    # Two GPUs of the generation "other" are unrelated.
    if same_generation and gpu.generation != "other":
        return min(same_generation, key=lambda pair: pair[0])[1]
    for calibration in candidates:
        if calibration.gpu is None:
            return calibration
    raise LookupError(
        f"No calibration applies to {gpu.name}: the analytic default of {engine} is missing."
    )


def compute_gpu_distance(gpu: Gpu, other: Gpu) -> float:
    """Return a weighted log distance between two GPUs' bandwidth, FLOPS, memory and link.

    Bandwidth has the largest weight: it separates HBM from GDDR, and so data-center GPUs from the
    rest.
    """
    bandwidth = abs(math.log(gpu.memory_bandwidth_gb_per_s / other.memory_bandwidth_gb_per_s))
    arithmetic = abs(math.log(gpu.tflops.bf16 / other.tflops.bf16))
    memory = abs(math.log(gpu.memory_gib / other.memory_gib))
    return bandwidth + 0.25 * arithmetic + 0.05 * memory + 0.25 * (gpu.link != other.link)
