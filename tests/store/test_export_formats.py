"""Importing export files of format 1, and the ids of the built-in calibrations."""

import json

import pytest

from draftwise.catalog.calibrations import load_builtin_calibrations
from draftwise.schema.calibrations import CalibrationExport
from draftwise.schema.export_format_1 import has_valid_format_1_id
from tests.store.frozen_formats import (
    FORMAT_0001,
    FORMAT_0002,
    drop_engine_costs,
    drop_new_fields,
    list_exports,
)
from tools.calibrations.rebuild import write_calibration

EXPORTS = list_exports(FORMAT_0001) + list_exports(FORMAT_0002)
EXPORT = EXPORTS[0]


def import_export(client, export):
    return client.post("/calibrations/import", json=export)


@pytest.mark.parametrize("export", EXPORTS, ids=lambda export: export["calibration"]["id"])
def test_format_1_import_keeps_id_and_content(isolated_client, export):
    expected = drop_engine_costs(export["calibration"])
    response = import_export(isolated_client, export).json()
    assert (response["id"], response["repeat"]) == (expected["id"], expected["gpu"] is None)
    stored = isolated_client.get(f"/calibrations/{expected['id']}/export").json()
    assert drop_new_fields(stored["calibration"], expected) == expected
    assert stored["samples"] == export["samples"]


def test_import_does_not_shadow_builtin_gpu(isolated_client):
    (export,) = (e for e in EXPORTS if e["calibration"]["id"].startswith("mi300x"))
    assert not import_export(isolated_client, export).json()["active"]
    assert isolated_client.get("/gpus/mi300x").json()["builtin"]


def test_format_1_import_accepts_reformatted_json(isolated_client):
    def parse_number(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    export = json.loads(json.dumps(EXPORT, sort_keys=True), parse_float=parse_number)
    assert import_export(isolated_client, export).status_code == 201


def test_converted_export_survives_serialization(isolated_client):
    converted = CalibrationExport.model_validate(EXPORT).model_dump(mode="json")
    assert import_export(isolated_client, converted).status_code == 201


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"source": "edited"}, "calibration.id"),
        ({"id": "other-vllm-" + EXPORT["calibration"]["id"][-8:]}, "calibration.id"),
        ({"engine_costs": EXPORT["calibration"]["engine_costs"] | {"step_s": 0}}, "calibration.id"),
        ({"engine_costs": {}}, "calibration.id"),
        ({"engine_costs": None}, "calibration.id"),
        ({"engine": "tgi"}, "calibration.engine"),
    ],
)
def test_modified_format_1_export_is_rejected(client, changes, field):
    response = import_export(client, EXPORT | {"calibration": EXPORT["calibration"] | changes})
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)


def test_builtin_calibration_ids_match_content():
    """A database never reloads a known id, so an edited file needs a new one."""
    engine_costs = {e["calibration"]["engine"]: e["calibration"]["engine_costs"] for e in EXPORTS}
    for calibration in load_builtin_calibrations():
        checksum = calibration.model_copy(update={"id": ""}).compute_checksum(exclude_unset=True)
        assert calibration.id == calibration.id_prefix + checksum[:8] or has_valid_format_1_id(
            calibration, engine_costs[calibration.engine]
        ), calibration.id


def test_rebuild_changes_id_only_with_content(tmp_path):
    builtin = load_builtin_calibrations()[0]
    path = tmp_path / f"{builtin.gpu.name}-{builtin.engine}.json"
    path.write_text(builtin.model_dump_json())
    assert write_calibration(dict(builtin), tmp_path).id == builtin.id
    changed = write_calibration(dict(builtin) | {"attention_tile_rows": 64}, tmp_path)
    assert json.loads(path.read_text())["id"] == changed.id != builtin.id
