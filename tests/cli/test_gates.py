"""Exit codes for a command's assessment, the speedup thresholds and the latency limits."""

from pathlib import Path

import pytest

from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli, run_json
from tests.decisions.answers import read_input

VLLM = "vllm serve Qwen/Qwen3-8B"
SGLANG_EAGLE = (
    "python -m sglang.launch_server --model-path Qwen/Qwen3-8B --speculative-algorithm EAGLE3"
    " --speculative-draft-model-path Tengyunw/qwen3_8b_eagle3 --speculative-num-steps 3"
    " --speculative-eagle-topk {topk} --speculative-num-draft-tokens {tokens}"
)
SGLANG_CHAIN = SGLANG_EAGLE.format(topk=1, tokens=4)
SGLANG_TREE = SGLANG_EAGLE.format(topk=4, tokens=16)
SIMULATE = "simulate --total-requests 256 --output-tokens 64 --drafter eagle3 --draft-lengths 1"
SUBCOMMANDS = pytest.mark.parametrize(
    "subcommand", ["recommend", SIMULATE], ids=["recommend", "simulate"]
)


def write_command(text):
    """Write `text` to a file, and return the flag that reads it."""
    Path("command.txt").write_text(text)
    return "--command command.txt"


@SUBCOMMANDS
def test_harmful_command_exits_1_unless_launch_prints_its_replacement(subcommand):
    flag = write_command(read_input("regressed-d15.yaml"))
    line = f"{subcommand} {flag} --gpu h100 --concurrency 128 --input-tokens 200"
    exit_code, response = run_json(line)
    assert (exit_code, response["assessment"]["status"]) == (1, "harmful")
    result = run_cli(line, "--min-speedup", 0.1)
    assert (result.exit_code, result.stdout.splitlines()[0]) == (
        1,
        response["assessment"]["reason"],
    )
    speedup = response["recommendation"]["speedup"]
    result = run_cli(line, "--launch", "--min-speedup", speedup)
    assert (result.exit_code, result.stdout) == (0, response["launch"]["edited"])
    assert "--min-speedup" in get_error_line(1, line, "--launch", "--min-speedup", speedup + 0.01)


@SUBCOMMANDS
def test_min_speedup_applies_to_unedited_command(subcommand):
    line = f"{subcommand} {write_command(VLLM)} --gpu h100"
    response = get_json_answer(line)
    assert response["assessment"]["status"] == "suboptimal"
    assert response["recommendation"]["speedup"] > 1.1
    exit_codes = [
        run_cli(line, "--min-speedup", *flags).exit_code
        for flags in ([1], [1.1], [1.1, "--launch"])
    ]
    assert exit_codes == [0, 1, 0]


def test_min_low_speedup_applies_to_interval_of_unedited_command():
    line = f"recommend {write_command(SGLANG_CHAIN)} --gpu h100"
    response = get_json_answer(line)
    low = response["current"]["speedup_interval"][0]
    assert response["recommendation"]["speedup_interval"][0] > low + 0.01
    exit_codes = [
        run_cli(line, "--min-low-speedup", *flags).exit_code
        for flags in ([low], [low + 0.01], [low + 0.01, "--launch"])
    ]
    assert exit_codes == [0, 1, 0]


@pytest.mark.parametrize(
    ("subcommand", "gate"),
    [
        ("recommend", "--min-speedup 0"),
        ("recommend", "--min-low-speedup 0"),
        (SIMULATE, "--tpot-p99-ms 1000"),
    ],
)
def test_unknown_command_fails_only_with_gate(subcommand, gate):
    line = f"{subcommand} {write_command(SGLANG_TREE)} --gpu h100"
    assessment = get_json_answer(line)["assessment"]
    assert assessment["status"] == "unknown"
    result = run_cli(f"{line} {gate}")
    assert (result.exit_code, result.stderr.strip()) == (1, assessment["reason"])


def test_latency_limits_apply_to_unedited_command():
    line = (
        f"simulate {write_command(SGLANG_CHAIN)} --gpu h100 --concurrency 128 --total-requests 300"
        " --max-draft-length 3 --ttft-p99-ms 4000 --engine-version 1.0.1"
    )
    exit_code, response = run_json(line)
    assert (
        response["current"]["ttft_ms"]["p99"] > 4000 > response["recommendation"]["ttft_ms"]["p99"]
    )
    assert (exit_code, response["assessment"]["status"]) == (1, "suboptimal")
    assert run_cli(line, "--launch").exit_code == 0
    [row] = [text for text in run_cli(line).stdout.splitlines() if "(your command)" in text]
    assert row.split()[:3] == ["eagle3", "3", f"{response['current']['speedup']:.2f}×"]


@SUBCOMMANDS
def test_command_that_cannot_start_exits_1(subcommand):
    flag = write_command(f"{VLLM} --max-model-len 40960 --gpu-memory-utilization 0.85")
    exit_code, response = run_json(f"{subcommand} {flag} --gpu rtx-4090")
    assert (exit_code, response["assessment"]["status"]) == (1, "cannot_start")


@pytest.mark.parametrize("subcommand", ["recommend", "sweep --vary concurrency=1", SIMULATE])
def test_setup_that_cannot_start_never_exits_0(subcommand):
    line = f"{subcommand} {QWEN} --engine trtllm".replace("h100-sxm", "mi300x")
    exit_code, response = run_json(line)
    assert (exit_code, run_cli(line).exit_code) == (1, 1)
    assert response["start_error"] in get_error_line(2, line, "--launch")


@pytest.mark.parametrize("subcommand", ["recommend", "sweep --vary concurrency=1", SIMULATE])
def test_prefill_worker_that_cannot_start_exits_1(subcommand):
    line = (
        f"{subcommand} {QWEN} --engine-version 0.13 --role decode --tensor-parallel 1"
        " --prefill-tensor-parallel 2"
    )
    exit_code, response = run_json(line)
    assert (exit_code, "prefill" in response["start_error"]) == (1, True)
    assert run_cli(line, "--launch").exit_code != 0
    assert run_cli(line.replace("0.13", "0.14")).exit_code == 0
