"""Limits on the cost that stored checkpoints and observations add to a request."""

from dataclasses import replace

import pytest

from draftwise.advisor import scenario
from draftwise.advisor.drafters.shortlist import MAX_USER_CHECKPOINTS
from draftwise.advisor.observe import build_observation
from draftwise.advisor.recommend import recommend
from draftwise.advisor.sweep import setups
from draftwise.advisor.sweep.answer import sweep
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.model.architecture import Architecture
from draftwise.core.speculation.checkpoints import DrafterEntry, HeadShape
from draftwise.observations.scope import IndexedScope
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import RecommendRequest
from draftwise.schema.sweep import SweepRequest

CASE = {"model": "Qwen/Qwen3-8B", "gpu": "h100-sxm"}
BEST = 13


@pytest.fixture(scope="module")
def catalog():
    return load_builtin_catalog()


@pytest.fixture(scope="module")
def runs(catalog):
    def observe_checkpoint(number):
        request = ObservationRequest(
            **CASE,
            drafter={"method": "eagle3", "checkpoint": f"acme/run-{number}"},
            draft_length=3,
            speculative={"acceptance_length": 3.8 if number == BEST else 2.5 - number / 100},
        )
        return build_observation(request, catalog)

    return IndexedScope(map(observe_checkpoint, range(30)))


def get_user_checkpoints(answer):
    return {
        candidate.checkpoint
        for candidate in answer.candidates
        if "acme/" in (candidate.checkpoint or "")
    }


def get_omission_warnings(answer):
    return [
        warning.message for warning in answer.warnings if warning.code == "checkpoints_left_out"
    ]


def test_best_and_latest_observed_checkpoints_compete(catalog, runs):
    answer = recommend(RecommendRequest(**CASE), catalog, runs)
    assert answer.recommendation.checkpoint == f"acme/run-{BEST}"
    assert get_user_checkpoints(answer) == {
        f"acme/run-{number}" for number in (29, BEST, 0, 1, 2, 3, 4, 5)
    }
    assert " 22 " in get_omission_warnings(answer)[0]


def test_checkpoints_within_limit_all_compete(catalog, runs):
    answer = recommend(RecommendRequest(**CASE), catalog, runs[:MAX_USER_CHECKPOINTS])
    assert len(get_user_checkpoints(answer)) == MAX_USER_CHECKPOINTS
    assert not get_omission_warnings(answer)


def test_omitted_checkpoint_can_be_requested(catalog, runs):
    named = [{"method": "eagle3", "checkpoint": "acme/run-20"}]
    answer = recommend(RecommendRequest(**CASE, drafters=named), catalog, runs)
    assert answer.evidence.observations == [runs[20].id]


def test_shortlist_keeps_distinct_shapes_and_published_drafters(catalog):
    def build_entry(name, **shape):
        return DrafterEntry(
            name=name, method="eagle3", targets=(CASE["model"],), shape=HeadShape(**shape)
        )

    entries = [
        *(build_entry(f"acme/{n}") for n in range(499)),
        build_entry("acme/odd", intermediate_size=999),
    ]
    large_catalog = replace(
        catalog,
        drafters=[*catalog.drafters, *entries],
        user_entries=frozenset((DrafterEntry, added.name) for added in entries),
    ).replace_priors(catalog.priors)
    before, after = (
        recommend(RecommendRequest(**CASE), source) for source in (catalog, large_catalog)
    )
    assert len(after.candidates) == len(before.candidates) + MAX_USER_CHECKPOINTS
    assert "acme/odd" in get_user_checkpoints(after)
    assert " 492 " in get_omission_warnings(after)[0]


def test_observed_checkpoints_do_not_push_a_sweep_past_its_limit(catalog, runs, monkeypatch):
    request = SweepRequest(**CASE, vary={"concurrency": [1, 2]})
    points = sum(
        len(candidate.curve)
        for candidate in recommend(RecommendRequest(**CASE), catalog).candidates
    )
    monkeypatch.setattr(setups, "MAX_SERIES_POINTS", 2 * points - 1)
    with pytest.raises(InvalidInputError, match="points"):
        sweep(request, catalog)
    monkeypatch.setattr(setups, "MAX_SERIES_POINTS", 2 * points)
    answer = sweep(request, catalog, runs)
    assert answer.series[0].plan.checkpoint == f"acme/run-{BEST}"
    assert get_omission_warnings(answer)
    monkeypatch.setattr(scenario, "_MAX_BATCH_POINTS", 1)
    speedups = [point.best.speedup for point in sweep(request, catalog, runs).series[0].points]
    assert speedups == pytest.approx([point.best.speedup for point in answer.series[0].points])


def test_observations_of_other_models_are_not_accessed(catalog, runs, monkeypatch):
    other_ids, accessed_ids, shape = (
        {id(run.model.architecture) for run in runs},
        [],
        Architecture.shape,
    )

    def record_access(architecture):
        accessed_ids.append(id(architecture))
        return shape.fget(architecture)

    catalog.list_models_with_shape(
        runs[0].model.architecture
    )  # The catalog's own index is built once.
    monkeypatch.setattr(Architecture, "shape", property(record_access))
    recommend(RecommendRequest(model="Qwen/Qwen3-32B", gpu="h200-sxm"), catalog, runs)
    assert accessed_ids
    assert other_ids.isdisjoint(accessed_ids)
