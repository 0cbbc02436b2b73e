"""Inputs for which the answer is corrected or refused, where a warning would not be enough."""

import pytest

from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.reader import CommandText
from tests.request_builders import build_drafter, get_recommendation, get_warning_codes

QWEN = "Qwen/Qwen3-8B"
QWEN_CONTEXT_TOKENS = 40_960
VLLM, SGLANG = f"vllm serve {QWEN} ", f"sglang serve {QWEN} "
HEAD = "RedHatAI/Qwen3-8B-speculator.eagle3"


def recommend_command(command, **fields):
    return get_recommendation(None, command=command, **fields)


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [
        ("AWQ", "int4"),
        ("GPTQ-Int8", "int8"),
        ("quantized.w4a16", "int4"),
        ("FP8-dynamic", "fp8"),
        ("NVFP4", "nvfp4"),
        ("BF16", "bf16"),
        ("qat", "bf16"),
    ],
)
def test_fine_tune_is_priced_in_format_of_its_name(suffix, dtype):
    answer = get_recommendation({"name": f"acme/chat-{suffix}", "base_model": QWEN})
    assert answer.baseline.tpot_ms == get_recommendation(QWEN, weight_dtype=dtype).baseline.tpot_ms
    assert answer.deployment.weight_dtype == dtype
    assert "--quantization" not in answer.launch.command
    assert "launch_needs_checkpoint" not in get_warning_codes(answer)


def test_fine_tune_with_unknown_format_is_rejected():
    with pytest.raises(InvalidInputError) as error:
        get_recommendation({"name": "acme/chat-GGUF", "base_model": QWEN})
    assert error.value.field == "model.name"


@pytest.mark.parametrize(
    ("quantization", "dtype"),
    [("awq_marlin", "int4"), ("bitsandbytes", "int4"), ("modelopt_fp4", "nvfp4"), ("fp8", "fp8")],
)
def test_command_quantization_is_priced_and_kept(quantization, dtype):
    answer = recommend_command(f"{VLLM}-q {quantization}")
    assert answer.deployment.weight_dtype == dtype
    assert answer.launch.edited.startswith(f"{VLLM}-q {quantization} ")


def test_ambiguous_quantization_requires_weight_dtype():
    command = VLLM + "-q compressed-tensors"
    with pytest.raises(InvalidInputError) as error:
        recommend_command(command)
    assert error.value.field == "deployment.weight_dtype"
    assert recommend_command(command, weight_dtype="int8").deployment.weight_dtype == "int8"


@pytest.mark.parametrize(
    "command", [VLLM + "--no-enable-prefix-caching", SGLANG + "--disable-radix-cache"]
)
@pytest.mark.parametrize(
    ("name", "value"), [("prefix_cache_hit_rate", 0.5), ("shared_prefix_tokens", 100)]
)
def test_prefix_hits_without_prefix_cache_are_rejected(command, name, value):
    with pytest.raises(InvalidInputError) as error:
        recommend_command(command, **{name: value})
    assert error.value.field == f"workload.{name}"
    assert recommend_command(command).launch.edited


@pytest.mark.parametrize("flag", [VLLM + "--max-model-len", SGLANG + "--context-length"])
def test_command_past_model_context_cannot_start(flag):
    answer = recommend_command(f"{flag} 65536")
    assert answer.assessment.status == "cannot_start"
    assert f"{flag} {QWEN_CONTEXT_TOKENS} " in answer.launch.edited
    assert recommend_command(answer.launch.edited).assessment.status == "optimal"


@pytest.mark.parametrize(
    "command",
    [
        VLLM + """--hf-overrides '{"max_position_embeddings": 65536}' --max-model-len 65536""",
        f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 {VLLM}--max-model-len 65536",
    ],
)
def test_command_with_extended_context_keeps_its_limit(command):
    answer = recommend_command(command, input_tokens=50_000)
    assert answer.assessment.status in ("optimal", "suboptimal")
    assert answer.launch.edited.startswith(command)


@pytest.mark.parametrize("excess_tokens", [0, 1])
def test_request_past_model_context_is_priced_without_launch(excess_tokens):
    input_tokens = QWEN_CONTEXT_TOKENS - 100 + excess_tokens
    answer = get_recommendation(QWEN, input_tokens=input_tokens, output_tokens=100)
    assert answer.baseline.tpot_ms > 0
    assert (answer.launch is None) == bool(excess_tokens)
    assert ("launch_not_expressible" in get_warning_codes(answer)) == bool(excess_tokens)


def test_edit_gives_prefill_workers_the_drafter():
    command = "".join(
        f"{VLLM}--kv-transfer-config.kv_role {role} &\n" for role in ("kv_producer", "kv_consumer")
    )
    drafters = [build_drafter(checkpoint=HEAD, draft_lengths=[3])]
    edited = recommend_command(command, drafters=drafters).launch.edited
    setups = [server.setup for server in CommandText(edited, {}).servers]
    assert [(setup.role, setup.drafter.checkpoint) for setup in setups] == [
        ("prefill", HEAD),
        ("decode", HEAD),
    ]
    assert recommend_command(edited, drafters=drafters).launch.changes == ()


def test_failed_edit_is_an_error_without_edited_text():
    answer = recommend_command(VLLM, engine="sglang")
    assert (answer.launch.edited, answer.launch.changes) == (None, ())
    assert (answer.warnings[0].code, answer.warnings[0].severity) == ("command_not_edited", "error")
