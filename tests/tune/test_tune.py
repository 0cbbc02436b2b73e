import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from draftwise.cli.tune import measurement
from draftwise.cli.tune.clients import Benchmark
from draftwise.cli.tune.processes import RunFailedError
from draftwise.cli.tune.prompts import read_prompts
from draftwise.cli.tune.server import build_local_server
from draftwise.core.serving.workload import Workload
from draftwise.formats.commands.reader import CommandText
from tests.cli.runner import get_error_line, get_json_answer, run_cli
from tests.request_builders import CONFIG

HEAD = "RedHatAI/Qwen3-8B-speculator.eagle3"
BLOCK = "z-lab/Qwen3-8B-DFlash-b16"
LOAD = "--gpu h100-sxm --concurrency 4 --prompts prompts.txt"
TUNE = f"tune --command serve.sh {LOAD}"
SCRIPT = """#!/bin/bash
# Ours
touch was-run
export CUDA_VISIBLE_DEVICES=3 HF_TOKEN=hf_abcdefgh
vllm serve Qwen/Qwen3-8B \\
  --host 0.0.0.0 --port $PORT --api-key sk-12345678 \\
  --reasoning-parser qwen3
"""


@pytest.fixture(autouse=True)
def _script(engine):
    Path("serve.sh").write_text(SCRIPT)


def list_started_settings(engine):
    """Return the method and D of every speculating vLLM that was started."""
    configs = [
        json.loads(argv[argv.index("--speculative-config") + 1])
        for argv in (event["argv"] for event in engine.read_events("server"))
        if "--speculative-config" in argv
    ]
    return [(config["method"], config["num_speculative_tokens"]) for config in configs]


def test_underrated_drafter_is_found_and_command_is_edited(engine):
    drafters = f"--drafter eagle3={HEAD} --drafter dflash={BLOCK} --max-draft-length 7"
    before = get_json_answer(
        f"recommend --command serve.sh --gpu h100-sxm --concurrency 4 {drafters}"
    )
    result = run_cli(f"{TUNE} {drafters} --runs 2")
    assert result.exit_code == 0, result.output
    assert before["recommendation"]["method"] == "dflash"
    assert [method for method, _ in list_started_settings(engine)] == ["dflash", "eagle3"]
    assert f'"model": "{HEAD}"' in result.stdout
    assert "--host 0.0.0.0 --port $PORT --api-key sk-12345678" in result.stdout
    length = list_started_settings(engine)[1][1]
    accepted = sum(0.8**position for position in range(length + 1))
    row = next(line for line in result.stdout.splitlines() if line.startswith("eagle3")).split()
    assert (float(row[2]), float(row[8])) == pytest.approx(
        (accepted, accepted / (1 + 0.1 * length)), abs=0.01
    )
    after = get_json_answer(
        f"recommend --command serve.sh --gpu h100-sxm --concurrency 4 {drafters}"
    )
    assert len(after["evidence"]["observations"]) == 3

    for server in engine.read_events("server"):
        assert "--host 127.0.0.1" in server["text"]
        assert "--reasoning-parser qwen3" in server["text"]
        assert server["devices"] == "3"
    assert not Path("was-run").exists()
    assert len({client["prompts"] for client in engine.read_events("client")}) == 1
    assert len(engine.read_events("warm-up")) == 3 * 4
    assert not any("Question" in event["prompt"] for event in engine.read_events("warm-up"))
    saved_text = "".join(path.read_text() for path in Path("draftwise-tune").rglob("*.*"))
    assert "sk-12345678" not in saved_text + result.stderr


def test_failed_setting_is_reported_and_skipped(engine):
    engine.set_failures({"dflash": "crash"})
    drafters = f"--drafter dflash={BLOCK} --drafter eagle3={HEAD} --draft-lengths 7"
    result = run_cli(f"{TUNE} {drafters} --runs 1")
    assert "  | ValueError: unknown architecture" in result.stderr
    assert "hf_abcdefgh" not in result.stderr
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["dflash", "7", "failed", BLOCK] in rows
    assert f'"model": "{HEAD}"' in result.stdout


def test_failure_excerpt_redacts_url_passwords(engine):
    engine.set_failures({"serve": "crash"})
    Path("serve.sh").write_text(
        "HF_ENDPOINT=https://me:s3c/r@et@hub.invalid/api vllm serve Qwen/Qwen3-8B"
        " --otlp-traces-endpoint grpc://me:hunter22@traces.invalid:4317"
    )
    excerpt, dry_run = run_cli(TUNE).stderr, run_cli(f"{TUNE} --dry-run").stdout
    for url in (
        "https://***@hub.invalid/api",
        "http://***@proxy",
        "grpc://***@traces.invalid:4317",
    ):
        assert url in excerpt
    assert "grpc://***@traces.invalid:4317" in dry_run
    assert not re.search("s3c|hunter22|u:pw", excerpt + dry_run)


@pytest.mark.parametrize(
    ("failure_mode", "timeouts", "expected_message"),
    [
        ("hang", (0.3, 60), "not ready after 0.3 s"),
        ("dies", (60, 60), "engine stopped during the benchmark"),
        ("stalls", (60, 0.3), "had not ended after 0.3 s"),
        ("rejects_half", (60, 60), "Only 16 of 32 requests"),
    ],
)
def test_failed_run_reports_its_cause(
    engine, monkeypatch, failure_mode, timeouts, expected_message
):
    engine.set_failures({"serve": failure_mode})
    monkeypatch.setattr(measurement, "_warm_up_engine", lambda *_: "served")
    server = build_local_server(CommandText(SCRIPT, {}), measurement.find_free_port(), Path())
    benchmark = Benchmark(Workload(), 32, ["Hello?"], None, True, (0, 35, 0))
    with pytest.raises(RunFailedError, match=expected_message) as raised:
        measurement.measure_run(server, benchmark, measurement.Timeouts(*timeouts), Path(), print)
    assert raised.value.out_of_memory == (failure_mode == "dies")


def test_shorter_draft_is_tried_after_out_of_memory(engine):
    engine.set_failures({'tokens": 7': "oom"})
    tuned = get_json_answer(f"{TUNE} --drafter dflash={BLOCK} --draft-lengths 2,6,7")
    assert list_started_settings(engine) == [("dflash", 7), ("dflash", 2)]
    assert tuned["recommendation"]["draft_length"] == 2


def test_unpublished_drafter_in_config_file_competes(engine):
    config = "speculative_config: {method: eagle3, model: /heads/ours, num_speculative_tokens: 3}\n"
    Path("own.yaml").write_text(config)
    Path("serve.sh").write_text("vllm serve ours/tuned --config own.yaml\n")
    line = f"{TUNE} --command-file own.yaml --model-name ours/tuned --runs 1 --max-draft-length 3"
    Path("config.json").write_text(json.dumps(CONFIG))
    tuned = get_json_answer(line, "config.json")
    assert tuned["recommendation"]["checkpoint"] == "/heads/ours"
    servers = engine.read_events("server")
    assert ["/heads/ours" in server["text"] for server in servers[:2]] == [True, False]
    assert Path("own.yaml").read_text() == config


def test_failed_baseline_exits_with_3(engine):
    engine.set_failures({"serve": "oom"})
    result = run_cli(TUNE)
    assert (result.exit_code, len(engine.read_events("server"))) == (3, 1)
    assert "CUDA out of memory" in result.stderr


def test_tuning_resumes_after_interrupt(engine, monkeypatch):
    line, warm_up = f"{TUNE} --drafter eagle3={HEAD} --draft-lengths 3", measurement._warm_up_engine

    def interrupt_warm_up(*arguments):
        if list_started_settings(engine):
            raise KeyboardInterrupt
        return warm_up(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(measurement, "_warm_up_engine", interrupt_warm_up)
        assert run_cli(line).exit_code == 130
    assert engine.live_pids == []
    assert get_json_answer(line)["recommendation"]["draft_length"] == 3
    assert len(engine.read_events("server")) == 3
    assert len(get_json_answer(line)["evidence"]["observations"]) == 2
    assert len(engine.read_events("server")) == 3


def test_sigkill_terminates_only_supervised_processes(engine):
    engine.set_failures({"serve": "hang"})
    code = (
        "import os, pathlib, time, runpy, sys; module = runpy.run_path(sys.argv[1]);"
        "module['run_supervised'].__wrapped__.__globals__['GRACE_PERIOD_S'] = 0.1\n"
        "with module['run_supervised'](['vllm', 'serve'], os.environ, pathlib.Path('log')):"
        " time.sleep(60)"
    )
    processes = Path(measurement.__file__).with_name("processes.py")
    unrelated_process = subprocess.Popen(["sleep", "60"])
    parent = subprocess.Popen([sys.executable, "-S", "-c", code, processes])
    try:
        wait_until(lambda: len(engine.live_pids) == 2)
        os.kill(parent.pid, signal.SIGKILL)
        wait_until(lambda: not engine.live_pids)
        assert unrelated_process.poll() is None
    finally:
        for process in (parent, unrelated_process):
            process.kill()
            process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("name", "version"),
    [("vllm", "0.13.0"), ("sglang", "0.5.14"), ("trtllm", ""), ("trtllm", "1.1.0")],
)
def test_acceptance_and_tpot_are_learned_from_client_result(engine, monkeypatch, name, version):
    monkeypatch.setenv("FAKE_ENGINE_VERSION", version)
    head = "--drafter eagle3=Tengyunw/qwen3_8b_eagle3 --draft-lengths 3"
    tuned = get_json_answer(f"tune Qwen/Qwen3-8B --engine {name} {LOAD} {head}")
    best = tuned["recommendation"]
    assert tuned["deployment"]["engine_version"].startswith(version)
    (learned,) = (c["curve"][0] for c in tuned["candidates"] if c["method"] == "eagle3")
    assert learned["tpot_ms"] == pytest.approx(8 * 1.3 / 2.952, rel=0.05)
    assert tuned["candidates"][0]["acceptance_source"]["basis"] == "observations"
    assert best["acceptance_length"] == pytest.approx(1 + 0.8 + 0.64 + 0.512, rel=0.03)
    assert best["tpot_ms"] == pytest.approx(8 * 1.3 / 2.952, rel=0.05)
    assert (tuned["workload"]["input_tokens"], tuned["workload"]["output_tokens"]) == (50, 200)


def test_dry_run_prints_commands_without_starting_engine(engine):
    Path("serve.sh").write_text(
        "docker run -p 8000:8000 vllm/vllm-openai:v0.22.1 Qwen/Qwen3-8B --hf-token hf_abcdefgh"
    )
    result = run_cli(
        "tune --command serve.sh --gpu h100-sxm --dataset sharegpt=chats.json --dry-run"
    )
    assert "vllm serve Qwen/Qwen3-8B --hf-token *** --host 127.0.0.1" in result.stdout
    assert "--dataset-name sharegpt --dataset-path chats.json" in result.stdout
    assert "--speculative-config" in result.stdout
    assert not engine.read_events("server")
    assert not Path("draftwise-tune").exists()


@pytest.mark.parametrize(
    ("script", "extra_flags", "expected_message"),
    [
        ("vllm serve Qwen/Qwen3-8B --chat-template $TEMPLATE", "", "cannot be known"),
        ("python -m dynamo.vllm --model Qwen/Qwen3-8B", "", "standalone server"),
        (SCRIPT, "--concurrency 64", "40 distinct requests cannot keep 64 in flight"),
        (SCRIPT, "--dataset sharegpt", "either --prompts or --dataset"),
    ],
)
def test_invalid_input_is_rejected_before_engine_start(
    engine, script, extra_flags, expected_message
):
    Path("serve.sh").write_text(script)
    assert expected_message in get_error_line(2, f"{TUNE} {extra_flags}")


def test_throughput_objective_at_arrival_rate_is_rejected():
    line = TUNE.replace("--concurrency 4", "--request-rate-per-s 2 --objective throughput")
    assert get_error_line(2, line).startswith("--objective throughput")


def test_missing_engine_executable_exits_with_2():
    Path("serve.sh").write_text("/nowhere/vllm serve Qwen/Qwen3-8B")
    result = run_cli(TUNE)
    assert result.exit_code == 2
    assert "/nowhere/vllm is not on PATH" in result.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffOne?\r\n\r\nTwo?\r\nOne?".encode()),
        ("a.txt", "One?\nTwo?".encode("utf-16")),
        ("a.JSONL", b'{"Prompt": "One?"}\r\n{"turns": ["Two?", "Three?"]}\r\n'),
        (
            "a.json",
            b'[{"conversations": [{"from": "human", "value": "One?"}, {"from": "gpt", "value":'
            b' "No."}]}, {"body": {"messages": [{"role": "user", "content": "Two?"}]}}]',
        ),
    ],
)
def test_prompt_file_formats_and_encodings(name, content):
    Path(name).write_bytes(content)
    assert sorted(read_prompts(Path(name))) == ["One?", "Two?"]
