"""`draftwise init`."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cli.inventories import HARMFUL, LAUNCH_FILES, PLAIN, get_statuses, run_check
from tests.cli.runner import get_error_line, run_cli


def run_init(directory="."):
    """Run `draftwise init`, and return the entries that it wrote."""
    result = run_cli("init", directory)
    assert result.exit_code == 0, result.stderr
    return yaml.safe_load(Path(directory, "draftwise.yaml").read_text())["deployments"]


def test_generated_inventory_is_usable_once_filled():
    Path("k8s").mkdir()
    for name in ("regressed-d15", "helm-two-models", "llmd-roles", "helm-own-chart"):
        shutil.copy(LAUNCH_FILES / f"{name}.yaml", "k8s")
    Path("k8s/service.yaml").write_text("kind: Service\n")
    entries = run_init()
    assert [(entry["name"], entry.get("server"), entry.get("gpu")) for entry in entries] == [
        ("qwen32", "qwen32", None),
        ("llama8", "llama8", None),
        ("demo/decode", None, None),
        ("llama-70b", None, "h100-sxm"),
    ]
    inventory = Path("draftwise.yaml")
    text = inventory.read_text()
    assert ("helm-own-chart.yaml" in text, "service.yaml" in text) == (True, False)
    code, results = run_check()
    assert (code, "defaults.gpu" in results["qwen32"]["error"]) == (2, True)
    inventory.write_text(text.replace("gpu: FILL_IN", "gpu: h100").replace("FILL_IN", "100"))
    assert "error" not in get_statuses(run_check()[1]).values()


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("nvidia-h100-mega-80gb", "h100-sxm"),
        ("H100_NVLINK_80GB", "h100-sxm"),
        ("AMD_Instinct_MI300X_OAM", "mi300x"),
        ("nvidia-tesla-a100", "a100-sxm-40gb"),
        ("NVIDIA-Z9", "FILL_IN"),
    ],
)
def test_node_label_gives_gpu_or_marker(label, expected):
    Path("chat.yaml").write_text(HARMFUL.replace("NVIDIA-H100-80GB-HBM3", label))
    assert run_init()[0]["gpu"] == expected


def test_config_file_joins_its_command():
    Path("serve.sh").write_text("vllm serve --config /etc/vllm/config.yaml\n")
    Path("config.yaml").write_text("model: Qwen/Qwen3-8B\ntensor-parallel-size: 2\n")
    expected = {"name": "serve.sh", "command_file": "serve.sh", "command_files": ["config.yaml"]}
    assert run_init() == [expected]


def test_ignored_files_are_skipped_and_paths_are_quoted():
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    names = ["#a: [b].sh", "line\nbreak.sh"]
    for name in (*names, "ignored.sh"):
        Path("repo", name).write_text(PLAIN)
    Path("repo/.gitignore").write_text("ignored.sh\n")
    assert [entry["command_file"] for entry in run_init("repo")] == names


def test_init_without_launch_files_writes_nothing():
    get_error_line(2, "init")
    assert not Path("draftwise.yaml").exists()


def test_existing_inventory_is_kept():
    Path("serve.sh").write_text(PLAIN)
    Path("draftwise.yaml").write_text("original")
    get_error_line(2, "init")
    assert Path("draftwise.yaml").read_text() == "original"


@pytest.mark.parametrize(
    "command",
    [
        "vllm serve Qwen/Qwen3-8B --runner pooling",
        "vllm serve Qwen/Qwen3-8B --task=embed",
        "python -m sglang.launch_server --model-path Qwen/Qwen3-8B --is-embedding",
    ],
)
def test_embedding_server_is_skipped_and_gets_no_drafter(command, client):
    Path("embed.sh").write_text(command)
    Path("chat.sh").write_text("vllm serve Qwen/Qwen3-8B --runner generate")
    assert [entry["command_file"] for entry in run_init()] == ["chat.sh"]
    response = client.post("/recommend", json={"command": command, "gpu": "h100"})
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "command")


def test_json_manifest_and_systemd_unit_are_found_and_other_json_is_not():
    Path("vllm.service").write_text(f"[Service]\nExecStart=/opt/venv/bin/{PLAIN}")
    Path("chat.json").write_text(json.dumps(next(yaml.safe_load_all(HARMFUL))))
    Path("result.json").write_text('{"model": "Qwen/Qwen3-8B", "tensor_parallel_size": 2}')
    assert [entry["command_file"] for entry in run_init()] == ["chat.json", "vllm.service"]


def test_unparsable_helm_template_is_skipped_with_remedy():
    Path("chat.sh").write_text(PLAIN)
    Path("template.yaml").write_text(HARMFUL.replace("- --enable-auto", "{{- toYaml .Values.a }}"))
    assert [entry["command_file"] for entry in run_init()] == ["chat.sh"]
    assert "helm template" in Path("draftwise.yaml").read_text()
