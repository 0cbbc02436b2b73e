import math

import numpy as np
import pytest

from draftwise.core.planning.length_selection import select_best_columns
from draftwise.core.planning.regime import (
    Regime,
    compute_bound_length,
    compute_saturation_length,
    is_tile_full,
)
from tests.request_builders import (
    LLAMA_70B,
    build_dense_model,
    build_drafter,
    get_curve,
    get_recommendation,
)

LONG_CONTEXT = {
    "gpu": "h200-sxm",
    "concurrency": 64,
    "input_tokens": 64000,
    "prefix_cache_hit_rate": 1,
}


def test_draft_length_7_is_compute_bound_at_one_eighth_batch():
    assert compute_bound_length(compute_bound_rows=256, rows=32) == 7
    bound = get_recommendation().guidelines[0].figures["compute_bound_concurrency"]
    assert (
        get_recommendation(concurrency=math.ceil(bound / 8), input_tokens=100)
        .guidelines[0]
        .draft_length
        == 7
    )


def test_h100_compute_bound_rows_match_roofline():
    assert get_recommendation().guidelines[0].figures["compute_bound_rows"] == pytest.approx(
        989e12 / 3.35e12, rel=0.25
    )


def test_verification_is_nearly_free_until_the_gemms_are_compute_bound():
    def compute_step_ratio(concurrency):
        answer = get_recommendation(
            LLAMA_70B, "b200", tensor_parallel=2, concurrency=concurrency, input_tokens=100
        )
        return get_curve(answer, "ngram")[7].verify_ms / answer.baseline.step_ms

    assert compute_step_ratio(4) < 1.25
    assert compute_step_ratio(256) > 4


def test_expert_rows_are_routed_share_of_batch():
    rule = get_recommendation("Qwen/Qwen3-30B-A3B", concurrency=64).guidelines[0]
    assert rule.figures["rows"] == 64 * 8 / 128
    assert rule.draft_length > 10 * get_recommendation(concurrency=64).guidelines[0].draft_length


def test_guideline_1_is_capped_by_kv_capacity():
    answer = get_recommendation(
        "Qwen/Qwen3.5-27B", tensor_parallel=1, concurrency=12, drafters=[build_drafter("mtp")]
    )
    longest_that_fits = max(length for length, point in get_curve(answer).items() if point.fits)
    assert answer.guidelines[0].draft_length == longest_that_fits
    assert longest_that_fits < answer.guidelines[0].figures["compute_bound_draft_length"]


@pytest.mark.parametrize(("group_size", "length"), [(8, 15), (32, 3), (7, 17), (128, 0), (256, 0)])
def test_attention_saturates_at_128_rows(group_size, length):
    assert compute_saturation_length(group_size) == length


@pytest.mark.parametrize(
    ("model", "gpus", "group_size"),
    [
        (LLAMA_70B, 4, 8),
        ("Qwen/Qwen3-235B-A22B", 4, 16),
        ("Qwen/Qwen3-235B-A22B", 8, 8),
        ("deepseek-ai/DeepSeek-R1", 8, 16),
    ],
)
def test_group_size_is_per_gpu(model, gpus, group_size):
    answer = get_recommendation(model, "h200-sxm", tensor_parallel=gpus)
    assert answer.model.group_size == group_size
    assert answer.guidelines[1].draft_length == 128 // group_size - 1


def test_data_parallel_latent_attention_is_saturated_without_drafts():
    answer = get_recommendation(
        "deepseek-ai/DeepSeek-R1", "b200", tensor_parallel=8, attention_data_parallel=8
    )
    assert (
        answer.model.group_size,
        answer.guidelines[1].draft_length,
        answer.guidelines[1].speedup,
    ) == (128, 0, 1)


def test_group_size_32_fills_tiles_at_7_11_15():
    assert [length for length in range(4, 17) if is_tile_full(length, 32)] == [7, 11, 15]
    assert get_recommendation(build_dense_model(kv_heads=1)).guidelines[2].figures[
        "full_tile_draft_lengths"
    ] == [7, 11, 15]


def test_attention_bound_time_rises_after_full_tiles():
    answer = get_recommendation(
        build_dense_model(kv_heads=1), **LONG_CONTEXT, drafters=[build_drafter("ngram", rate=0.8)]
    )
    times = [point.verify_ms for point in get_curve(answer).values()]
    lengths_before_jumps = sorted(np.argsort(np.diff(times))[-3:] + 1)
    assert answer.guidelines[1].applies
    assert set(lengths_before_jumps) <= {3, 7, 11, 15}


@pytest.mark.parametrize(("rate", "lengths"), [(0.6, {3}), (0.93, {7, 11, 15})])
def test_attention_bound_optimum_is_full_tile(rate, lengths):
    answer = get_recommendation(
        build_dense_model(kv_heads=1), **LONG_CONTEXT, drafters=[build_drafter("ngram", rate=rate)]
    )
    assert answer.recommendation.draft_length in lengths


@pytest.mark.parametrize(("attention_share", "chosen"), [(0.1, 6), (0.8, 7)])
def test_near_tie_selects_shorter_draft_or_full_tile(attention_share, chosen):
    regime = Regime(
        1,
        False,
        300,
        32,
        128,
        128,
        linear_share=0.9 - attention_share,
        attention_share=attention_share,
    )
    lengths, speedups = np.arange(5.0, 9.0), np.array([[1.9, 1.99, 1.995, 2.0]])
    columns = select_best_columns([slice(0, 4)], lengths, speedups, speedups > 0, False, [regime])
    assert lengths[columns.item()] == chosen


def test_guideline_4_maximizes_al_over_one_plus_rho_d():
    answer = get_recommendation(
        "Qwen/Qwen3-32B", drafters=[build_drafter("external", model="Qwen/Qwen3-0.6B", rate=0.85)]
    )
    rho = 28 / 64
    best = max(range(1, 17), key=lambda d: sum(0.85**k for k in range(d + 1)) / (1 + rho * d))
    rule = answer.guidelines[3]
    assert (rule.applies, rule.figures["layer_ratio"], rule.draft_length) == (True, rho, best)
    assert rule.speedup == get_curve(answer)[best].speedup


def test_highest_acceptance_is_not_highest_speedup():
    heavy = build_drafter("external", model="Qwen/Qwen3-8B", rate=0.85)
    quantities = (
        get_recommendation("Qwen/Qwen3-32B", "h200-sxm", drafters=[heavy, build_drafter(rate=0.7)])
        .guidelines[4]
        .figures
    )
    assert (quantities["highest_acceptance_method"], quantities["highest_speedup_method"]) == (
        "external",
        "eagle3",
    )


def test_mtp_is_recommended_for_large_model():
    assert (
        get_recommendation(
            "deepseek-ai/DeepSeek-R1", "h200-sxm", concurrency=16
        ).recommendation.method
        == "mtp"
    )


def test_block_drafter_is_recommended_for_small_model_at_batch_1():
    assert get_recommendation("Qwen/Qwen3-8B").recommendation.method in ("dflash", "dspark")


def test_lookup_is_recommended_for_repetitive_text():
    assert get_recommendation("Qwen/Qwen3-32B", repetition="high").recommendation.method in (
        "ngram",
        "suffix",
    )
    assert get_recommendation("Qwen/Qwen3-32B", repetition="low").recommendation.method not in (
        "ngram",
        "suffix",
    )


def test_external_model_is_recommended_only_off_gpu():
    def get_best_method(**external):
        drafters = [build_drafter("external", model="Qwen/Qwen3-4B", **external), build_drafter()]
        return get_recommendation("Qwen/Qwen3-32B", drafters=drafters).recommendation.method

    assert (get_best_method(), get_best_method(draft_token_ms=0.5)) == ("eagle3", "external")


def test_sparse_attention_does_not_share_kv_reads():
    def compute_attention_ratio(model):
        layout = {"tensor_parallel": 8, "concurrency": 128, "input_tokens": 1500}
        answer = get_recommendation(
            model,
            "h200-sxm",
            **layout,
            drafters=[build_drafter("ngram", rate=1, draft_lengths=[5])],
        )
        recommendation = answer.recommendation
        return (
            recommendation.breakdown.attention_ms / recommendation.baseline_breakdown.attention_ms,
            answer.guidelines[1],
        )

    (shared, _), (separate, rule) = map(
        compute_attention_ratio, ("deepseek-ai/DeepSeek-R1", "deepseek-ai/DeepSeek-V3.2")
    )
    assert separate > 1.5 * shared
    assert not rule.applies
    assert "sparse" in rule.explanation


@pytest.mark.parametrize(
    "load", [{"concurrency": 512, "input_tokens": 8000}, {"request_rate_per_s": 3}]
)
def test_verification_overhead_uses_equal_batch_size(load):
    """With a draft model, the batch differs from the baseline's: by capacity, or at a rate."""
    small = {"method": "external", "model": "Qwen/Qwen3-4B", "draft_lengths": [2]}
    guideline = get_recommendation(
        "Qwen/Qwen3-8B", tensor_parallel=1, drafters=[small], **load
    ).guidelines[3]
    assert 0 < guideline.figures["added_verification_share"] < 2
