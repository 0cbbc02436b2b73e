"""The effect of custom catalog entries on names, warnings and the catalog digest."""

import pytest

from tests.calibration.synthetic_samples import DATASHEET
from tests.request_builders import CONFIG, build_request

HEAD = {"method": "eagle3", "targets": ["Qwen/Qwen3-8B"]}
GEMM = {"kernel": "gemm", "dtype": "bf16", "m": 1, "n": 4096, "k": 4096}


def list_warning_codes(response):
    return [warning["code"] for warning in response.json().get("warnings", ())]


def get_digest(client, route="/recommend", **fields):
    request_body = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm", "scope": None} | fields
    return client.post(route, json=request_body).json()["evidence"]["catalog_digest"]


def test_put_warns_of_name_mismatch_and_unknown_target(isolated_client):
    assert (
        list_warning_codes(isolated_client.put("/gpus/lab-1", json=DATASHEET | {"name": "Lab 1"}))
        == []
    )
    renamed = isolated_client.put("/gpus/lab-2", json=DATASHEET | {"name": "lab-1"})
    assert (renamed.json()["name"], list_warning_codes(renamed)) == (
        "lab-2",
        ["name_differs_from_path"],
    )
    assert list_warning_codes(isolated_client.put("/gpus/lab-2", json=renamed.json())) == []
    assert list_warning_codes(isolated_client.put("/drafters/acme/head", json=HEAD)) == []
    misspelt = isolated_client.put("/drafters/acme/head", json=HEAD | {"targets": ["Qwen/Qwen3-8"]})
    assert list_warning_codes(misspelt) == ["unknown_target"]
    assert "Did you mean Qwen/Qwen3-8B" in misspelt.json()["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("scope", "has_warning"), [("prod", True), ("default", False), (None, False)]
)
def test_empty_scope_warning(client, scope, has_warning):
    assert (
        "unknown_scope"
        in list_warning_codes(client.post("/recommend", json=build_request(scope=scope)))
    ) == has_warning


def test_digest_depends_only_on_entries_used(isolated_client):
    first, lookup = (
        get_digest(isolated_client),
        get_digest(isolated_client, drafters=[{"method": "ngram"}]),
    )
    sweep_digest = get_digest(isolated_client, "/sweep", vary={"concurrency": [1]})
    isolated_client.put("/models/acme/chat", json={"hf_config": CONFIG})
    isolated_client.put("/gpus/mine", json=DATASHEET)
    isolated_client.put("/drafters/acme/other", json=HEAD | {"targets": ["acme/chat"]})
    assert get_digest(isolated_client) == first

    isolated_client.put("/drafters/acme/head", json=HEAD)
    added = get_digest(isolated_client)
    isolated_client.put("/drafters/acme/head", json=HEAD | {"shape": {"layers": 2}})
    assert len({first, added, get_digest(isolated_client)}) == 3
    assert get_digest(isolated_client, "/sweep", vary={"concurrency": [1]}) != sweep_digest
    assert get_digest(isolated_client, drafters=[{"method": "ngram"}]) == lookup
    isolated_client.delete("/drafters/acme/head")
    assert get_digest(isolated_client) == first


def test_digest_depends_on_model_draft_model_and_gpu(isolated_client):
    def get_digests():
        timings = isolated_client.post("/timings", json={"gpu": "mine", "kernels": [GEMM]})
        return {
            get_digest(isolated_client, model="acme/chat"),
            get_digest(isolated_client, drafters=[{"method": "external", "model": "acme/chat"}]),
            get_digest(isolated_client, gpu="mine"),
            timings.json()["evidence"]["catalog_digest"],
        }

    seen = set()
    for size in (30, 31):
        isolated_client.put(
            "/models/acme/chat", json={"hf_config": CONFIG | {"num_hidden_layers": size}}
        )
        isolated_client.put("/gpus/mine", json=DATASHEET | {"memory_gib": 3 * size})
        seen |= get_digests()
    assert len(seen) == 8


@pytest.mark.parametrize(
    ("resource", "search", "expected_name"),
    [("models", "qwen3 8b", "Qwen/Qwen3-8B"), ("gpus", "H100", "h100-sxm")],
)
def test_list_filters_by_search(client, resource, search, expected_name):
    page = client.get(f"/{resource}", params={"search": search}).json()
    assert expected_name in [item["name"] for item in page["items"]]
    assert page["total"] == len(page["items"]) < client.get(f"/{resource}").json()["total"]
