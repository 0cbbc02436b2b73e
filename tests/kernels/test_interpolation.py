"""Kernel times on GPUs that borrow calibrations."""

import random

import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.hardware.gpu import Gpu, get_datasheet
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.kernels.transfer import transfer_quantized_fits
from tests.request_builders import build_drafter, get_recommendation

CATALOG = load_builtin_catalog()
ENGINES = "vllm", "sglang", "trtllm"


def build_gpu(name, bandwidth=1.0, flops=1.0, memory=1.0):
    """Build a custom GPU from the catalog's `name`, with its datasheet scaled by the factors."""
    fields = get_datasheet(CATALOG.get_gpu(name)).model_dump() | {"name": "custom"}
    fields["memory_bandwidth_gb_per_s"] *= bandwidth
    fields["memory_gib"] *= memory
    fields["tflops"] = {dtype: peak and peak * flops for dtype, peak in fields["tflops"].items()}
    return Gpu(**fields)


def list_kernel_times(timer):
    times_s = [
        *(timer.estimate_gemm_s(dtype, 16, 8192, 8192) for dtype in ("bf16", "fp8", "int4")),
        timer.estimate_gemm_s("bf16", 2048, 4096, 4096),
        *(timer.estimate_moe_s(dtype, 32, 2880, 2880, 128, 4, 1) for dtype in ("bf16", "mxfp4")),
        timer.estimate_attention_s("bf16", 16, 4096, 4, 32, 8, 128),
        timer.estimate_latent_attention_s("fp8", 16, 4096, 2, 16),
        timer.estimate_recurrent_s(16, 4, 32, 128, 128),
        timer.estimate_all_reduce_s(4, 2**20),
    ]
    return list(map(float, times_s))


@pytest.mark.parametrize("seed", range(12))
def test_kernel_times_are_continuous_in_datasheet(seed):
    """Walk from one catalog GPU toward another, across the points where the nearest one changes."""
    generator = random.Random(seed)
    pairs = [("h100-sxm", "h200-sxm"), ("h20", "h100-pcie"), ("h100-nvl", "h200-sxm")]
    pairs += [("b200", "gb300"), ("rtx-pro-6000", "b200"), ("l4", "rtx-4090")]
    start, end = map(CATALOG.get_gpu, pairs[seed % len(pairs)])
    engine = generator.choice(ENGINES)
    ratios = (
        end.memory_bandwidth_gb_per_s / start.memory_bandwidth_gb_per_s,
        end.tflops.bf16 / start.tflops.bf16,
        end.memory_gib / start.memory_gib,
    )

    def compute_times(position):
        gpu = build_gpu(start.name, *(ratio**position for ratio in ratios))
        return list_kernel_times(CATALOG.build_active_timer(gpu, engine))

    # A jump keeps its size under bisection, whereas a slope vanishes.
    low, high = generator.uniform(-0.2, 0), generator.uniform(1, 1.2)
    low_times, high_times = compute_times(low), compute_times(high)
    for _ in range(14):
        middle = (low + high) / 2
        middle_times = compute_times(middle)
        if compute_max_change(low_times, middle_times) > compute_max_change(
            middle_times, high_times
        ):
            high, high_times = middle, middle_times
        else:
            low, low_times = middle, middle_times
    assert compute_max_change(low_times, high_times) < 0.005


def compute_max_change(first_times, second_times):
    pairs = zip(first_times, second_times, strict=True)
    return max(max(first / second, second / first) - 1 for first, second in pairs)


def test_one_percent_more_bandwidth_between_h100_and_h200_changes_tpot_little():
    answers = [
        get_recommendation(
            "openai/gpt-oss-120b",
            build_gpu("h20", bandwidth).model_dump(),
            concurrency=8,
            drafters=[build_drafter("ngram", rate=0.5, draft_lengths=[1])],
        )
        for bandwidth in (1.0, 1.01)
    ]
    slower, faster = (answer.baseline.tpot_ms for answer in answers)
    assert faster == pytest.approx(slower, rel=0.02)
    assert answers[0].evidence.calibrations == answers[1].evidence.calibrations[::-1]


@pytest.mark.parametrize("engine", ENGINES)
def test_copy_of_calibrated_datasheet_has_its_times(engine):
    copy, original = (
        list_kernel_times(CATALOG.build_active_timer(gpu, engine))
        for gpu in (build_gpu("b200"), CATALOG.get_gpu("b200"))
    )
    assert copy == pytest.approx(original)


def test_distant_calibration_has_no_weight():
    timer = CATALOG.build_active_timer(CATALOG.get_gpu("rtx-5090"), "vllm")
    assert [source.gpu.name for source in timer.source_calibrations] == ["rtx-pro-6000"]


def test_unpacking_overhead_halves_with_twice_the_flops_per_byte():
    source = CATALOG.build_active_timer(CATALOG.get_gpu("rtx-pro-6000"), "vllm").calibration
    gpu = build_gpu("rtx-pro-6000", bandwidth=0.5)
    transferred = transfer_quantized_fits(source, gpu)

    def compute_excess(fits):
        return 1 / fits["nvfp4"].memory_efficiency - 1 / fits["bf16"].memory_efficiency

    assert compute_excess(source.gemm) > 0.3
    assert compute_excess(transferred.gemm) == pytest.approx(compute_excess(source.gemm) / 2)
    assert transferred.moe["nvfp4"].width_overhead == pytest.approx(
        (source.moe["nvfp4"].width_overhead + source.moe["bf16"].width_overhead) / 2
    )
    assert KernelTimer(gpu, source).calibration.gemm == transferred.gemm
