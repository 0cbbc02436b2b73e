import pytest

from draftwise.core.errors import InvalidInputError
from tests.launch.launch_builders import build_launch, load_config_file, parse_flags
from tests.request_builders import (
    LLAMA_70B,
    build_drafter,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

LLAMA_8B_TOKEN_BYTES = 32 * 2 * 8 * 128 * 2
LIMITS = {
    "memory_fraction": 0.8,
    "max_context_tokens": 5000,
    "max_requests": 24,
    "max_step_tokens": 3000,
}
FLAGS = {
    "vllm": "--gpu-memory-utilization --max-model-len --max-num-seqs --max-num-batched-tokens",
    "sglang": (
        "--mem-fraction-static --context-length --max-running-requests --chunked-prefill-size"
    ),
    "trtllm": "free_gpu_memory_fraction --max_seq_len --max_batch_size --max_num_tokens",
}


@pytest.mark.parametrize("engine", FLAGS)
def test_commands_set_explicit_limits(engine):
    result = build_launch(engine, concurrency=64, **LIMITS)
    for argv in (result.command, result.baseline_command):
        written = parse_flags(argv)
        if engine == "trtllm":
            written |= load_config_file(result, argv)["kv_cache_config"]
        assert [float(written[flag]) for flag in FLAGS[engine].split()] == list(LIMITS.values())


def test_requests_above_request_limit_queue():
    at_limit, past = (get_recommendation(concurrency=load, max_requests=8) for load in (8, 32))
    assert past.baseline.tpot_ms == pytest.approx(at_limit.baseline.tpot_ms)
    assert past.baseline.ttft_ms > 3 * 511 * past.baseline.tpot_ms
    assert past.baseline.max_concurrency > 200
    assert "request_limit_queues" in get_warning_codes(past) - get_warning_codes(at_limit)


def test_step_limit_caps_verified_requests():
    fields = {"max_step_tokens": 256, "drafters": [build_drafter(rate=0.8, draft_lengths=[7])]}
    at_limit, past = (
        get_curve(get_recommendation(concurrency=load, **fields))[7] for load in (32, 64)
    )
    assert past.verify_ms == pytest.approx(at_limit.verify_ms)
    assert (
        parse_flags(build_launch("vllm", "eagle3", 7, concurrency=64, max_step_tokens=256).command)[
            "--max-num-seqs"
        ]
        == "32"
    )


def test_step_limit_queueing_counts_in_speedup():
    answer = get_recommendation(
        concurrency=256, max_step_tokens=512, drafters=[build_drafter(rate=0.3)]
    )
    long_draft = get_curve(answer)[15]
    assert long_draft.tpot_ms < answer.baseline.tpot_ms
    assert long_draft.speedup == pytest.approx(
        long_draft.output_tokens_per_s / answer.baseline.output_tokens_per_s, rel=0.005
    )
    assert answer.recommendation.draft_length <= 1


def test_trtllm_rejects_memory_fraction_of_one():
    with pytest.raises(ValueError, match="below 1"):
        get_recommendation(engine="trtllm", memory_fraction=1)


def test_logged_pool_replaces_estimate():
    estimated, logged = (
        get_recommendation(drafters=[build_drafter()], **overrides)
        for overrides in ({}, {"kv_cache_gib": 30})
    )
    assert logged.baseline.kv_cache_gib == 30
    assert logged.baseline.max_concurrency == 30 * 2**30 // (1536 * LLAMA_8B_TOKEN_BYTES)
    taken_gib = estimated.baseline.kv_cache_gib - get_curve(estimated)[3].kv_cache_gib
    assert taken_gib >= logged.candidates[0].weight_bytes / 2**30 - 1e-9
    assert get_curve(logged)[3].kv_cache_gib == pytest.approx(30 - taken_gib)


def test_logged_pool_raises_default_tp_size():
    sizes = [
        get_recommendation(LLAMA_70B, kv_cache_gib=gib).deployment.tensor_parallel
        for gib in (4, 35)
    ]
    assert sizes == [2, 4]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"max_context_tokens": 1024}, "1,536 tokens"),
        ({"kv_cache_gib": 400_000 / 1024}, "79.6 GiB"),
        ({"max_requests": 1, "tensor_parallel": 2, "attention_data_parallel": 2}, "whole replica"),
    ],
)
def test_infeasible_limit_error_names_field(fields, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        get_recommendation(**fields)
    assert raised.value.field == f"deployment.{next(iter(fields))}"
