import sys
from pathlib import Path

import pytest

from draftwise.cli.progress import show_progress
from tests.cli.mocks import Reply, reply_in_sequence, start_mock_server
from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli, run_json
from tests.traces.metrics import build_vllm_scrapes

SIMULATE = f"simulate {QWEN} --drafter eagle3 --draft-lengths 3"
TRACED = f"{SIMULATE} --trace trace.csv"
HEADER = "arrival_s,input_tokens,output_tokens\n"
SCRAPES = build_vllm_scrapes([(9000, 5)], [(300, 40), (700, 160)])


@pytest.fixture(autouse=True)
def _trace_file(_isolated_settings):
    rows = "".join(f"{index / 2},{500 + index},100\n" for index in range(20))
    Path("trace.csv").write_text(HEADER + rows, encoding="utf-16")


def test_local_and_remote_simulations_match(server_url):
    line = f"{TRACED} --time-scale 4 --seed 7 --tpot-p99-ms 50"
    local = get_json_answer(line)
    assert local == get_json_answer(line, "--url", server_url) != get_json_answer(line, "--seed", 8)
    assert (local["requests"], local["workload"]["request_rate_per_s"]) == (20, 0.5)


def test_text_has_traffic_percentiles_and_command():
    response, text = get_json_answer(TRACED), run_cli(TRACED).stdout
    assert "20 requests at 2 a second, of 510 ± 6 tokens in and 100 ± 0 out" in text
    assert f" {response['candidates'][0]['tpot_ms']['p99']:.1f} " in text
    assert text.endswith(f"{response['launch']['shell']}\n")
    assert run_cli(TRACED, "--launch").stdout == f"{response['launch']['shell']}\n"


def test_missed_limits_exit_1_without_launch_command():
    best = run_json(f"{TRACED} --ttft-p99-ms 1")[1]["recommendation"]
    assert not best["meets_limits"]
    assert get_error_line(1, f"{TRACED} --ttft-p99-ms 1 --launch").strip() == best["summary"]
    result = run_cli(f"{TRACED} --ttft-p99-ms 1")
    assert result.exit_code == 1
    assert "(misses the limits)" in result.stdout
    assert "below --min-speedup" in get_error_line(1, f"{TRACED} --min-speedup 9 --launch")


def test_rejected_requests_exit_1_without_limits():
    Path("long.csv").write_text(HEADER + "3,900000,10\n")
    result = run_cli(f"{TRACED} --trace long.csv")
    assert (result.exit_code, "(rejects 1 request)" in result.stdout) == (1, True)
    best = run_json(f"{TRACED} --trace long.csv")[1]["recommendation"]
    assert (best["rejected_requests"], best["summary"]) == (1, result.stderr.strip())
    assert "the limits" not in result.stdout + result.stderr


def test_multiple_trace_files_are_joined_and_errors_name_file():
    Path("more.csv").write_text(HEADER + "3,10,10\n")
    assert get_json_answer(f"{TRACED} --trace more.csv")["requests"] == 21
    Path("more.csv").write_text(HEADER + "3,ten,10\n")
    for line in (TRACED, SIMULATE):
        assert get_error_line(2, line, "--trace", "more.csv").startswith(
            "more.csv: Line 2: input_tokens"
        )


def test_scrapes_from_files_and_url_match():
    line = f"{SIMULATE} --total-requests 10 --scrape-interval-s 0.02"
    for name, text in zip("ab", SCRAPES, strict=True):
        Path(name).write_text(text)
    from_files = get_json_answer(f"{line} --trace a --trace b")
    with start_mock_server(reply_in_sequence(*(Reply(text=text) for text in SCRAPES))) as engine:
        assert get_json_answer(f"{line} --trace {engine.url}/metrics") == from_files
    assert from_files["workload"]["request_rate_per_s"] == 100
    assert "Set --scrape-interval-s" in get_error_line(2, f"{SIMULATE} --trace b")
    assert "with --burstiness at 1" in run_cli(f"{line} --trace b --show-info").stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{SIMULATE} --time-scale 2", "need a --trace"),
        (f"{TRACED} --time-scale -1", "--time-scale"),
        (f"{TRACED} --tpot-p99-ms 0", "--tpot-p99-ms"),
        (f"{TRACED} --scrape-interval-s 5", "--scrape-interval-s: This is only for a scrape"),
        (f"{SIMULATE} --trace absent.csv", "Cannot read absent.csv"),
    ],
)
def test_invalid_flag_exits_2_and_is_named(line, expected):
    assert expected in get_error_line(2, line)


def test_progress_updates_once_per_percent_then_clears(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with show_progress("Work") as progress:
        for done in range(1001):
            progress(done, 1000)
    shown = [text.strip() for text in capsys.readouterr().err.split("\r") if text]
    assert shown == ["Work...", *(f"Work: {percent}%" for percent in range(101)), ""]


def test_context_limit_covers_longest_trace_request():
    lengths = [500] * 16 + [9000, 12000, 20000, 30000]
    Path("trace.csv").write_text(HEADER + "".join(f"{n},{n},100\n" for n in lengths))
    command = get_json_answer(TRACED)["launch"]["command"]
    assert int(command[command.index("--max-model-len") + 1]) >= 30100
