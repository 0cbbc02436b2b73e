"""Fuzz every route with Schemathesis, seeded by the Hypothesis profile.

FUZZ_EXAMPLES sets the number of examples per route.
"""

import json
import os
import random

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import CHECKS, load_all_checks

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.settings import Settings
from tests.api.document import DOCUMENT
from tests.threads import run_server_in_thread

pytest_plugins = ["schemathesis.pytest.plugin"]

load_all_checks()
CONFORMANCE_CHECKS = CHECKS.get_by_names(
    [
        "not_a_server_error",
        "status_code_conformance",
        "content_type_conformance",
        "response_schema_conformance",
    ]
)
EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 8))

CONFIG = schemathesis.Config.from_dict(
    {"seed": 0, "phases": {"coverage": {"enabled": EXAMPLE_COUNT > 8}}}
)
API = schemathesis.openapi.from_dict(DOCUMENT, config=CONFIG)


@pytest.fixture(scope="module")
def base_url(postgresql):
    """The URL of a service on PostgreSQL, which rejects text and numbers that SQLite accepts."""
    with run_server_in_thread(Settings(database_url=postgresql.create_database())) as url:
        yield url


def substitute_known_names(body):
    """Replace the model and GPU names in `body` by catalog names, so that it reaches the model."""
    choices = {"model": load_builtin_catalog().models, "gpu": load_builtin_catalog().gpus}
    named = {key: entries for key, entries in choices.items() if isinstance(body.get(key), str)}
    known = {key: random.Random(ascii(body)).choice(entries).name for key, entries in named.items()}
    return {
        key: value
        for key, value in body.items()
        if key != "calibration" or not isinstance(value, str)
    } | known


@pytest.mark.filterwarnings("error::UserWarning")
@API.parametrize()
@settings(
    max_examples=EXAMPLE_COUNT,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
def test_responses_match_schema_without_nan(case, base_url, caplog):
    if isinstance(case.body, dict):
        case.body = substitute_known_names(case.body)
    response = case.call_and_validate(base_url=base_url, checks=CONFORMANCE_CHECKS, timeout=120)
    if response.content and "json" in response.headers.get("content-type", [""])[0]:
        json.loads(response.content, parse_constant=pytest.fail)
    assert [record for record in caplog.records if record.exc_info] == []
