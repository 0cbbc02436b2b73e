"""Verification attention, against published timings of the kernels themselves."""

import pytest

from draftwise.core.kernels.backends import (
    FLASH_ATTENTION_2,
    FLASH_ATTENTION_3,
    TRITON,
    UNPACKED_TRTLLM_GEN,
)

US = 1e-6


@pytest.mark.parametrize(("query_tokens", "measured_us"), [(8, 2085), (16, 2053), (32, 1997)])
def test_fa2_latency_is_constant_in_query_tokens(timer_for, query_tokens, measured_us):
    """github.com/syv-ai/qwen38-27b-rtx3090, patches/spec-decode-attn.patch"""
    shape = 1, 25_000, query_tokens, 24, 4, 256
    seconds = timer_for("rtx-3090").estimate_attention_s("bf16", *shape, FLASH_ATTENTION_2)
    assert seconds == pytest.approx(measured_us * US, rel=0.15)


def test_single_query_token_latency_is_backend_independent(timer_for):
    timer, shape = timer_for("a100-sxm-80gb"), ("bf16", 4, 30_000, 1, 32, 8, 128)
    for backend in (FLASH_ATTENTION_2, UNPACKED_TRTLLM_GEN):
        assert timer.estimate_attention_s(*shape, backend) == pytest.approx(
            timer.estimate_attention_s(*shape)
        )


@pytest.mark.parametrize(("query_tokens", "measured_us"), [(1, 601), (2, 606), (4, 614)])
def test_fa3_pads_to_64_rows_on_h20(timer_for, query_tokens, measured_us):
    """github.com/deepseek-ai/FlashMLA/issues/30"""
    shape = 128, 4096, query_tokens, 16
    seconds = timer_for("h20").estimate_latent_attention_s(
        "bf16", *shape, backend=FLASH_ATTENTION_3
    )
    assert seconds == pytest.approx(measured_us * US, rel=0.15)


@pytest.mark.parametrize(("batch", "measured_us"), [(16, 336), (32, 655), (128, 2623)])
def test_trtllm_gen_rereads_latent_per_query_token(timer_for, batch, measured_us):
    """github.com/vllm-project/vllm/pull/41778"""
    shape = batch, 80_000, 4, 16
    seconds = timer_for("b200").estimate_latent_attention_s(
        "fp8", *shape, backend=UNPACKED_TRTLLM_GEN
    )
    assert seconds == pytest.approx(measured_us * US, rel=0.25)


def test_packed_latency_is_equal_for_two_and_four_tokens(timer_for):
    """github.com/flashinfer-ai/flashinfer/pull/2265: 213 and 371 µs before it, and 168 after."""

    def compute_latency_ratio(*backend):
        two, four = (
            timer_for("b200").estimate_attention_s("fp8", 32, 16_384, tokens, 96, 8, 128, *backend)
            for tokens in (2, 4)
        )
        return four / two

    assert compute_latency_ratio() == pytest.approx(1, abs=0.1)
    assert compute_latency_ratio(UNPACKED_TRTLLM_GEN) == pytest.approx(371 / 213, rel=0.15)


def test_triton_split_kv_stops_above_query_token_limit(timer_for):
    def estimate_time_s(query_tokens):
        backend = TRITON._replace(max_split_kv_tokens=8)
        shape = 1, 32_000, query_tokens, 32, 4, 512
        return timer_for("a100-sxm-80gb").estimate_attention_s("bf16", *shape, backend)

    assert estimate_time_s(8) == pytest.approx(estimate_time_s(1))
    assert estimate_time_s(9) > 4 * estimate_time_s(8)
