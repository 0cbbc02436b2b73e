"""Properties of kernel times that hold for every calibration."""

from collections.abc import Callable
from typing import get_args

import numpy as np
import pytest

from draftwise.catalog.calibrations import load_builtin_calibrations
from draftwise.core.dtypes import BYTES_PER_VALUE, KernelDtype
from draftwise.core.hardware.gpu import Gpu, Tflops
from draftwise.core.hardware.rates import get_peak_rates
from draftwise.core.kernels.routing import estimate_active_experts, estimate_max_rank_load
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.values import Array
from draftwise.schema.calibrations import Calibration

TimerFor = Callable[..., KernelTimer]
Curve = Callable[[Array], Array]

SIZES = np.unique(np.concatenate([np.arange(1, 600, 0.5), np.geomspace(1, 2**20, 300)]))
QUERY_TOKENS = np.arange(1.0, 18)  # Index D holds 1 + D.

every_calibration = pytest.mark.parametrize(
    "calibration", load_builtin_calibrations(), ids=lambda c: c.id[:-9]
)


def get_peak_flops(timer, dtype):
    return get_peak_rates(timer.gpu, dtype).flops_per_s


def build_random_curves(timer: KernelTimer, seed: int) -> dict[str, Curve]:
    """Return each kernel's time at a random shape, as a function of one size."""
    rng = np.random.default_rng(seed)
    dtype = get_args(KernelDtype)[rng.integers(len(get_args(KernelDtype)))]
    kv = ("bf16", "fp8")[rng.integers(2)]
    n, k, context = 2 ** rng.uniform(5, 17, 3)
    batch, query, kv_heads, group, ranks = 2.0 ** rng.integers(0, [9, 5, 4, 6, 4])
    heads = (kv_heads * group, kv_heads, float(rng.choice([64, 96, 128, 256])))
    experts = (4096, n / 8, *[(8, 2), (128, 8), (512, 10), (16, 1)][rng.integers(4)], ranks)
    return {
        "gemm m": lambda x: timer.estimate_gemm_s(dtype, x, n, k),
        "attention batch": lambda x: timer.estimate_attention_s(kv, x, context, query, *heads),
        "attention context": lambda x: timer.estimate_attention_s(kv, batch, x, query, *heads),
        "attention query": lambda x: timer.estimate_attention_s(kv, batch, context, x, *heads),
        "latent batch": lambda x: timer.estimate_latent_attention_s(kv, x, context, query, group),
        "latent context": lambda x: timer.estimate_latent_attention_s(kv, batch, x, query, group),
        "latent query": lambda x: timer.estimate_latent_attention_s(kv, batch, context, x, group),
        "prefill prompt": lambda x: timer.estimate_prefill_attention_s(kv, batch, x, x / 2, *heads),
        "moe tokens": lambda x: timer.estimate_moe_s(dtype, x, *experts),
        "moe active": lambda x: timer.estimate_moe_s(
            dtype, 512, *experts, active_experts=np.minimum(x, experts[2])
        ),
        "recurrent batch": lambda x: timer.estimate_recurrent_s(x, query, 32, 128, 128),
        "recurrent query": lambda x: timer.estimate_recurrent_s(batch, x, 32, 128, 128),
        "recurrent prefill": lambda x: timer.estimate_recurrent_prefill_s(x, group, 128, 128),
        "all-reduce bytes": lambda x: timer.estimate_all_reduce_s(int(2 * ranks), 1024 * x),
    }


@every_calibration
def test_latency_is_monotonic_in_size(calibration: Calibration, gpus: dict[str, Gpu]) -> None:
    timer = KernelTimer(calibration.gpu or gpus["h20"], calibration)
    for seed in range(12):
        for name, curve in build_random_curves(timer, seed).items():
            times_s = curve(SIZES)
            assert times_s[0] > 0, name
            assert np.all(times_s[1:] >= times_s[:-1] * (1 - 1e-12)), (name, seed)


@every_calibration
def test_higher_peak_rates_never_increase_latency(
    calibration: Calibration, gpus: dict[str, Gpu]
) -> None:
    for gpu in (calibration.gpu or gpus["h100-sxm"], gpus["h20"]):
        peaks = Tflops(**{name: 1.5 * peak for name, peak in gpu.tflops if peak})
        for change in (
            {"memory_bandwidth_gb_per_s": 1.5 * gpu.memory_bandwidth_gb_per_s},
            {"tflops": peaks},
        ):
            for seed in range(3):
                before = build_random_curves(KernelTimer(gpu, calibration), seed)
                after = build_random_curves(
                    KernelTimer(gpu.model_copy(update=change), calibration), seed
                )
                for name in before:
                    assert np.all(
                        after[name](SIZES[::20]) <= before[name](SIZES[::20]) * (1 + 1e-12)
                    ), name


@pytest.mark.parametrize("dtype", get_args(KernelDtype))
def test_gemm_latency_is_at_least_roofline(
    dtype: KernelDtype, gpus: dict[str, Gpu], timer_for: TimerFor
) -> None:
    n, k = np.array([[1024.0], [4096], [151936]]), 4096
    for gpu in gpus.values():
        timer = timer_for(gpu)
        read_s = n * k * BYTES_PER_VALUE[dtype] / gpu.memory_bytes_per_s
        multiply_s = 2 * SIZES * n * k / get_peak_flops(timer, dtype)
        assert np.all(
            timer.estimate_gemm_s(dtype, SIZES, n, k) >= np.maximum(read_s, multiply_s)
        ), gpu.name


def test_peak_flops_follow_compute_dtype(timer_for: TimerFor) -> None:
    a100, h100, b200 = timer_for("a100-sxm-80gb"), timer_for("h100-sxm"), timer_for("b200")
    assert get_peak_flops(a100, "fp8") == 312e12
    assert get_peak_flops(a100, "int8") == 624e12
    assert (
        get_peak_flops(h100, "nvfp4")
        == get_peak_flops(h100, "int4")
        == get_peak_flops(h100, "bf16")
    )
    assert get_peak_flops(b200, "nvfp4") == 4 * get_peak_flops(b200, "nvfp4_weight_only")


def test_gemm_is_compute_bound_near_ridge_point(timer_for: TimerFor) -> None:
    timer = timer_for("h100-sxm")
    rows = timer.compute_ridge_rows("bf16")
    assert rows == pytest.approx(989e12 / 3.35e12, rel=0.2)
    one_s, eighth_s, twice_s, four_times_s = timer.estimate_gemm_s(
        "bf16", np.array([1, rows / 8, 1024, 2048]), 28672, 8192
    )
    assert eighth_s < 1.1 * one_s
    assert four_times_s == pytest.approx(2 * twice_s, rel=0.05)
    assert timer.compute_ridge_rows("int4") < rows / 3


@pytest.mark.parametrize("gpu", ["h100-sxm", "h200-sxm", "b200"])
@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_attention_latency_steps_every_128_rows(gpu: str, engine: str, timer_for: TimerFor) -> None:
    timer = timer_for(gpu, engine)
    for group_size, tile_ends in ((8, [15]), (32, [3, 7, 11, 15])):
        times_s = timer.estimate_attention_s(
            "bf16", 64, 32768, QUERY_TOKENS, 2 * group_size, 2, 128
        )
        assert times_s[tile_ends[0]] < 1.25 * times_s[0]
        assert np.flatnonzero(times_s[1:] > 1.15 * times_s[:-1]).tolist() == tile_ends


def test_extra_tiles_add_little_at_low_occupancy(timer_for: TimerFor) -> None:
    times_s = timer_for("h100-sxm").estimate_attention_s("bf16", 1, 2048, QUERY_TOKENS, 32, 1, 128)
    assert times_s[15] < 1.15 * times_s[0]


def test_attention_steps_follow_calibrated_tile_sizes(timer_for: TimerFor) -> None:
    default_timer = timer_for("h100-sxm")
    tiling = {"attention_saturation_rows": 64, "attention_tile_rows": 192}
    timer = KernelTimer(default_timer.gpu, default_timer.calibration.model_copy(update=tiling))
    times_s = timer.estimate_attention_s("bf16", 64, 32768, QUERY_TOKENS, 32, 1, 128)
    assert np.flatnonzero(times_s[1:] > 1.15 * times_s[:-1]).tolist() == [1, 7, 13]


def test_mla_with_128_heads_is_saturated_without_drafts(timer_for: TimerFor) -> None:
    timer = timer_for("h200-sxm")
    whole_s, eighth_s = timer.estimate_latent_attention_s(
        "bf16", 64, 8192, QUERY_TOKENS, np.array([[128.0], [16]])
    )
    assert whole_s[1] > 1.6 * whole_s[0]
    assert eighth_s[1] < 1.1 * eighth_s[0]


def test_extra_active_expert_costs_its_weight_read(timer_for: TimerFor) -> None:
    few_s, many_s = timer_for("h200-sxm").estimate_moe_s(
        "bf16", 16, 4096, 1536, 128, 8, 1, active_experts=np.array([40, 90])
    )
    read_s = 50 * 3 * 4096 * 1536 * 2 / 4.8e12
    assert read_s * 0.95 < many_s - few_s < read_s * 1.3


def test_active_experts_range_from_top_k_to_all() -> None:
    tokens = np.array([1.0, 32, 1e6])
    assert estimate_active_experts(tokens, 128, 8)[[0, 2]] == pytest.approx([8, 128])
    uniform = 128 * (1 - (1 - 8 / 128) ** tokens)
    assert estimate_active_experts(tokens, 128, 8, evenness=1e6) == pytest.approx(uniform, rel=1e-4)
    assert estimate_active_experts(32, 128, 8) < 0.9 * uniform[1]
    assert estimate_active_experts(tokens, 4, 4) == pytest.approx(4)


@pytest.mark.parametrize("active", [8, 64, 200])
def test_max_rank_load_matches_random_assignment(active: int) -> None:
    rng = np.random.default_rng(0)
    busiest = [np.bincount(rng.permutation(256)[:active] // 32).max() for _ in range(2000)]
    assert estimate_max_rank_load(64, 256, 8, active, 8)[0] == pytest.approx(
        np.mean(busiest), rel=0.1
    )


def test_verification_writes_one_state_per_token(timer_for: TimerFor) -> None:
    times_s = timer_for("h100-sxm").estimate_recurrent_s(256, QUERY_TOKENS, 32, 128, 128)
    assert times_s[4] / times_s[0] == pytest.approx((1 + 5) / (1 + 1), rel=0.03)


def test_all_reduce_latency_single_gpu_and_multi_node(timer_for: TimerFor) -> None:
    timer = timer_for("h100-sxm")
    assert timer.estimate_all_reduce_s(1, np.array([1e3, 1e9])).tolist() == [0, 0]
    assert timer.estimate_all_reduce_s(16, 65536) > 2 * timer.estimate_all_reduce_s(8, 65536)


def test_pcie_gpu_does_not_use_nvlink_fits(timer_for: TimerFor) -> None:
    assert timer_for("h100-pcie").estimate_all_reduce_s(4, 1024) > 2 * timer_for(
        "h100-sxm"
    ).estimate_all_reduce_s(4, 1024)
    assert {fit.source for fit in timer_for("h100-pcie").all_reduce_fits.values()} == {None}
    assert timer_for("h100-pcie").describe_fallback_fit("all_reduce", None) is not None


def test_h20_prefill_runs_near_peak_flops(timer_for: TimerFor) -> None:
    timer = timer_for("h20")
    flops = 4 * 16384 * 8192 * 32 * 128
    efficiency = (
        flops
        / timer.estimate_prefill_attention_s("bf16", 1, 16384, 8192, 32, 8, 128)
        / get_peak_flops(timer, "bf16")
    )
    assert 0.7 < efficiency < 0.9
