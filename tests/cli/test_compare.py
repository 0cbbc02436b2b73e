"""`draftwise recommend --compare`."""

import json
from pathlib import Path

from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli

LINE = f"recommend {QWEN}"


def run_compare(saved, *extra_args):
    Path("saved.json").write_text(json.dumps(saved), encoding="utf-16")
    return run_cli(f"{LINE} --compare saved.json", *extra_args)


def test_same_recommendation_passes_with_changed_evidence():
    saved = get_json_answer(LINE)
    assert (run_compare(saved).exit_code, run_compare(saved).stderr) == (0, "")
    saved["evidence"]["catalog_digest"] = "other"
    result = run_compare(saved)
    assert (result.exit_code, 'catalog_digest was "other"' in result.stderr) == (0, True)


def test_changed_recommendation_exits_1_and_lists_changes():
    result = run_compare(
        get_json_answer(LINE), "--drafter", "ngram", "--concurrency", 2, "--launch"
    )
    assert (result.exit_code, result.stdout) == (1, "")
    for change in ('and is "ngram"', "recommendation.speedup was", "concurrency was 1 and is 2"):
        assert change in result.stderr


def test_invalid_saved_file_exits_2():
    Path("saved.json").write_text('{"recommendation": 3}')
    assert "Save one with" in get_error_line(2, f"{LINE} --compare saved.json")
