"""Collector samples on GPUs with and without fits to an engine's kernels."""

import pytest

from tests.calibration.synthetic_samples import (
    build_attention_kernels,
    build_gemm_kernels,
    build_scaled_samples,
    get_latencies_us,
    post_calibration,
)

COLLECTOR_ENVIRONMENT = {"device_type": "cuda", "collector_version": "2"}
ATTENTION = build_attention_kernels(batches=(1, 128), tokens=(1, 4))


def post_slower_samples(client, kernels, gpu="h100-sxm", **fields):
    """Post `kernels` at 1.5 times their latency. Return attention's slowdown, warning codes and
    response.
    """
    before = get_latencies_us(client, ATTENTION, gpu)
    response = post_calibration(
        client, build_scaled_samples(client, 1.5, kernels, gpu), gpu, **fields
    )
    codes = {warning["code"] for warning in response["warnings"]}
    return (get_latencies_us(client, ATTENTION, gpu) / before).mean(), codes, response


def test_pytorch_samples_keep_engine_fit_by_default(isolated_client):
    samples = build_scaled_samples(isolated_client, 1.5, build_gemm_kernels() + ATTENTION)
    ratio, codes, response = post_slower_samples(
        isolated_client, build_gemm_kernels() + ATTENTION, environment=COLLECTOR_ENVIRONMENT
    )
    assert (ratio, response["active"]) == (pytest.approx(1), True)
    assert "engine_fits_kept" in codes
    assert (
        post_calibration(isolated_client, samples, status=200, environment=COLLECTOR_ENVIRONMENT)[
            "id"
        ]
        == response["id"]
    )
    export = isolated_client.get(f"/calibrations/{response['id']}/export").json()
    assert {sample["kernel"] for sample in export["samples"]} == {"gemm"}
    assert isolated_client.post("/calibrations/import", json=export).status_code == 200
    replaced = post_calibration(
        isolated_client, samples, environment=COLLECTOR_ENVIRONMENT, replace_engine_fits=True
    )
    assert [kernel["kernel"] for kernel in replaced["kernels"]] == ["attention", "gemm"]
    assert "pytorch_kernels" in {warning["code"] for warning in replaced["warnings"]}


def test_pytorch_only_samples_are_not_activated(isolated_client):
    ratio, _, response = post_slower_samples(
        isolated_client, ATTENTION, environment=COLLECTOR_ENVIRONMENT
    )
    assert (ratio, response["active"]) == (1, False)
    assert [kernel["kernel"] for kernel in response["kernels"]] == ["attention"]


def test_engine_attention_kernel_replaces_fit(isolated_client):
    paged = COLLECTOR_ENVIRONMENT | {"attention_kernel": "flash_attention_3"}
    ratio, codes, _ = post_slower_samples(isolated_client, ATTENTION, environment=paged)
    assert ratio == pytest.approx(1.5, rel=0.05)
    assert not codes & {"engine_fits_kept", "pytorch_kernels"}


def test_verification_is_not_fitted_for_unpacked_kernel(isolated_client):
    _, codes, response = post_slower_samples(
        isolated_client, ATTENTION, "rtx-4090", environment=COLLECTOR_ENVIRONMENT
    )
    assert {"pytorch_kernels", "verification_not_fitted"} <= codes
    assert response["kernels"][0]["samples"] == len(ATTENTION) / 2
