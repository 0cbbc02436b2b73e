import pytest
from pydantic import ValidationError

from draftwise.core.serving.deployment import Deployment
from tests.request_builders import get_recommendation, get_warning_codes


@pytest.mark.parametrize(
    ("requested", "expected", "has_warning"),
    [
        (None, "0.36.0", False),
        ("0.22.1", "0.22.1", False),
        ("v0.19.2rc1.dev8+g4b7f5ea1a", "0.19.2", False),
        ("0.20", "0.20.0", False),
        ("0.9.2", "0.11.0", True),
        ("1.0.0", "0.36.0", True),
    ],
)
def test_version_resolves_to_nearest_known_release(requested, expected, has_warning):
    answer = get_recommendation(engine_version=requested)
    assert answer.deployment.engine_version == answer.launch.engine_version == expected
    assert ("engine_version_unknown" in get_warning_codes(answer)) == has_warning


@pytest.mark.parametrize("text", ["latest", "22", ""])
def test_invalid_version_is_rejected(text):
    with pytest.raises(ValidationError) as raised:
        Deployment(engine_version=text)
    assert [(error["loc"], error["type"]) for error in raised.value.errors()] == [
        (("engine_version",), "value_error")
    ]
