"""Data-parallel ranks are modelled independently, and a decode worker runs no prefill."""

import pytest

from draftwise.advisor.evaluation import evaluate
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.serving.loads.steady_work import estimate_steady_work
from draftwise.core.speculation.draft_shape import NO_DRAFT
from draftwise.core.speculation.drafters.base import NO_DRAFTER
from draftwise.schema.request import RecommendRequest
from tests.request_builders import build_drafter, build_request, get_curve, get_recommendation

R1 = "deepseek-ai/DeepSeek-R1"
WIDE = {"tensor_parallel": 8, "expert_parallel": 8, "attention_data_parallel": 8}


def resolve_replica(*model_and_gpu, **fields):
    request = RecommendRequest.model_validate(build_request(*model_and_gpu, **fields))
    return evaluate(request, load_builtin_catalog())[0].replica


@pytest.mark.parametrize("engine", ["vllm", "trtllm"])
@pytest.mark.parametrize(
    ("requests", "total_requests"), [(1, None), (9, None), (100, None), (33, 66)]
)
def test_independent_groups_match_single_group_at_equal_load(engine, requests, total_requests):
    def get_points(groups):
        answer = get_recommendation(
            engine=engine,
            tensor_parallel=groups,
            attention_data_parallel=groups,
            concurrency=groups * requests,
            total_requests=total_requests and groups * total_requests,
            input_tokens=2000,
            drafters=[build_drafter(rate=0.7, draft_lengths=[3])],
        )
        return answer.baseline, get_curve(answer)[3]

    for one, eight in zip(get_points(1), get_points(8), strict=True):
        assert (eight.tpot_ms, eight.ttft_ms) == pytest.approx((one.tpot_ms, one.ttft_ms))
        assert eight.output_tokens_per_s == pytest.approx(8 * one.output_tokens_per_s)


@pytest.mark.parametrize(("engine", "chunks"), [("sglang", 8), ("vllm", 1)])
def test_prefill_chunk_is_split_between_groups_only_on_sglang(engine, chunks):
    replica = resolve_replica(R1, "b300", engine=engine, input_tokens=16000, **WIDE)
    assert estimate_steady_work(replica, NO_DRAFTER, NO_DRAFT, 64.0).chunks == chunks


def test_decode_worker_tpot_equals_step_time():
    load = {"concurrency": 32, "input_tokens": 8000}
    worker, both = (
        get_recommendation(role="decode", **load).baseline,
        get_recommendation(**load).baseline,
    )
    assert worker.tpot_ms == pytest.approx(worker.step_ms) == pytest.approx(both.step_ms)
    assert both.tpot_ms > 1.5 * worker.tpot_ms


def test_decode_worker_speedup_equals_decode_speedup():
    answer = get_recommendation(
        role="decode", concurrency=32, input_tokens=8000, drafters=[build_drafter(rate=0.7)]
    )
    point = get_curve(answer)[3]
    assert point.speedup == pytest.approx(point.decode_speedup, rel=0.005)
