"""Upgrading populated databases of formats 0001 and 0002."""

import pytest

from draftwise.api.examples import OBSERVATION_EXAMPLES
from tests.operations.common import create_test_client
from tests.store.dumps import dump_rows
from tests.store.frozen_formats import (
    FORMAT_0001,
    FORMAT_0002,
    drop_engine_costs,
    drop_new_fields,
    list_exports,
    restore_database,
)

REQUEST = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}


@pytest.fixture
def upgraded_client(database_url):
    restore_database(database_url, FORMAT_0002)
    with create_test_client(database_url) as client:
        yield client


def list_user_rows(fixture, table):
    return [row for row in fixture["rows"][table] if not row["builtin"]]


def convert_response(response):
    """Return what the current release should serve for a frozen `response`."""
    if "calibration" in response:
        return response | {"format": 2, "calibration": drop_engine_costs(response["calibration"])}
    return drop_engine_costs(response)


@pytest.mark.parametrize("fixture", [FORMAT_0001, FORMAT_0002], ids=["0001", "0002"])
def test_upgrade_keeps_stored_data_usable(any_database_url, fixture):
    def recommend(**fields):
        return client.post("/recommend", json=REQUEST | fields).json()

    restore_database(any_database_url, fixture)
    with create_test_client(any_database_url) as client:
        for path, response in fixture["answers"].items():
            expected = convert_response(response)
            assert drop_new_fields(client.get(path).json(), expected) == expected, path

        for row in fixture["rows"]["calibrations"]:
            calibration = row["document"]
            setup = {
                "gpu": calibration["gpu"]["name"],
                "deployment": {"engine": calibration["engine"]},
            }
            for pin in ({"calibration": row["id"]}, *([] if row["builtin"] else [{}])):
                assert recommend(**setup, **pin)["evidence"]["calibrations"][0] == row["id"]

        observation_ids = {row["id"] for row in fixture["rows"]["observations"]}
        assert observation_ids & set(recommend(scope="example")["evidence"]["observations"])

        checkpoints = {c["checkpoint"] for c in recommend(model="acme/chat-8b")["candidates"]}
        assert {
            row["document"]["name"] for row in list_user_rows(fixture, "drafters")
        } <= checkpoints

    rows = dump_rows(any_database_url)
    assert rows.keys() == fixture["rows"].keys()
    for table in ("observations", "calibration_samples"):
        assert rows[table] == fixture["rows"][table]


def test_reposted_observation_keeps_its_id(upgraded_client):
    requests = FORMAT_0002["observation_requests"] | {
        FORMAT_0001["rows"]["observations"][0]["id"]: OBSERVATION_EXAMPLES["figures"]["value"]
    }
    for observation_id, request in requests.items():
        response = upgraded_client.post("/observations", json=request)
        assert (response.status_code, response.json()["id"]) == (200, observation_id)


def test_stored_observation_is_observed_at_creation(upgraded_client):
    items = upgraded_client.get("/observations").json()["items"]
    rows = FORMAT_0002["rows"]["observations"]
    expected = {row["id"]: row["document"]["created_at"] for row in rows}
    assert {item["id"]: item["observed_at"] for item in items} == expected


def test_new_speculative_run_pairs_with_stored_baseline(upgraded_client):
    pair = OBSERVATION_EXAMPLES["figures"]["value"]
    request = pair | {"scope": "unpaired", "baseline": None}
    diagnosis = upgraded_client.post("/observations", json=request).json()["diagnosis"]
    expected = pair["baseline"]["tpot_ms"] / pair["speculative"]["tpot_ms"]
    assert diagnosis["speedup"]["measured"] == pytest.approx(expected)


def test_stored_export_and_samples_are_duplicates(upgraded_client):
    exports = [export for export in list_exports(FORMAT_0002) if export["samples"]]
    assert len(exports) == 3
    for export in exports:
        calibration = export["calibration"]
        request = {"gpu": calibration["gpu"]["name"], "samples": export["samples"]}
        for path, body in (("/calibrations/import", export), ("/calibrations", request)):
            response = upgraded_client.post(path, json=body).json()
            assert (response["id"], response["repeat"]) == (calibration["id"], True)


def test_migrated_calibration_exports_to_new_database(upgraded_client, tmp_path):
    calibration_id = list_exports(FORMAT_0002)[0]["calibration"]["id"]
    export = upgraded_client.get(f"/calibrations/{calibration_id}/export").json()
    with create_test_client(f"sqlite:///{tmp_path / 'new.db'}") as client:
        response = client.post("/calibrations/import", json=export)
    assert (response.status_code, response.json()["id"]) == (201, calibration_id)


@pytest.mark.parametrize(
    "path",
    [
        "/gpus/mi300x",
        "/models/amd/DeepSeek-R1-0528-MXFP4",
        "/drafters/meta-models/Muse-Glimmer-30B-assistant",
    ],
)
def test_user_entry_shadows_builtin_until_deleted(upgraded_client, client, path):
    entry = upgraded_client.get(path).json()
    assert not entry["builtin"]
    replaced = upgraded_client.put(path, json=entry)
    assert (replaced.status_code, replaced.json()) == (200, entry)
    assert upgraded_client.delete(path).status_code == 204
    assert upgraded_client.get(path).json() == client.get(path).json()
    assert upgraded_client.put(path, json=entry).status_code == 409


def test_user_alias_shadows_builtin_name(upgraded_client):
    assert upgraded_client.get("/gpus/mi325x").json()["name"] == "mi300x"
