"""Kernel time estimates for one GPU under one calibration."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from draftwise.core.dtypes import BYTES_PER_VALUE, KernelDtype, KvDtype
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.hardware.rates import PeakRates, get_peak_rates
from draftwise.core.kernels import all_reduce
from draftwise.core.kernels.attention import Tiling
from draftwise.core.kernels.backends import PACKED, AttentionBackend
from draftwise.core.kernels.base import Fit
from draftwise.core.kernels.calibration import KernelCalibration, TimingBasis
from draftwise.core.kernels.factors import KernelFactors, apply_kernel_factors
from draftwise.core.kernels.fallbacks import (
    adjust_compute_limited_rates,
    apply_dequantization_cost,
    get_default_all_reduce_fits,
    is_weight_only,
    select_fitted_dtype,
)
from draftwise.core.kernels.interpolation import Neighbor, interpolate_calibrations
from draftwise.core.kernels.transfer import transfer_quantized_fits
from draftwise.core.values import Array, Numbers

_DEFAULT_FIT_DESCRIPTION = "stated default efficiencies"


def _describe_fit_source(fit: Fit) -> str | None:
    """Describe the source of `fit`, or return None if it is the calibration's own."""
    if fit.source is None:
        return _DEFAULT_FIT_DESCRIPTION
    return f"the timings of {fit.source}" if fit.borrowed else None


class KernelTimer:
    """Estimates kernel times in seconds, from per-GPU shapes.

    Sizes may be fractional, and arrays broadcast.
    """

    def __init__(
        self,
        gpu: Gpu,
        calibration: KernelCalibration,
        factors: KernelFactors | None = None,
        neighbors: Sequence[Neighbor] = (),
    ) -> None:
        """Use `calibration`, or the interpolation of `neighbors` if given, times `factors`."""
        self.gpu = gpu
        self.factors = factors
        self.source_calibrations = [neighbor.calibration for neighbor in neighbors] or [calibration]
        """The calibrations that the coefficients come from, nearest first."""
        if neighbors:
            calibration = interpolate_calibrations(gpu, neighbors)
        if calibration.is_builtin:
            calibration = transfer_quantized_fits(calibration, gpu)
        self.calibration = apply_kernel_factors(calibration, factors) if factors else calibration
        self.attention_saturation_rows = calibration.attention_saturation_rows
        self.attention_tile_rows = calibration.attention_tile_rows
        self.tiling = Tiling(self.attention_saturation_rows, self.attention_tile_rows)
        self._rates = get_peak_rates(gpu)
        self._selected_fits: dict[tuple[str, KernelDtype], tuple[KernelDtype, PeakRates]] = {}

    @cached_property
    def basis(self) -> TimingBasis:
        return self.calibration.get_timing_basis(self.gpu)

    @cached_property
    def launch_s(self) -> float:
        """The minimum time of one small kernel inside a CUDA graph."""
        return float(self.estimate_gemm_s("bf16", 1.0, 32.0, 32.0))

    def estimate_gemm_s(self, dtype: KernelDtype, m: Numbers, n: Numbers, k: Numbers) -> Array:
        """Return the time to multiply `m` rows by an `n` × `k` weight in `dtype`."""
        fitted, rates = self.select_fit("gemm", dtype)
        return np.asarray(self.calibration.gemm[fitted].estimate_time_s(rates, m, n, k))

    def estimate_attention_s(
        self,
        dtype: KvDtype,
        batch: Numbers,
        context_tokens: Numbers,
        query_tokens: Numbers,
        query_heads: Numbers,
        kv_heads: Numbers,
        head_dim: Numbers,
        backend: AttentionBackend = PACKED,
    ) -> Array:
        """Return the decode or verification attention time.

        For a sliding window, cap `context_tokens` at the window.
        """
        fitted, rates = self.select_fit("attention", dtype)
        tiling, padded_tokens = backend.compute_tiling(
            backend.select_tiling(self.tiling, head_dim), query_heads / kv_heads, query_tokens
        )
        shape = batch, context_tokens, padded_tokens, query_heads, kv_heads, head_dim
        seconds = self.calibration.attention[fitted].estimate_time_s(rates, *shape, tiling)
        cached_values = context_tokens * 2 * head_dim
        return np.asarray(
            backend.apply_serial_scan_bound(seconds, rates, cached_values, query_tokens)
        )

    def estimate_latent_attention_s(
        self,
        dtype: KvDtype,
        batch: Numbers,
        context_tokens: Numbers,
        query_tokens: Numbers,
        query_heads: Numbers,
        latent_dim: Numbers = 576,
        value_dim: Numbers = 512,
        backend: AttentionBackend = PACKED,
    ) -> Array:
        """Return the time of the absorbed MLA kernel, without its projections."""
        fitted, rates = self.select_fit("latent_attention", dtype)
        tiling, padded_tokens = backend.compute_tiling(self.tiling, query_heads, query_tokens)
        shape = batch, context_tokens, padded_tokens, query_heads, latent_dim, value_dim
        return np.asarray(
            self.calibration.latent_attention[fitted].estimate_time_s(rates, *shape, tiling)
        )

    def estimate_prefill_attention_s(
        self,
        dtype: KvDtype,
        batch: Numbers,
        query_tokens: Numbers,
        context_tokens: Numbers,
        query_heads: Numbers,
        kv_heads: Numbers,
        head_dim: Numbers,
    ) -> Array:
        """Return the prefill attention time.

        `context_tokens` is the mean number of keys per query: half of a causal prompt.
        """
        fitted, rates = self.select_fit("prefill_attention", dtype)
        shape = batch, query_tokens, context_tokens, query_heads, kv_heads, head_dim
        return np.asarray(self.calibration.prefill_attention[fitted].estimate_time_s(rates, *shape))

    def estimate_moe_s(
        self,
        dtype: KernelDtype,
        tokens: Numbers,
        hidden_size: Numbers,
        intermediate_size: Numbers,
        experts: Numbers,
        experts_per_token: Numbers,
        expert_parallel: Numbers,
        *,
        gated: Numbers = True,
        active_experts: Numbers | None = None,
    ) -> Array:
        """Return the time of the routed experts on the most loaded rank.

        `experts` and `active_experts` are totals over all ranks.
        """
        fitted, rates = self.select_fit("moe", dtype)
        shape = tokens, hidden_size, intermediate_size, experts, experts_per_token, expert_parallel
        return np.asarray(
            self.calibration.moe[fitted].estimate_time_s(rates, *shape, gated, active_experts)
        )

    def estimate_recurrent_s(
        self,
        batch: Numbers,
        query_tokens: Numbers,
        heads: Numbers,
        key_head_dim: Numbers,
        value_head_dim: Numbers,
        state_bytes: Numbers = 4.0,
    ) -> Array:
        """Return one linear-attention layer's decode time. `state_bytes` is per state element."""
        shape = batch, query_tokens, heads, key_head_dim, value_head_dim, state_bytes
        return np.asarray(self.calibration.recurrent_state.estimate_time_s(self._rates, *shape))

    def estimate_recurrent_prefill_s(
        self, tokens: Numbers, heads: Numbers, key_head_dim: Numbers, value_head_dim: Numbers
    ) -> Array:
        """Return one linear-attention layer's prefill time."""
        fit = self.calibration.recurrent_prefill
        return np.asarray(
            fit.estimate_time_s(self._rates, tokens, heads, key_head_dim, value_head_dim)
        )

    def estimate_all_reduce_s(self, gpus: int, message_bytes: Numbers) -> Array:
        """Return the time to all-reduce `message_bytes` across `gpus`, within and between nodes."""
        local = min(gpus, self.gpu.gpus_per_node)
        time_s = all_reduce.estimate_intra_node_s(
            self.all_reduce_fits, self._rates, local, message_bytes
        )
        if gpus > local:
            time_s = time_s + all_reduce.estimate_inter_node_s(
                math.ceil(gpus / local), local, message_bytes
            )
        return np.asarray(time_s)

    def estimate_memory_transfer_s(self, moved_bytes: Numbers) -> Array:
        """Return the time to move `moved_bytes` at a large kernel's bandwidth, without a launch."""
        efficiency = self.calibration.gemm["bf16"].memory_efficiency
        return np.asarray(moved_bytes / (self._rates.memory_bytes_per_s * efficiency))

    def compute_ridge_rows(self, dtype: KernelDtype) -> float:
        """Return the M at which a large GEMM's compute time equals its weight read time."""
        fitted, rates = self.select_fit("gemm", dtype)
        return self.calibration.gemm[fitted].compute_ridge_rows(rates)

    def describe_fallback_fit(self, kernel: str, dtype: str | None) -> str | None:
        """Describe the fallback used for `kernel` in `dtype`, or return None if it has timings."""
        if kernel == "all_reduce":
            return self._describe_all_reduce_fallback()
        if kernel in ("recurrent_state", "recurrent_prefill"):
            fit: Fit = getattr(self.calibration, kernel)
        else:
            requested: KernelDtype = dtype if dtype in BYTES_PER_VALUE else "bf16"
            fitted, _ = self.select_fit(kernel, requested)
            fit = getattr(self.calibration, kernel)[fitted]
            if fit.source and fitted != requested and requested != "fp16":
                return f"the {fitted} timings of {fit.source}, scaled to {requested}"
        return _describe_fit_source(fit)

    def _describe_all_reduce_fallback(self) -> str | None:
        origins = {
            gpus: origin
            for gpus, fit in sorted(self.all_reduce_fits.items())
            if (origin := _describe_fit_source(fit))
        }
        first = next(iter(origins.values()), None)
        if 0 < len(origins) < len(self.all_reduce_fits):
            return f"{first}, for {' and '.join(map(str, origins))} GPUs"
        return first

    @cached_property
    def all_reduce_fits(self) -> dict[int, all_reduce.AllReduceFit]:
        """The calibration's fits if they were measured on the same link type, else defaults."""
        measured_on = self.calibration.gpu
        same_link = self.basis == "calibrated" or (
            measured_on and measured_on.link == self.gpu.link
        )
        return (same_link and self.calibration.all_reduce) or get_default_all_reduce_fits(self.gpu)

    def select_fit(self, kernel: str, dtype: KernelDtype) -> tuple[KernelDtype, PeakRates]:
        """Return the dtype of the fit for `kernel` in `dtype`, and the peak rates for that fit."""
        if (kernel, dtype) not in self._selected_fits:
            fits: Mapping[str, Any] = getattr(self.calibration, kernel)
            # A user's calibration lists only formats that apply, even those that the GPU must
            # dequantize.
            listed = not self.calibration.is_builtin and dtype in fits
            fitted = dtype if listed else select_fitted_dtype(self.gpu, dtype, fits)
            rates = get_peak_rates(self.gpu, dtype)
            if dtype == "fp32" and kernel != "gemm":
                # Triton kernels multiply fp32 in TF32, at half the bf16 rate.
                rates = rates._replace(flops_per_s=self._rates.flops_per_s / 2)
            if self.calibration.gpu and self.basis == "transferred":
                measured_on = get_peak_rates(self.calibration.gpu, dtype)
                rates = adjust_compute_limited_rates(
                    rates, measured_on, fits[fitted].compute_efficiency
                )
            if fitted == "bf16" and is_weight_only(self.gpu, dtype):
                rates = apply_dequantization_cost(rates)
            self._selected_fits[kernel, dtype] = fitted, rates
        return self._selected_fits[kernel, dtype]
