import json

import pytest
from typer.testing import CliRunner

from draftwise.cli import app
from draftwise.formats.commands.listing import list_servers
from draftwise.formats.commands.reader import CommandText
from tests.commands.samples import LAUNCH_FILES, MODEL, read_launch_file

DEPLOYMENT = """kind: Deployment
metadata: {name: %s}
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: cloud.google.com/gke-accelerator, operator: In, values: [%s]}
      containers:
        - {name: main, image: vllm/vllm-openai, args: [%s]}
---
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "dynamo.yaml",
            [
                ("qwen-disagg/VllmDecodeWorker", "decode", 2, None),
                ("qwen-disagg/VllmPrefillWorker", "prefill", 1, None),
            ],
        ),
        (
            "llmd-roles.yaml",
            [("demo/prefill", "prefill", 1, None), ("demo/decode", "decode", 2, None)],
        ),
        ("helm-two-models.yaml", [("qwen32", "both", 2, None), ("llama8", "both", 1, None)]),
        ("regressed-d15.yaml", [("llama-70b", "both", 4, "NVIDIA-H100-80GB-HBM3")]),
    ],
)
def test_listed_names_select_their_servers(name, expected):
    text = read_launch_file(name)
    servers = list_servers(text)
    assert [(s.name, s.role, s.gpu_count, s.gpu_product) for s in servers] == expected
    for summary in servers:
        server = CommandText(text, {}, server_name=summary.name).server
        assert (server.setup.model, server.gpu_count) == (summary.model, summary.gpu_count)


@pytest.mark.parametrize(
    "text", ["", "kind: Service", "model: resnet\nepochs: 3", "a: {{ b", "pip install vllm", "it's"]
)
def test_file_without_server_lists_nothing(text):
    assert list_servers(text) == []


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("vllm serve a --node-rank 0 &\nvllm serve a --node-rank 1", ["a"]),
        ("vllm serve a &\nvllm serve a -tp 2 &\nvllm serve b", ["a#1", "a#2", "b"]),
        ("docker run --name chat vllm/vllm-openai a", ["chat"]),
        ("services: {x: {command: vllm serve a}, y: {command: vllm serve a}}", ["x", "y"]),
    ],
)
def test_different_servers_have_different_names(text, names):
    assert [server.name for server in list_servers(text)] == names


@pytest.mark.parametrize(("values", "product"), [("nvidia-l4", "nvidia-l4"), ("a, b", None)])
def test_affinity_gives_gpu_product_if_unique(values, product):
    (server,) = list_servers(DEPLOYMENT % ("chat", values, MODEL))
    assert server.gpu_product == product


@pytest.mark.parametrize("fields", [{}, {"server": "qwen"}])
def test_ambiguous_or_unknown_server_error_lists_names(client, fields):
    body = {"command": read_launch_file("helm-two-models.yaml"), "gpu": "h100-sxm"}
    (error,) = client.post("/recommend", json=body | fields).json()["errors"]
    assert (error["field"], "qwen32, llama8" in error["message"]) == ("server", True)


def test_only_named_server_and_its_prefill_workers_are_edited(client):
    workers = [
        ("chat-prefill", MODEL),
        ("chat-decode", MODEL),
        ("code-prefill", "Qwen/Qwen3-32B"),
        ("code-decode", "Qwen/Qwen3-32B"),
    ]
    text = "".join(DEPLOYMENT % (name, "h100", model) for name, model in workers)
    body = {"command": text, "gpu": "h100-sxm", "server": "chat-decode"}
    edited = client.post("/recommend", json=body).json()["launch"]["edited"]
    drafters = [server.setup.drafter for server in CommandText(edited, {}).servers]
    assert [drafter is not None for drafter in drafters] == [True, True, False, False]


def test_server_flag_selects_server():
    path = str(LAUNCH_FILES / "helm-two-models.yaml")
    arguments = ["recommend", "--gpu", "h100-sxm", "--command", path, "--json"]
    assert "--server" in CliRunner().invoke(app, arguments).output
    result = CliRunner().invoke(app, [*arguments, "--server", "qwen32"])
    assert json.loads(result.stdout)["deployment"]["tensor_parallel"] == 2
