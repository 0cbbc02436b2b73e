import pytest

from draftwise.schema.sweep import Vary
from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli

MOE = "Qwen/Qwen3-30B-A3B"
VALUES = {
    "concurrency": [1, 32],
    "input_tokens": [500, 4000],
    "tensor_parallel": [1, 2],
    "gpu": ["h200"],
    "kv_heads": [2, 8],
    "head_dim": [64],
    "experts": [64, 1024],
    "experts_per_token": [4],
    "drafter_layers": [2],
    "drafter_vocab_size": [16000],
}
FULL_SWEEP = (
    f"sweep {MOE} --gpu h200 --tpot-limit-ms 15 --weight-by-concurrency 1=70,32=30 "
    + " ".join(
        f"--vary {name.replace('_', '-')}={','.join(map(str, VALUES[name]))}"
        for name in Vary.model_fields
    )
)


def test_local_and_remote_sweeps_match_api(client, server_url):
    body = {
        "model": MOE,
        "gpu": "h200",
        "vary": VALUES,
        "tpot_limit_ms": 15,
        "weight_by_concurrency": {1: 70, 32: 30},
    }
    assert (
        get_json_answer(FULL_SWEEP)
        == get_json_answer(FULL_SWEEP, "--url", server_url)
        == client.post("/sweep", json=body).json()
    )


def test_text_has_limit_and_variant_tables():
    response, text = get_json_answer(FULL_SWEEP), run_cli(FULL_SWEEP).stdout
    assert (text.count("h200-sxm, baseline"), text.count("At the limit")) == (2, 2)
    assert "experts=1024 (does not fit)" in text
    [changed] = [
        variant for variant in response["variants"] if variant["parameter"] == "drafter_layers"
    ]
    [row] = [line for line in text.splitlines() if line.startswith("drafter-layers=2")]
    assert row.endswith(f"{changed['required_acceptance_length']:.2f}")


def test_variant_with_queueing_is_marked():
    text = run_cli(
        f"sweep {QWEN} --tensor-parallel 1 --concurrency 128 --vary concurrency=1 --vary"
        " kv-heads=2,32"
    ).stdout
    assert "kv-heads=32 (requests queue)" in text
    assert "kv-heads=2  " in text


def test_unmet_limit_is_reported():
    assert (
        "No load meets the limit"
        in run_cli(f"sweep {QWEN} --vary concurrency=1 --tpot-limit-ms 0.01").stdout
    )


def test_one_table_per_tensor_parallel_size():
    text = run_cli(f"sweep {QWEN} --vary concurrency=1 --vary tensor-parallel=1,2").stdout
    assert text.count("Tensor parallel ") == 2


@pytest.mark.parametrize(
    "flags",
    [
        "--tpot-limit-ms 10 --vary tensor-parallel=1,2",
        "--request-rate-per-s 99 --vary gpu=h100,h200 --gpu-prices-per-hour h100=9,h200=3",
    ],
)
def test_launch_with_limit_prints_at_limit_command(flags):
    line = f"sweep {QWEN} --drafter eagle3 --vary concurrency=1,256 {flags}"
    command = get_json_answer(line)["frontiers"][0]["at_limit"]["launch"]["shell"] + "\n"
    assert run_cli(line, "--launch").stdout == command
    assert run_cli(line).stdout.endswith(command)
    assert "No load meets" in get_error_line(1, line, "--launch", "--ttft-limit-ms", 0.01)


def test_launch_and_min_speedup_apply_to_plan():
    line = f"sweep {QWEN} --vary concurrency=1,4"
    plan = get_json_answer(line)["series"][0]["plan"]
    assert (
        run_cli(line, "--launch", "--min-speedup", plan["speedup"]).stdout
        == plan["launch"]["shell"] + "\n"
    )
    assert "below" in get_error_line(1, line, "--launch", "--min-speedup", plan["speedup"] + 0.01)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--vary batch=1,2", "one of concurrency, input-tokens"),
        ("--vary gpu=h100,h1000", "--vary gpu: No GPU is named 'h1000'"),
        ("--gpu-prices-per-hour h100=free", "--gpu-prices-per-hour: This should be"),
        ("--vary kv-heads", "NAME=V1,V2"),
        ("--vary kv_heads=2,x", "--vary kv-heads: This should be a whole number"),
        ("--vary experts=8", "No layer of this model has experts"),
        ("--weight-by-concurrency 1=2,1=3", "each key once"),
        ("--vary concurrency=1 --vary tensor-parallel=1,2 --launch", "needs one plan"),
    ],
)
def test_invalid_input_exits_2_and_names_input(flags, expected):
    assert expected in get_error_line(2, f"sweep {QWEN} {flags}")
