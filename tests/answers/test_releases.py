"""Predictions that depend on the kernels and scheduling of an engine release on a GPU."""

import numpy as np
import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from tests.request_builders import (
    LLAMA_8B,
    build_drafter,
    compute_step_ms,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

HYBRID = "Qwen/Qwen3.8-27B"
MTP = {"drafters": [build_drafter("mtp", lengths={3: 2.65}, draft_lengths=[3])]}
LONG = {"input_tokens": 32_000, "weight_dtype": "int4", **MTP}


def get_warning_message(answer, code):
    return next(entry.message for entry in answer.warnings if entry.code == code)


def test_hopper_shares_kv_reads_at_long_context():
    head = build_drafter(lengths={1: 1.8}, draft_lengths=[1])
    recommendation = get_recommendation(
        LLAMA_8B, "h200-sxm", input_tokens=65_536, drafters=[head]
    ).recommendation
    assert (
        recommendation.breakdown.attention_ms
        < 1.03 * recommendation.baseline_breakdown.attention_ms
    )
    assert recommendation.speedup > 1.5


def test_fa2_slowdown_offers_flashinfer_alternative():
    """cadamcat/dual-radeon-vllm measured 0.85× for this run."""
    answer = get_recommendation(HYBRID, "a100-sxm-80gb", **LONG)
    point = get_curve(answer)[3]
    low, high = point.speedup_interval
    assert point.speedup == pytest.approx(0.85, rel=0.1)
    assert low < 0.85 < high < 1.05
    assert answer.deployment.attention_backend == "FLASH_ATTN"
    assert "FLASHINFER" in [entry.deployment.attention_backend for entry in answer.alternatives]


def test_guideline_2_applies_only_with_shared_kv_reads():
    load = {"concurrency": 8, "input_tokens": 30_000}
    shared, unshared = (
        get_recommendation(LLAMA_8B, "a100-sxm-80gb", attention_backend=backend, **load).guidelines[
            1
        ]
        for backend in ("FLASHINFER", "FLASH_ATTN")
    )
    assert (shared.applies, unshared.applies) == (True, False)
    assert "FlashAttention 2" in unshared.explanation


@pytest.mark.parametrize(
    "change", [{"engine": "sglang"}, {"kv_dtype": "fp8"}, {"input_tokens": 99}]
)
def test_no_backend_warning_when_default_is_fast(change):
    answer = get_recommendation(HYBRID, "a100-sxm-80gb", **LONG | change)
    assert answer.recommendation.speedup > 1.3
    assert "attention_backend_matters" not in get_warning_codes(answer)


def test_head_dim_512_step_time_before_and_after_triton_split_kv():
    """cadamcat/dual-radeon-vllm measured steps of 57.2 ms, and of 29.4 ms with the split."""
    for version, measured_ms in (("0.28.0", 57.2), ("0.33.0", 29.4)):
        answer = get_recommendation(
            "google/gemma-4-31B-it", "a100-sxm-80gb", engine_version=version, **LONG
        )
        assert compute_step_ms(get_curve(answer)[3]) == pytest.approx(measured_ms, rel=0.12)


def get_lookup_point(method, version, length=2.0, concurrency=64):
    listed = [build_drafter(method, lengths={16: length}, draft_lengths=[16])]
    load = {"concurrency": concurrency, "input_tokens": 100}
    return get_curve(get_recommendation(engine_version=version, **load, drafters=listed))[16]


@pytest.mark.parametrize(("method", "last_on_host"), [("ngram", "0.31.0"), ("suffix", "0.33.0")])
def test_host_lookup_verifies_only_matched_tokens(method, last_on_host):
    assert (
        get_lookup_point(method, last_on_host).verify_ms
        < 0.5 * get_lookup_point(method, "0.35.0").verify_ms
    )
    assert (
        get_lookup_point(method, last_on_host, 6.0).verify_ms
        > get_lookup_point(method, last_on_host).verify_ms
    )
    assert (
        get_lookup_point(method, "0.35.0", 6.0).verify_ms
        == get_lookup_point(method, "0.35.0").verify_ms
    )


def test_host_lookup_time_is_linear_in_requests():
    one, many = (
        get_lookup_point("suffix", "0.20.0", concurrency=count).draft_ms for count in (1, 64)
    )
    assert many == pytest.approx(64 * one)
    assert one == pytest.approx((1 + 1 + 1.5) * 0.012)


@pytest.mark.parametrize(
    ("engine", "before", "since", "affects_baseline"),
    [("vllm", "0.13.0", "0.14.0", True), ("sglang", "0.5.10", "0.5.11", False)],
)
def test_async_scheduling_removes_host_stall(engine, before, since, affects_baseline):
    old, new = (
        get_recommendation(
            engine=engine, engine_version=version, drafters=[build_drafter(draft_lengths=[3])]
        )
        for version in (before, since)
    )
    stall_ms = 1e3 * load_builtin_catalog().get_engine_profile(engine).overheads.stalled_step_s
    assert compute_step_ms(get_curve(old)[3]) - compute_step_ms(get_curve(new)[3]) == pytest.approx(
        stall_ms
    )
    assert old.baseline.step_ms - new.baseline.step_ms == pytest.approx(affects_baseline * stall_ms)


def test_vllm_rounds_graph_sizes_up_to_whole_requests():
    catalog = load_builtin_catalog()
    requests = np.arange(1.0, 70)
    for tokens in (1, 2, 4, 5, 7):
        sizes = {-(-size // tokens) for size in (1, 2, 4, *range(8, 256, 8), *range(256, 513, 16))}
        padded = catalog.get_engine_profile("vllm").pad_to_graph(
            catalog.get_gpu("h100-sxm"), requests, tokens
        )
        assert padded.tolist() == [min(n for n in sizes if n >= entry) for entry in requests]


def test_padding_activates_no_extra_experts():
    def get_experts_ms(requests):
        answer = get_recommendation("Qwen/Qwen3-30B-A3B", concurrency=requests)
        return answer.recommendation.baseline_breakdown.experts_ms

    assert get_experts_ms(5) < 0.8 * get_experts_ms(8)


def test_context_beyond_published_runs_warns():
    assert "untested_regime" not in get_warning_codes(
        get_recommendation(concurrency=8, drafters=[build_drafter()])
    )
    far = get_recommendation(LLAMA_8B, "h200-sxm", input_tokens=100_000, drafters=[build_drafter()])
    assert "36K" in get_warning_message(far, "untested_regime")
