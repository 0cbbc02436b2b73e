"""The command sets what the prediction assumed."""

import json
import re
import shlex

import pytest

from tests.launch.launch_builders import (
    BUILT_IN_MTP,
    DEEPSEEK,
    ENGINES,
    HYBRID,
    build_launch,
    build_launch_with_warnings,
    build_named_model,
    load_config_file,
    parse_flags,
)
from tests.request_builders import LLAMA_70B, ROOT, get_curve, get_recommendation, get_warning_codes

REQUESTS = {
    "vllm": "--max-num-seqs",
    "sglang": "--max-running-requests",
    "trtllm": "--max_batch_size",
}
CONTEXT = {"vllm": "--max-model-len", "sglang": "--context-length", "trtllm": "--max_seq_len"}
SHORT = {"input_tokens": 64, "output_tokens": 64}
FP8_CACHE = "nvidia/Llama-3.1-8B-Instruct-FP8"


@pytest.mark.parametrize("engine", ENGINES)
def test_request_limit_covers_concurrency(engine):
    result = build_launch(engine, concurrency=100)
    assert (
        parse_flags(result.command)[REQUESTS[engine]]
        == parse_flags(result.baseline_command)[REQUESTS[engine]]
        == "100"
    )
    assert (
        parse_flags(build_launch(engine, concurrency=100, load=130).command)[REQUESTS[engine]]
        == "130"
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_hybrid_request_limit_is_state_capacity(engine):
    fields = HYBRID | {"concurrency": 512}
    answer = get_recommendation(engine=engine, drafters=[BUILT_IN_MTP], **fields)
    result = build_launch(engine, BUILT_IN_MTP, **fields)
    assert (
        int(parse_flags(result.command)[REQUESTS[engine]])
        == get_curve(answer)[3].max_concurrency
        < 512
    )
    assert (
        int(parse_flags(result.baseline_command)[REQUESTS[engine]])
        == answer.baseline.max_concurrency
    )
    assert "baseline_does_not_fit" in get_warning_codes(answer)


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        (
            "vllm",
            {
                "--tensor-parallel-size": "1",
                "--data-parallel-size": "8",
                "--enable-expert-parallel": True,
            },
        ),
        ("vllm", {"--max-num-seqs": "8"}),
        (
            "sglang",
            {
                "--tp-size": "8",
                "--attn-dp-size": "8",
                "--ep-size": "8",
                "--enable-dp-lm-head": True,
            },
        ),
        ("sglang", {"--max-running-requests": "64"}),
        ("trtllm", {"--tp_size": "8", "--ep_size": "8", "--max_batch_size": "8"}),
    ],
)
def test_data_parallel_attention_uses_the_same_eight_gpus(engine, expected):
    result = build_launch(
        engine,
        BUILT_IN_MTP,
        concurrency=60,
        expert_parallel=8,
        attention_data_parallel=8,
        **DEEPSEEK,
    )
    assert expected.items() <= parse_flags(result.command).items()
    assert engine != "trtllm" or load_config_file(result)["enable_attention_dp"] is True


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        (SHORT, 8192),
        ({"input_tokens": 7000.5, "output_tokens": 1000}, 32768),
        ({"input_tokens": 60000}, 131072),
        (
            {
                "model": build_named_model("a/b", max_context_tokens=None),
                "input_tokens": 9000,
                "output_tokens": 1000,
            },
            20000,
        ),
    ],
)
def test_context_limit_has_headroom_within_model_limit(engine, fields, tokens):
    assert int(parse_flags(build_launch(engine, **fields).command)[CONTEXT[engine]]) == tokens


def test_context_limit_fits_kv_cache():
    fields = {"gpu": "l4", "tensor_parallel": 1, "input_tokens": 20000, "output_tokens": 1000}
    assert get_recommendation(**fields).baseline.max_concurrency == 1
    limit = int(parse_flags(build_launch("vllm", None, 0, **fields).command)["--max-model-len"])
    pool_tokens = (
        get_recommendation(**fields).baseline.kv_cache_gib * 2**30 / (32 * 2 * 8 * 128 * 2)
    )
    assert 0.85 * pool_tokens < limit < 0.92 * pool_tokens


@pytest.mark.parametrize(
    ("requests", "length"), [(65, 7), (103, 4), (171, 2), (33, 15), (31, 16), (600, 0)]
)
def test_vllm_graph_limit_covers_step_above_512_tokens(requests, length):
    result = build_launch("vllm", draft_length=length, concurrency=requests, **SHORT)
    limit, width = int(parse_flags(result.command)["--max-cudagraph-capture-size"]), 1 + length
    captured = [-(-size // width) for size in range(256, limit + 1, 16)]
    assert limit % 16 == 0
    assert requests <= max(count for count in captured if count * width <= limit) < requests + 32


@pytest.mark.parametrize(("gpu", "requests"), [("h100-sxm", 64), ("b200", 1024)])
def test_vllm_default_graph_limit_kept_when_sufficient(gpu, requests):
    assert (
        "graph"
        not in build_launch("vllm", draft_length=7, gpu=gpu, concurrency=requests, **SHORT).shell
    )


def test_vllm_graphs_sized_in_requests_above_8192_tokens():
    flags = parse_flags(
        build_launch("vllm", draft_length=15, gpu="b200", concurrency=600, **SHORT).command
    )
    limits = {
        "max_decode_cudagraph_capture_requests": 600,
        "max_decode_cudagraph_capture_tokens": 9600,
    }
    assert json.loads(flags["--compilation-config"]) == limits


def test_trtllm_enables_graph_padding_and_chunked_prefill():
    config = load_config_file(build_launch("trtllm", concurrency=40))
    assert config["cuda_graph_config"] == {"enable_padding": True, "max_batch_size": 40}
    assert config["enable_chunked_prefill"] is True


@pytest.mark.parametrize(
    ("engine", "flag"), [("vllm", "--max-num-batched-tokens"), ("trtllm", "--max_num_tokens")]
)
def test_step_limit_holds_drafts_and_prompt(engine, flag):
    result = build_launch(engine, "dflash", 15, concurrency=600, **SHORT)
    assert int(parse_flags(result.command)[flag]) >= 600 * 16 + 4096
    assert parse_flags(build_launch(engine, "dflash", 15).command).get(flag, "8192") == "8192"


@pytest.mark.parametrize(
    ("engine", "fields", "expected"),
    [
        ("vllm", {"weight_dtype": "fp8"}, {"--quantization": "fp8_per_tensor"}),
        (
            "vllm",
            {"weight_dtype": "fp8", "model": "Qwen/Qwen3-30B-A3B"},
            {"--quantization": "fp8_per_block"},
        ),
        ("vllm", {"weight_dtype": "fp16"}, {"--dtype": "float16"}),
        ("vllm", {"kv_dtype": "fp8"}, {"--kv-cache-dtype": "fp8"}),
        ("vllm", {"model": FP8_CACHE, "kv_dtype": "bf16"}, {"--kv-cache-dtype": "bfloat16"}),
        ("sglang", {"weight_dtype": "fp8"}, {"--quantization": "fp8"}),
        ("sglang", {"weight_dtype": "fp8"}, {"--speculative-draft-model-quantization": "unquant"}),
        ("sglang", {"kv_dtype": "fp8"}, {"--kv-cache-dtype": "fp8_e4m3"}),
        (
            "sglang",
            {"model": "deepseek-ai/DeepSeek-V3.2", "gpu": "b200"},
            {"--kv-cache-dtype": "bfloat16"},
        ),
    ],
)
def test_online_dtype_sets_flag(engine, fields, expected):
    result, warnings = build_launch_with_warnings(engine, **fields)
    assert expected.items() <= parse_flags(result.command).items()
    assert warnings == {}


def test_trtllm_dtypes_are_in_yaml():
    config = load_config_file(build_launch("trtllm", weight_dtype="fp16", kv_dtype="fp8"))
    assert (config["dtype"], config["kv_cache_config"]) == ("float16", {"dtype": "fp8"})


@pytest.mark.parametrize("engine", ENGINES)
def test_quantized_checkpoint_is_not_requantized(engine):
    result, warnings = build_launch_with_warnings(engine, model=FP8_CACHE, weight_dtype="fp8")
    assert ("--quantization" in result.command, warnings) == (False, {})


@pytest.mark.parametrize(
    ("engine", "fields"),
    [
        ("vllm", {"weight_dtype": "int4"}),
        ("sglang", {"model": "Qwen/Qwen3-32B-FP8", "weight_dtype": "bf16"}),
        ("trtllm", {"weight_dtype": "fp8"}),
        ("vllm", {"model": build_named_model("Qwen/Qwen3-8B")}),
    ],
)
def test_checkpoint_other_than_priced_has_no_command(engine, fields):
    result, warnings = build_launch_with_warnings(engine, **fields)
    assert (result, set(warnings)) == (None, {"launch_needs_checkpoint"})


def test_missing_checkpoint_warning_names_catalog_copy():
    _, warnings = build_launch_with_warnings(
        "trtllm", model="Qwen/Qwen3-32B-FP8", weight_dtype="bf16", tensor_parallel=2
    )
    assert "Qwen/Qwen3-32B" in warnings["launch_needs_checkpoint"]


def test_replica_across_nodes_warns():
    _, warnings = build_launch_with_warnings("vllm", model=LLAMA_70B, tensor_parallel=16)
    assert set(warnings) == {"launch_spans_nodes"}


def test_kv_dtype_that_engine_cannot_set_has_no_launch():
    result, warnings = build_launch_with_warnings("trtllm", model=FP8_CACHE, kv_dtype="bf16")
    assert (result, set(warnings)) == (None, {"launch_not_expressible"})


def test_documented_command_matches_launch():
    page = (ROOT / "docs" / "reference" / "launch.md").read_text(encoding="utf-8")
    example = re.search(r"```sh\n(.*?)```", page, re.S)[1].replace("\\\n", "")
    assert shlex.split(example) == build_launch("vllm", concurrency=32).command
