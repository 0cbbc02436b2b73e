import json
import re
import shutil
import subprocess
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.editor import NotEditableError, SettingEdit, apply_edits
from draftwise.formats.commands.reader import CommandText
from tests.commands.samples import (
    MODEL,
    SAMPLE_TEXTS,
    SECRET,
    build_request_body,
    convert_to_windows_text,
    load_sample,
)

DRAFTERS_BY_CASE = {
    "another drafter": [{"method": "eagle3", "checkpoint": "own/head", "draft_lengths": [3]}],
    "another length": [{"method": "ngram", "draft_lengths": [2], "acceptance": {"rate": 0.9}}],
    "none": [{"method": "ngram", "acceptance": {"rate": 0}}],
}
needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


def request_edit(client, command, **fields):
    """Return the `/recommend` answer for `command`, and the edited command."""
    answer = client.post("/recommend", json=build_request_body(command, **fields)).json()
    launch = answer["launch"]
    names = {*command.files, *(name for change in launch["changes"] for name in change["files"])}
    files = {name: launch["files"].get(name) or command.files[name] for name in names}
    return answer, CommandText(launch["edited"], files)


def join_texts(command):
    return "\n".join([command.text, *(text for _, text in sorted(command.files.items()))])


@pytest.mark.parametrize(
    ("name", "case"),
    [
        (name, case)
        for name, text in SAMPLE_TEXTS.items()
        for case in (DRAFTERS_BY_CASE if "ngram" in text.lower() else ["another drafter"])
    ],
)
def test_edit_changes_only_speculation_and_is_idempotent(client, name, case):
    before = load_sample(name)
    answer, after = request_edit(client, before, drafters=DRAFTERS_BY_CASE[case])
    best, drafter = answer["recommendation"], after.server.setup.drafter
    assert (best["method"] == "none") == (case == "none")
    for start in after.servers:
        assert (start.setup.drafter or ("none", None, 0))[:3] == (
            best["method"],
            best["checkpoint"],
            best["draft_length"],
        )

    changed = tuple(change["setting"] for change in answer["launch"]["changes"])
    assert all(re.match("speculative_|SGLANG_|enable_metrics", key) for key in changed)

    def list_other_settings(command):
        leaves = command.server.settings.get_leaf_values().items()
        return [pair for pair in leaves if not pair[0].startswith(("config", *changed))]

    assert list_other_settings(after) == list_other_settings(before)
    assert re.findall(r"#[^`\n]*", join_texts(after)) == re.findall(r"#[^`\n]*", join_texts(before))
    assert join_texts(after).count(SECRET) == join_texts(before).count(SECRET)
    assert SECRET not in json.dumps(answer | {"launch": answer["launch"]["changes"]})

    again, same = request_edit(client, after, drafters=DRAFTERS_BY_CASE[case])
    assert (again["launch"]["changes"], same) == ([], after)
    assert (again["current"] or {"speedup": 1})["speedup"] == pytest.approx(best["speedup"])
    assert bool(again["current"]) == bool(drafter)


@pytest.mark.parametrize("name", SAMPLE_TEXTS)
def test_edit_preserves_line_ends_and_bom(client, name):
    _, unix = request_edit(client, load_sample(name), drafters=DRAFTERS_BY_CASE["another drafter"])
    _, windows = request_edit(
        client,
        load_sample(name, convert_to_windows_text),
        drafters=DRAFTERS_BY_CASE["another drafter"],
    )
    assert windows.text == convert_to_windows_text(unix.text)
    assert all(
        windows.files[file] == convert_to_windows_text(unix.files[file])
        for file in load_sample(name).files
    )


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        (
            "D=5\nvllm serve m -tp $D",
            SettingEdit("tensor_parallel_size", 2),
            "D=2\nvllm serve m -tp $D",
        ),
        (
            "D=5\nvllm serve m -tp $D --seed $D",
            SettingEdit("tensor_parallel_size", 2),
            "D=5\nvllm serve m -tp 2 --seed $D",
        ),
        (
            "vllm serve m \\\n\t--port=1 | tee log",
            SettingEdit("host", "127.0.0.1"),
            "vllm serve m \\\n\t--port=1 \\\n\t--host=127.0.0.1 | tee log",
        ),
        ('vllm serve m --port $P "$@"', SettingEdit("port", 9), 'vllm serve m --port 9 "$@"'),
        (
            'vllm serve m --served-model-name a b "$@"',
            SettingEdit("port", 9),
            'vllm serve m --served-model-name a b --port 9 "$@"',
        ),
        (
            "vllm serve m --port 1 --port 2",
            SettingEdit("port", 9),
            "vllm serve m --port 9 --port 9",
        ),
        (
            "vllm serve m \\\n  -ep \\\n  -q fp8\n",
            SettingEdit("quantization", None),
            "vllm serve m \\\n  -ep\n",
        ),
        (
            "vllm serve m --no-trust-remote-code",
            SettingEdit("trust_remote_code", True),
            "vllm serve m --trust-remote-code",
        ),
    ],
)
def test_edit_follows_surrounding_style(before, edit, after):
    assert apply_edits(CommandText(before, {}), [edit]).text == after


def test_variable_is_added_or_raised_but_not_lowered():
    command = CommandText("export A=128 B=512\nsudo -E vllm serve m", {})
    after = apply_edits(command, [], {"A": "256", "B": "256"})
    assert after.text == "export A=256 B=512\nsudo -E vllm serve m"
    assert apply_edits(command, [], {"C": "1"}).text.endswith("sudo -E env C=1 vllm serve m")


def test_emptied_config_remains_a_mapping():
    files = {"c.yml": "# mine\nspeculative_config:\n  decoding_type: MTP\n"}
    command = CommandText("trtllm-serve m --config c.yml", files)
    after = apply_edits(command, [SettingEdit("speculative_config", None)])
    assert after.files == {"c.yml": "# mine\n{}\n"}


NAMES = st.text("ab/ '\"\\$`(){}#:;&*!-é,", min_size=1, max_size=12)
SHELLS = [
    'vllm serve m -sc \'{"model": "old"}\'',
    'vllm serve m -sc "{\\"model\\": \\"old\\"}"',
    'H=old; bash -c "vllm serve m -sc \'{\\"model\\": \\"$H\\"}\'"',
    'S=$(cat <<EOF\n{"model": "old"}\nEOF\n)\nvllm serve m -sc "$S"',
]


@needs_bash
@settings(max_examples=15)
@given(NAMES)
def test_edited_name_survives_bash_quoting(name):
    edit = SettingEdit("speculative_config.model", name)
    scripts = [apply_edits(CommandText(text, {}), [edit]).text for text in SHELLS]
    fake_vllm = 'vllm() { printf "%s\\n" "$4"; }; export -f vllm'
    printed = subprocess.run(
        ["bash", "-c", "\n".join([fake_vllm, *scripts])], capture_output=True, text=True, check=True
    )
    assert [json.loads(line) for line in printed.stdout.splitlines()] == [{"model": name}] * 4


@settings(max_examples=25)
@given(NAMES | st.sampled_from(["null", "1.0", "on", "- a", "$(A)"]))
def test_edited_name_survives_yaml_quoting(name):
    text = "kind: Pod\ncommand: [sglang, serve]\nargs:\n- --model-path\n- old\n- --tp\n- '2'\n"
    with suppress(NotEditableError):
        args = yaml.safe_load(
            apply_edits(CommandText(text, {}), [SettingEdit("model", name)]).text
        )["args"]
        assert [arg.replace("$$", "$") for arg in args] == ["--model-path", name, "--tp", "2"]
        return
    assert name.startswith("-")


def test_edit_through_shared_anchor_gives_warning(client):
    text = f"""x-args: &args [{MODEL}]
services:
  chat: {{image: vllm/vllm-openai, command: *args}}
  batch: {{image: vllm/vllm-openai, command: *args}}
"""
    body = build_request_body(CommandText(text, {}), server="chat")
    answer = client.post("/recommend", json=body).json()
    assert answer["launch"]["edited"] is None
    assert "command_not_edited" in [warning["code"] for warning in answer["warnings"]]


@settings(max_examples=150)
@given(st.sampled_from(list(SAMPLE_TEXTS)), st.data())
def test_corrupted_text_is_edited_or_refused_without_secret(name, data):
    command = load_sample(name)
    offset = data.draw(st.integers(0, len(command.text)))
    inserted = data.draw(st.text("'\"\\$`(){}[]<>#:&*|-= \n\t\0\ue000", max_size=3))
    text = command.text[:offset] + inserted + command.text[offset + data.draw(st.integers(0, 12)) :]
    try:
        result = apply_edits(CommandText(text, command.files), [SettingEdit("port", 9)])
        outcome = result.server.settings.get("port").value
        assert outcome == 9
    except (InvalidInputError, NotEditableError) as error:
        outcome = str(error)
    assert SECRET not in str(outcome)
