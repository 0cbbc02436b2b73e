"""Model and checkpoint names are escaped in commands and config files."""

import json
import shlex
import subprocess

import pytest

from tests.launch.launch_builders import (
    ENGINES,
    build_launch,
    build_named_model,
    load_config_file,
    parse_flags,
)

TEXTS = [
    'org/it\'s a "name" $(echo x) `echo y`; *',
    "a/b: {c: [d]} # e \\n",
    "a/\u2028 \x85\ufffe é \U0001f600",
    "/null",
    "!!str &a *a/ ",
]
LIKE_FLAGS = [
    "--trust-remote-code",
    "-O3",
    "--config",
    "--speculative-config.model=x",
    "-",
    "@arguments.txt",
]


def build_named_launch(engine, name):
    return build_launch(
        engine, {"method": "eagle3", "checkpoint": name}, model=build_named_model(name)
    )


def parse_names(result):
    """Return the model and drafter names as the engine would parse them."""
    flags = parse_flags(result.command)
    if result.engine == "vllm":
        return result.command[2], json.loads(flags["--speculative-config"])["model"]
    if result.engine == "sglang":
        return flags["--model-path"], flags["--speculative-draft-model-path"]
    model = result.command[result.command.index("--tp_size") - 1]
    return model, load_config_file(result)["speculative_config"]["speculative_model"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", [*TEXTS, "null", "123", "True"])
def test_name_round_trips_through_shell_json_and_yaml(engine, name):
    result = build_named_launch(engine, name)
    assert parse_names(result) == (name, name)
    assert shlex.split(result.shell) == result.command
    printed = subprocess.run(
        ["sh", "-c", f"printf '%s\\0' {result.shell}"], capture_output=True, check=True
    )
    assert printed.stdout.decode().split("\0")[:-1] == result.command


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", LIKE_FLAGS)
def test_name_is_not_parsed_as_flag_or_argument_file(engine, name):
    result, plain = build_named_launch(engine, name), build_named_launch(engine, "org/name")
    for argv, usual in (
        (result.command, plain.command),
        (result.baseline_command, plain.baseline_command),
    ):
        assert [word for word in argv if word[0] in "-@"] == [
            word for word in usual if word[0] in "-@"
        ]
    assert parse_names(result)[0] == f"./{name}"


def test_name_is_not_parsed_as_trtllm_subcommand():
    assert build_named_launch("trtllm", "disaggregated").command[:3] == [
        "trtllm-serve",
        "serve",
        "disaggregated",
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_unnamed_model_uses_placeholder(engine):
    assert parse_names(build_launch(engine, model=build_named_model(None))) == ("MODEL", "org/head")
