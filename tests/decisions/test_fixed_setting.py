"""The `setting` field, which replaces the decision of /recommend."""

import json

import pytest
from pydantic import ValidationError

from draftwise.core.errors import InvalidInputError
from draftwise.schema.simulation import SimulateRequest
from draftwise.schema.sweep import SweepRequest
from tests.decisions.answers import get_recommendation
from tests.request_builders import build_request

HEAD = "RedHatAI/Qwen3-8B-speculator.eagle3"
PLAIN = "vllm serve Qwen/Qwen3-8B"
SPECULATION = json.dumps({"method": "eagle3", "model": HEAD, "num_speculative_tokens": 3})
SPECULATING = f"{PLAIN} --speculative-config '{SPECULATION}'"


def get_answer(command, setting, concurrency=4):
    workload = {"concurrency": concurrency}
    return get_recommendation(
        {"command": command, "gpu": "h100-sxm", "workload": workload, "setting": setting}
    )


def test_none_removes_speculation_that_pays():
    answer = get_answer(SPECULATING, "none")
    assert (answer.recommendation.method, answer.launch.edited) == ("none", PLAIN)
    assert answer.current.speedup > 1.5
    assert (answer.assessment, answer.alternatives) == (None, [])


def test_current_keeps_harmful_command():
    command = SPECULATING.replace(": 3", ": 15")
    assert get_answer(command, None, 128).assessment.status == "harmful"
    answer = get_answer(command, "current", 128)
    assert (answer.launch.edited, answer.recommendation.draft_length) == (command, 15)


def test_drafter_setting_renders_command_with_same_prediction():
    setting = {"method": "eagle3", "checkpoint": HEAD, "draft_length": 15}
    answer = get_answer(PLAIN, setting, 128)
    assert answer.recommendation.speedup < 1
    current = get_answer(answer.launch.edited, None, 128).current
    assert current.model_dump(include=set(setting)) == setting
    assert current.speedup == pytest.approx(answer.recommendation.speedup, rel=0.01)


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        (PLAIN, {"method": "eagle3", "checkpoint": "/heads/unlisted", "draft_length": 3}),
        (PLAIN, {"method": "eagle3", "checkpoint": HEAD, "draft_length": 17}),
        (PLAIN, {"method": "mtp", "draft_length": 1}),
        (SPECULATING.replace('eagle3", "model', 'medusa", "model').replace(HEAD, "/x"), "current"),
        (None, "current"),
    ],
)
def test_setting_that_cannot_be_priced_is_rejected(command, setting):
    request = build_request("Qwen/Qwen3-8B") | {"command": command, "setting": setting}
    with pytest.raises(InvalidInputError) as raised:
        get_recommendation(request)
    assert raised.value.field == "setting"


@pytest.mark.parametrize("request_type", [SweepRequest, SimulateRequest])
def test_other_routes_reject_setting(request_type):
    request_type.model_validate(build_request())
    with pytest.raises(ValidationError, match="setting"):
        request_type.model_validate(build_request() | {"setting": "none"})
