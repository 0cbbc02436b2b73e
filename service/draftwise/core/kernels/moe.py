"""The latency model of fused MoE: token sorting, two grouped GEMMs and the weighted sum."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, model_validator

from draftwise.core.dtypes import ACTIVATION_BYTES, KernelDtype
from draftwise.core.hardware.rates import PeakRates
from draftwise.core.kernels.base import Efficiency, Fit, Proportion, Sharpness, compute_overlapped_s
from draftwise.core.kernels.routing import estimate_active_experts, estimate_max_rank_load
from draftwise.core.values import Count, Numbers, Size, Value

WIDTH_TILE = 128
REFERENCE_DEPTH = 4096

Passes = Annotated[float, Field(ge=0, le=24)]


class MoeKernel(Value):
    """One layer's routed experts under moderately skewed routing, on the busiest GPU."""

    kernel: Literal["moe"]
    """The kind of kernel."""
    dtype: KernelDtype
    """The experts' format."""
    tokens: Size
    """Tokens that enter the layer."""
    hidden_size: Size
    """Width of an expert's input and output."""
    intermediate_size: Size
    """An expert's inner width, already divided by its tensor-parallel size."""
    experts: Count
    """Experts on all GPUs together."""
    experts_per_token: Count
    """Experts that each token visits."""
    expert_parallel: Count = 1
    """The expert-parallel size."""
    gated: StrictBool = True
    """An expert has three matrices, as in SwiGLU, and not two."""

    @model_validator(mode="after")
    def _check_experts(self) -> Self:
        for name in ("experts_per_token", "expert_parallel"):
            if getattr(self, name) > self.experts:
                raise ValueError(
                    f"{name} is {getattr(self, name)}; set it to at most experts, {self.experts}"
                )
        return self


class MoeFit(Fit):
    """Fixed time, plus a smooth maximum of expert read time, compute time and block latency."""

    launch_us: Annotated[float, Field(ge=4, le=100)] = 15.0
    """The launches of the layer's several kernels."""
    memory_efficiency: Efficiency = 0.85
    """The share of peak bandwidth at which experts stream."""
    compute_efficiency: Efficiency = 0.55
    """The share of peak arithmetic on full tiles."""
    sharpness: Sharpness = 2.5
    """How well the three costs overlap."""
    empty_rows: Annotated[float, Field(ge=0, le=64)] = 8.0
    """Rows of padding in each active expert's last tile."""
    width_padding: Proportion = 0.5
    """The fraction of an expert's width padding, up to a multiple of 128, that costs time."""
    width_overhead: Annotated[float, Field(ge=0, le=256)] = 16.0
    """What an expert costs beyond its width, in columns: narrow experts stream less well."""
    walk_us: Annotated[float, Field(ge=0, le=150)] = 10.0
    """The time of one thread block's serial loop over a depth of 4,096. It bounds a layer that is
    too small to fill the GPU.
    """
    row_passes: Passes = 2.0
    """Passes over a hidden state for each token-expert pair on this GPU."""
    slot_passes: Passes = 0.5
    """The same for each pair on any GPU, which the final sum visits."""
    token_passes: Passes = 2.0
    """The same for each token."""
    sort_us: Annotated[float, Field(ge=0, le=20)] = 0.5
    """What each doubling of the tokens adds to choosing and sorting experts."""

    def estimate_time_s(
        self,
        rates: PeakRates,
        tokens: Numbers,
        hidden_size: Numbers,
        intermediate_size: Numbers,
        experts: Numbers,
        experts_per_token: Numbers,
        expert_parallel: Numbers,
        gated: Numbers = True,
        active_experts: Numbers | None = None,
    ) -> Numbers:
        """Return the time of one layer's routed experts on the most loaded rank.

        `active_experts` defaults to the count expected for independently routed `tokens`.
        """
        if active_experts is None:
            active_experts = estimate_active_experts(tokens, experts, experts_per_token)
        active, rows = estimate_max_rank_load(
            tokens, experts, experts_per_token, active_experts, expert_parallel
        )
        width = (
            intermediate_size
            + self.width_padding * (-intermediate_size % WIDTH_TILE)
            + self.width_overhead
        )
        weights = (2 + gated) * hidden_size * width
        read_s = active * (
            weights * rates.value_bytes / (rates.memory_bytes_per_s * self.memory_efficiency)
        )
        row_s = 2 * weights / (rates.flops_per_s * self.compute_efficiency)
        compute_s = (rows + self.empty_rows * active) * row_s
        mainloop_s = self.walk_us * 1e-6 * (hidden_size + intermediate_size) / REFERENCE_DEPTH
        power = self.sharpness
        busy_s = compute_overlapped_s(
            compute_overlapped_s(read_s, compute_s, power), mainloop_s, power
        )
        pass_s = hidden_size * ACTIVATION_BYTES / rates.memory_bytes_per_s
        token_s = (self.token_passes + self.slot_passes * experts_per_token) * pass_s
        shuffle_s = rows * (self.row_passes * pass_s) + tokens * token_s
        sort_s = self.sort_us * 1e-6 * np.log2(1 + tokens)
        total_s: Numbers = self.launch_us * 1e-6 + sort_s + shuffle_s + busy_s
        return total_s
