import numpy as np
import pytest

from draftwise.advisor.observe import build_observation
from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.planning.next_run import compute_expected_gain
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import RecommendRequest
from tests.request_builders import build_drafter, build_request, get_curve

HEAD = build_drafter(checkpoint="yuhuili/EAGLE3-LLaMA3.1-Instruct-8B")
TWIN = build_drafter(checkpoint="example/another-head")
LOAD = {"concurrency": 8, "input_tokens": 500, "output_tokens": 300}


class Tuning:
    """A tuning session whose runs match the prediction at a given acceptance rate."""

    def __init__(self, **setup):
        self.setup, self.scope = LOAD | setup, []

    def recommend(self, *drafters, scope=None, **fields):
        body = build_request(**self.setup | fields, drafters=list(drafters) or None)
        scope = self.scope if scope is None else scope
        return recommend(RecommendRequest.model_validate(body), load_builtin_catalog(), scope)

    def run(self, drafter, length, rate=0.7):
        truth = self.recommend(drafter | {"acceptance": {"rate": rate}}, scope=())
        point = get_curve(truth)[length]
        body = build_request(
            **self.setup,
            drafter=drafter,
            draft_length=length,
            baseline={"output_tokens_per_s": truth.baseline.output_tokens_per_s},
            speculative={
                "output_tokens_per_s": point.output_tokens_per_s,
                "acceptance_length": point.acceptance_length,
            },
        )
        self.scope.append(build_observation(ObservationRequest(**body), load_builtin_catalog()))


@pytest.mark.parametrize("deficit", [0.0, 0.05, 0.2])
def test_expected_gain_matches_sampled_positive_part(deficit):
    gaps = np.random.default_rng(0).normal(-deficit, 0.1, 400_000)
    sampled = np.maximum(gaps, 0).mean()
    assert compute_expected_gain(deficit, np.array(0.1)) == pytest.approx(sampled, rel=0.03)


def test_first_run_of_serial_drafter_covers_best_length():
    answer = Tuning().recommend(HEAD)
    assert answer.next_run.draft_length >= answer.recommendation.draft_length
    assert answer.next_run.checkpoint == HEAD["checkpoint"]


def test_unmeasured_drafter_outranks_adjacent_length():
    tuning = Tuning()
    tuning.run(HEAD, 4, rate=0.75)
    answer = tuning.recommend(HEAD, TWIN)
    assert answer.recommendation.checkpoint == HEAD["checkpoint"]
    assert answer.next_run.checkpoint == TWIN["checkpoint"]


def test_uncompetitive_drafter_is_not_suggested():
    tuning, drafter = Tuning(), HEAD | {"draft_lengths": [4]}
    tuning.run(HEAD, 4, rate=0.85)
    assert tuning.recommend(drafter, build_drafter("ngram")).next_run is None


def test_recommended_drafter_is_suggested_until_measured():
    tuning, drafter = Tuning(), HEAD | {"draft_lengths": [4]}
    assert tuning.recommend(drafter).next_run.draft_length == 4
    tuning.run(HEAD, 4)
    assert tuning.recommend(drafter).next_run is None


def test_suggestions_terminate_without_repeats():
    tuning, runs = Tuning(), []
    while run := tuning.recommend(HEAD, TWIN).next_run:
        assert (run.checkpoint, run.draft_length) not in runs
        runs.append((run.checkpoint, run.draft_length))
        tuning.run(build_drafter(checkpoint=run.checkpoint), run.draft_length)
    assert 2 <= len(runs) <= 7


def test_suggestions_respect_request_and_engine_limits():
    tuning = Tuning()
    assert tuning.recommend(HEAD | {"draft_lengths": [1, 2]}).next_run.draft_length in (1, 2)
    assert tuning.recommend(max_draft_length=2).next_run.draft_length <= 2
    assert tuning.recommend(build_drafter("mtp")).next_run is None
    assert tuning.recommend(build_drafter("suffix"), engine="sglang").next_run is None


def test_draft_length_that_queues_requests_is_recommended_and_measured():
    hybrid = {"model": "Qwen/Qwen3.5-27B", "gpu": "b200", "engine": "sglang", "domain": "math"}
    tuning = Tuning(**hybrid, concurrency=32, input_tokens=100, output_tokens=2500)
    drafter = build_drafter("mtp", draft_lengths=[7])
    assert not get_curve(tuning.recommend(drafter))[7].fits
    before = tuning.recommend(drafter)
    assert (before.recommendation.draft_length, before.next_run.draft_length) == (7, 7)
    tuning.run(drafter, 7, rate=0.9)
    assert tuning.recommend(drafter).next_run is None


def test_measured_length_wins_ties():
    tuning = Tuning()
    points = get_curve(truth := tuning.recommend(HEAD | {"acceptance": {"rate": 0.8}}))
    best = max(points, key=lambda length: points[length].speedup)
    assert truth.recommendation.draft_length < best
    tuning.run(HEAD, best, rate=0.8)
    assert tuning.recommend(HEAD, objective="throughput").recommendation.draft_length == best


def test_drafter_with_only_downside_uncertainty_is_not_suggested():
    """The head's interval ends about where the block drafter's estimate lies."""
    wide = build_drafter(checkpoint="zhuyksir/EAGLE3-Llama-3.1-8B-Instruct")
    block = build_drafter("dflash", checkpoint="acme/block-head")
    answer = Tuning(concurrency=1).recommend(block, wide)
    highest = max(point.speedup_interval[1] for point in get_curve(answer, "eagle3").values())
    assert highest < 1.05 * answer.recommendation.speedup
    assert answer.next_run.method == "dflash"
