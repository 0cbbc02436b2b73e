"""Context limits past `max_position_embeddings`, through YaRN or a command's overrides."""

import json
import shlex

import pytest
import yaml

from tests.request_builders import CONFIG, get_recommendation

QWEN = "Qwen/Qwen3-8B"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
YARN_MODEL = {
    "name": "org/long",
    "hf_config": CONFIG | {"max_position_embeddings": 40960, "rope_scaling": YARN},
}
OVERRIDES = {"max_position_embeddings": 131072, "rope_scaling": YARN}
QUOTED_OVERRIDES = shlex.quote(json.dumps(OVERRIDES))
SGLANG = "python -m sglang.launch_server --model-path"
VARIABLES = {
    "sglang": "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1",
    "vllm": "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1",
}
LIMIT_FLAGS = {"sglang": "--context-length", "vllm": "--max-model-len", "trtllm": "--max_seq_len"}


def get_flag_value(argv, flag):
    return argv[argv.index(flag) + 1]


@pytest.mark.parametrize("engine", VARIABLES)
@pytest.mark.parametrize(("limit", "needs_variable"), [(40960, False), (40961, True)])
def test_yarn_context_sets_variable(engine, limit, needs_variable):
    launch = get_recommendation(YARN_MODEL, engine=engine, max_context_tokens=limit).launch
    for argv in (launch.command, launch.baseline_command):
        assert get_flag_value(argv, LIMIT_FLAGS[engine]) == str(limit)
        assert (VARIABLES[engine] in argv) == needs_variable


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"{SGLANG} org/long --context-length 100000", "cannot_start"),
        ("vllm serve org/long --max-model-len 100000", "cannot_start"),
        (f"{SGLANG} org/long", "harmful"),
    ],
)
def test_edit_enables_yarn_context(command, expected):
    answer = get_recommendation(YARN_MODEL, command=command, input_tokens=50_000)
    assert answer.assessment.status == expected
    engine, argv = answer.launch.engine, shlex.split(answer.launch.edited)
    assert VARIABLES[engine] in argv
    assert int(get_flag_value(argv, LIMIT_FLAGS[engine])) > 50_000
    repeated = get_recommendation(YARN_MODEL, command=answer.launch.edited, input_tokens=50_000)
    assert repeated.assessment.status == "optimal"


def test_old_vllm_applies_yarn_factor():
    command = "vllm serve org/long --max-model-len 100000"
    answer = get_recommendation(YARN_MODEL, command=command, engine_version="0.11.0")
    assert answer.assessment.status in ("optimal", "suboptimal")


@pytest.mark.parametrize(
    ("command", "flag", "expected"),
    [
        (f"vllm serve {QWEN} --hf-overrides {QUOTED_OVERRIDES}", "--hf-overrides", OVERRIDES),
        (
            f"vllm serve {QWEN} --hf-overrides.max_position_embeddings 131072"
            " --hf-overrides.rope_scaling.factor 4.0",
            "--hf-overrides",
            {"max_position_embeddings": 131072, "rope_scaling": {"factor": 4.0}},
        ),
        (f"vllm serve {QWEN} --config c.yaml", "--hf-overrides", OVERRIDES),
        (
            f"{SGLANG} {QWEN} --json-model-override-args {QUOTED_OVERRIDES}",
            "--json-model-override-args",
            OVERRIDES,
        ),
        (f"{VARIABLES['vllm']} vllm serve {QWEN}", None, None),
    ],
)
def test_launch_keeps_extended_context(command, flag, expected):
    engine = "sglang" if "sglang" in command else "vllm"
    files = {"c.yaml": yaml.safe_dump({"hf-overrides": OVERRIDES})} if "c.yaml" in command else None
    launch = get_recommendation(
        None, command=f"{command} {LIMIT_FLAGS[engine]} 100000", command_files=files
    ).launch
    for argv in (launch.command, launch.baseline_command):
        assert get_flag_value(argv, LIMIT_FLAGS[engine]) == "100000"
        assert VARIABLES[engine] in argv
        assert (flag and json.loads(get_flag_value(argv, flag))) == expected


def test_trtllm_launch_keeps_model_kwargs():
    launch = get_recommendation(
        None,
        command=f"trtllm-serve {QWEN} --max_seq_len 100000 --config c.yaml",
        command_files={"c.yaml": yaml.safe_dump({"model_kwargs": OVERRIDES})},
    ).launch
    options = yaml.safe_load(launch.files[get_flag_value(launch.command, "--config")])
    assert get_flag_value(launch.command, "--max_seq_len") == "100000"
    assert options["model_kwargs"] == OVERRIDES


def test_unknown_overrides_do_not_extend_launch():
    command = f'vllm serve {QWEN} --max-model-len 100000 --hf-overrides "$OVERRIDES"'
    answer = get_recommendation(None, command=command)
    assert get_flag_value(answer.launch.command, "--max-model-len") == "40960"
    assert "--hf-overrides" not in answer.launch.command
    assert "launch_context_limit" in {warning.code for warning in answer.warnings}


@pytest.mark.parametrize(
    ("overrides", "expected_limit"),
    [({"rope_scaling": YARN}, "100000"), ({"tie_word_embeddings": False}, "40960")],
)
@pytest.mark.parametrize(
    ("engine", "prefix"),
    [
        ("vllm", f"vllm serve {QWEN} --hf-overrides"),
        ("sglang", f"{SGLANG} {QWEN} --json-model-override-args"),
    ],
)
def test_overrides_without_limit_cannot_start(engine, prefix, overrides, expected_limit):
    command = f"{prefix} {shlex.quote(json.dumps(overrides))} {LIMIT_FLAGS[engine]} 100000"
    answer = get_recommendation(None, command=command, drafters=[{"method": "ngram"}])
    assert answer.assessment.status == "cannot_start"
    for argv in (answer.launch.command, shlex.split(answer.launch.edited)):
        assert get_flag_value(argv, LIMIT_FLAGS[engine]) == expected_limit
        assert (VARIABLES[engine] in argv) == (expected_limit == "100000")
