"""Whether a command starts depends on the command, and not on the workload."""

import json

import pytest

from tests.request_builders import get_recommendation

MTP = """--speculative-config '{"method": "mtp", "num_speculative_tokens": 3}'"""
QWEN_27B = (
    "vllm serve nvidia/Qwen3.6-27B-NVFP4 --gpu-memory-utilization 0.85 --max-model-len 65536"
    f" --kv-cache-dtype fp8 --max-num-seqs 1 {MTP}"
)
GLM = (
    "vllm serve zai-org/GLM-5.3 --kv-cache-dtype fp8_e4m3 -tp 8 --gpu-memory-utilization 0.80"
    f" --max-model-len 524288 --max-num-seqs 32 {MTP}"
)


@pytest.mark.parametrize(
    ("command", "gpu", "version"), [(QWEN_27B, "rtx-5090", "0.24.0"), (GLM, "mi325x", "0.29.0")]
)
def test_server_that_ran_starts_with_same_cache_for_any_workload(command, gpu, version):
    short, long = (
        get_recommendation(None, gpu, command=command, engine_version=version, input_tokens=tokens)
        for tokens in (100, 60_000)
    )
    assert {short.assessment.status, long.assessment.status} <= {"optimal", "suboptimal"}
    assert short.current.kv_cache_gib == long.current.kv_cache_gib


def test_command_whose_cache_is_too_small_for_workload_is_harmful():
    command = (
        "sglang serve --model-path Qwen/Qwen3-8B --mem-fraction-static 0.88"
        " --speculative-algorithm STANDALONE --speculative-draft-model-path Qwen/Qwen3-0.6B"
        " --speculative-num-steps 3 --speculative-eagle-topk 1 --speculative-num-draft-tokens 4"
    )
    short, long = (
        get_recommendation(None, "rtx-4090", command=command, input_tokens=tokens, output_tokens=99)
        for tokens in (100, 25_000)
    )
    assert short.current.max_concurrency > 1
    assert (long.assessment.status, long.current) == ("harmful", None)
    assert "STANDALONE" not in long.launch.edited


@pytest.mark.parametrize(
    ("kv_dtype", "draft_fields", "can_start"),
    [
        ("fp8_ds_mla", {}, False),
        ("fp8_ds_mla", {"kv_cache_dtype": "bfloat16"}, True),
        ("fp8", {}, True),
    ],
)
def test_dense_drafter_cannot_inherit_mla_cache_layout(client, kv_dtype, draft_fields, can_start):
    drafter = {"method": "dspark", "model": "RedHatAI/GLM-5.2-speculator.dspark"}
    config = json.dumps(drafter | {"num_speculative_tokens": 7} | draft_fields)
    command = (
        f"vllm serve nvidia/GLM-5.2-NVFP4 -tp 4 --kv-cache-dtype {kv_dtype} --max-model-len 32768"
        f" --speculative-config '{config}'"
    )
    answer = client.post("/recommend", json={"command": command, "gpu": "h200-sxm"}).json()
    assert (answer["assessment"]["status"] != "cannot_start") == can_start
    assert answer["recommendation"]["method"] == ("dspark" if can_start else "mtp")
