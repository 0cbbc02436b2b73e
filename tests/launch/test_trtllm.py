"""TensorRT-LLM's sampling keys, and DFlash's context buffer and prefix hits."""

import pytest
import yaml

from draftwise.core.planning.server_config import build_server_config
from draftwise.core.serving.memory import compute_pool_bytes
from tests.launch.launch_builders import (
    BUILT_IN_MTP,
    DEEPSEEK,
    build_launch,
    build_launch_with_warnings,
    build_scenario_and_candidate,
    parse_flags,
)
from tests.request_builders import build_drafter, get_recommendation

QWEN = "Qwen/Qwen3-8B"
DFLASH = build_drafter(
    "dflash", rate=0.9, checkpoint="z-lab/Qwen3-8B-DFlash-b16", draft_lengths=[15]
)
DFLASH_TOKEN_BYTES = 5 * 2 * 8 * 128 * 2  # Layers, K and V, KV heads, head size, bf16.
FREE_BYTES = 80 * 2**30 - 16.4e9  # An H100's memory, less the target's weights.
DFLASH_YAML = (
    "speculative_config:\n  decoding_type: DFlash\n  max_draft_len: 15\n"
    f"  speculative_model: {DFLASH['checkpoint']}\n"
)


def recommend_for_yaml(text, flags="", **fields):
    command = f"trtllm-serve {QWEN} {flags} --extra_llm_api_options c.yaml"
    return get_recommendation(None, command=command, command_files={"c.yaml": text}, **fields)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.1", set()),
        ("1.2", {"allow_advanced_sampling"}),
        ("1.3", {"allow_advanced_sampling"}),
        ("1.4", {"enable_penalty"}),
    ],
)
def test_sampling_keys_follow_release(version, expected):
    result, warnings = build_launch_with_warnings("trtllm", engine_version=version)
    assert {key for key, value in result.speculative_config.items() if value is True} == expected
    assert ("launch_greedy_only" in warnings) == (version == "1.1")


@pytest.mark.parametrize(
    ("version", "expected"),
    [("1.1", {"ngram"}), ("1.2", {"ngram", "eagle3"}), ("1.3", {"ngram", "eagle3", "mtp"})],
)
def test_temperature_excludes_greedy_drafters(version, expected):
    drafters = [BUILT_IN_MTP, {"method": "eagle3", "checkpoint": "org/head"}, {"method": "ngram"}]
    answer = get_recommendation(
        engine="trtllm", engine_version=version, temperature=0.7, drafters=drafters, **DEEPSEEK
    )
    available = {
        entry.method for entry in answer.candidates if entry.availability != "not_loadable"
    }
    assert available == expected


@pytest.mark.parametrize(("temperature", "expected"), [(0, None), (0.7, True)])
def test_kept_drafter_gets_sampling_key_for_temperature(temperature, expected):
    text = "speculative_config: {decoding_type: Eagle, max_draft_len: 3, speculative_model_dir: /h}"
    launch = recommend_for_yaml(
        text, engine_version="1.2", temperature=temperature, setting="current"
    ).launch
    config = yaml.safe_load(launch.files.get("c.yaml", text))["speculative_config"]
    assert config.get("allow_advanced_sampling") == expected


@pytest.mark.parametrize(
    ("version", "sampling_key", "temperature", "is_harmful"),
    [
        ("1.1", "", 0.7, True),
        ("1.1", "", 0, False),
        ("1.2", "", 0.7, True),
        ("1.2", ", allow_advanced_sampling: true", 0.7, False),
    ],
)
def test_greedy_command_is_harmful_under_temperature(
    version, sampling_key, temperature, is_harmful
):
    config = f"decoding_type: Eagle, max_draft_len: 3, speculative_model_dir: /h{sampling_key}"
    text, fields = f"speculative_config: {{{config}}}", {"engine_version": version}
    answer = recommend_for_yaml(text, temperature=temperature, **fields)
    assert answer.assessment.status in (["harmful"] if is_harmful else ["optimal", "suboptimal"])
    edited_text = answer.launch.files.get("c.yaml", text)
    repeated = recommend_for_yaml(edited_text, temperature=temperature, **fields)
    assert repeated.assessment.status in ("optimal", "suboptimal")


def test_dflash_buffer_has_one_slot_per_request_and_one_spare():
    scenario, candidate = build_scenario_and_candidate("trtllm", DFLASH, model=QWEN, concurrency=32)
    replica = build_server_config(scenario.replica, candidate, 15).replica
    paged_bytes, default_bytes = (
        compute_pool_bytes(server, candidate.drafter, 15)
        for server in (replica.with_limits(draft_attention_backend="FA4"), replica)
    )
    assert paged_bytes - default_bytes == pytest.approx(0.9 * 33 * 8192 * DFLASH_TOKEN_BYTES)


def test_dflash_buffer_lowers_request_limit():
    fields = {"model": QWEN, "concurrency": 512, "input_tokens": 64, "output_tokens": 64}
    result = build_launch("trtllm", DFLASH, 15, **fields)
    requests = int(parse_flags(result.command)["--max_batch_size"])
    assert 0.5 < (requests + 1) * 8192 * DFLASH_TOKEN_BYTES / FREE_BYTES < 0.9
    assert parse_flags(result.baseline_command)["--max_batch_size"] == "512"


def test_dflash_command_with_default_limits_cannot_start_and_is_repaired():
    answer = recommend_for_yaml(DFLASH_YAML, concurrency=8, drafters=[DFLASH])
    assert answer.assessment.status == "cannot_start"
    flags = parse_flags(answer.launch.edited.split())
    assert "--max_seq_len" not in flags
    assert 0.5 < int(flags["--max_batch_size"]) * 40960 * DFLASH_TOKEN_BYTES / FREE_BYTES < 0.9


def test_paged_dflash_command_starts_with_default_limits():
    text = DFLASH_YAML + "  attention_backend: FA4\n"
    answer = recommend_for_yaml(text, concurrency=8, drafters=[DFLASH])
    assert answer.assessment.status == "optimal"
    assert answer.launch.speculative_config["attention_backend"] == "FA4"


def test_dflash_prefix_hits_are_recomputed_and_priced():
    fields = {"engine": "trtllm", "input_tokens": 4000, "concurrency": 1, "drafters": [DFLASH]}
    cold, cached = (
        get_recommendation(QWEN, prefix_cache_hit_rate=rate, **fields) for rate in (0, 0.9)
    )
    assert "context_recompute_tail" not in cold.launch.speculative_config
    assert cached.launch.speculative_config["context_recompute_tail"] == -1
    assert cached.baseline.ttft_ms < 0.5 * cold.baseline.ttft_ms
    assert 1 <= cached.recommendation.ttft_ms / cold.recommendation.ttft_ms < 1.5


def test_kept_dflash_gets_recompute_key_for_prefix_hits():
    launch = recommend_for_yaml(
        DFLASH_YAML, "--max_batch_size 8", prefix_cache_hit_rate=0.5, setting="current"
    ).launch
    assert "context_recompute_tail: -1" in launch.files["c.yaml"]


@pytest.mark.parametrize(
    ("drafter", "fields"),
    [
        ("dspark", {"prefix_cache_hit_rate": 0.5}),
        ("dflash", {"prefix_cache_hit_rate": 0.5, "engine_version": "1.3"}),
        ("dflash", {"role": "decode"}),
    ],
)
def test_block_drafter_without_whole_prompt_warns(drafter, fields):
    result, warnings = build_launch_with_warnings("trtllm", drafter, 7, **fields)
    assert "context_recompute_tail" not in result.speculative_config
    assert "launch_drafter_misses_prompt" in warnings


@pytest.mark.parametrize(
    ("method", "checkpoint", "expected"),
    [("dspark", "org/head", True), ("dspark", "/head", False), ("dflash", "org/head", False)],
)
def test_dspark_by_hub_id_needs_download(method, checkpoint, expected):
    drafter = {"method": method, "checkpoint": checkpoint}
    _, warnings = build_launch_with_warnings("trtllm", drafter, 7)
    assert ("launch_needs_download" in warnings) == expected
