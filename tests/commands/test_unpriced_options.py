"""Every speculative option that predictions omit is reported when a command sets it."""

import json

import pytest

from draftwise.formats.commands.reader import CommandText

VLLM_OPTIONS = """draft_sample_method=probabilistic draft_temperature_scale=0.5
rejection_sample_method=block rejection_sample_method=fly fly_window_size=4
fly_entropy_threshold=0.2 fly_entropy_top_k=2 rejection_sample_method=synthetic
synthetic_acceptance_length=2 synthetic_acceptance_rates=[0.5] quantization=fp8 kv_cache_dtype=fp8
draft_tensor_parallel_size=1 draft_decode_context_parallel_size=2 draft_enable_eplb=true
moe_backend=triton attention_backend=FLASH_ATTN use_local_argmax_reduction=true dspark_draft_topk=8
xpress_topc=0 index_share_for_mtp_iteration=false suffix_decoding_corpus_tokens=0
suffix_decoding_max_tree_depth=8 suffix_decoding_max_cached_requests=0 speculator_options.a=1
prefill_skip_draft_verification=true enforce_eager=true parallel_drafting=true
use_heterogeneous_vocab=true"""
SGLANG_OPTIONS = """dspark-sps-table-path=t.json dspark-confidence-sts-path=t.json
dspark-align-verify-tokens-to-graph-tier ngram-match-type=PROB ngram-external-corpus-path=c
ngram-external-sam-budget=4 token-map-record token-map-record-path=m.pt token-map-size=9000
use-rejection-sampling use-block-verification draft-model-quantization=fp8
draft-kv-cache-dtype=fp8_e4m3 draft-window-size=512 draft-sink-size=4 domino-candidate-pool-size=8
dfly-block-size=8 clover-accept-rule=ratio clover-accept-ratio=0.5 clover-accept-delta=0.1
attention-mode=decode draft-attention-backend=triton moe-runner-backend=triton
moe-a2a-backend=deepep"""
TRTLLM_OPTIONS = """sa_config={threshold:4} enable_confidence_scheduling=true
confidence_cost_table_path=t confidence_calibration_path=t confidence_min_predicted_gain=0.1
acceptance_rate_window_size=9 acceptance_rate_threshold=0.2 acceptance_window=9 relaxed_topk=4
relaxed_delta=0.5 use_rejection_sampling=true
advanced_sampling_mode=no_topk context_recompute_tail=64 attention_backend=CUTEDSL
enable_global_pool=true global_pool_size=99 use_mtp_vanilla=true moe_backend=CUTLASS"""
VLLM = "vllm serve a/b --speculative-config.method mtp --speculative-config."
SGLANG = "python -m sglang.launch_server --model-path a/b --speculative-algorithm EAGLE "


def read_setup(text, files=None):
    return CommandText(text, files or {}).server.setup


def read_trtllm_setup(**options):
    config = json.dumps({"speculative_config": {"decoding_type": "MTP"} | options})
    return read_setup("trtllm-serve a/b --config c.yaml", {"c.yaml": config})


@pytest.mark.parametrize("option", VLLM_OPTIONS.split())
def test_vllm_option_is_named(option):
    name = option.partition("=")[0].partition(".")[0]
    assert f"speculative_config.{name}" in read_setup(f"{VLLM}'{option}'").unmodelled


@pytest.mark.parametrize("option", SGLANG_OPTIONS.split())
def test_sglang_option_is_named(option):
    name = option.partition("=")[0].replace("-", "_")
    assert read_setup(f"{SGLANG}--speculative-{option}").unmodelled == [f"speculative_{name}"]


@pytest.mark.parametrize("option", TRTLLM_OPTIONS.split())
def test_trtllm_option_is_named(option):
    name, value = option.split("=")
    assert read_trtllm_setup(**{name: value}).unmodelled == [f"speculative_config.{name}"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f"SGLANG_RAGGED_VERIFY_MODE=compact {SGLANG}", "SGLANG_RAGGED_VERIFY_MODE"),
        (f"SGLANG_DISABLE_SM120_DRAFT_LM_HEAD_NVFP4=1 {SGLANG}", "LM_HEAD_NVFP4"),
        ("TRTLLM_DSPARK_LINEAR_BACKEND=fp8 trtllm-serve a/b", "TRTLLM_DSPARK_LINEAR_BACKEND"),
        (f"{SGLANG}--uno-lora-path a/c", "uno_lora_path"),
        (f"{SGLANG}--speculative-adaptive", "varies"),
        (f"{SGLANG}--speculative-accept-threshold-single 0.5", "relaxed"),
        (f"{SGLANG}--speculative-accept-threshold-acc 0.5", "relaxed"),
    ],
)
def test_variable_or_described_option_is_named(text, name):
    (description,) = read_setup(text).unmodelled
    assert name in description


def test_trtllm_relaxed_acceptance_is_named():
    assert len(read_trtllm_setup(use_relaxed_acceptance_for_thinking=True).unmodelled) == 1


def test_unknown_methods_are_not_priced():
    setups = [
        *(read_setup(f"{VLLM}method {n}") for n in ("single_forward", "double_forward", "dfly")),
        *(read_setup(SGLANG.replace("EAGLE", n)) for n in ("UNO", "DFLY", "CLOVER", "DSPINE")),
        *(read_trtllm_setup(decoding_type=name) for name in ("PARD", "AUTO")),
    ]
    assert {setup.drafter.method for setup in setups} == {None}


@pytest.mark.parametrize(
    "text",
    [
        f"{VLLM}draft_sample_method greedy",
        f"{VLLM}use_local_argmax_reduction false",
        f"{SGLANG}--speculative-draft-model-quantization unquant",
        f"SGLANG_RAGGED_VERIFY_MODE=static {SGLANG}",
    ],
)
def test_default_value_is_not_named(text):
    assert read_setup(text).unmodelled == []
