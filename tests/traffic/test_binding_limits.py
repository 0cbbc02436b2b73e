"""The limit that caps a replica's rate or running requests."""

import pytest

from draftwise.advisor.scenario import require_scenario
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.engines.drafts import build_draft_shape
from draftwise.core.serving.loads import build_load
from draftwise.core.serving.memory import find_binding_limit
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.schema.request import RecommendRequest
from tests.request_builders import build_request, get_recommendation
from tests.traffic.simulation_builders import EAGLE_AT_3


def test_max_rate_under_request_limit_is_independent_of_offered_rate():
    low, high = (
        get_recommendation(max_requests=64, request_rate_per_s=rate, drafters=EAGLE_AT_3).baseline
        for rate in (1, 19.7)
    )
    assert high.max_request_rate_per_s == pytest.approx(low.max_request_rate_per_s)


def test_binding_request_limit_is_raised_instead_of_gpu_count():
    answer = get_recommendation(max_requests=8, request_rate_per_s=10, drafters=EAGLE_AT_3)
    assert answer.deployment.tensor_parallel == 1
    (warning,) = (item for item in answer.warnings if item.code == "rate_not_sustained")
    assert "max_requests" in warning.message
    assert answer.alternatives[0].deployment.max_requests > 8


def test_gpus_are_added_if_request_limit_does_not_bind():
    answer = get_recommendation(max_requests=1024, request_rate_per_s=20, drafters=EAGLE_AT_3)
    assert answer.deployment.tensor_parallel > 1


@pytest.mark.parametrize(
    ("method", "expected"), [("eagle3", "max_requests"), ("external", "max_step_tokens")]
)
def test_binding_limit_counts_draft_slots(method, expected):
    """At D = 3, 256 tokens hold 64 requests of a head, and 51 of a draft model."""
    request = build_request(max_requests=60, max_step_tokens=256, concurrency=64)
    replica = require_scenario(RecommendRequest(**request), load_builtin_catalog()).replica
    draft = build_draft_shape(replica.engine, method, Drafter(), 3.0, 2.0)
    prediction = build_load(replica, 64, Drafter(), draft).predict(2.0)
    assert find_binding_limit(replica, prediction) == expected
