import json
import re
from itertools import pairwise

import pytest
from sqlalchemy import select

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.store import observations, tables
from tests.learning.runs import HEAD, get_cause_codes
from tests.request_builders import LLAMA_70B, build_drafter, build_request


def get_relative_interval_width(point):
    return (point["speedup_interval"][1] - point["speedup_interval"][0]) / point["speedup"]


@pytest.mark.parametrize(("baseline", "speculative"), [(1.2, 2.0), (0.8, 0.8), (1.0, 0.85)])
def test_observed_tpot_pair_is_reproduced(api, baseline, speculative):
    observed = api.observe_pair(length=2.0, baseline=baseline, speculative=speculative)
    answer = api.recommend()
    assert answer["baseline"]["tpot_ms"] == pytest.approx(observed["baseline"]["tpot_ms"], rel=0.02)
    assert api.get_point()["speedup"] == pytest.approx(
        observed["diagnosis"]["speedup"]["measured"], rel=0.03
    )
    assert answer["evidence"]["observations"] == [observed["id"]]
    assert answer["candidates"][0]["acceptance_source"]["basis"] == "observations"


def test_observed_throughput_pair_is_reproduced(api):
    api.observe(
        baseline={"output_tokens_per_s": 900},
        speculative={"output_tokens_per_s": 1200, "acceptance_length": 2.4},
    )
    assert api.get_point(objective="throughput")["speedup"] == pytest.approx(1200 / 900, rel=0.02)


def test_observed_times_without_al_are_reproduced(api):
    api.observe(baseline={"tpot_ms": 7.5}, speculative={"tpot_ms": 6.0})
    assert api.get_point()["speedup"] == pytest.approx(1.25, rel=0.02)


def test_observed_al_is_weighted_by_step_count(api):
    prior = api.get_point()["acceptance_length"]
    api.observe(speculative={"acceptance_length": 1.2, "steps": 10})
    assert prior - 0.2 < api.get_point()["acceptance_length"] < prior
    api.observe(speculative={"acceptance_length": 1.6, "steps": 5000})
    assert api.get_point()["acceptance_length"] == pytest.approx(1.6, rel=0.015)


def test_per_position_rates_give_al_at_every_shorter_draft(api):
    api.observe(speculative={"per_position": [0.9, 0.5, 0.1]})
    lengths = [point["acceptance_length"] for point in api.recommend()["candidates"][0]["curve"]]
    assert lengths[:3] == pytest.approx([1.9, 2.4, 2.5], rel=0.01)
    assert all(later >= earlier for earlier, later in pairwise(lengths))


def test_explicit_acceptance_overrides_observed(api):
    api.observe(speculative={"acceptance_length": 1.5})
    assert (
        api.get_point(drafters=[build_drafter(checkpoint=HEAD, lengths={3: 3.0})])[
            "acceptance_length"
        ]
        == 3.0
    )


def test_correction_decays_with_workload_distance(api):
    api.observe_pair(length=1.8, speculative=1.4)
    workloads = [
        {},
        {"concurrency": 32},
        {"concurrency": 32, "domain": "math", "input_tokens": 12000},
    ]
    pairs = [
        (api.get_point(**workload), api.get_point(scope=None, **workload)) for workload in workloads
    ]
    moved = [published["speedup"] / learned["speedup"] for learned, published in pairs]
    assert moved[0] > moved[2] > 1
    near, middle, far = (
        get_relative_interval_width(learned) / get_relative_interval_width(published)
        for learned, published in pairs
    )
    assert near < middle < far
    assert near < 0.5


@pytest.mark.parametrize(
    "other", [{"scope": "someone-else"}, {"scope": None}, {"model": LLAMA_70B, "drafters": None}]
)
def test_other_scopes_and_models_are_untouched(api, other):
    before = api.recommend(**other)
    api.observe_pair(length=1.5, speculative=2)
    assert api.recommend(**other) == before


@pytest.mark.parametrize("other", [{"gpu": "b200"}, {"engine": "sglang"}])
def test_only_acceptance_transfers_across_gpus_and_engines(api, other):
    before = api.get_point(**other)
    api.observe_pair(length=1.5, speculative=2)
    assert api.get_point(**other)["verify_ms"] == before["verify_ms"]
    assert api.get_point(**other)["acceptance_length"] == pytest.approx(1.5, rel=0.01)


def test_observed_private_drafter_competes_by_default(api):
    api.observe(
        drafter=build_drafter(checkpoint="my-org/my-head"), speculative={"acceptance_length": 3.7}
    )
    assert api.recommend(drafters=None)["recommendation"]["checkpoint"] == "my-org/my-head"


def test_unnamed_drafter_is_credited_to_published_checkpoint(api):
    api.observe(drafter=build_drafter(), speculative={"acceptance_length": 1.4})
    assert api.get_point()["acceptance_length"] == pytest.approx(1.4, rel=0.01)
    assert api.get_point(drafters=[build_drafter()])["acceptance_length"] == pytest.approx(
        1.4, rel=0.01
    )


def test_observation_is_idempotent_and_deletable(api, client):
    before, run = api.recommend(), {"speculative": {"acceptance_length": 1.5, "tpot_ms": 9}}
    first, again = api.observe(**run), api.post(**run)
    assert (again.status_code, again.json()) == (200, first | {"repeat": True})
    listed = client.get("/observations", params={"scope": api.scope}).json()["items"]
    assert listed == [client.get(f"/observations/{first['id']}").json()]
    assert api.recommend() != before
    assert [client.delete(f"/observations/{first['id']}").status_code for _ in range(2)] == [
        204,
        404,
    ]
    assert api.recommend() == before


def test_full_scope_rejects_new_observation(api, monkeypatch):
    monkeypatch.setattr(observations, "MAX_IN_SCOPE", 1)
    api.observe(baseline={"tpot_ms": 7})
    assert api.post(baseline={"tpot_ms": 8}).status_code == 409


def build_report(**changes):
    report = {
        "backend": "vllm",
        "model_id": "secret-key",
        "max_concurrency": 4,
        "completed": 40,
        "duration": 20.0,
    }
    report |= {"total_input_tokens": 8000, "total_output_tokens": 10000, "output_throughput": 500.0}
    report |= {"num_prompts": 40, "mean_tpot_ms": 7.6, "mean_itl_ms": 7.6, "request_rate": "inf"}
    return {"reports": [json.dumps(report | changes)]}


def test_times_at_unknown_load_are_not_learned(api, client):
    observed = client.post(
        "/observations",
        json=build_request(scope=api.scope, baseline=build_report(max_concurrency=None)),
    )
    assert (observed.json()["teaches"], get_cause_codes(observed.json())) == (
        [],
        ["times_not_usable"],
    )


def test_single_run_is_paired_with_stored_baseline(api):
    predicted, run = api.get_point(), {"acceptance_length": 2.6}
    slow_machine = run | {
        "tpot_ms": 1.5 * predicted["tpot_ms"] * predicted["acceptance_length"] / 2.6
    }
    baseline_ms = api.recommend()["baseline"]["tpot_ms"]
    assert get_cause_codes(api.observe(scope="no baseline", speculative=slow_machine)) == [
        "baseline_not_given"
    ]
    api.observe(baseline={"tpot_ms": 1.5 * baseline_ms})
    assert get_cause_codes(api.observe(speculative=slow_machine)) == []


def test_report_sets_workload_without_being_stored(api, client):
    body = build_request(scope=api.scope, input_tokens=512, baseline=build_report())
    workload = client.post("/observations", json=body).json()["workload"]
    assert (workload["concurrency"], workload["input_tokens"], workload["output_tokens"]) == (
        4,
        200,
        250,
    )
    with client.app.state.store.database.connect() as connection:
        assert "secret-key" not in str(connection.execute(select(tables.observations)).all())


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "speculative"),
        ({"speculative": {}}, "speculative"),
        ({"speculative": {"acceptance_length": 4.5}}, "speculative.acceptance_length"),
        ({"speculative": {"per_position": [0.8, 0.6]}}, "speculative.per_position"),
        (
            {"speculative": {"per_position": [0.8, 0.8, 0.8], "acceptance_length": 2.95}},
            "speculative.per_position",
        ),
        ({"baseline": {"acceptance_length": 2}}, "baseline.acceptance_length"),
        ({"baseline": {"reports": ["hello"]}}, "baseline.reports.0"),
        ({"speculative": {"tpot_ms": 5}, "draft_length": None}, ""),
    ],
)
def test_invalid_run_is_rejected_and_not_stored(api, client, fields, field):
    response = api.post(**fields)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)
    assert client.get("/observations", params={"scope": api.scope}).json()["total"] == 0


def test_speedup_gap_splits_into_acceptance_and_step_cost(api):
    diagnosis = api.observe_pair(length=1.6, baseline=1.1, speculative=1.65)["diagnosis"]
    assert diagnosis["step_cost_factor"] == pytest.approx(1.1 / 1.65)
    explained = (
        diagnosis["speedup"]["predicted"]
        * diagnosis["acceptance_factor"]
        * diagnosis["step_cost_factor"]
    )
    assert explained == pytest.approx(diagnosis["speedup"]["measured"])
    assert diagnosis["recommendation"] == api.recommend(drafters=None)["recommendation"]


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        ({"length": 2.7}, []),
        ({"length": 1.4}, ["low_acceptance"]),
        ({"length": 1.2, "input_tokens": 30000, "concurrency": 1}, ["context_past_training"]),
        ({"length": 2.7, "speculative": 2}, ["host_bound"]),
        (
            {"length": 3.5, "speculative": 1.5, "concurrency": 100, "draft_length": 7},
            ["past_graph_limit"],
        ),
        (
            {"length": 2.7, "concurrency": 63, "input_tokens": 7500, "tensor_parallel": 1},
            ["too_little_kv_capacity"],
        ),
        ({"length": 2.7, "baseline": 2, "speculative": 2}, ["slow_baseline"]),
        ({"length": 2.7, "baseline": 3}, ["baseline_not_comparable"]),
        ({"length": 2.7, "baseline": 0.5}, ["baseline_not_comparable", "host_bound"]),
        (
            {"length": 1.01, "input_tokens": 30000, "concurrency": 1},
            ["acceptance_near_1", "context_past_training"],
        ),
    ],
)
def test_diagnosis_cause_codes(api, run, cause):
    assert get_cause_codes(api.observe_pair(**run)) == cause


@pytest.mark.parametrize(("kv_dtype", "offers_fp8"), [("bf16", True), ("fp8", False)])
def test_kv_capacity_remedy_offers_only_evaluated_alternatives(api, kv_dtype, offers_fp8):
    setup = {
        "concurrency": 200,
        "input_tokens": 2000,
        "output_tokens": 8000,
        "kv_dtype": kv_dtype,
        "tensor_parallel": 1,
    }
    observed = api.observe(speculative={"acceptance_length": 2.7}, **setup)
    (cause,) = observed["diagnosis"]["causes"]
    assert (cause["code"], "fp8" in cause["remedy"]) == ("too_little_kv_capacity", offers_fp8)
    alternatives = api.recommend(drafters=None, **setup)["alternatives"]
    gains = [f"{item['speedup_over_recommendation'] - 1:.0%}" for item in alternatives]
    assert re.findall(r"\d+%", cause["remedy"]) == gains


def test_al_of_1_is_ignored_as_misconfiguration(api):
    before = api.recommend()
    assert get_cause_codes(api.observe_pair(length=1.0, speculative=1.05)) == ["acceptance_near_1"]
    assert api.recommend() == before


def test_next_measurement_follows_next_run_then_changes_load(api):
    setup = {"model": "deepseek-ai/DeepSeek-R1", "gpu": "h200-sxm"}
    observed = api.observe(**setup, baseline={"tpot_ms": 12})
    for _ in range(6):
        if (run := api.recommend(**setup, drafters=None)["next_run"]) is None:
            break
        # The diagnosis may keep the running setting, so only the first sentence must agree.
        assert observed["diagnosis"]["next_measurement"].startswith(run["reason"].split(". ")[0])
        drafter = build_drafter(run["method"], checkpoint=run["checkpoint"])
        observed = api.observe_pair(
            **setup, drafter=drafter, draft_length=run["draft_length"], length=1.95
        )
    assert "pair of runs at concurrency 64" in observed["diagnosis"]["next_measurement"]


@pytest.mark.parametrize(
    "runs",
    [
        {"baseline": {"tpot_ms": 0.007}},
        {"speculative": {"tpot_ms": 0.5}},
        {"baseline": {"output_tokens_per_s": 100}, "concurrency": 32},
        {"baseline": {"output_tokens_per_s": 150}},
        {"baseline": {"tpot_ms": 7.5, "output_tokens_per_s": 13500}},
    ],
)
def test_metric_in_wrong_unit_is_not_learned(api, runs):
    before = api.recommend()
    assert get_cause_codes(api.observe(**runs)) == ["times_not_usable"]
    assert api.recommend() == before


def test_implied_al_applies_only_to_observed_drafter(api):
    other = {"drafters": [build_drafter("dflash")]}
    before = api.get_point(**other)["speedup"]
    observed = api.observe(baseline={"tpot_ms": 7.5}, speculative={"tpot_ms": 2.8})
    assert api.get_point()["speedup"] == pytest.approx(7.5 / 2.8, rel=0.03)
    assert api.get_point()["acceptance_length"] == pytest.approx(
        observed["implied_acceptance_length"], rel=0.02
    )
    assert api.get_point(**other)["speedup"] == pytest.approx(before, rel=0.06)


def test_slow_run_without_al_requests_al(api):
    observed = api.observe(baseline={"tpot_ms": 7.5}, speculative={"tpot_ms": 10})
    assert get_cause_codes(observed) == ["acceptance_not_given"]
    assert "this same run" in observed["diagnosis"]["next_measurement"]


def test_learned_speedup_never_exceeds_al(api):
    api.observe(speculative={"tpot_ms": 1.6, "acceptance_length": 2.3})
    points = [
        point
        for candidate in api.recommend(drafters=None)["candidates"]
        for point in candidate["curve"]
    ]
    assert max(point["speedup"] / point["acceptance_length"] for point in points) <= 1


def test_incompatible_observed_drafter_is_rejected(api):
    response = api.post(
        drafter=build_drafter("dflash", checkpoint="z-lab/Qwen3-8B-DFlash-b16"),
        speculative={"tpot_ms": 4},
    )
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "drafter")


@pytest.mark.parametrize("drafters", [None, [build_drafter()]])
def test_unnamed_drafter_launches_as_published_checkpoint(api, drafters):
    api.observe(drafter=build_drafter(), speculative={"acceptance_length": 3.9})
    answer = api.recommend(drafters=drafters)
    entry = load_builtin_catalog().match_drafter(answer["launch"]["speculative_config"]["model"])
    assert (entry.method, entry.name) == ("eagle3", answer["recommendation"]["checkpoint"])
    assert "acceptance_names_no_checkpoint" in [warning["code"] for warning in answer["warnings"]]


def test_report_sets_engine_and_tensor_parallel(api):
    run = build_report(
        backend="sglang", max_concurrency=8, server_info={"tp_size": 2}, mean_tpot_ms=16
    )
    observed = api.observe(baseline=run)
    assert (observed["deployment"]["engine"], observed["deployment"]["tensor_parallel"]) == (
        "sglang",
        2,
    )
    assert get_cause_codes(api.observe(baseline=run, engine="vllm")) == ["baseline_not_comparable"]
