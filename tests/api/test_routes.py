import pytest

from tests.request_builders import build_request

GEMM = {"kernel": "gemm", "dtype": "bf16", "m": 1, "n": 16384, "k": 16384}


def get_recommendation(client, **fields):
    response = client.post("/recommend", json=build_request(**fields))
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("name", ["H100", "NVIDIA H100 80GB HBM3", "H100-SXM", " h100_sxm "])
def test_gpu_lookup_normalizes_spelling(client, name):
    assert (
        client.get(f"/gpus/{name}").json()["name"]
        == get_recommendation(client, gpu=name)["gpu"]
        == "h100-sxm"
    )


def test_inline_architecture_matches_catalog_model(client):
    entry = client.get("/models/qwen/qwen3-30b-a3b").json()
    inline_model = {"name": entry["name"], "architecture": entry["architecture"]}
    assert get_recommendation(client, model=inline_model) == get_recommendation(
        client, model=entry["name"]
    )


def test_resolved_request_reproduces_response(client):
    first = get_recommendation(client, concurrency=8)
    resolved = build_request() | {
        "deployment": first["deployment"],
        "workload": first["workload"],
        "scope": None,
    }
    assert (
        client.post(
            "/recommend", json=resolved | {"calibration": first["evidence"]["calibrations"][0]}
        ).json()
        == first
    )


def test_pinning_calibration_of_other_engine_fails(client):
    pinned = get_recommendation(client)["evidence"]["calibrations"][0]
    response = client.post("/recommend", json=build_request(engine="sglang", calibration=pinned))
    assert response.status_code == 422
    assert [error["field"] for error in response.json()["errors"]] == ["calibration"]


@pytest.mark.parametrize(("gpu", "basis"), [("b200", "calibrated"), ("h20", "transferred")])
def test_evidence_reports_timing_basis(client, gpu, basis):
    evidence = get_recommendation(client, gpu=gpu)["evidence"]
    assert evidence["timing_basis"] == basis
    assert client.get(f"/calibrations/{evidence['calibrations'][0]}").json()["engine"] == "vllm"


def test_large_gemv_is_near_memory_bandwidth(client):
    answer = client.post("/timings", json={"gpu": "h200-sxm", "kernels": [GEMM]}).json()
    floor_us = 1e6 * 16384**2 * 2 / 4.8e12
    assert floor_us < answer["latency_us"][0] < 1.25 * floor_us


@pytest.mark.parametrize("resource", ["models", "gpus", "drafters", "calibrations"])
def test_list_pagination(client, resource):
    full_list, page = (
        client.get(f"/{resource}").json(),
        client.get(f"/{resource}?offset=2&limit=3").json(),
    )
    assert page == {"items": full_list["items"][2:5], "total": len(full_list["items"])}


def test_health_and_readiness(client):
    assert client.get("/healthz").json() == client.get("/readyz").json() == {"status": "ok"}


def test_changed_datasheet_warns_calibration_not_applied(client):
    datasheet = {
        key: client.get("/gpus/h100").json()[key]
        for key in ("name", "generation", "memory_gib", "tflops")
    }
    answer = get_recommendation(client, gpu=datasheet | {"memory_bandwidth_gb_per_s": 3000})
    assert "calibration_not_applied" in {warning["code"] for warning in answer["warnings"]}
