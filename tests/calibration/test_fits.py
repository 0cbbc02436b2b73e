"""Predictions of calibrations fitted to user samples."""

import re
from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from draftwise.core.errors import InvalidInputError
from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.kernels.any_kernel import Kernel, estimate_latencies_s
from draftwise.core.kernels.calibration import select_calibration
from draftwise.core.kernels.decode_attention import AttentionFit
from draftwise.core.kernels.gemm import GemmFit
from draftwise.core.kernels.timer import KernelTimer
from tests.calibration.synthetic_samples import (
    CATALOG,
    DATASHEET,
    attach_latencies,
    build_attention_kernels,
    build_fit_timer,
    build_gemm_kernels,
    fit_in_process,
)

MOE = {
    "kernel": "moe",
    "dtype": "bf16",
    "hidden_size": 2048,
    "intermediate_size": 768,
    "experts": 128,
}
HEADS = {"heads": 32, "key_head_dim": 128, "value_head_dim": 128}
PROMPT = {
    "kernel": "prefill_attention",
    "dtype": "bf16",
    "batch": 1,
    "query_heads": 32,
    "kv_heads": 8,
    "head_dim": 128,
}
LATENT = {"kernel": "latent_attention", "dtype": "bf16", "context_tokens": 4096, "query_heads": 16}
SIZES = [2**power for power in range(10)]
OTHER_KINDS = [
    *(MOE | {"experts_per_token": 8, "tokens": size} for size in SIZES),
    *(LATENT | {"batch": size} for size in SIZES),
    *(PROMPT | {"query_tokens": 32 * size, "context_tokens": 16 * size} for size in SIZES),
    *({"kernel": "recurrent_state", "batch": size, **HEADS} for size in SIZES),
    *({"kernel": "recurrent_prefill", "tokens": 64 * size, **HEADS} for size in SIZES),
    *({"kernel": "all_reduce", "gpus": 4, "bytes": 8192 * size**2} for size in SIZES),
]
HELD_OUT_KERNELS = build_gemm_kernels(
    (3, 100, 2000), [(5120, 5120), (51200, 5120)]
) + build_attention_kernels((4, 64), (20_000,), [(64, 8)], (1, 4))


def build_active_timer(name="h100-sxm", **changes):
    gpu = CATALOG.get_gpu(name)
    return KernelTimer(
        gpu, select_calibration(gpu, "vllm", CATALOG.calibrations).model_copy(update=changes)
    )


def predict_us(timer, kernels):
    return 1e6 * estimate_latencies_s(timer, TypeAdapter(list[Kernel]).validate_python(kernels))


def sample_noise(count, sigma=0.02):
    return np.random.default_rng(1).lognormal(0, sigma, count)


def get_fit_error(samples, **fields):
    with pytest.raises(InvalidInputError) as raised:
        fit_in_process(samples, **fields)
    return raised.value


@pytest.mark.parametrize("factor", [1.3, 2])
def test_small_sample_generalizes_to_other_shapes(factor):
    kernels = build_gemm_kernels() + build_attention_kernels()
    candidate = fit_in_process(
        attach_latencies(
            kernels, factor * predict_us(build_active_timer(), kernels) * sample_noise(len(kernels))
        )
    )
    assert candidate.activate
    assert predict_us(build_fit_timer(candidate), HELD_OUT_KERNELS) == pytest.approx(
        factor * predict_us(build_active_timer(), HELD_OUT_KERNELS), rel=0.06
    )
    for kind in candidate.report.kernels:
        assert kind.errors.median < 0.04
        assert kind.errors_before.median == pytest.approx(1 - 1 / factor, abs=0.02)


def test_remaining_kernel_kinds_are_fitted():
    candidate = fit_in_process(
        attach_latencies(OTHER_KINDS, 1.4 * predict_us(build_active_timer(), OTHER_KINDS))
    )
    assert len(candidate.report.kernels) == 6
    assert predict_us(build_fit_timer(candidate), OTHER_KINDS) == pytest.approx(
        1.4 * predict_us(build_active_timer(), OTHER_KINDS), rel=0.03
    )


def test_fit_recovers_different_gpu_and_keeps_tiling():
    gemm = GemmFit(memory_efficiency=0.6, compute_efficiency=0.8, launch_us=6)
    attention = AttentionFit(launch_us=(30,) * 5, memory_efficiency=(0.8,) * 5)
    truth, kernels = (
        build_active_timer(gemm={"bf16": gemm}, attention={"bf16": attention}),
        build_gemm_kernels() + build_attention_kernels(),
    )
    timer = build_fit_timer(
        fit_in_process(
            attach_latencies(kernels, predict_us(truth, kernels) * sample_noise(len(kernels)))
        )
    )
    assert (
        np.median(
            np.abs(predict_us(timer, HELD_OUT_KERNELS) / predict_us(truth, HELD_OUT_KERNELS) - 1)
        )
        < 0.05
    )
    # With G = 32, D = 3 fills the first tile, and D = 4 to 7 share the second.
    by_length = predict_us(timer, build_attention_kernels((64,), (32768,), [(32, 1)], range(1, 10)))
    assert by_length[1] < 1.1 * by_length[0]
    assert by_length[4] > 1.3 * by_length[3]
    assert by_length[7] < 1.05 * by_length[4]
    assert by_length[8] > 1.2 * by_length[7]


@pytest.mark.parametrize(("saturation", "tile"), [(64, 64), (128, 128), (128, 64), (256, 128)])
def test_fit_recovers_tiling(saturation, tile):
    tokens = (1, 2, 4, 8, 9, 12, 13, 16, 17, 24, 25, 32, 33, 40, 41, 48, 49, 64)
    kernels = build_attention_kernels((8, 64), (8192,), [(32, 4), (8, 1)], tokens)
    truth = build_active_timer(attention_saturation_rows=saturation, attention_tile_rows=tile)
    calibration = fit_in_process(
        attach_latencies(kernels, 1.2 * predict_us(truth, kernels) * sample_noise(len(kernels)))
    ).calibration
    assert (calibration.attention_saturation_rows, calibration.attention_tile_rows) == (
        saturation,
        tile,
    )


def test_fit_is_robust_to_outliers():
    kernels = build_gemm_kernels((1, 4, 16, 64, 128, 256, 512, 1024))
    factors = np.full(len(kernels), 1.3)
    factors[[3, 17, 40]], factors[23] = 12, 0.3
    candidate = fit_in_process(
        attach_latencies(kernels, factors * predict_us(build_active_timer(), kernels))
    )
    assert predict_us(build_fit_timer(candidate), kernels) == pytest.approx(
        1.3 * predict_us(build_active_timer(), kernels), rel=0.02
    )
    assert "(samples.23)" in candidate.report.warnings[0].message


@pytest.mark.parametrize("name", ["h100-sxm", "h20", "h100-pcie", "a100-sxm-80gb"])
def test_unsampled_kernels_are_inherited(name):
    timer = build_fit_timer(
        fit_in_process(
            attach_latencies(
                build_attention_kernels(),
                1.5 * predict_us(build_active_timer(name), build_attention_kernels()),
            ),
            name,
        )
    )
    others = (
        build_gemm_kernels()
        + build_gemm_kernels(dtype="fp8")
        + build_gemm_kernels(dtype="int4")
        + OTHER_KINDS
    )
    # The H20's attention is estimated to reach more of its peak than a fit may state.
    assert predict_us(timer, others) == pytest.approx(
        predict_us(CATALOG.build_active_timer(CATALOG.get_gpu(name), "vllm"), others),
        rel=0.05 if name == "h20" else 1e-3,
    )
    assert timer.basis == "calibrated"
    assert timer.describe_fallback_fit("attention", "bf16") is None
    assert timer.describe_fallback_fit("gemm", "bf16")
    assert timer.describe_fallback_fit("all_reduce", None)


@pytest.mark.parametrize(
    ("name", "dtype"), [("a100-sxm-80gb", "fp8"), ("h100-sxm", "int4"), ("h100-sxm", "fp16")]
)
def test_sampled_dtype_replaces_fallback(name, dtype):
    kernels = build_gemm_kernels(dtype=dtype)
    timer = build_fit_timer(
        fit_in_process(
            attach_latencies(kernels, 1.5 * predict_us(build_active_timer(name), kernels)), name
        )
    )
    assert predict_us(timer, kernels) == pytest.approx(
        1.5 * predict_us(build_active_timer(name), kernels), rel=0.03
    )
    assert timer.describe_fallback_fit("gemm", dtype) is None


def test_unknown_generation_can_be_calibrated():
    catalog = replace(CATALOG, gpus=[GpuEntry(name="new", **DATASHEET | {"generation": "other"})])
    candidate = fit_in_process(
        attach_latencies(
            build_gemm_kernels(), predict_us(build_active_timer("h200-sxm"), build_gemm_kernels())
        ),
        "new",
        catalog,
    )
    assert predict_us(build_fit_timer(candidate), build_gemm_kernels()) == pytest.approx(
        predict_us(build_active_timer("h200-sxm"), build_gemm_kernels()), rel=0.05
    )
    assert (
        build_fit_timer(candidate).describe_fallback_fit("moe", "bf16")
        == "stated default efficiencies"
    )


def test_noisy_fit_is_not_activated():
    kernels = build_gemm_kernels(range(1, 400, 20))
    slow = build_active_timer(gemm={"bf16": GemmFit(memory_efficiency=0.2, compute_efficiency=0.2)})
    catalog = replace(CATALOG, active_calibrations=[slow.calibration])
    candidate = fit_in_process(
        attach_latencies(kernels, predict_us(slow, kernels) * sample_noise(len(kernels), 0.6)),
        catalog=catalog,
    )
    assert not candidate.activate
    assert [item.code for item in candidate.report.warnings] == ["poor_fit"]


def test_high_error_fit_is_not_activated_despite_improving():
    candidate = fit_in_process(
        attach_latencies(build_gemm_kernels() + build_attention_kernels(), np.full(54, 900)), "b200"
    )
    assert all(kind.errors.median < kind.errors_before.median for kind in candidate.report.kernels)
    assert not candidate.activate


def test_wrong_unit_error_names_rows():
    samples = attach_latencies(
        build_gemm_kernels(), predict_us(build_active_timer(), build_gemm_kernels())
    )
    for index in (4, 17):
        samples[index]["latency_us"] /= 1000
    assert set(re.findall(r"samples\.(\d+)", str(get_fit_error(samples)))) == {"4", "17"}


@pytest.mark.parametrize("factor", [1e-3, 0.4, 1e3])
def test_table_in_wrong_unit_is_rejected(factor):
    error = get_fit_error(
        attach_latencies(
            build_gemm_kernels(), factor * predict_us(build_active_timer(), build_gemm_kernels())
        )
    )
    assert error.field == "samples"
    assert "latency_us" in str(error)


def test_l2_cached_samples_are_excluded():
    latencies_us = predict_us(build_active_timer("l40s"), build_gemm_kernels())
    latencies_us[:3] /= 3
    (entry,) = fit_in_process(
        attach_latencies(build_gemm_kernels(), latencies_us), "l40s"
    ).calibration.set_aside
    assert (entry.samples, "L2 cache" in entry.reason) == (3, True)


@pytest.mark.parametrize(
    ("kernels", "code"),
    [
        (build_gemm_kernels()[:3], "too_few_samples"),
        (build_gemm_kernels(range(64, 96), [(4096, 4096)]), "narrow_samples"),
        (build_gemm_kernels((1, 512), [(4096, 4096)]) * 10, "narrow_samples"),
        (build_attention_kernels(range(30, 40), (4096,), [(32, 8)]), "narrow_samples"),
        (
            [{"kernel": "all_reduce", "gpus": 16, "bytes": size} for size in SIZES],
            "samples_set_aside",
        ),
    ],
)
def test_insufficient_samples_are_excluded(kernels, code):
    samples = attach_latencies(kernels, predict_us(build_active_timer(), kernels))
    assert get_fit_error(samples).field == "samples"
    report = fit_in_process(
        samples
        + attach_latencies(OTHER_KINDS[:10], predict_us(build_active_timer(), OTHER_KINDS[:10]))
    ).report
    assert [item.kernel for item in report.kernels] == ["moe"]
    assert report.warnings[0].code == code


def test_environment_is_validated():
    samples = attach_latencies(
        build_gemm_kernels(), predict_us(build_active_timer(), build_gemm_kernels())
    )
    assert (
        get_fit_error(samples, environment={"device_type": "cpu"}).field
        == "environment.device_type"
    )
    other = {"device_type": "cuda", "device_name": "NVIDIA H200", "complete": False}
    assert [item.code for item in fit_in_process(samples, environment=other).report.warnings] == [
        "incomplete_run",
        "other_device",
    ]
