"""Disaggregated serving: prefill workers paired with a decode worker."""

from dataclasses import replace

import pytest

from draftwise.core.serving.prefill_worker import estimate_prompts_per_s
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from tests.request_builders import (
    LLAMA_70B,
    build_drafter,
    build_request,
    get_recommendation,
    get_warning_codes,
)
from tests.serving.round_replica import (
    LAYER_GEMMS,
    LAYERS,
    US,
    build_round_replica,
    compute_gemms_us,
)
from tests.serving.test_data_parallel import R1, WIDE

HEAD = [build_drafter(rate=0.7, draft_lengths=[3])]


def recommend_disaggregated(prefill=None, **fields):
    settings = {"concurrency": 64, "input_tokens": 4000, "drafters": HEAD} | fields
    return get_recommendation(role="decode", prefill=prefill or {"tensor_parallel": 1}, **settings)


def test_prefill_throughput_uses_full_token_budget():
    worker = build_round_replica(input_tokens=1024)
    step_us = compute_gemms_us(LAYER_GEMMS, 8192) + LAYERS * 8192 / 10
    assert estimate_prompts_per_s(worker, NO_DRAFTER) == pytest.approx(8 / (step_us * US))
    half_cached = worker.workload.model_copy(update={"prefix_cache_hit_rate": 0.5})
    cached = estimate_prompts_per_s(replace(worker, workload=half_cached), NO_DRAFTER)
    assert cached == pytest.approx(16 / (step_us * US))


def test_output_per_gpu_counts_both_pools():
    answer = recommend_disaggregated({"tensor_parallel": 2}, tensor_parallel=4)
    pools, point = answer.disaggregation, answer.recommendation
    assert pools.output_tokens_per_s_per_gpu == pytest.approx(
        point.output_tokens_per_s / (4 + 2 * pools.prefill_workers_per_decode_worker)
    )
    assert pools.baseline_output_tokens_per_s_per_gpu == pytest.approx(
        answer.baseline.output_tokens_per_s
        / (4 + 2 * pools.baseline_prefill_workers_per_decode_worker)
    )
    assert 1 < pools.speedup < point.speedup


def test_prefill_worker_ratio_grows_with_speedup_and_drafter_prefill():
    answer = recommend_disaggregated()
    pools = answer.disaggregation
    worker_ratio = (
        pools.prefill_workers_per_decode_worker / pools.baseline_prefill_workers_per_decode_worker
    )
    throughput_ratio = (
        answer.recommendation.output_tokens_per_s / answer.baseline.output_tokens_per_s
    )
    assert 1.01 < worker_ratio / throughput_ratio < 1.1


def test_independent_prefill_groups_count_as_that_many_workers():
    one, four = (
        recommend_disaggregated(),
        recommend_disaggregated({"tensor_parallel": 4, "attention_data_parallel": 4}),
    )
    assert four.disaggregation.output_tokens_per_s_per_gpu == pytest.approx(
        one.disaggregation.output_tokens_per_s_per_gpu
    )


def test_prefill_bound_fleet_warns():
    assert "prefill_bound" in get_warning_codes(
        recommend_disaggregated(concurrency=8, input_tokens=30000, output_tokens=50)
    )
    assert "prefill_bound" not in get_warning_codes(recommend_disaggregated())


def test_disaggregation_is_none_without_prefill_worker():
    assert get_recommendation(role="decode").disaggregation is None


def test_default_prefill_worker_fits_weights():
    answer = get_recommendation(
        LLAMA_70B, role="decode", tensor_parallel=8, concurrency=200, prefill={}
    )
    assert answer.disaggregation.prefill_gpus in (2, 4)


@pytest.mark.parametrize(
    ("deployment", "field"),
    [
        ({"prefill": {"tensor_parallel": 4}}, "role"),
        ({"role": "decode", "prefill": {"tensor_parallel": 1}}, "prefill.tensor_parallel"),
        ({"role": "decode", "prefill": {"tensor_parallel": 5}}, "prefill.tensor_parallel"),
        ({"role": "decode", "prefill": {"expert_parallel": 4}}, "prefill.expert_parallel"),
    ],
)
def test_error_field_identifies_invalid_worker(client, deployment, field):
    response = client.post(
        "/recommend", json=build_request(LLAMA_70B, tensor_parallel=4, **deployment)
    )
    (error,) = response.json()["errors"]
    assert (response.status_code, error["field"]) == (422, f"deployment.{field}")
    assert field in error["message"]


@pytest.mark.parametrize(
    ("setup", "method", "available"),
    [
        ({"engine": "sglang", "engine_version": "0.5.20"}, "ngram", False),
        ({"engine": "sglang"}, "ngram", True),
        ({"engine": "trtllm", "tensor_parallel": 2}, "dflash", False),
        ({"engine": "trtllm", "tensor_parallel": 1}, "dflash", True),
    ],
)
def test_drafter_without_pd_transfer_is_unavailable(setup, method, available):
    answer = recommend_disaggregated(
        model="Qwen/Qwen3-8B", drafters=[build_drafter(method)], **setup
    )
    assert answer.candidates[0].available == available


def test_page_shows_both_pools(client):
    case = {"model": R1, "gpu": "b200", "concurrency": 256, "role": "decode"} | WIDE
    page = client.get("/", params=case | {"prefill_tensor_parallel": 8})
    assert "per decode worker" in page.text
