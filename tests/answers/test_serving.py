import pytest

from draftwise.core.errors import DoesNotFitError
from draftwise.schema.answer import RecommendAnswer
from tests.request_builders import (
    LLAMA_70B,
    build_drafter,
    compute_step_ms,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

R1 = "deepseek-ai/DeepSeek-R1"


def test_single_request_step_is_near_weight_read_time():
    read_ms = 1e3 * 2 * (8.03e9 - 128256 * 4096) / 3.35e12
    assert read_ms < get_recommendation().baseline.step_ms < 1.6 * read_ms


def test_capacity_equals_free_memory_over_request_kv():
    answer = get_recommendation(input_tokens=7000, output_tokens=1000)
    assert answer.model.kv_bytes_per_token == 32 * 2 * 8 * 128 * 2
    assert answer.baseline.max_concurrency == pytest.approx(
        (85.5e9 - 16.06e9 - 5.5e9) / (8000 * 131072), rel=0.03
    )
    doubled = get_recommendation(
        input_tokens=7000, output_tokens=1000, kv_dtype="fp8"
    ).baseline.max_concurrency
    assert doubled == pytest.approx(2 * answer.baseline.max_concurrency, abs=1)


@pytest.mark.parametrize(
    ("fields", "gpus"),
    [
        ({}, 2),
        ({"concurrency": 128}, 4),
        ({"weight_dtype": "fp8"}, 1),
        ({"weight_dtype": "int4"}, 1),
    ],
)
def test_default_gpu_count_is_minimum_that_fits_load(fields, gpus):
    assert get_recommendation(LLAMA_70B, **fields).deployment.tensor_parallel == gpus


def test_oversized_weights_error_suggests_gpu_count():
    with pytest.raises(DoesNotFitError, match="141 GB") as raised:
        get_recommendation(LLAMA_70B, tensor_parallel=1)
    assert (raised.value.field, raised.value.suggestions) == ("deployment.tensor_parallel", ["2"])


def test_speedup_counts_wait_for_memory():
    external = build_drafter("external", model="Qwen/Qwen3-0.6B", rate=0.95)
    answer = get_recommendation(
        "Qwen/Qwen3-8B", tensor_parallel=1, concurrency=40, input_tokens=8000, drafters=[external]
    )
    point = get_curve(answer)[3]
    assert not point.fits
    assert point.speedup < 0.9 * answer.baseline.tpot_ms / point.tpot_ms
    # By Little's law. The two differ by a request's own prefill.
    assert point.speedup == pytest.approx(
        point.output_tokens_per_s / answer.baseline.output_tokens_per_s, rel=0.005
    )
    assert point.ttft_ms > 5 * answer.baseline.ttft_ms


def test_queueing_baseline_is_compared_by_throughput():
    answer = get_recommendation(tensor_parallel=1, concurrency=1000, input_tokens=8000)
    assert "baseline_does_not_fit" in get_warning_codes(answer)
    assert answer.objective == "throughput"


def test_oversized_drafter_has_zero_speedup():
    answer = get_recommendation(
        "Qwen/Qwen3-32B",
        tensor_parallel=1,
        drafters=[build_drafter("external", model="Qwen/Qwen3-14B")],
    )
    assert {(point.max_concurrency, point.speedup) for point in get_curve(answer).values()} == {
        (0, 0)
    }
    assert answer.recommendation.method == "none"


def test_hybrid_model_allocates_state_per_draft_token():
    answer = get_recommendation(
        "Qwen/Qwen3.5-27B",
        "h200-sxm",
        input_tokens=10,
        output_tokens=10,
        drafters=[build_drafter("mtp")],
    )
    # In blocks the size of a layer's state: 48 layers have two states and 16 have a block of KV.
    blocks, with_drafts = 48 * 2 + 16, 48 * (2 + 7) + 17
    assert get_curve(answer)[7].max_concurrency == pytest.approx(
        answer.baseline.max_concurrency * blocks / with_drafts, rel=0.03
    )


def test_tensor_parallelism_trades_matrix_time_for_communication():
    two, eight = (
        get_recommendation(LLAMA_70B, tensor_parallel=gpus).recommendation.baseline_breakdown
        for gpus in (2, 8)
    )
    assert two.linear_ms / 4 < eight.linear_ms < two.linear_ms / 2.5
    assert eight.communication_ms > two.communication_ms > 0


def test_data_parallel_attention_does_not_replicate_latent_cache():
    def recommend_with_groups(size):
        return get_recommendation(
            R1,
            "b300",
            tensor_parallel=8,
            attention_data_parallel=size,
            concurrency=128,
            input_tokens=16000,
        )

    copied, split = recommend_with_groups(1), recommend_with_groups(8)
    assert split.baseline.max_concurrency > 6 * copied.baseline.max_concurrency
    attention_ms = [
        entry.recommendation.baseline_breakdown.attention_ms for entry in (copied, split)
    ]
    assert attention_ms[1] < attention_ms[0] / 2


def test_expert_parallelism_waits_for_the_busiest_gpu():
    def get_experts_ms(size):
        answer = get_recommendation(
            "mistralai/Mixtral-8x22B-v0.1", tensor_parallel=8, expert_parallel=size
        )
        return answer.recommendation.baseline_breakdown.experts_ms

    assert get_experts_ms(8) > 2 * get_experts_ms(1)


def test_verifying_drafts_reads_more_experts():
    def compute_verify_growth_ms(model):
        answer = get_recommendation(model, drafters=[build_drafter("ngram")])
        return get_curve(answer)[7].verify_ms - get_curve(answer)[1].verify_ms

    assert compute_verify_growth_ms("Qwen/Qwen3-30B-A3B") > 10 * compute_verify_growth_ms(
        "Qwen/Qwen3-32B"
    )


def test_prefill_lowers_speedup_unless_prefix_cached():
    def get_point(**fields):
        return get_curve(
            get_recommendation(
                concurrency=32,
                input_tokens=8000,
                output_tokens=200,
                drafters=[build_drafter(rate=0.8)],
                **fields,
            )
        )[3]

    assert get_point().speedup < 0.75 * get_point().decode_speedup
    assert get_point(prefix_cache_hit_rate=1).speedup > 0.85 * get_point().decode_speedup


def test_drafter_prefill_raises_ttft():
    answer = get_recommendation(LLAMA_70B, input_tokens=8000)
    assert get_curve(answer, "external")[3].ttft_ms > 1.01 * answer.baseline.ttft_ms
    assert get_curve(answer, "ngram")[3].ttft_ms == pytest.approx(answer.baseline.ttft_ms)


def test_drain_lowers_speedup_of_short_job_only():
    def get_speedup(total_requests):
        fields = {"concurrency": 32, "total_requests": total_requests, "objective": "throughput"}
        return get_curve(get_recommendation(**fields, drafters=[build_drafter(rate=0.7)]))[
            3
        ].speedup

    assert get_speedup(32) < 0.92 * get_speedup(None)
    assert get_speedup(100_000) == pytest.approx(get_speedup(None), rel=0.01)


@pytest.mark.parametrize(
    "fields",
    [{}, {"concurrency": 64}, {"concurrency": 16, "total_requests": 16, "objective": "throughput"}],
)
def test_break_even_length_gives_speedup_1(fields):
    break_even = get_curve(get_recommendation(**fields, drafters=[build_drafter()]))[
        5
    ].break_even_acceptance_length
    assert get_curve(
        get_recommendation(**fields, drafters=[build_drafter(lengths={5: break_even})])
    )[5].speedup == pytest.approx(1, abs=0.005)


def test_baseline_recommendation_reports_break_even_length():
    answer = get_recommendation(
        concurrency=256, input_tokens=200, drafters=[build_drafter(rate=0.3)]
    )
    recommendation, closest = (
        answer.recommendation,
        get_curve(answer)[answer.candidates[0].best_draft_length],
    )
    assert (recommendation.method, recommendation.draft_length, recommendation.speedup) == (
        "none",
        0,
        1,
    )
    assert (
        recommendation.break_even_acceptance_length
        == closest.break_even_acceptance_length
        > closest.acceptance_length
    )
    assert f"{closest.break_even_acceptance_length:.2f}" in recommendation.summary


def test_speedup_below_3_percent_is_not_recommended():
    break_even = get_curve(get_recommendation(drafters=[build_drafter()]))[
        1
    ].break_even_acceptance_length
    answers = [
        get_recommendation(
            drafters=[build_drafter(lengths={1: gain * break_even}, draft_lengths=[1])]
        )
        for gain in (1.02, 1.04)
    ]
    assert [answer.recommendation.method for answer in answers] == ["none", "eagle3"]


def test_breakdowns_sum_to_step_time():
    answer = get_recommendation(R1, "h200-sxm", concurrency=32)
    recommendation = answer.recommendation
    assert sum(dict(recommendation.breakdown).values()) == pytest.approx(
        compute_step_ms(recommendation)
    )
    assert sum(dict(recommendation.baseline_breakdown).values()) == pytest.approx(
        answer.baseline.step_ms
    )


def test_close_draft_lengths_surround_flat_optimum():
    answer = get_recommendation(drafters=[build_drafter(rate=0.75)])
    best = answer.recommendation
    assert best.draft_length + 1 in best.close_draft_lengths
    assert {1, 16, best.draft_length}.isdisjoint(best.close_draft_lengths)


def test_interval_widens_with_less_evidence():
    def compute_interval_width(gpu="h100-sxm", **fields):
        point = get_curve(get_recommendation(gpu=gpu, drafters=[build_drafter(**fields)]))[3]
        return (point.speedup_interval[1] - point.speedup_interval[0]) / point.speedup

    datasheet = {
        "name": "mine",
        "memory_gib": 80,
        "memory_bandwidth_gb_per_s": 3350,
        "tflops": {"bf16": 989},
    }
    widths = [
        compute_interval_width(gpu, lengths={3: 2.5})
        for gpu in ("h100-sxm", *(datasheet | {"generation": g} for g in ("hopper", "other")))
    ]
    assert widths[0] < widths[1] < widths[2]
    assert (
        widths[0]
        < compute_interval_width(checkpoint="yuhuili/EAGLE3-LLaMA3.1-Instruct-8B")
        < compute_interval_width(checkpoint="my-org/my-head")
    )


def test_prefill_batching_does_not_inflate_speedup():
    layout = {"tensor_parallel": 8, "expert_parallel": 8, "attention_data_parallel": 8}
    points = get_curve(
        get_recommendation(R1, "b300", **layout, concurrency=512, input_tokens=8000), "mtp"
    ).values()
    assert all(point.speedup < max(point.decode_speedup, 1.03) for point in points)


def test_drafter_is_kept_one_request_past_its_capacity():
    heads = get_recommendation("Qwen/Qwen3-32B", tensor_parallel=1).candidates
    max_requests = max(
        entry.curve[0].max_concurrency for entry in heads if entry.method == "eagle3"
    )
    answer = get_recommendation("Qwen/Qwen3-32B", tensor_parallel=1, concurrency=max_requests + 2)
    assert (answer.recommendation.method, answer.recommendation.fits) == ("eagle3", False)
    assert "drafter_queues_requests" in get_warning_codes(answer)


@pytest.mark.parametrize("output_tokens", [1, 2])
def test_tiny_output_recommends_baseline(output_tokens):
    assert get_recommendation(output_tokens=output_tokens).recommendation.method == "none"


def test_job_speedup_is_continuous_in_total_requests():
    jobs = [
        get_recommendation(concurrency=64, total_requests=total, objective="throughput")
        for total in (64, 65)
    ]
    assert get_curve(jobs[1])[3].speedup == pytest.approx(get_curve(jobs[0])[3].speedup, rel=0.01)


def test_answer_round_trips_through_json():
    answer = get_recommendation()
    assert RecommendAnswer.model_validate_json(answer.model_dump_json()) == answer
