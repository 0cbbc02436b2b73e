"""Step times, against arithmetic on round kernel times."""

import numpy as np
import pytest

from draftwise.core.serving.step import estimate_step_time
from draftwise.core.serving.step_work import Batch, PromptChunk
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.core.speculation.drafters import build_drafter
from draftwise.core.speculation.drafters.base import DrafterConfig
from tests.serving.round_replica import (
    LAYER_GEMMS,
    LAYERS,
    US,
    build_round_replica,
    compute_gemms_us,
)

PROMPT = PromptChunk(tokens=500, new_tokens=500, prompt_tokens=500)


def approx_us(microseconds):
    return pytest.approx(microseconds * US)


def estimate_speculative_step(server, method, requests, draft_length, **batch):
    drafter = build_drafter(DrafterConfig(method=method), server.target)
    draft = drafter.get_draft_shape(draft_length)
    return estimate_step_time(server, Batch(requests, 1000, drafter=drafter, draft=draft, **batch))


def test_baseline_step_is_gemms_plus_kv_reads():
    step = estimate_step_time(build_round_replica(), Batch(requests=8, context_tokens=1000))
    assert step.gpu.linear_s == approx_us(compute_gemms_us(LAYER_GEMMS, 8))
    assert step.gpu.attention_s == approx_us(LAYERS * 8 * 10)
    assert step.gpu.head_and_sampling_s == approx_us(108)
    assert step.total_s == approx_us(4320 + 800 + 108)


def test_verification_scales_gemm_rows_but_not_kv_reads():
    step = estimate_speculative_step(build_round_replica(), "eagle3", requests=8, draft_length=3)
    assert step.verify_s == approx_us(compute_gemms_us(LAYER_GEMMS + 1, 8 * 4) + LAYERS * 8 * 10)


def test_serial_head_runs_one_pass_per_draft_token():
    """Its layer has five GEMMs. The first pass takes all verified tokens and fuses features."""
    first = compute_gemms_us(5 + 1, 32) + compute_gemms_us(1, 8) + 80
    later = compute_gemms_us(5 + 1, 8) + 80
    assert estimate_speculative_step(build_round_replica(), "eagle3", 8, 3).draft_s == approx_us(
        first + 2 * later
    )


def test_block_drafter_runs_one_pass_with_logits_for_drafts_only():
    """Five layers and two fusing GEMMs see 1 + D tokens of each request."""
    one_pass = compute_gemms_us(5 * 4 + 2, 8 * 8) + compute_gemms_us(1, 8 * 7) + 5 * 80
    assert estimate_speculative_step(build_round_replica(), "dflash", 8, 7).draft_s == approx_us(
        one_pass
    )


def test_target_runs_verified_tokens_not_drafted_tokens():
    partly = DraftShape(drafted_tokens=7, verified_tokens=2, passes=0)
    step = estimate_step_time(build_round_replica(), Batch(8, 1000, draft=partly))
    assert step.gpu.linear_s == approx_us(compute_gemms_us(LAYER_GEMMS, 16))


def test_cuda_graph_padding_adds_gemm_rows_but_no_kv_reads():
    step = estimate_step_time(build_round_replica("trtllm"), Batch(requests=9, context_tokens=1000))
    assert step.gpu.linear_s == approx_us(compute_gemms_us(LAYER_GEMMS, 16))
    assert step.gpu.attention_s == approx_us(LAYERS * 9 * 10)


def test_tensor_parallel_adds_two_all_reduces_per_layer_and_one_gather():
    assert estimate_step_time(
        build_round_replica(gpus=2), Batch(8, 1000)
    ).gpu.communication_s == approx_us(5 * (2 * LAYERS + 1))


def test_host_time_sums_step_request_and_draft_pass_overheads():
    host_us = {"step_s": 300, "request_s": 5, "speculation_s": 700, "draft_pass_s": 100}
    server = build_round_replica(overheads={name: time * US for name, time in host_us.items()})
    assert estimate_step_time(server, Batch(8, 1000)).host_s == approx_us(300 + 8 * 5)
    assert estimate_speculative_step(server, "eagle3", 8, 3).host_s == approx_us(
        340 + 700 + 3 * 100
    )


def test_piecewise_graphs_save_launches_only_for_a_prompt_that_fits_them():
    server = build_round_replica(
        overheads={"attention_layer_launch_s": 5e-3, "graphed_launch_share": 0.6}
    )
    short, long = (
        estimate_step_time(server, Batch(prompt=PromptChunk(n, n, n))) for n in (512, 513)
    )
    assert (short.prefill_launch_s, long.prefill_launch_s) == (approx_us(20_000), approx_us(50_000))


def test_eager_step_is_bounded_by_launch_time():
    server = build_round_replica(overheads={"attention_layer_launch_s": 5e-3}).with_limits(
        planned_requests=0
    )
    assert estimate_speculative_step(server, "eagle3", 64, 7).verify_s == approx_us(
        compute_gemms_us(LAYER_GEMMS + 1, 512) + 6400
    )
    assert estimate_speculative_step(server, "eagle3", 65, 7).verify_s == pytest.approx(
        LAYERS * 5e-3
    )


@pytest.mark.parametrize(("engine", "fixed_us"), [("vllm", 0), ("sglang", 100)])
def test_prompt_shares_decode_gemms_only_in_mixed_batches(engine, fixed_us):
    step = estimate_step_time(build_round_replica(engine), Batch(8, 1000, PROMPT))
    assert step.total_s - step.decode_s == approx_us(LAYER_GEMMS * (fixed_us + 500) + LAYERS * 50)


def test_chunk_takes_proportional_share_of_prompt_attention():
    quarter = PromptChunk(tokens=500, new_tokens=2000, prompt_tokens=2000)
    step = estimate_step_time(build_round_replica(), Batch(prompt=quarter))
    assert step.total_s == approx_us(compute_gemms_us(LAYER_GEMMS, 500) + LAYERS * 200 / 4)


def test_vectorized_batches_match_scalar_batches():
    server, requests = build_round_replica(), [1.0, 7.0, 300.0]
    vectorized = estimate_speculative_step(
        server, "eagle3", np.array(requests), 3, prompt=PROMPT
    ).total_s
    scalars = [
        estimate_speculative_step(server, "eagle3", count, 3, prompt=PROMPT).total_s
        for count in requests
    ]
    assert vectorized == pytest.approx(scalars)
