"""The choice among measured settings. The fake engine's TPOT is 8 (1 + D / 10) / AL ms."""

import json
import shlex
from pathlib import Path

import pytest

from draftwise.cli.tune import measurement
from tests.cli.runner import get_json_answer, run_cli

HEAD = "RedHatAI/Qwen3-8B-speculator.eagle3"
BLOCK = "z-lab/Qwen3-8B-DFlash-b16"
PLAIN = "vllm serve Qwen/Qwen3-8B"
TUNE = "tune --command serve.sh --gpu h100-sxm --concurrency 4 --prompts prompts.txt"
WITH_DFLASH = f"{TUNE} --drafter dflash={BLOCK} --draft-lengths 3"
EAGLE3_SPEEDUP = (1 + 0.8 + 0.64 + 0.512) / 1.3
DFLASH_SPEEDUP = (1 + 0.6 + 0.36 + 0.216) / 1.3


def write_command(method="eagle3", model=HEAD, draft_length=3):
    config = json.dumps({"method": method, "model": model, "num_speculative_tokens": draft_length})
    command = f"{PLAIN} --speculative-config '{config}'\n" if method else f"{PLAIN}\n"
    Path("serve.sh").write_text(command)
    return command


def list_started_methods(engine):
    flag = "--speculative-config"
    return [
        json.loads(argv[argv.index(flag) + 1])["method"] if flag in argv else "none"
        for argv in (event["argv"] for event in engine.read_events("server"))
    ]


def get_verdict(tuned):
    return tuned["assessment"]["status"], tuned["recommendation"]["method"]


def test_current_setting_is_measured_first_and_kept(engine):
    command = write_command()
    tuned = get_json_answer(f"{WITH_DFLASH} --runs 1")
    assert list_started_methods(engine) == ["eagle3", "none", "dflash"]
    assert get_verdict(tuned) == ("optimal", "eagle3")
    assert tuned["recommendation"]["speedup"] == pytest.approx(EAGLE3_SPEEDUP)
    assert (tuned["launch"]["edited"], tuned["launch"]["changes"]) == (command, [])


@pytest.mark.parametrize(
    ("failures", "flags", "expected_methods"),
    [
        ({"speculative": "crash"}, "", ["eagle3"]),
        ({"eagle3": "crash"}, "", ["eagle3"]),
        ({"eagle3": "hang"}, "--start-timeout-s 0.5", ["eagle3"]),
        ({"eagle3": "stalls"}, "--benchmark-timeout-s 0.5", ["eagle3"]),
        ({"eagle3": "dies"}, "", ["eagle3"]),
        ({"eagle3": "rejects_half"}, "", ["eagle3"]),
        ({"^(?!.*speculative)": "crash"}, "", ["eagle3", "none"]),
    ],
)
def test_failed_current_or_baseline_edits_nothing(engine, failures, flags, expected_methods):
    write_command()
    engine.set_failures(failures)
    result = run_cli(f"{WITH_DFLASH} {flags} --launch")
    assert (result.exit_code, result.stdout) == (3, "")
    assert list_started_methods(engine) == expected_methods


def test_failure_of_every_drafter_exits_with_3_and_is_retried(engine):
    write_command(None)
    engine.set_failures({"speculative": "crash"})
    result = run_cli(WITH_DFLASH)
    assert (result.exit_code, result.stdout) == (3, "")
    engine.set_failures({})
    assert get_verdict(get_json_answer(WITH_DFLASH)) == ("suboptimal", "dflash")
    assert list_started_methods(engine) == ["none", "dflash", "dflash"]


def test_command_that_cannot_start_is_replaced_once_its_crash_confirms_it(engine):
    write_command("eagle3", "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B")
    engine.set_failures({"eagle3": "crash"})
    assert get_verdict(get_json_answer(WITH_DFLASH)) == ("cannot_start", "dflash")
    assert list_started_methods(engine) == ["eagle3", "none", "dflash"]


def test_unmodelled_speculation_is_measured_and_kept(engine):
    command = write_command("medusa", "/heads/like-eagle3")
    tuned = get_json_answer(WITH_DFLASH)
    assert list_started_methods(engine) == ["medusa", "none", "dflash"]
    assert (tuned["assessment"]["status"], tuned["launch"]["edited"]) == ("optimal", command)
    assert tuned["recommendation"]["speedup"] == pytest.approx(EAGLE3_SPEEDUP)


@pytest.mark.parametrize("failure_mode", ["slow", "queues"])
def test_current_measured_slower_than_baseline_is_removed(engine, failure_mode):
    write_command()
    engine.set_failures({"eagle3": failure_mode, "dflash": "crash"})
    tuned = get_json_answer(WITH_DFLASH)
    assert get_verdict(tuned) == ("harmful", "none")
    assert tuned["launch"]["edited"] == f"{PLAIN}\n"


@pytest.mark.parametrize(
    ("failure_mode", "expected_verdict"),
    [("rejects_one_once", ("optimal", "eagle3")), ("rejects_one", ("suboptimal", "dflash"))],
)
def test_failed_request_counts_only_if_it_repeats(engine, failure_mode, expected_verdict):
    write_command()
    Path("prompts.txt").write_text("".join(f"Question {n}?\n" for n in range(100)))
    engine.set_failures({"eagle3": failure_mode})
    assert get_verdict(get_json_answer(f"{WITH_DFLASH} --requests 100")) == expected_verdict
    assert list_started_methods(engine)[:3] == ["eagle3", "none", "eagle3"]


def test_printed_command_is_one_that_ran_when_budget_ends(engine):
    write_command(None)
    result = run_cli(f"{TUNE} --drafter eagle3={HEAD} --runs 1 --launch")
    (_, speculating) = engine.read_events("server")
    argv = speculating["argv"]
    for flag in ("--host", "--port"):
        del argv[argv.index(flag) : argv.index(flag) + 2]
    assert shlex.split(result.stdout) == ["vllm", *argv]


def test_gate_uses_measured_speedup(engine):
    write_command(None)
    assert run_cli(f"{WITH_DFLASH} --min-speedup {DFLASH_SPEEDUP - 0.001}").exit_code == 0
    assert run_cli(f"{WITH_DFLASH} --min-speedup {DFLASH_SPEEDUP + 0.001}").exit_code == 1


def test_resume_after_current_run_keeps_its_measurement(engine, monkeypatch):
    write_command()
    warm_up_engine = measurement._warm_up_engine

    def interrupt_baseline(*arguments):
        if "none" in list_started_methods(engine):
            raise KeyboardInterrupt
        return warm_up_engine(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(measurement, "_warm_up_engine", interrupt_baseline)
        assert run_cli(WITH_DFLASH).exit_code == 130
    assert get_verdict(get_json_answer(WITH_DFLASH)) == ("optimal", "eagle3")
    assert list_started_methods(engine)[:3] == ["eagle3", "none", "none"]


def test_journal_entry_of_another_command_is_measured_again(engine):
    write_command(None)
    get_json_answer(WITH_DFLASH)
    path = next(Path("draftwise-tune").glob("*/runs.json"))
    entries = json.loads(path.read_text())
    del entries[1]["command_digest"]
    path.write_text(json.dumps(entries))
    get_json_answer(WITH_DFLASH)
    assert list_started_methods(engine) == ["none", "dflash", "dflash"]


def test_last_run_measures_predicted_improvement(engine):
    write_command(draft_length=1)
    flags = f"--drafter eagle3={HEAD} --drafter ngram --drafter eagle3=Tengyunw/qwen3_8b_eagle3"
    tuned = get_json_answer(f"{TUNE} {flags} --runs 1")
    assert tuned["recommendation"]["checkpoint"] == HEAD
    assert tuned["recommendation"]["speedup"] > EAGLE3_SPEEDUP - 0.001


def test_candidate_without_launch_command_is_skipped(engine):
    write_command(None)
    off_gpu = {"method": "eagle3", "checkpoint": HEAD, "draft_token_ms": 0}
    tuned = get_json_answer(
        WITH_DFLASH, "--drafter", json.dumps(off_gpu | {"acceptance": {"rate": 0.99}})
    )
    assert get_verdict(tuned) == ("suboptimal", "dflash")
    assert list_started_methods(engine) == ["none", "dflash"]
