"""Terminal output of alternatives, availability and warning severity, and the --include flag."""

import pytest

from draftwise.cli.text.recommend import AVAILABILITY_LABELS
from draftwise.cli.text.warnings import format_warnings
from draftwise.core.values import ResponseWarning
from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli


@pytest.mark.parametrize(
    "line",
    [
        f"recommend {QWEN} --max-requests 8 --concurrency 64",
        f"recommend {QWEN} --input-tokens 16000 --concurrency 48 --prefix-cache-hit-rate 0.9",
        "recommend zai-org/GLM-5-FP8 --gpu h200 --kv-dtype fp8 --input-tokens 90000"
        " --output-tokens 600 --prefix-cache-hit-rate 0.9 --concurrency 32 --tensor-parallel 8",
    ],
    ids=["request_limit", "fp8_cache", "data_parallel_attention"],
)
def test_printed_flags_select_alternative(line):
    alternative, lines = get_json_answer(line)["alternatives"][0], run_cli(line).stdout.splitlines()
    row = next(text for text in lines if "  --tensor-parallel " in text)
    assert row.split()[0] == f"{alternative['speedup_over_recommendation']:.2f}×"
    selected = get_json_answer(f"{line} {row[row.index('--') :]}")
    assert selected["deployment"] == alternative["deployment"]
    assert selected["recommendation"]["draft_length"] == alternative["draft_length"]


def test_rows_distinguish_untrained_from_unloadable_drafters():
    line = f"recommend {QWEN} --engine sglang --drafter mtp --drafter suffix"
    rows = {text.partition(" ")[0]: text for text in run_cli(line).stdout.splitlines()}
    availability = {
        item["method"]: item["availability"] for item in get_json_answer(line)["candidates"]
    }
    assert availability == {"mtp": "not_trained", "suffix": "not_loadable"}
    for method, status in availability.items():
        assert rows[method].endswith(AVAILABILITY_LABELS[status])


def test_warnings_are_labelled_by_severity_and_info_is_counted():
    warnings = [
        ResponseWarning.model_validate({"code": "any", "severity": severity, "message": message})
        for severity, message in (("error", "a"), ("warning", "b"), ("info", "c"), ("info", "d"))
    ]
    expanded = format_warnings(warnings, show_info=True)
    assert expanded == ["Error: a", "Warning: b", "Info: c", "Info: d"]
    *shown, count_line = format_warnings(warnings, show_info=False)
    assert (shown, count_line.split()[:2]) == (expanded[:2], ["Info:", "2"])


@pytest.mark.parametrize("flags", ["", "--launch"])
def test_show_info_flag_prints_info_warnings(flags):
    line = "recommend Qwen/Qwen3-8B --gpu rtx-4090"
    messages = [
        item["message"] for item in get_json_answer(line)["warnings"] if item["severity"] == "info"
    ]
    assert messages[0] not in run_cli(f"{line} {flags}").output
    assert messages[0] in run_cli(f"{line} {flags} --show-info").output


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("none", set()),
        ("guidelines", {"guidelines"}),
        ("guidelines,candidates", {"guidelines", "candidates"}),
    ],
)
def test_include_selects_json_parts(value, expected):
    response = get_json_answer(f"recommend {QWEN} --include {value}")
    assert {part for part in ("candidates", "guidelines") if response[part]} == expected


def test_include_applies_to_simulate():
    assert get_json_answer(f"simulate {QWEN} --total-requests 5 --include none")["candidates"] == []


@pytest.mark.parametrize("flags", ["--include none", "--json --include curves"])
def test_invalid_include_exits_2(flags):
    assert "--include" in get_error_line(2, f"recommend {QWEN} {flags}")
