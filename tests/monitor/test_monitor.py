"""`draftwise monitor` against a real Prometheus."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from draftwise.client import Client
from draftwise.store.store import Store
from tests.cli.inventories import HARMFUL, OPTIMAL, get_statuses, run_check
from tests.cli.runner import get_error_line, run_cli
from tests.monitor.scenarios import (
    CHECKPOINT,
    HEALTHY,
    create_monitored_entry,
    list_codes,
    list_lengths,
    run_monitor,
    write_monitored_inventory,
)
from tests.test_recipes import read_blocks

pytestmark = pytest.mark.usefixtures("configured_monitor")

MODEL = "RedHatAI/Llama-3.3-70B-Instruct-FP8-dynamic"
PLAIN = f"vllm serve {MODEL} -tp 4 --max-model-len 32768"
SGLANG = (
    f"python -m sglang.launch_server --model-path {MODEL} --tp 4 --speculative-algorithm EAGLE3"
    " --speculative-draft-model-path lmsys/sglang-EAGLE3-LLaMA3.3-Instruct-70B"
    " --speculative-num-steps 3"
    " --speculative-eagle-topk 1 --speculative-num-draft-tokens 4"
)
TRTLLM_CONFIG = f"""speculative_config:
  decoding_type: Eagle3
  max_draft_len: 3
  speculative_model: {CHECKPOINT}
"""


def load_stored(database_url):
    with closing(Store(database_url)) as store:
        return store.observations["production"]


def test_collapse_is_harmful_beside_healthy_deployment():
    write_monitored_inventory("chat", "healthy")
    code, results = run_monitor()
    chat, healthy = results["chat"], results["healthy"]
    assert (code, chat["assessment"]["status"]) == (1, "harmful")
    assert list_lengths(chat) == pytest.approx([2.8] * 14 + [1.2] * 2, abs=0.01)
    assert chat["current"]["acceptance_length"] == pytest.approx(1.2, abs=0.02)
    break_even = chat["history"][-1]["break_even_acceptance_length"]
    assert break_even == pytest.approx(chat["current"]["break_even_acceptance_length"], rel=0.01)
    assert "acceptance_drift" in list_codes(chat)
    assert chat["current_speedup"] < 1 < healthy["current_speedup"]
    assert healthy["current"]["acceptance_length"] == pytest.approx(2.8, abs=0.02)
    checked = {name: row["current"]["acceptance_length"] for name, row in run_check()[1].items()}
    assert checked == pytest.approx({"chat": 1.2, "healthy": 2.8}, abs=0.1)


def test_tutorial_goes_from_alert_to_edit_and_stores_nothing_twice(database_url):
    blocks = dict(read_blocks("docs/tutorials/alert.md"))
    Path("draftwise.yaml").write_text(blocks["yaml"])
    Path("k8s").mkdir()
    Path("k8s/chat.yaml").write_text(OPTIMAL)
    result = run_cli("monitor")
    stored = load_stored(database_url)
    excerpts = [line.removesuffix("…").rstrip() for line in blocks["console"].splitlines()]
    # The row of the break-even line depends on the fitted step times.
    assert [text for text in excerpts if text not in result.stdout and "--" not in text] == []
    assert (result.exit_code, result.stdout.count("|" + "-" * 32), len(stored)) == (1, 1, 16)

    assert run_cli(blocks["shell"].removeprefix("draftwise ")).exit_code == 0
    assert "eagle" not in Path("k8s/chat.yaml").read_text().lower()
    assert "metrics_mismatch" in list_codes(run_monitor()[1]["chat"])
    assert load_stored(database_url) == stored


def test_drafter_that_never_worked_is_harmful():
    write_monitored_inventory("broken")
    row = run_monitor()[1]["broken"]
    assert row["assessment"]["status"] == "harmful"
    assert row["current"]["acceptance_length"] < 1.05


def test_load_cycle_gets_schedule_that_is_then_optimal():
    text = OPTIMAL.replace("seqs=128", "seqs=256").replace("v0.30.0", "v0.36.0")
    write_monitored_inventory(create_monitored_entry("cycle", text))
    row = run_monitor()[1]["cycle"]
    # Of 36 samples, 35 have 8 requests in flight and 1 has 256.
    assert row["weight_by_concurrency"] == pytest.approx({"8": 280 / 536, "256": 256 / 536})
    low, high = row["schedule"]
    assert (low["max_concurrency"], high["max_concurrency"]) == (8, 256)
    assert low["draft_length"] > high["draft_length"]
    gain = row["assessment"]["speedup_over_current"]
    assert gain > 1.1

    edited = run_monitor("--write")[1]["cycle"]
    assert edited["assessment"]["status"] == "optimal"
    assert edited["current_speedup"] == pytest.approx(gain * row["current_speedup"], rel=0.02)


def test_two_pods_with_restart_give_one_replica_workload(start_service):
    write_monitored_inventory("restart")
    url = start_service()
    first, second = (run_monitor(f"--url {url} --lookback 3h") for _ in range(2))
    assert first == second
    with Client(url) as client:
        stored = client.observations(scope="production")
        (history,) = client.histories(scope="production")
    assert (len(stored), history.deployment_name) == (3, "restart")
    for observation in stored:
        run, workload = observation.speculative, observation.workload
        assert run.per_position == pytest.approx(HEALTHY)
        assert run.tpot_ms == pytest.approx(9)
        assert run.steps == pytest.approx(2 * 12 * 1000 * 299 / 2.8, rel=1e-6)
        assert (workload.concurrency, workload.prefix_cache_hit_rate) == (20, 0.25)
        assert (workload.input_tokens, workload.output_tokens) == (1500, 300)


@pytest.mark.parametrize(
    ("engine", "command", "files"),
    [
        ("sglang", SGLANG, []),
        ("trtllm", f"trtllm-serve {MODEL} --tp_size 4 --config config.yaml", ["config.yaml"]),
    ],
    ids=["sglang", "trtllm"],
)
def test_other_engine_metrics_are_read(engine, command, files, database_url):
    Path("config.yaml").write_text(TRTLLM_CONFIG)
    write_monitored_inventory(create_monitored_entry(engine, command, command_files=files))
    row = run_monitor()[1][engine]
    assert list_lengths(row) == pytest.approx([2.8, 2.8])
    assert row["weight_by_concurrency"] == {"64": 1}
    latest = load_stored(database_url)[-1]
    assert (latest.speculative.tpot_ms, latest.draft_length) == (pytest.approx(12), 3)
    assert (latest.workload.input_tokens, latest.workload.prefix_cache_hit_rate) == (1500, 0.25)


def test_incomplete_metrics_are_skipped_with_warnings(end_s):
    gaugeless = create_monitored_entry("gaugeless", workload={"concurrency": 7})
    write_monitored_inventory(
        "gap", "rollout", gaugeless, create_monitored_entry("healthy", HARMFUL)
    )
    results = run_monitor()[1]
    hours = {
        name: [
            (end_s - datetime.fromisoformat(point["observed_at"]).timestamp()) / 3600
            for point in row["history"]
        ]
        for name, row in results.items()
    }
    assert hours == {"gap": [6, 4], "rollout": [0], "gaugeless": [0], "healthy": []}
    assert "metrics_stale" in list_codes(results["gap"])
    assert "metrics_mismatch" in list_codes(results["healthy"])
    assert "metrics_mismatch" not in list_codes(results["rollout"])
    assert "metrics_missing" in list_codes(results["gaugeless"])
    assert results["gaugeless"]["weight_by_concurrency"] == {"7": 1}


def test_entry_errors_do_not_hide_baseline_deployment(database_url):
    write_monitored_inventory(
        "absent",
        "models",
        create_monitored_entry("regex", prometheus_selector='{pod=~"("}'),
        create_monitored_entry("unselected", prometheus_selector=None),
        create_monitored_entry("healthy", scope=None),
        create_monitored_entry("plain", PLAIN),
    )
    code, results = run_monitor()
    errors = dict.fromkeys(["absent", "models", "regex", "unselected", "healthy"], "error")
    assert (code, get_statuses(results)) == (2, errors | {"plain": "suboptimal"})
    assert all("prometheus_selector" in results[name]["error"] for name in list(errors)[:4])
    assert [run.baseline.tpot_ms for run in load_stored(database_url)] == pytest.approx([20, 20])


@pytest.mark.parametrize(
    "arguments",
    ["--lookback 0h", "--lookback 41d", "--lookback 7", "--listen 9477", "--write --listen a:1"],
)
def test_invalid_flag_is_named(arguments):
    assert arguments.split()[0] in get_error_line(2, f"monitor {arguments}")
