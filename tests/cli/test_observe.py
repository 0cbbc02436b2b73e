from pathlib import Path
from threading import Event

import pytest

from draftwise.cli.inputs.reports import MAX_SCRAPE_BYTES
from tests.cli.mocks import Reply, reply_in_sequence, reserve_closed_port, start_mock_server
from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli
from tests.reports.synthetic import build_vllm_json, build_vllm_scrape

OBSERVE = f"observe {QWEN} --drafter eagle3 --draft-length 3"
SCRAPE = f"{OBSERVE} --scrape-interval-s 0 --speculative"


def test_stored_observation_is_used_in_its_scope(request):
    stored = get_json_answer(
        f"{OBSERVE} --baseline-tpot-ms 9 --speculative-tpot-ms 6 --per-position 0.6,0.3,0.1 --steps"
        " 5000 --observed-at 2025-06-01T14:00:00+02:00"
    )
    assert stored["observed_at"] == "2025-06-01T12:00:00Z"
    assert stored["diagnosis"]["speedup"]["measured"] == 1.5
    learned = get_json_answer(f"recommend {QWEN}")
    assert learned["evidence"]["observations"] == [stored["id"]]
    service = request.getfixturevalue("isolated_client")
    assert (
        learned
        == service.post("/recommend", json={"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}).json()
    )
    for other in ("--no-scope", "--scope other"):
        assert get_json_answer(f"recommend {QWEN} {other}")["evidence"]["observations"] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reports_supply_measurements_and_workload(server_url, encoding):
    Path("base.json").write_text(
        build_vllm_json(False, 2, mean_tpot_ms=8), encoding=encoding, newline="\r\n"
    )
    Path("run.json").write_text(build_vllm_json(indent=2), encoding=encoding, newline="\r\n")
    stored = get_json_answer(
        f"{OBSERVE} --baseline base.json --speculative run.json --scope cli --url {server_url}"
    )
    assert (stored["baseline"]["tpot_ms"], stored["speculative"]["acceptance_length"]) == (8, 2)
    assert stored["workload"]["concurrency"] == 4
    assert not Path("draftwise.db").exists()


def test_text_has_comparison_table_and_cause():
    line = f"{OBSERVE} --baseline-tpot-ms 7 --speculative-tpot-ms 9 --acceptance-length 1.01"
    diagnosis, text = get_json_answer(line)["diagnosis"], run_cli(line).stdout
    assert ["Speedup", f"{diagnosis['speedup']['predicted']:.2f}", "0.78"] in map(
        str.split, text.splitlines()
    )
    assert diagnosis["causes"][0]["remedy"] in text
    assert text.endswith("It teaches nothing.\n")


def test_url_is_scraped_twice_without_api_key(monkeypatch, server_url):
    monkeypatch.setenv("DRAFTWISE_API_KEY", "our-secret")
    with start_mock_server(
        reply_in_sequence(
            Reply(text=build_vllm_scrape(runs=1)), Reply(text=build_vllm_scrape(runs=4))
        )
    ) as engine:
        stored = get_json_answer(f"{SCRAPE} {engine.url}/metrics --scope cli --url {server_url}")
    assert stored["speculative"]["steps"] == 3000
    assert [seen.path for seen in engine.requests] == ["/metrics", "/metrics"]
    assert "our-secret" not in str(engine.requests)


@pytest.mark.parametrize(
    ("reply", "code", "expected"),
    [
        (Reply(text=build_vllm_scrape()), 2, "/metrics cannot be used. No counter moved"),
        (Reply(text="#" * (MAX_SCRAPE_BYTES + 1)), 2, "sends over"),
        (Reply(404), 3, "answered 404"),
        (Reply(307, headers=(("Location", "/metrics/"),)), 3, "Give /metrics/"),
    ],
    ids=["idle", "huge", "missing", "moved"],
)
def test_unusable_scrape_exit_code(reply, code, expected):
    with start_mock_server(reply_in_sequence(reply)) as engine:
        assert expected in get_error_line(code, f"{SCRAPE} {engine.url}/metrics")


def test_unreachable_or_hung_engine_exits_3_without_password(monkeypatch):
    with reserve_closed_port() as url:
        assert f"No answer from {url}/metrics:" in get_error_line(
            3, SCRAPE, url.replace("//", "//me:secret@") + "/metrics?t=1"
        )
    monkeypatch.setattr("draftwise.cli.inputs.reports.SCRAPE_TIMEOUT_S", 0.05)
    released = Event()
    with start_mock_server(lambda _: released.wait() and None) as engine:
        try:
            assert "timed out" in get_error_line(3, SCRAPE, engine.url)
        finally:
            released.set()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (OBSERVE, "Give a report"),
        (f"observe {QWEN} --acceptance-length 2", "--drafter and its --draft-length"),
        (f"{OBSERVE} --acceptance-length 5", "--acceptance-length: An AL of 5"),
        (f"{OBSERVE} --baseline-tpot-ms 0", "--baseline-tpot-ms: This should be"),
        (f"{OBSERVE} --speculative gone.json", "Cannot read gone.json"),
        (
            f"{OBSERVE} --speculative run.json --speculative notes.txt",
            "notes.txt cannot be used. Its format is unknown",
        ),
    ],
)
def test_invalid_input_exits_2_and_names_input(line, expected):
    Path("run.json").write_text(build_vllm_json())
    Path("notes.txt").write_text("It felt faster.")
    assert expected in get_error_line(2, line)
