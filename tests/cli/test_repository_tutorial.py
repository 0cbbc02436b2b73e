"""Run the commands, the CI job and the pre-commit hook of the repository tutorial."""

import re
import subprocess
from pathlib import Path

import yaml
from pre_commit.clientlib import load_manifest

from tests.cli.runner import run_cli
from tests.request_builders import ROOT

PAGE = (ROOT / "docs/tutorials/repository.md").read_text(encoding="utf-8")


def list_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def run_shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def test_ci_job_and_hook_fail_only_after_regression():
    create_manifest, create_inventory, write_edits, regress = list_code_blocks("sh")
    workflow, hook_config = map(yaml.safe_load, list_code_blocks("yaml"))
    job, target = workflow["jobs"]["check"]["steps"][-1]["run"].split(" >> ")
    (hook,) = load_manifest(str(ROOT / ".pre-commit-hooks.yaml"))
    assert hook["id"] == hook_config["repos"][0]["hooks"][0]["id"]
    assert target == '"$GITHUB_STEP_SUMMARY"'

    def run_draftwise(line):
        return run_cli(line.removeprefix("draftwise "))

    init, fill_markers = create_inventory.splitlines()
    run_shell(create_manifest)
    run_draftwise(init)
    run_shell(fill_markers)
    assert list_code_blocks("text")[0] in run_draftwise(write_edits).stdout
    assert [run_draftwise(line).exit_code for line in (job, hook["entry"])] == [0, 0]
    run_shell(regress)
    assert re.search(r"tokens\W+15\b", Path("k8s/chat.yaml").read_text())
    assert [run_draftwise(line).exit_code for line in (job, hook["entry"])] == [1, 1]
    assert re.search(r"^\| \*\*fail.*", PAGE, re.M)[0] in run_draftwise(job).stdout
