"""Activating a calibration changes the one in use, or returns an error or a warning."""

import pytest

from draftwise.api.catalog_examples import CALIBRATION_EXAMPLES, GPU_EXAMPLES
from tests.request_builders import build_request

SAMPLES = CALIBRATION_EXAMPLES["gemms"]["value"]


def upload_calibration(client, gpu):
    id = client.post("/calibrations", json=SAMPLES | {"gpu": gpu}).json()["id"]
    return id, client.post(f"/calibrations/{id}/activate").json()["parent"]


def get_active_id(client, gpu):
    """Return the id of the calibration that `gpu` uses, asserting that the list and `/recommend`
    agree.
    """
    (listed,) = client.get(f"/calibrations?gpu={gpu}&engine=vllm&in_use=true").json()["items"]
    answer = client.post("/recommend", json=build_request(gpu=gpu)).json()
    # A borrowed calibration is followed by those of the similar GPUs that it is blended with.
    active_id, *blended_ids = answer["evidence"]["calibrations"]
    assert active_id == listed["id"]
    assert not blended_ids or (listed["builtin"] and listed["gpu"] != gpu)
    return listed["id"]


@pytest.mark.parametrize("gpu", ["h100-pcie", "no-relatives"])
def test_activating_borrowed_parent_requires_gpu(isolated_client, gpu):
    datasheet = GPU_EXAMPLES["datasheet"]["value"] | {"generation": "other"}
    isolated_client.put("/gpus/no-relatives", json=datasheet)
    id, parent = upload_calibration(isolated_client, gpu)
    conflict = isolated_client.post(f"/calibrations/{parent}/activate")
    assert (conflict.status_code, get_active_id(isolated_client, gpu)) == (409, id)
    assert f"?gpu={gpu}" in conflict.json()["detail"]
    for _ in range(2):
        assert isolated_client.post(f"/calibrations/{parent}/activate?gpu={gpu}").json()["active"]
        assert get_active_id(isolated_client, gpu) == parent


def test_rollback_of_one_gpu_warns_about_other(isolated_client):
    (pcie, parent), (sxm, _) = (
        upload_calibration(isolated_client, "h100-pcie"),
        upload_calibration(isolated_client, "h100-sxm"),
    )
    assert isolated_client.post(f"/calibrations/{sxm}/activate?gpu=h100-pcie").status_code == 409
    (warning,) = isolated_client.post(f"/calibrations/{parent}/activate").json()["warnings"]
    assert (warning["code"], pcie in warning["message"]) == ("not_rolled_back", True)
    assert (
        get_active_id(isolated_client, "h100-sxm"),
        get_active_id(isolated_client, "h100-pcie"),
    ) == (
        parent,
        pcie,
    )
