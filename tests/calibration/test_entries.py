"""User-defined models, GPUs and drafters."""

from dataclasses import replace

import pytest

from draftwise.store import entries
from draftwise.store.seed import seed_catalog
from tests.calibration.synthetic_samples import CATALOG, DATASHEET
from tests.request_builders import CONFIG

HEAD = {"method": "eagle3", "targets": ["acme/chat"]}
BUILTIN = [
    ("models", "Qwen/Qwen3-8B"),
    ("gpus", "h100-sxm"),
    ("drafters", CATALOG.drafters[0].name),
]


@pytest.mark.parametrize(("resource", "name"), BUILTIN)
def test_copied_entry_lifecycle(isolated_client, resource, name):
    builtin, path = isolated_client.get(f"/{resource}/{name}").json(), f"/{resource}/acme/Copy"
    added = isolated_client.put(path, json=builtin | {"name": None})
    expected = (
        builtin
        | {"name": "acme/Copy", "builtin": False}
        | ({"aliases": []} if resource == "gpus" else {})
    )
    assert (builtin["builtin"], added.status_code, added.json()) == (True, 201, expected)
    assert (
        isolated_client.put(path.lower(), json=expected | {"sources": ["new"]}).status_code == 200
    )
    assert isolated_client.get(path).json() == expected | {"sources": ["new"]}
    assert [isolated_client.delete(path).status_code for _ in range(2)] == [204, 404]
    assert isolated_client.get(f"/{resource}/{name}").json() == builtin


@pytest.mark.parametrize(
    ("resource", "name"),
    [*BUILTIN, ("gpus", "NVIDIA H100"), ("gpus", "mi300x"), ("models", "qwen/qwen3-8b")],
)
def test_built_in_entries_are_read_only(client, resource, name):
    path = f"/{resource}/{name}"
    assert (
        client.put(path, json=client.get(path).json()).status_code
        == client.delete(path).status_code
        == 409
    )


def test_user_entries_resolve_by_name(isolated_client):
    isolated_client.put("/models/acme/chat", json={"hf_config": CONFIG})
    isolated_client.put("/gpus/mine", json=DATASHEET | {"aliases": ["Lab card"]})
    head = isolated_client.put(
        "/drafters/acme/head", json=HEAD | {"hf_config": CONFIG | {"num_hidden_layers": 1}}
    )
    assert head.json()["shape"]["intermediate_size"] == 14336
    answer = isolated_client.post(
        "/recommend", json={"model": "ACME/chat", "gpu": "lab-card"}
    ).json()
    assert (answer["gpu"], answer["recommendation"]["checkpoint"]) == ("mine", "acme/head")
    assert isolated_client.put("/gpus/lab card", json=DATASHEET).status_code == 409


def test_reseeding_keeps_user_entry(isolated_client):
    user_entry = isolated_client.put("/gpus/R100", json=DATASHEET).json()
    builtin_gpu = CATALOG.get_gpu("b200").model_copy(update={"name": "r-100", "aliases": ()})
    with isolated_client.app.state.store.begin_write("catalog") as connection:
        seed_catalog(connection, replace(CATALOG, gpus=[*CATALOG.gpus, builtin_gpu]))
    assert [
        item
        for item in isolated_client.get("/gpus").json()["items"]
        if item["name"] in ("R100", "r-100")
    ] == [user_entry]
    assert isolated_client.put("/gpus/r-100", json=DATASHEET).status_code == 200
    isolated_client.delete("/gpus/r100")
    assert isolated_client.get("/gpus/r100").json()["generation"] == "blackwell"


@pytest.mark.parametrize(
    ("path", "body", "fragment"),
    [
        ("/models/a", CONFIG, "around a config.json"),
        ("/models/a", {}, "either hf_config or architecture"),
        ("/models/a", {"hf_config": {"model_type": "llama"}}, "hf_config.num_attention_heads"),
        ("/gpus/---", DATASHEET, "a letter or digit"),
        ("/gpus/%20", DATASHEET, "a letter or digit"),
        ("/gpus/a%00", DATASHEET, "control characters"),
        ("/gpus/a", DATASHEET | {"sources": ["x" * 2000] * 32}, "32 KiB"),
        ("/drafters/a", HEAD | {"method": "ngram"}, "no weights"),
        ("/drafters/a", HEAD | {"method": "external", "hf_config": CONFIG}, "/models/a"),
    ],
)
def test_invalid_entry_is_rejected(client, path, body, fragment):
    response = client.put(path, json=body)
    assert (response.status_code, fragment in response.json()["detail"]) == (422, True), (
        response.text
    )


def test_entry_limit_allows_replacement(isolated_client, monkeypatch):
    monkeypatch.setattr(entries, "MAX_USER_ENTRIES", 1)
    assert [isolated_client.put(f"/gpus/{name}", json=DATASHEET).status_code for name in "aba"] == [
        201,
        409,
        200,
    ]
