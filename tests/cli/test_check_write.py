"""`draftwise check --write`."""

import codecs
import json
import os
import stat
from pathlib import Path

import pytest

from draftwise.cli.inventory.file_buffers import FileBuffers
from draftwise.core.errors import InvalidInputError
from tests.cli.inventories import (
    HARMFUL,
    LAUNCH_FILES,
    PLAIN,
    UNKNOWN,
    create_entry,
    get_statuses,
    run_check,
    write_inventory,
)
from tests.cli.runner import run_cli

TWO_MODELS = (LAUNCH_FILES / "helm-two-models.yaml").read_text()


def snapshot_files():
    return {path: (path.read_bytes(), path.stat().st_ino) for path in Path().glob("[!d]*.*")}


def assert_write_changes_nothing(expected_code):
    before = snapshot_files()
    assert (run_check("--write")[0], snapshot_files()) == (expected_code, before)


@pytest.mark.parametrize(
    ("bom", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_write_keeps_mode_symlink_encoding_and_line_endings(bom, encoding):
    def encode_text(text):
        return bom + text.replace("\n", "\r\n").encode(encoding)

    text = (LAUNCH_FILES / "kserve-isvc.yaml").read_text()
    target, link = Path("target.yaml"), Path("link.yaml")
    target.write_bytes(encode_text(text))
    target.chmod(0o750)
    link.symlink_to(target)
    write_inventory(create_entry("clean", text), {"name": "link", "command_file": link.name})
    code, results = run_check("--write")
    assert (code, get_statuses(results)) == (0, {"clean": "optimal", "link": "optimal"})
    edited = Path("clean.txt").read_text()
    assert edited.count("\n") > text.count("\n")
    assert target.read_bytes() == encode_text(edited)
    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o750)
    assert_write_changes_nothing(0)


def test_write_edits_several_entries_in_one_file():
    entry = create_entry("qwen", TWO_MODELS, server="qwen32")
    write_inventory(entry, entry | {"name": "llama", "server": "llama8"})
    assert run_check("--write") == run_check()
    assert get_statuses(run_check()[1]) == {"qwen": "optimal", "llama": "optimal"}
    assert_write_changes_nothing(0)


def test_write_edits_config_file():
    Path("config.yaml").write_text(
        "model: Qwen/Qwen3-8B\nspeculative-config: {method: ngram, num_speculative_tokens: 8}\n"
    )
    command = "vllm serve --config /etc/vllm/config.yaml\n"
    write_inventory(create_entry("chat", command, command_files=["config.yaml"]))
    assert run_check("--write")[0] == 0
    assert "ngram" not in Path("config.yaml").read_text()
    assert Path("chat.txt").read_text() == command


def test_write_skips_unknown_and_unreadable_entries():
    invalid = create_entry("invalid", HARMFUL, gpu="FILL_IN")
    same_server = invalid | {"name": "same_server", "gpu": "h100"}
    write_inventory(create_entry("unknown", UNKNOWN), invalid, same_server)
    assert_write_changes_nothing(2)


def test_write_edits_server_beside_unreadable_entry():
    entry = create_entry("qwen", TWO_MODELS, server="qwen32")
    write_inventory(entry, entry | {"name": "llama", "server": "llama8", "gpu": "FILL_IN"})
    assert get_statuses(run_check("--write")[1]) == {"qwen": "optimal", "llama": "error"}
    assert Path("qwen.txt").read_text().count("num_speculative_tokens") == 1


def test_write_refuses_conflicting_entries_for_one_server():
    entry = create_entry("idle", PLAIN, workload={"concurrency": 1})
    write_inventory(entry, entry | {"name": "busy", "workload": {"concurrency": 256}})
    assert_write_changes_nothing(1)


@pytest.mark.parametrize(("method", "has_published_head"), [("eagle3", True), ("dspark", False)])
def test_write_never_writes_placeholder_checkpoint(method, has_published_head):
    observation = f"--drafter {method} --draft-length 3 --acceptance-length 3.9 --concurrency 64"
    result = run_cli(f"observe meta-llama/Llama-3.1-8B-Instruct --gpu h100 {observation}")
    assert result.exit_code == 0, result.stderr
    text = "vllm serve meta-llama/Llama-3.1-8B-Instruct --max-model-len 32768"
    write_inventory(create_entry("llama", text, drafters=[{"method": method}]))
    code, results = run_check("--write")
    codes = [warning["code"] for warning in results["llama"]["warnings"]]
    assert (code == 0, "launch_unnamed_drafter" not in codes) == (has_published_head,) * 2
    assert (Path("llama.txt").read_text() != text) == has_published_head


def test_write_refuses_invalid_utf8():
    write_inventory(create_entry("chat", ""))
    Path("chat.txt").write_bytes(f"# café\n{PLAIN}".encode("latin-1"))
    assert_write_changes_nothing(1)


def test_failed_write_leaves_original_and_no_temporary_file(monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    write_inventory(create_entry("chat", PLAIN))
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert_write_changes_nothing(2)


def test_concurrent_change_is_not_overwritten():
    path, buffers = Path("serve.sh"), FileBuffers()
    path.write_text("original")
    buffers.apply_edits({path: buffers.read_text(path).upper()})
    path.write_text("concurrent")
    with pytest.raises(InvalidInputError):
        buffers.save_edits()
    assert path.read_text() == "concurrent"


def format_workers(prefill_config, decode_config):
    """Return llm-d's two roles, each with its speculative config or none."""
    text = (LAUNCH_FILES / "llmd-roles.yaml").read_text()
    for flag, config in (("-tp 1", prefill_config), ("-tp 2", decode_config)):
        if config:
            option = f"--speculative-config '{json.dumps(config, separators=(',', ':'))}'"
            text = text.replace(flag, f"{flag} {option}")
    return text


@pytest.mark.parametrize(
    ("prefill_change", "is_edited"),
    [(None, True), ({"model": "acme/old-head"}, True), ({"num_speculative_tokens": 1}, False)],
)
def test_write_fixes_prefill_drafter_beside_optimal_decode_worker(prefill_change, is_edited):
    head = {"method": "eagle3", "model": "RedHatAI/Qwen3-8B-speculator.eagle3"}
    decode = head | {"num_speculative_tokens": 3}
    text = format_workers(prefill_change and decode | prefill_change, decode)
    drafters = [{"method": "eagle3", "checkpoint": head["model"], "draft_lengths": [3]}]
    write_inventory(create_entry("pd", text, drafters=drafters, workload={"concurrency": 8}))
    assert get_statuses(run_check()[1]) == {"pd": "suboptimal" if is_edited else "optimal"}
    assert get_statuses(run_check("--write")[1]) == {"pd": "optimal"}
    edited = Path("pd.txt").read_text()
    assert (edited != text, edited.count(head["model"])) == (is_edited, 2)
    assert edited.splitlines()[-1] == text.splitlines()[-1]


@pytest.mark.parametrize(("offline", "has_step"), [("1", True), ("0", False)])
def test_write_names_download_for_offline_server(offline, has_step):
    write_inventory(create_entry("chat", f"HF_HUB_OFFLINE={offline} {PLAIN}"))
    assert ("HF_HUB_OFFLINE" in run_cli("check --write").stderr) == has_step
    assert "launch_needs_download" not in [w["code"] for w in run_check()[1]["chat"]["warnings"]]
