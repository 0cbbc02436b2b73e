"""Commands are read as each release's own parser reads them."""

import pytest
import yaml

from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.reader import CommandText
from tests.launch.launch_builders import load_config_file, parse_flags
from tests.request_builders import LLAMA_8B, get_recommendation, get_warning_codes

QWEN = "Qwen/Qwen3-8B"
VLLM = f"vllm serve {QWEN}"
SGLANG = f"python -m sglang.launch_server --model-path {QWEN}"
TRTLLM = f"trtllm-serve {QWEN}"
TRTLLM_FLAGS = f"{TRTLLM} --max_batch_size 8 --free_gpu_memory_fraction 0.5 --config c.yaml"
TRTLLM_FILES = {"c.yaml": "max_batch_size: 64\nkv_cache_config:\n  dtype: fp8\n"}


def recommend_for(command, model=None, **fields):
    return get_recommendation(model, command=command, drafters=[{"method": "ngram"}], **fields)


@pytest.mark.parametrize(
    ("version", "expected"), [("1.1.0", (64, None)), ("1.2.0", (64, 0.5)), (None, (8, 0.5))]
)
def test_trtllm_precedence_of_file_and_flags(version, expected):
    setup = CommandText(TRTLLM_FLAGS, TRTLLM_FILES, engine_version=version).server.setup
    assert (setup.max_requests, setup.memory_fraction, setup.kv_dtype) == (*expected, "fp8")


def test_trtllm_precedence_follows_image_tag():
    text = f"docker run nvcr.io/nvidia/tensorrt-llm/release:1.2.0 {TRTLLM_FLAGS}"
    assert CommandText(text, TRTLLM_FILES).server.setup.max_requests == 64


def test_trtllm_1_1_edit_changes_values_that_take_effect():
    fields = {"command_files": TRTLLM_FILES, "engine_version": "1.1.0"}
    assert recommend_for(TRTLLM_FLAGS, **fields).deployment.max_requests == 64
    launch = recommend_for(TRTLLM_FLAGS, max_requests=16, memory_fraction=0.75, **fields).launch
    config = yaml.safe_load(launch.files["c.yaml"])
    assert config["max_batch_size"] == 16
    assert config["kv_cache_config"]["free_gpu_memory_fraction"] == 0.75


@pytest.mark.parametrize(
    ("command", "is_read"),
    [
        (f"{VLLM} --config c.yaml", True),
        (f"{VLLM} --config=c.yaml", False),
        (f"{SGLANG} --config c.yaml", True),
        (f"{SGLANG} --config=c.yaml", False),
        (f"{SGLANG} --conf c.yaml", False),
        (f"{TRTLLM} --config=c.yaml", True),
    ],
)
def test_config_file_is_read_only_where_engine_reads_it(command, is_read):
    answer = recommend_for(command, command_files={"c.yaml": "tensor_parallel_size: 2\n"})
    assert answer.deployment.tensor_parallel == (2 if is_read else 1)
    assert ("command_config_ignored" in get_warning_codes(answer)) == (not is_read)


def test_model_in_ignored_config_file_is_an_error():
    with pytest.raises(InvalidInputError) as error:
        recommend_for("vllm serve --config=c.yaml", command_files={"c.yaml": f"model: {QWEN}"})
    assert error.value.field == "command"


@pytest.mark.parametrize("command", [VLLM, SGLANG, TRTLLM])
def test_revision_is_kept_in_every_command(command):
    answer = recommend_for(f"{command} --revision v2")
    launch = answer.launch
    settings = load_config_file(launch) if command == TRTLLM else parse_flags(launch.command)
    assert settings.get("revision", settings.get("--revision")) == "v2"
    assert "--revision v2" in launch.edited
    assert "command_assumed_value" in get_warning_codes(answer)


def test_main_revision_does_not_warn():
    answer = recommend_for(f"{VLLM} --revision main")
    assert "command_assumed_value" not in get_warning_codes(answer)


def test_revision_is_removed_with_its_model():
    launch = recommend_for(f"{VLLM} --revision v2", LLAMA_8B).launch
    assert LLAMA_8B in launch.edited
    assert "--revision" not in launch.edited + launch.shell


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=True {VLLM}", True),
        (f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=$ALLOW {VLLM}", True),
        (f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=0 {VLLM}", False),
        (f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=yes {VLLM}", False),
        (f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 {SGLANG}", False),
        (f"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=yes {SGLANG}", True),
        (f"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=false {SGLANG}", False),
        (f"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1 {VLLM}", False),
        (f"{VLLM} --hf-overrides.max_position_embeddings 65536", True),
        (f"{SGLANG} --json-model-override-args '{{\"max_position_embeddings\": 65536}}'", True),
    ],
)
def test_context_override_matches_engine_source(command, expected):
    assert CommandText(command, {}).server.extends_context == expected


@pytest.mark.parametrize(
    ("command", "fields", "expected"),
    [
        (f"{VLLM} --quantization mxfp4", {}, (QWEN, "mxfp4")),
        ("vllm serve /srv/prod", {"model": QWEN, "weight_dtype": "int4"}, ("/srv/prod", None)),
    ],
)
def test_launch_loads_users_quantized_checkpoint(command, fields, expected):
    answer = recommend_for(command, **fields)
    argv = answer.launch.command
    assert (argv[2], parse_flags(argv).get("--quantization")) == expected
    assert "launch_needs_checkpoint" not in get_warning_codes(answer)


@pytest.mark.parametrize("command", [VLLM, f"{VLLM} --quantization mxfp4"])
def test_command_is_not_edited_to_format_that_it_cannot_load(command):
    answer = recommend_for(command, weight_dtype="int4")
    assert answer.launch is None
    assert "launch_needs_checkpoint" in get_warning_codes(answer)
