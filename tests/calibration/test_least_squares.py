"""Recovering known coefficients from synthetic timings, and filtering injected errors."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pytest

from draftwise.calibration.held_out_errors import compute_held_out_errors, split_by_shape
from draftwise.calibration.sample_table import SampleTable
from draftwise.calibration.timing_filters import drop_bad_timings
from draftwise.core.hardware.gpu import Gpu, Tflops
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.base import Fit, KernelKind
from draftwise.core.kernels.decode_attention import AttentionFit
from draftwise.core.kernels.gemm import GemmFit
from draftwise.core.kernels.moe import MoeFit
from draftwise.core.kernels.prefill_attention import PrefillAttentionFit
from tools.calibrations.fit import fit_tables

GPU = Gpu(
    name="test",
    generation="other",
    memory_gib=80,
    memory_bandwidth_gb_per_s=3000,
    tflops=Tflops(bf16=900),
)
RATES = get_peak_rates(GPU)
SIZES = [64, 512, 2048, 4096, 8192, 32768]
HEADS = {"query_heads": [8, 16, 32, 64], "kv_heads": [1, 2, 4], "head_dim": [128]}


def build_table(kernel: KernelKind, truth: Fit, **axes: Any) -> SampleTable:
    """Build a table of every combination of `axes`, timed by `truth` with 2% noise."""
    grid = np.array(list(product(*axes.values())), dtype=float)
    samples = SampleTable(kernel, "bf16", dict(zip(axes, grid.T, strict=True)), np.zeros(len(grid)))
    noise = np.random.default_rng(1).lognormal(0, 0.02, len(grid))
    return replace(samples, latency_s=samples.predict_s(truth, RATES) * noise)


def build_gemm_table(**coefficients: Any) -> SampleTable:
    return build_table(
        "gemm", GemmFit(**coefficients), m=[1, 8, 64, 128, 129, 300, 1024, 8192], n=SIZES, k=SIZES
    )


def build_decode_table() -> SampleTable:
    sizes = {"batch": [1, 8, 64, 256], "context_tokens": [16, 1024, 16384], "query_tokens": [1]}
    return build_table("attention", AttentionFit(memory_efficiency=(0.7,) * 5), **sizes, **HEADS)


def fit_first_table(*tables: SampleTable) -> Any:
    return fit_tables(GPU, [("a test", table) for table in tables])[0][tables[0].kernel, "bf16"]


def test_gemm_fit_recovers_efficiencies_despite_outliers() -> None:
    samples = build_gemm_table(memory_efficiency=0.7, compute_efficiency=0.5, launch_us=5)
    outlier_factors = np.where(np.arange(len(samples)) % 11 == 0, 6.0, 1.0)
    fit = fit_first_table(replace(samples, latency_s=samples.latency_s * outlier_factors))
    assert (fit.memory_efficiency, fit.compute_efficiency) == pytest.approx((0.7, 0.5), rel=0.04)
    assert fit.errors.median < 0.03


def test_moe_fit_recovers_efficiencies() -> None:
    shapes = {
        "hidden_size": [2048, 7168],
        "intermediate_size": [256, 768, 2048],
        "experts": [32, 256],
    }
    routing = {"tokens": 4 ** np.arange(8), "experts_per_token": [8], "expert_parallel": [1, 8]}
    fit = fit_first_table(
        build_table(
            "moe", MoeFit(memory_efficiency=0.6, compute_efficiency=0.35), **shapes, **routing
        )
    )
    assert (fit.memory_efficiency, fit.compute_efficiency) == pytest.approx((0.6, 0.35), rel=0.06)


def test_single_token_attention_takes_its_compute_ceiling_from_prefill() -> None:
    sizes = {"batch": [1, 4], "query_tokens": [64, 2048, 8192], "context_tokens": [32, 1024, 8192]}
    prefills = build_table(
        "prefill_attention", PrefillAttentionFit(compute_efficiency=(0.3,) * 5), **sizes, **HEADS
    )
    fit = fit_first_table(build_decode_table(), prefills)
    assert (fit.memory_efficiency[1], fit.compute_efficiency) == pytest.approx((0.7, 0.3), rel=0.05)


def test_fit_is_deterministic() -> None:
    assert fit_first_table(build_decode_table()) == fit_first_table(build_decode_table())


def test_split_holds_out_whole_shapes() -> None:
    training, held_out = (
        set(zip(part["n"], part["k"], strict=True)) for part in split_by_shape(build_gemm_table())
    )
    assert (len(training), len(held_out), len(training & held_out)) == (27, 9, 0)


def test_constant_bias_has_no_ratio_error() -> None:
    samples = build_gemm_table()
    errors = compute_held_out_errors(samples, samples.latency_s * 1.2)
    assert errors
    assert (errors.median, errors.ratio_median) == pytest.approx((0.2, 0))


def test_valid_samples_are_kept() -> None:
    assert (
        drop_bad_timings(build_gemm_table(), RATES)[1]
        == drop_bad_timings(build_decode_table(), RATES)[1]
        == []
    )


def test_samples_below_roofline_are_excluded() -> None:
    samples = build_gemm_table()
    latency_s = samples.latency_s.copy()
    latency_s[-3:] = latency_s[-3] / 1000, np.nan, -1
    kept, (entry,) = drop_bad_timings(replace(samples, latency_s=latency_s), RATES)
    assert (len(kept), entry.samples) == (len(samples) - 3, 3)


def test_host_launched_table_is_excluded() -> None:
    samples = build_gemm_table()
    fits, (entry,) = fit_tables(
        GPU, [("", replace(samples, latency_s=np.maximum(samples.latency_s, 60e-6)))]
    )
    assert fits == {}
    assert "not timed in a graph" in entry.reason


def test_fallback_kernel_table_is_excluded() -> None:
    samples = build_decode_table()
    slow_s = samples.latency_s * np.where(samples["context_tokens"] > 16, 8, 1)
    kept, (entry,) = drop_bad_timings(replace(samples, latency_s=slow_s), RATES)
    assert len(kept) == 0
    assert "fallback" in entry.reason


def test_slow_group_size_is_excluded() -> None:
    samples = build_decode_table()
    is_slow_group = samples["query_heads"] / samples["kv_heads"] == 64
    kept, (entry,) = drop_bad_timings(
        replace(samples, latency_s=samples.latency_s * np.where(is_slow_group, 5, 1)), RATES
    )
    assert entry.samples == is_slow_group.sum()
    assert (kept["query_heads"] / kept["kv_heads"]).max() == 32


def test_small_table_is_not_fitted() -> None:
    fits, (entry,) = fit_tables(GPU, [("", build_gemm_table().select(np.arange(5)))])
    assert (fits, entry.reason) == ({}, "too few to fit")
