"""The kernels and host work that each engine runs in a speculative step."""

import numpy as np
import pytest

from draftwise.advisor.scenario import require_scenario
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.kernels.backends import (
    FLASH_ATTENTION_3,
    PACKED,
    TRITON,
    TRITON_EXTEND,
)
from draftwise.core.model.forward import estimate_forward_pass
from draftwise.core.serving.step import estimate_step_time
from draftwise.core.serving.step_work import Batch, estimate_step_work
from draftwise.core.speculation.draft_shape import DraftShape
from draftwise.schema.request import RecommendRequest
from tests.request_builders import LLAMA_8B, build_drafter, build_request

A100 = "a100-sxm-80gb"
GPT_OSS, GEMMA_4 = "openai/gpt-oss-20b", "google/gemma-4-26B-A4B-it"
MAMBA_2, GATED_DELTA_NET = "nvidia/NVIDIA-Nemotron-3-Nano-4B-BF16", "Qwen/Qwen3.5-4B"


def build_scenario(model, gpu, method="ngram", **fields):
    drafters = [build_drafter(method, rate=0.7, draft_lengths=[3])]
    request = RecommendRequest.model_validate(
        build_request(model, gpu, drafters=drafters, **fields)
    )
    return require_scenario(request, load_builtin_catalog())


@pytest.mark.parametrize(
    ("gpu", "fields", "expected"),
    [
        (A100, {"engine_version": "0.30.0"}, TRITON),
        ("l40s", {"engine_version": "0.30.0", "kv_dtype": "fp8"}, TRITON),
        ("rtx-5090", {"engine_version": "0.27.0"}, TRITON),
        ("rtx-5090", {"engine_version": "0.28.0"}, PACKED),
        ("h100-sxm", {}, FLASH_ATTENTION_3),
        (A100, {"engine": "sglang", "engine_version": "0.5.14"}, TRITON_EXTEND),
        ("rtx-5090", {"engine": "sglang"}, PACKED),
    ],
)
def test_attention_sinks_select_kernel(gpu, fields, expected):
    kernel = build_scenario(GPT_OSS, gpu, **fields).replica.target.placement.backends.grouped
    assert kernel._replace(remedy="") == expected


def test_sglang_triton_verification_of_gemma_4_matches_published_profile():
    """The profile in fractalyze/sglang has 4.7 ms. From 1.0, only windowed layers are unsplit."""
    old_s, new_s = (
        estimate_forward_pass(
            build_scenario(
                GEMMA_4,
                "rtx-5090",
                engine="sglang",
                engine_version=version,
                weight_dtype="nvfp4",
                kv_dtype="fp8",
            ).replica.target.stack,
            1,
            1152,
            query_tokens=4,
        ).attention_s
        for version in ("0.5.20", "1.0.1")
    )
    windowed_values, full_values = 25 * 1024 * 2 * 256, 5 * 1152 * 2 * 512
    assert old_s == pytest.approx(4.7e-3, rel=0.1)
    assert new_s / old_s == pytest.approx(
        windowed_values / (windowed_values + full_values), abs=0.05
    )


@pytest.mark.parametrize(("head_dim", "tile_rows"), [(64, 192), (128, 128)])
def test_fa3_time_steps_at_tile_height(head_dim, tile_rows):
    timer = build_scenario(LLAMA_8B, "h100-sxm").replica.timer
    below_s, full_s, above_s = (
        timer.estimate_attention_s("bf16", 64, 8192, rows / 8, 64, 8, head_dim, FLASH_ATTENTION_3)
        for rows in (tile_rows - 8, tile_rows, tile_rows + 8)
    )
    assert full_s / below_s < 1.1
    assert above_s / full_s > 1.4


@pytest.mark.parametrize(("backend", "is_shared"), [("FLASH_ATTN", True), ("FLASHINFER", False)])
def test_prefill_chunk_moves_decoding_to_multi_token_kernel(backend, is_shared):
    stack = build_scenario(LLAMA_8B, A100, attention_backend=backend).replica.target.stack
    plain_s, mixed_s, verification_s = (
        estimate_forward_pass(stack, 32, 2048, **fields).attention_s
        for fields in ({}, {"prompt_tokens": 256}, {"query_tokens": 2})
    )
    assert mixed_s == pytest.approx(verification_s if is_shared else plain_s)
    assert (mixed_s > 1.5 * plain_s) == is_shared


def test_sparse_verification_matches_kernel_table():
    """aiconfigurator's `glm5_dsa_attn_module` on a B200, at batch 16 and 32K tokens."""
    replica = build_scenario(
        "zai-org/GLM-5.2-FP8", "b200", engine="sglang", tensor_parallel=8, attention_data_parallel=8
    ).replica
    layer = next(mixer for mixer in replica.target.stack.mixers if not mixer.sparse.index_heads)
    for query_tokens, measured_us in ((4, 41), (8, 76), (16, 151)):
        time_s = layer.estimate_decode_s(replica.target.placement, 16, query_tokens, 32768)
        assert time_s * 1e6 == pytest.approx(measured_us, rel=0.3)


@pytest.mark.parametrize(
    ("model", "shares_indices"), [("zai-org/GLM-5.2-FP8", True), ("zai-org/GLM-5-FP8", False)]
)
def test_later_mtp_passes_reuse_shared_indices(model, shares_indices):
    scenario = build_scenario(model, "b200", "mtp", engine="sglang", tensor_parallel=8)
    drafter = scenario.candidates[0].drafter

    def estimate_later_pass_s(context_tokens):
        one, two = (
            drafter.estimate_step_times(32, context_tokens, DraftShape(3, 4, passes)).attention_s
            for passes in (1, 2)
        )
        return two - one

    is_constant = estimate_later_pass_s(100_000) == pytest.approx(estimate_later_pass_s(4096))
    assert is_constant == shares_indices


def test_quantized_draft_head_applies_to_passes_with_shared_indices():
    full_s, quantized_s = (
        build_scenario("zai-org/GLM-5.2-FP8", "b200", "mtp", tensor_parallel=8, **fields)
        .candidates[0]
        .drafter.estimate_step_times(1, 1024, DraftShape(3, 4, np.array([1, 3])))
        .head_s
        for fields in ({}, {"draft_head_dtype": "fp8"})
    )
    one_pass_ratio, three_pass_ratio = quantized_s / full_s
    assert three_pass_ratio == pytest.approx(one_pass_ratio)
    assert one_pass_ratio < 0.9


@pytest.mark.parametrize(("model", "expected"), [(MAMBA_2, False), (GATED_DELTA_NET, True)])
def test_gated_delta_net_overheads_do_not_apply_to_mamba_2(model, expected):
    batch = Batch(8, 1024, draft=DraftShape.from_length(3))
    work = estimate_step_work(build_scenario(model, "h100-sxm").replica, batch)
    assert (work.plans_states, work.untimed_states) == (expected, expected)


@pytest.mark.parametrize(("engine", "transfers"), [("vllm", 0), ("sglang", 2), ("trtllm", 2)])
def test_accepted_state_is_copied_from_scratch_buffer(engine, transfers):
    replica = build_scenario(MAMBA_2, "h100-sxm", engine=engine).replica
    stack = replica.target.stack
    work = estimate_step_work(replica, Batch(8, 1024, draft=DraftShape.from_length(3)))
    kernel_s = estimate_forward_pass(stack, 8, 1024, query_tokens=4).recurrent_s
    expected_s = transfers * 8 * stack.state_bytes / (0.9 * 3350e9)
    assert work.verification.recurrent_s - kernel_s == pytest.approx(expected_s, rel=0.1)


@pytest.mark.parametrize(("version", "is_python"), [("1.2.1", True), ("1.3.0", False)])
def test_trtllm_ngram_pool_costs_host_time_per_request(version, is_python):
    scenario = build_scenario(LLAMA_8B, "l4", engine="trtllm", engine_version=version)
    replica, candidate = scenario.replica, scenario.candidates[0]
    step = estimate_step_time(replica, Batch(32, 256, None, candidate.drafter, candidate.draft))
    assert step.draft_s == pytest.approx(is_python * 32 * replica.engine.overheads.python_lookup_s)
