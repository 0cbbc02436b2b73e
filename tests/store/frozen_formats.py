"""Populated databases of earlier formats, with the responses that their releases gave.

The JSON files were written by those releases (commits fe9139e and 17ae107). Never regenerate them.
"""

import json
from pathlib import Path

from alembic import command
from alembic.config import Config

from draftwise.store.database import open_database
from tests.request_builders import ROOT
from tests.store.dumps import load_rows

FORMAT_0001 = json.loads(Path(__file__).with_name("first_format.json").read_bytes())
FORMAT_0002 = json.loads(Path(__file__).with_name("second_format.json").read_bytes())


def restore_database(url, fixture):
    """Create a database at `url` in the format of `fixture`, and load its rows."""
    database = open_database(url, long_timeouts=True)
    with database.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(ROOT / "migrations"))
        command.upgrade(config, fixture["rows"]["alembic_version"][0]["version_num"])
        load_rows(connection, fixture["rows"])
    database.dispose()


def list_exports(fixture):
    return [body for path, body in fixture["answers"].items() if path.endswith("/export")]


def drop_engine_costs(calibration):
    return {name: value for name, value in calibration.items() if name != "engine_costs"}


def drop_new_fields(actual, expected):
    """Remove from `actual`, recursively, the keys that `expected` lacks."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {
            key: drop_new_fields(actual[key], expected[key]) for key in actual if key in expected
        }
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(drop_new_fields, actual, expected))
    return actual
