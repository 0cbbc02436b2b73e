"""Storing, pinning, rolling back, exporting and importing calibrations."""

from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from sqlalchemy.exc import IntegrityError

from draftwise.api.app import create_app
from draftwise.core.errors import ConflictError
from draftwise.schema.calibrations import MAX_SAMPLES, Calibration
from draftwise.settings import Settings
from draftwise.store import calibrations
from draftwise.store.seed import seed_catalog
from tests.calibration.synthetic_samples import (
    CATALOG,
    DATASHEET,
    build_attention_kernels,
    build_gemm_kernels,
    build_scaled_samples,
    fit_in_process,
    get_latencies_us,
    post_calibration,
    post_timings,
)


@pytest.fixture
def other_client(tmp_path):
    with TestClient(
        create_app(Settings(database_url=f"sqlite:///{tmp_path / 'other.db'}"))
    ) as started:
        yield started


def get_recommendation(client, gpu="h100-sxm", **fields):
    response = client.post("/recommend", json={"model": "Qwen/Qwen3-8B", "gpu": gpu, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def list_calibrations(client, gpu="H100"):
    items = client.get("/calibrations", params={"gpu": gpu, "engine": "vllm"}).json()["items"]
    return [(item["id"], item["active"]) for item in items]


def store_fit(client, samples, gpu="h100-sxm"):
    """Fit and store `samples` directly, which is faster than the route's subprocess."""
    return calibrations.add_calibration(
        client.app.state.store, lambda catalog: fit_in_process(samples, gpu, catalog)
    )


def test_calibration_activates_and_rolls_back(isolated_client):
    before, relative = (
        get_recommendation(isolated_client),
        get_recommendation(isolated_client, "h100-pcie"),
    )
    (builtin,) = before["evidence"]["calibrations"]
    samples = build_scaled_samples(isolated_client, 1.3, build_gemm_kernels())
    response = post_calibration(isolated_client, samples)
    after = get_recommendation(isolated_client)
    assert after["baseline"]["step_ms"] > 1.15 * before["baseline"]["step_ms"]
    assert after["evidence"]["calibrations"] == [response["id"]]
    assert list(after["evidence"]["stand_ins"]) == ["attention bf16"]
    assert list_calibrations(isolated_client) == [(builtin, False), (response["id"], True)]
    assert get_recommendation(isolated_client, calibration=builtin) == before
    assert get_recommendation(isolated_client, "h100-pcie") == relative
    assert (
        isolated_client.get(f"/calibrations/{response['id']}").json()["report"]["kernels"]
        == response["kernels"]
    )

    assert isolated_client.post(f"/calibrations/{builtin}/activate").json()["active"]
    again = post_calibration(isolated_client, samples[::-1], status=200, source="other words")
    assert (again["id"], again["repeat"], again["active"]) == (response["id"], True, False)
    assert list_calibrations(isolated_client) == [(builtin, True), (response["id"], False)]
    assert (
        get_recommendation(isolated_client),
        get_recommendation(isolated_client, calibration=response["id"]),
    ) == (
        before,
        after,
    )


def test_worse_fit_is_stored_inactive(isolated_client):
    before = get_latencies_us(isolated_client, build_gemm_kernels())
    # The last shape is held out, and is the only one that agrees with the active calibration.
    samples = build_scaled_samples(
        isolated_client, 1.5, build_gemm_kernels(weights=[(2048, 2048), (4096, 4096), (6144, 4096)])
    )
    response = store_fit(
        isolated_client,
        samples
        + build_scaled_samples(isolated_client, 1, build_gemm_kernels(weights=[(8192, 8192)])),
    )
    assert not response.active
    assert response.kernels[0].errors.median > response.kernels[0].errors_before.median
    assert get_latencies_us(isolated_client, build_gemm_kernels()).tolist() == before.tolist()
    assert get_latencies_us(isolated_client, build_gemm_kernels(), calibration=response.id)[
        0
    ] == pytest.approx(1.5 * before[0], rel=0.1)


def test_export_round_trip(isolated_client, other_client):
    isolated_client.put("/gpus/mine", json=DATASHEET)
    response = store_fit(
        isolated_client,
        build_scaled_samples(
            isolated_client, 2, build_gemm_kernels() + build_attention_kernels(), "mine"
        ),
        "mine",
    )
    export = isolated_client.get(f"/calibrations/{response.id}/export").json()
    imported = other_client.post("/calibrations/import", json=export).json()
    assert (imported["id"], imported["active"], imported["repeat"]) == (response.id, True, False)
    assert get_recommendation(other_client, "mine") == get_recommendation(isolated_client, "mine")
    assert other_client.get(f"/calibrations/{response.id}/export").json() == export
    again = other_client.post("/calibrations/import", json=export)
    assert (again.status_code, again.json()["repeat"]) == (200, True)


def test_import_without_activation(isolated_client, other_client):
    response, before = (
        store_fit(
            isolated_client, build_scaled_samples(isolated_client, 1.3, build_gemm_kernels())
        ),
        get_recommendation(other_client),
    )
    export = isolated_client.get(f"/calibrations/{response.id}/export").json()
    imported = other_client.post("/calibrations/import", json=export | {"activate": False}).json()
    assert (imported["id"], imported["active"]) == (response.id, False)
    assert get_recommendation(other_client) == before


def test_modified_export_is_rejected(isolated_client, other_client):
    response = store_fit(
        isolated_client, build_scaled_samples(isolated_client, 1.3, build_gemm_kernels())
    )
    export = isolated_client.get(f"/calibrations/{response.id}/export").json()

    def get_import_error(**changes):
        problem = other_client.post("/calibrations/import", json=export | changes).json()
        return problem["errors"][0]["field"]

    assert get_import_error(samples=export["samples"][1:]) == "samples"
    export["calibration"]["gemm"]["bf16"]["memory_efficiency"] = 0.1
    assert get_import_error() == "calibration.id"
    renamed = Calibration.model_validate(export["calibration"]).assign_content_id()
    forged = {
        "calibration": renamed.model_dump(mode="json"),
        "checksum": renamed.compute_checksum(),
    }
    assert get_import_error(**forged) == "calibration"
    assert len(list_calibrations(other_client)) == 1


def test_calibration_requires_matching_datasheet(isolated_client):
    def get_evidence():
        found = post_timings(isolated_client, build_gemm_kernels(), "mine")["evidence"]
        return found["timing_basis"], found["calibrations"] == [response.id]

    isolated_client.put("/gpus/mine", json=DATASHEET)
    response = store_fit(
        isolated_client,
        build_scaled_samples(isolated_client, 2, build_gemm_kernels(), "mine"),
        "mine",
    )
    isolated_client.put("/gpus/mine", json=DATASHEET | {"memory_bandwidth_gb_per_s": 3000})
    assert get_evidence() == ("transferred", False)
    assert isolated_client.post(f"/calibrations/{response.id}/activate").status_code == 409
    isolated_client.delete("/gpus/mine")
    assert list_calibrations(isolated_client, "mine") == [(response.id, False)]
    isolated_client.put("/gpus/mine", json=DATASHEET)
    assert get_evidence() == ("calibrated", True)
    isolated_client.post(f"/calibrations/{response.id}/deactivate")
    assert get_evidence() == ("transferred", False)


def test_reseeding_keeps_user_calibration_active(isolated_client):
    store_fit(isolated_client, build_scaled_samples(isolated_client, 1.3, build_gemm_kernels()))
    before = get_recommendation(isolated_client)
    newer = [
        item.model_copy(update={"source": "newer tables"}).assign_content_id()
        for item in CATALOG.calibrations
    ]
    with isolated_client.app.state.store.begin_write("catalog") as connection:
        seed_catalog(connection, replace(CATALOG, calibrations=newer))
    assert get_recommendation(isolated_client) == before
    assert get_recommendation(isolated_client, "h100-pcie")["evidence"]["calibrations"][0] in [
        item.id for item in newer
    ]


def test_fit_is_retried_after_concurrent_write(isolated_client):
    first, second = (
        build_scaled_samples(isolated_client, 1.3, build_gemm_kernels()),
        build_scaled_samples(isolated_client, 1.3, build_attention_kernels()),
    )

    def fit_after_concurrent_write(catalog):
        store_fit(isolated_client, first)
        return fit_in_process(second, catalog=catalog)

    calibrations.add_calibration(isolated_client.app.state.store, fit_after_concurrent_write)
    expected_us = [sample["latency_us"] for sample in first + second]
    assert get_latencies_us(
        isolated_client, build_gemm_kernels() + build_attention_kernels()
    ) == pytest.approx(expected_us, rel=0.02)


def test_failed_insert_rolls_back(isolated_client):
    candidate = fit_in_process(
        build_scaled_samples(isolated_client, 1.3, build_gemm_kernels())
    )._replace(compressed_samples=None)
    with pytest.raises(IntegrityError):
        calibrations.add_calibration(isolated_client.app.state.store, lambda _: candidate)
    isolated_client.app.state.store.refresh()
    assert len(list_calibrations(isolated_client)) == 1


def test_sample_and_calibration_limits(isolated_client, monkeypatch):
    assert (
        f"{MAX_SAMPLES:,}"
        in post_calibration(isolated_client, [0] * (MAX_SAMPLES + 1), status=422)["detail"]
    )
    monkeypatch.setattr(calibrations, "MAX_USER_CALIBRATIONS", 1)
    store_fit(isolated_client, build_scaled_samples(isolated_client, 1.3, build_gemm_kernels()))
    with pytest.raises(ConflictError):
        store_fit(
            isolated_client, build_scaled_samples(isolated_client, 1.3, build_attention_kernels())
        )


def test_validation_errors_name_field_paths(client):
    samples = build_scaled_samples(client, 1, build_gemm_kernels())
    assert post_calibration(client, samples, "h1000", status=422)["errors"][0]["field"] == "gpu"
    samples[2]["latency_us"], samples[5]["kernel"] = -1, "conv"
    assert [item["field"] for item in post_calibration(client, samples, status=422)["errors"]] == [
        "samples.2.latency_us",
        "samples.5",
    ]
    assert client.post("/calibrations/none/activate").status_code == 404


SAMPLE = build_gemm_kernels()[0] | {"latency_us": 20}


@pytest.mark.parametrize("count", [1, 1000])
@pytest.mark.parametrize(
    ("path", "fields", "expected_field"),
    [
        ("/calibrations", {"gpu": "h1000"}, "gpu"),
        ("/calibrations", {}, "gpu"),
        ("/calibrations", {"gpu": "h100", "engine": "tgi"}, "engine"),
        (
            "/calibrations",
            {"gpu": "h100", "environment": {"device_type": "cpu"}},
            "environment.device_type",
        ),
        ("/calibrations/import", {"format": 1}, "calibration"),
    ],
)
def test_invalid_body_starts_no_subprocess(
    client, monkeypatch, path, fields, expected_field, count
):
    monkeypatch.delattr("draftwise.api.routes.calibrations.add_calibration")
    response = client.post(path, json={"samples": [SAMPLE] * count, **fields})
    assert (response.status_code, [item["field"] for item in response.json()["errors"]]) == (
        422,
        [expected_field],
    )


def test_validation_stops_at_first_bad_sample(client):
    samples = [SAMPLE] + [SAMPLE | {"m": 0}] * 1000
    assert [item["field"] for item in post_calibration(client, samples, status=422)["errors"]] == [
        "samples.1.m"
    ]
