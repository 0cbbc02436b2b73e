import pytest

from tests.learning.runs import DRAFTER, LOAD
from tests.request_builders import build_request


@pytest.fixture
def api(client, request):
    """The shared service, with a scope for this test alone."""

    class Api:
        scope = request.node.name

        def post(self, draft_length=3, drafter=DRAFTER, **fields):
            body = build_request(
                **{"scope": self.scope, "drafter": drafter, "draft_length": draft_length}
                | LOAD
                | fields
            )
            return client.post("/observations", json=body)

        def observe(self, **fields):
            response = self.post(**fields)
            assert response.status_code == 201, response.text
            return response.json()

        def recommend(self, **fields):
            response = client.post(
                "/recommend",
                json=build_request(**{"scope": self.scope, "drafters": [DRAFTER]} | LOAD | fields),
            )
            assert response.status_code == 200, response.text
            # Storing any run ends this warning, whether or not the run teaches anything.
            answer = response.json()
            kept = [warning for warning in answer["warnings"] if warning["code"] != "unknown_scope"]
            return answer | {"warnings": kept}

        def get_point(self, draft_length=3, **fields):
            return self.recommend(**fields)["candidates"][0]["curve"][draft_length - 1]

        def observe_pair(
            self,
            *,
            length=2.6,
            baseline=1.0,
            speculative=1.0,
            draft_length=3,
            drafter=DRAFTER,
            **fields,
        ):
            """Post a pair of runs at AL `length`. `baseline` and `speculative` scale the predicted
            TPOT.
            """
            explicit = drafter | {"acceptance": {"length_by_draft_length": {draft_length: length}}}
            answer = self.recommend(
                scope=None, drafters=[explicit | {"draft_lengths": [draft_length]}], **fields
            )
            tpot_ms = speculative * answer["candidates"][0]["curve"][0]["tpot_ms"]
            runs = {"baseline": {"tpot_ms": baseline * answer["baseline"]["tpot_ms"]}}
            runs["speculative"] = {"tpot_ms": tpot_ms, "acceptance_length": length}
            return self.observe(draft_length=draft_length, drafter=drafter, **runs, **fields)

    return Api()
