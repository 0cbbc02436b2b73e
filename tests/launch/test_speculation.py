"""Each engine's settings for each method and schedule, and the combinations that it rejects."""

import json

import numpy as np
import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.speculation.drafters.base import Drafter
from tests.launch.launch_builders import (
    BUILT_IN_MTP,
    DEEPSEEK,
    DRAFTERS,
    ENGINES,
    build_launch,
    build_launch_with_warnings,
    build_named_model,
    get_schedule_error,
    load_config_file,
    parse_flags,
)
from tests.request_builders import get_recommendation

HEAD, SMALL = "org/head", "meta-llama/Llama-3.2-1B"
CHAIN = {"num-steps": "7", "eagle-topk": "1", "num-draft-tokens": "8"}
SCHEDULE = [(16, 3), (64, 1), (128, 0)]
STEP = {"model": "stepfun-ai/Step-3.7-Flash-FP8", "gpu": "h200-sxm", "tensor_parallel": 4}


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("external", {"method": "draft_model", "model": SMALL}),
        *(
            (method, {"method": method, "model": HEAD})
            for method in ("mtp", "eagle3", "dflash", "dspark")
        ),
        ("ngram", {"method": "ngram", "prompt_lookup_min": 2, "prompt_lookup_max": 5}),
        ("suffix", {"method": "suffix"}),
    ],
)
def test_vllm_speculative_config(method, expected):
    result = build_launch("vllm", method, 7)
    written = json.loads(parse_flags(result.command)["--speculative-config"])
    assert written == result.speculative_config == expected | {"num_speculative_tokens": 7}
    assert result.command[:-2] == result.baseline_command


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("external", {"algorithm": "STANDALONE", "draft-model-path": SMALL, **CHAIN}),
        ("mtp", {"algorithm": "EAGLE", "draft-model-path": HEAD, **CHAIN}),
        ("eagle3", {"algorithm": "EAGLE3", "draft-model-path": HEAD, **CHAIN}),
        ("dflash", {"algorithm": "DFLASH", "draft-model-path": HEAD, "num-draft-tokens": "8"}),
        ("dspark", {"algorithm": "DSPARK", "draft-model-path": HEAD, "dspark-block-size": "7"}),
        ("ngram", {"algorithm": "NGRAM", "num-draft-tokens": "8", "ngram-max-bfs-breadth": "1"}),
    ],
)
def test_sglang_speculative_flags(method, expected):
    result = build_launch("sglang", method, 7)
    speculative = {f"--speculative-{name}": value for name, value in expected.items()}
    assert parse_flags(result.command) == parse_flags(result.baseline_command) | speculative


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("external", {"decoding_type": "Draft_Target", "speculative_model": SMALL}),
        ("mtp", {"decoding_type": "MTP", "speculative_model": HEAD}),
        ("eagle3", {"decoding_type": "Eagle3", "speculative_model": HEAD}),
        ("dflash", {"decoding_type": "DFlash", "speculative_model": HEAD}),
        ("dspark", {"decoding_type": "DSpark", "speculative_model": HEAD, "block_size": 7}),
        ("ngram", {"decoding_type": "SA", "max_matching_ngram_size": 5}),
        ("suffix", {"decoding_type": "SA", "max_matching_ngram_size": -1}),
    ],
)
def test_trtllm_speculative_config(method, expected):
    result = build_launch("trtllm", method, 7)
    config = load_config_file(result)
    assert (
        config.pop("speculative_config")
        == result.speculative_config
        == expected | {"max_draft_len": 7, "enable_penalty": True}
    )
    assert config == load_config_file(result, result.baseline_command)
    assert result.command[:-1] == result.baseline_command[:-1]


@pytest.mark.parametrize("engine", ENGINES)
def test_command_equals_baseline_without_drafter(engine):
    result = build_launch(engine, None, 0)
    assert result.command == result.baseline_command == build_launch(engine).baseline_command
    assert result.speculative_config is None
    assert "specul" not in result.shell + "".join(result.files.values())


@pytest.mark.parametrize(
    ("engine", "model", "method", "length"),
    [
        *((engine, "deepseek-ai/DeepSeek-R1", "mtp", 2) for engine in ENGINES),
        *((engine, "deepseek-ai/DeepSeek-V4-Flash-DSpark", "dspark", 5) for engine in ENGINES[:2]),
    ],
)
def test_builtin_head_has_no_path(engine, model, method, length):
    result = build_launch(engine, {"method": method}, length, **DEEPSEEK | {"model": model})
    assert [key for key in result.speculative_config if "model" in key] == []


def test_head_of_other_organization_is_not_builtin():
    result = build_launch(
        "vllm", {"method": "dspark", "checkpoint": "mine/Qwen3-8B"}, model="Qwen/Qwen3-8B"
    )
    assert result.speculative_config["model"] == "mine/Qwen3-8B"


def test_sglang_allows_short_drafter_context():
    result = build_launch("sglang")
    assert result.command[:3] == ["env", "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1", "python"]
    assert result.baseline_command[0] == build_launch("sglang", "ngram").command[0] == "python"


def test_vllm_schedule_has_inclusive_ranges():
    config = build_launch("vllm", draft_length=2, schedule=SCHEDULE, load=128).speculative_config
    assert config["num_speculative_tokens_per_batch_size"] == [
        [1, 16, 3],
        [17, 64, 1],
        [65, 128, 0],
    ]
    assert config["num_speculative_tokens"] == 3


def test_sglang_schedule_keys_are_lower_bounds():
    result = build_launch("sglang", draft_length=2, schedule=SCHEDULE, load=128)
    flags = parse_flags(result.command)
    slots = json.loads(result.files[flags["--speculative-adaptive-config"]])
    assert slots == {
        "1": {"candidate_steps": [3]},
        "17": {"candidate_steps": [1]},
        "65": {"candidate_steps": [0]},
    }
    assert (flags["--speculative-adaptive"], flags["--speculative-num-steps"]) == (True, "3")


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (SCHEDULE, {16: 3, 64: 1}),
        ([(16, 3), (64, 1)], {16: 3, 128: 1}),
        ([(8, 3), (16, 3), (512, 1), (1024, 0)], {16: 3, 128: 1}),
    ],
)
def test_trtllm_schedule_keys_are_upper_bounds(schedule, expected):
    config = load_config_file(build_launch("trtllm", schedule=schedule, load=128))[
        "speculative_config"
    ]
    assert (config["draft_len_schedule"], config["max_draft_len"]) == (expected, 3)


@pytest.mark.parametrize(
    ("engine", "drafter", "fields"),
    [
        ("vllm", BUILT_IN_MTP, DEEPSEEK | {"attention_data_parallel": 8}),
        ("sglang", BUILT_IN_MTP, DEEPSEEK | {"attention_data_parallel": 8}),
        ("sglang", BUILT_IN_MTP, STEP),
        ("sglang", BUILT_IN_MTP, {"model": "google/gemma-4-31B-it"}),
        ("sglang", "dflash", {}),
        ("trtllm", "dspark", {}),
    ],
)
def test_schedule_is_refused_where_engine_ignores_it(engine, drafter, fields):
    assert get_schedule_error(engine, drafter, **fields)
    assert get_schedule_error(engine) is None


def test_vllm_dense_model_keeps_schedule_with_data_parallelism():
    result = build_launch(
        "vllm", schedule=SCHEDULE, load=32, tensor_parallel=2, attention_data_parallel=2
    )
    assert "num_speculative_tokens_per_batch_size" in result.speculative_config


@pytest.mark.parametrize(
    ("engine", "drafter", "fields", "reason"),
    [
        ("vllm", None, DEEPSEEK | {"expert_parallel": 4}, "1 or 8"),
        (
            "trtllm",
            None,
            DEEPSEEK | {"attention_data_parallel": 2},
            "1 or 8",
        ),
        (
            "vllm",
            {"method": "eagle3", "checkpoint": "org/head", "draft_token_ms": 0.1},
            {},
            "elsewhere",
        ),
    ],
)
def test_inexpressible_deployment_has_no_command(engine, drafter, fields, reason):
    result, warnings = build_launch_with_warnings(engine, drafter, **fields)
    assert result is None
    assert reason in warnings["launch_not_expressible"]


@pytest.mark.parametrize(
    ("engine", "drafter", "fields", "availability"),
    [
        ("sglang", "suffix", {}, "not_loadable"),
        ("sglang", "ngram", {"tensor_parallel": 2, "attention_data_parallel": 2}, "not_loadable"),
        ("trtllm", DRAFTERS["dspark"] | {"draft_lengths": [3]}, {}, "not_loadable"),
        ("vllm", {"method": "eagle3"}, {"model": build_named_model(None)}, "not_trained"),
        (
            "vllm",
            {"method": "external", "model": build_named_model("a/b", max_context_tokens=1024)},
            {},
            "not_loadable",
        ),
    ],
)
def test_unavailable_drafter_is_not_launched(engine, drafter, fields, availability):
    answer = get_recommendation(
        engine=engine, drafters=[DRAFTERS.get(str(drafter), drafter)], **fields
    )
    assert answer.candidates[0].availability == availability
    assert answer.launch.speculative_config is None


@pytest.mark.parametrize("engine", ENGINES)
def test_draft_model_heads_must_divide_by_tp_size(engine):
    small = {"method": "external", "model": "Qwen/Qwen2.5-0.5B-Instruct"}
    fields = {"model": "Qwen/Qwen2.5-3B-Instruct"}
    answers = (
        get_recommendation(engine=engine, drafters=[small], tensor_parallel=n, **fields)
        for n in (2, 4)
    )
    assert [answer.candidates[0].availability for answer in answers] == [
        "available",
        "not_loadable",
    ]


def test_vllm_baseline_uses_draft_model_context_limit():
    result = build_launch(
        "vllm",
        {"method": "external", "model": build_named_model("a/b", SMALL, max_context_tokens=2048)},
    )
    assert (
        parse_flags(result.command)["--max-model-len"]
        == parse_flags(result.baseline_command)["--max-model-len"]
        == "2048"
    )


@pytest.mark.parametrize(
    ("engine", "lengths"), [("vllm", [1, 2, 3, 6]), ("sglang", [1, 2, 3]), ("trtllm", [1, 2, 3])]
)
def test_three_mtp_modules_limit_the_draft_length(engine, lengths):
    answer = get_recommendation(engine=engine, drafters=[BUILT_IN_MTP], max_draft_length=8, **STEP)
    assert [point.draft_length for point in answer.candidates[0].curve] == lengths
    assert (
        load_builtin_catalog()
        .get_engine_profile(engine)
        .accepts_draft_lengths("mtp", np.arange(1.0, 9), Drafter())
        .all()
    )
