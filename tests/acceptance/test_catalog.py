import re
from typing import get_args

from draftwise.catalog.acceptance import load_builtin_acceptance
from draftwise.catalog.drafters import load_builtin_drafters
from draftwise.core.model.names import get_model_key
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import LOOKUP_METHODS, Method

ENTRIES = {entry.name: entry for entry in load_builtin_drafters()}


def test_drafters_have_unique_id_target_and_source() -> None:
    assert len({name.lower() for name in ENTRIES}) == len(load_builtin_drafters()) > 100
    for entry in load_builtin_drafters():
        assert re.fullmatch(r"[\w.-]+/[\w.-]+", entry.name)
        assert entry.targets
        assert entry.sources[0].startswith("https://")


def test_measured_checkpoints_list_their_target() -> None:
    for measurement in load_builtin_acceptance():
        if measurement.checkpoint:
            entry = ENTRIES[measurement.checkpoint]
            assert entry.method == measurement.method
            assert get_model_key(measurement.model) in map(get_model_key, entry.targets)


def test_shape_fields_match_method() -> None:
    for entry in load_builtin_drafters():
        assert entry.method in ("dflash", "dspark") or entry.shape.max_draft_length is None
        assert entry.method != "external" or entry.shape == HeadShape()
        assert entry.shape.reads_target_kv == (
            entry.method == "mtp" and entry.name.endswith("-assistant")
        )


def test_mechanism_registry_matches_method_literals() -> None:
    assert set(MECHANISMS) == set(get_args(Method))
    assert {name for name, traits in MECHANISMS.items() if traits.is_lookup} == set(LOOKUP_METHODS)


def test_measurements_have_url_and_round_trip_json() -> None:
    for measurement in load_builtin_acceptance():
        assert measurement.url.startswith("https://")
        assert (
            AcceptanceMeasurement.model_validate_json(measurement.model_dump_json()) == measurement
        )
