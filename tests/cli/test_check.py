"""`draftwise check`: the inventory, the exit codes and the report formats."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from draftwise.cli.inventory.loader import load_inventory
from tests.cli.inventories import (
    CANNOT_START,
    DEFAULTS,
    HARMFUL,
    OPTIMAL,
    PLAIN,
    UNKNOWN,
    create_entry,
    get_statuses,
    run_check,
    write_inventory,
)
from tests.cli.mocks import reserve_closed_port
from tests.cli.runner import get_error_line, run_cli

MARKUP = "a|b `c` <img src=x> [d](e) @team ```\x1b[2J\n# é]]>"
ESCAPED_MARKUP = "a|b `c` <img src=x> [d](e) @team ```\\x1b[2J\\n# é]]>"


def write_mixed_inventory():
    write_inventory(
        create_entry("optimal", OPTIMAL),
        create_entry("unknown", UNKNOWN),
        create_entry("small_gain", PLAIN, drafters=[{"method": "eagle3"}]),
        create_entry("large_gain", PLAIN),
        create_entry("harmful", HARMFUL),
        create_entry("cannot_start", CANNOT_START),
        {"name": "missing", "command_file": "missing.yaml"},
    )


def test_results_are_sorted_worst_first_despite_unreadable_entry():
    write_mixed_inventory()
    code, results = run_check()
    assert code == 2
    assert list(get_statuses(results).items()) == [
        ("missing", "error"),
        ("cannot_start", "cannot_start"),
        ("harmful", "harmful"),
        ("large_gain", "suboptimal"),
        ("small_gain", "suboptimal"),
        ("unknown", "unknown"),
        ("optimal", "optimal"),
    ]
    rows = [line.split() for line in run_cli("check").stdout.splitlines()[1:8]]
    assert [row[1] for row in rows] == list(results)
    assert [row[0] for row in rows] == ["error", *["fail"] * 4, "skip", "pass"]
    gain = results["harmful"]["assessment"]["speedup_over_current"]
    assert (rows[2][3:5], rows[2][-1]) == (["eagle3", "D=15"], f"{gain:.2f}×")


def test_local_and_remote_json_match_recommend(client, server_url):
    write_inventory(create_entry("chat", HARMFUL, prometheus_selector='{app="chat"}'))
    answer = client.post("/recommend", json=DEFAULTS | {"command": HARMFUL}).json()
    keys = ("assessment", "current", "recommendation", "warnings")
    expected = {"chat": {"name": "chat"} | {key: answer[key] for key in keys}}
    assert run_check() == run_check(f"--url {server_url}") == (1, expected)


@pytest.mark.parametrize(
    ("text", "expected"), [(OPTIMAL, 0), (UNKNOWN, 0), (PLAIN, 0), (HARMFUL, 1), (CANNOT_START, 1)]
)
def test_exit_code_without_regret_limit_follows_status(text, expected):
    write_inventory(create_entry("chat", text))
    assert run_check("--max-regret inf")[0] == expected


def test_max_regret_bounds_gain():
    write_inventory(create_entry("chat", PLAIN))
    code, results = run_check()
    regret = results["chat"]["assessment"]["speedup_over_current"] - 1
    codes = [run_check(f"--max-regret {regret + offset}")[0] for offset in (-0.001, 0.001)]
    assert [code, *codes] == [1, 1, 0]
    assert "--max-regret" in get_error_line(2, "check --max-regret nan")


def test_unavailable_service_exits_3():
    write_inventory(create_entry("chat", PLAIN))
    with reserve_closed_port() as url:
        assert url in get_error_line(3, f"check --url {url}")


def test_entry_overrides_defaults_and_paths_are_relative_to_inventory():
    Path("deploy").mkdir()
    workload = {"concurrency": None, "request_rate_per_s": 2}
    entry = {"name": "a", "command_file": "a.sh", "gpu": "h200", "workload": workload}
    write_inventory(entry, path="deploy/fleet.yaml")
    (loaded,) = load_inventory(Path("deploy/fleet.yaml"))
    assert (loaded.error, loaded.command_file) == (None, Path("deploy/a.sh"))
    expected_workload = {"input_tokens": 1000, "request_rate_per_s": 2}
    assert loaded.fields == {"gpu": "h200", "workload": expected_workload}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"gpu": "FILL_IN"}, ["FILL_IN", "gpu"]),
        ({"workload": {"concurrency": "FILL_IN"}}, ["FILL_IN", "workload.concurrency"]),
        ({"workload": {"concurrency": -1}}, ["workload.concurrency"]),
        ({"worklod": {}}, ["worklod", "workload"]),
        ({"gpu": "h9000"}, ["gpu", "h9000"]),
        ({"server": "absent"}, ["server"]),
        ({"command_file": None}, ["command_file"]),
        ({"command_files": "a.yaml"}, ["command_files"]),
        ({"command": PLAIN}, ["command_file"]),
        ({"setting": "none"}, ["setting"]),
    ],
)
def test_invalid_entry_error_names_key(keys, expected):
    write_inventory(create_entry("invalid", PLAIN) | keys)
    code, results = run_check()
    error = results["invalid"]["error"]
    assert (code, [text for text in expected if text not in error]) == (2, [])
    assert "--" not in error


def test_entry_without_unique_name_is_named_by_index():
    entry = create_entry("chat", OPTIMAL)
    write_inventory(entry, entry, {"command_file": "chat.txt"}, "chat.txt")
    expected = {"chat": "optimal"} | {f"deployments[{index}]": "error" for index in (1, 2, 3)}
    assert get_statuses(run_check()[1]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, "draftwise init"),
        ("", "deployments"),
        ("deployments: []", "deployments"),
        ("deployment: [{}]", "deployments?"),
        ("defaults: 1\ndeployments: [{}]", "defaults"),
        ("deployments:\n- name: a\n  name: b", "draftwise.yaml:3"),
        ("deployments: [\n}", "draftwise.yaml:2"),
    ],
)
def test_invalid_inventory_exits_2(text, expected):
    if text is not None:
        Path("draftwise.yaml").write_text(text)
    assert expected in get_error_line(2, "check")


def test_junit_has_one_case_per_deployment():
    write_mixed_inventory()
    suite = ElementTree.fromstring(run_cli("check --format junit").stdout).find("testsuite")
    counts = [suite.get(key) for key in ("tests", "errors", "failures", "skipped")]
    assert counts == ["7", "1", "4", "1"]
    assert [case[0].tag for case in suite] == ["error", *["failure"] * 4, "skipped", "system-out"]
    assert suite[2].get("file") == "harmful.txt"


def test_markup_in_names_and_messages_stays_text():
    write_inventory({"name": MARKUP, "command_file": f"{MARKUP}.sh"})
    table, markdown, junit = (
        run_cli(f"check --format {name}").stdout for name in ("table", "markdown", "junit")
    )
    assert ESCAPED_MARKUP in table
    assert "\x1b" not in table + markdown + junit
    assert ElementTree.fromstring(junit).find(".//testcase").get("name") == ESCAPED_MARKUP
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    spans = [child for token in tokens for child in token.children or ()]
    assert [span.content for span in spans if span.type == "code_inline"] == [ESCAPED_MARKUP]
    assert {span.type for span in spans} == {"text", "code_inline", "strong_open", "strong_close"}
    assert [token.type for token in tokens[-2:]] == ["table_close", "fence"]
