"""Write inventories and launch files, and run `draftwise check` on them."""

import json
from pathlib import Path

import yaml

from tests.cli.runner import run_cli
from tests.request_builders import ROOT

LAUNCH_FILES = ROOT / "tests/commands/launch_files"
DEFAULTS = {"gpu": "h100", "workload": {"concurrency": 64, "input_tokens": 1000}}
PLAIN = "vllm serve Qwen/Qwen3-8B \\\n  --max-model-len 32768\n"
HARMFUL = (LAUNCH_FILES / "regressed-d15.yaml").read_text()
OPTIMAL = HARMFUL.replace('tokens": 15', 'tokens": 3')
UNKNOWN = 'vllm serve Qwen/Qwen3-8B --speculative-config "$SPECULATION"\n'
CANNOT_START = OPTIMAL.replace("--max-model-len=32768", "--max-model-len=9000000")


def write_inventory(*entries, defaults=DEFAULTS, path="draftwise.yaml"):
    Path(path).write_text(yaml.safe_dump({"defaults": defaults, "deployments": list(entries)}))


def create_entry(name, text, **keys):
    """Write `text` to a launch file, and return the entry `name` for it."""
    Path(f"{name}.txt").write_text(text)
    return {"name": name, "command_file": f"{name}.txt", **keys}


def run_check(arguments=""):
    """Return the exit code of `draftwise check`, and its JSON results by name."""
    result = run_cli(f"check --format json {arguments}")
    assert result.stdout, result.stderr
    return result.exit_code, {row["name"]: row for row in json.loads(result.stdout)["deployments"]}


def get_statuses(results):
    return {
        name: "error" if "error" in row else row["assessment"]["status"]
        for name, row in results.items()
    }
