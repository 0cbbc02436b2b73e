"""POST /training, as a team with a fine-tune uses it."""

from functools import cache
from math import ceil

import pytest

from draftwise.advisor.scenario import require_scenario
from draftwise.advisor.training.answer import plan_training
from draftwise.api.examples import TRAINING_EXAMPLES
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.training import TrainingRequest
from tests.request_builders import LLAMA_8B, build_request, get_recommendation

DISTILL = TRAINING_EXAMPLES["distill"]["value"]
FINE_TUNE = {"name": "acme/support-8b", "base_model": LLAMA_8B}
HEADLESS = "Qwen/Qwen2.5-32B-Instruct"
ONE_RUN = {"methods": ["eagle3"], "samples": 100_000, "epochs": 2, "from_scratch": True}


def get_answer(body):
    return plan_training(TrainingRequest.model_validate(body), load_builtin_catalog())


def get_first_option(model=HEADLESS, training=None, **fields):
    body = build_request(model, training=ONE_RUN | (training or {}), **fields)
    return get_answer(body).options[0]


def list_codes(answer):
    return [warning.code for warning in answer.warnings]


@cache
def get_distill_answer():
    return get_answer(DISTILL)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (FINE_TUNE, {"concurrency": 16}),
        (LLAMA_8B, {"request_rate_per_s": 5, "engine": "sglang", "objective": "throughput"}),
        ("Qwen/Qwen3-8B", {"gpu": "a100", "concurrency": 8, "input_tokens": 16_000}),
    ],
)
def test_option_speedup_equals_recommend_with_same_head_and_acceptance(model, fields):
    training = {"samples": 50_000, "epochs": 2}
    answer = get_answer(build_request(model, training=training, **fields))
    existing = get_recommendation(model, **fields).recommendation
    assert answer.without_training.model_dump().items() <= existing.model_dump().items()
    heads = {(option.method, option.initial_checkpoint): option for option in answer.options}
    assert len(heads) >= 4
    for option in heads.values():
        drafters = [option.drafter.model_dump()]
        best = get_recommendation(model, drafters=drafters, **fields).recommendation
        assert (best.draft_length, best.acceptance_length, best.speedup) == (
            option.draft_length,
            option.acceptance_length,
            option.speedup,
        )
        low, high = option.speedup_interval
        assert low < best.speedup_interval[0] < best.speedup_interval[1] < high


def test_new_head_of_typical_shape_is_priced_as_recommend_prices_an_untrained_one():
    option = get_first_option(concurrency=8, tensor_parallel=2)
    lengths = {option.draft_length: option.acceptance_length}
    drafter = {"method": "eagle3", "acceptance": {"length_by_draft_length": lengths}}
    answer = get_recommendation(HEADLESS, concurrency=8, tensor_parallel=2, drafters=[drafter])
    point = answer.candidates[0].curve[option.draft_length - 1]
    assert option.speedup == pytest.approx(point.speedup, rel=1e-6)


def test_measured_distill_is_adapted_and_payback_follows_saved_replicas():
    answer = get_distill_answer()
    option = answer.recommendation
    assert option.initial_checkpoint == DISTILL["drafters"][0]["checkpoint"]
    assert option.gain == pytest.approx(option.speedup / answer.without_training.speedup)
    gpu_hours = option.data_generation_gpu_hours + option.training_gpu_hours
    assert option.cost == pytest.approx(2.5 * gpu_hours)
    assert option.gpus_saved == 12 - ceil(12 / option.throughput_gain) > 0
    assert option.payback_days == pytest.approx(gpu_hours / option.gpus_saved / 24)
    low, high = option.payback_days_interval
    assert low < option.payback_days < high
    assert "training_baseline_restricted" in list_codes(answer)


def test_adaptation_matches_published_repair():
    training = DISTILL["training"] | {"samples": 16_000, "epochs": 1, "tokens_per_sample": 1024}
    workload = {"input_tokens": 512, "output_tokens": 512}
    (option,) = get_answer(DISTILL | {"training": training, "workload": workload}).options
    assert option.drafter.acceptance.length_by_draft_length[4] == pytest.approx(2.54, rel=0.15)


def test_measured_acceptance_raises_new_heads_by_a_bounded_amount():
    typical, high, perfect = (
        get_first_option(LLAMA_8B, drafters=[{"method": "dflash", "acceptance": acceptance}])
        for acceptance in (None, {"rate": 0.95}, {"rate": 1})
    )
    assert typical.acceptance_length < high.acceptance_length == perfect.acceptance_length


def test_light_fine_tune_is_not_trained():
    body = build_request(FINE_TUNE, concurrency=16, replicas=12, training={"from_scratch": False})
    answer = get_answer(body)
    assert answer.recommendation is None
    assert any(option.gpus_saved for option in answer.options)
    assert "training_baseline_unmeasured" in list_codes(answer)
    assert [excluded.method for excluded in answer.excluded] == ["dspark"]


@pytest.mark.parametrize(
    ("replicas", "horizon_days", "is_trained"), [(8, 90, True), (1, 90, False), (8, 1, False)]
)
def test_model_without_head_is_trained_only_if_fleet_repays_it(replicas, horizon_days, is_trained):
    training = ONE_RUN | {"horizon_days": horizon_days, "samples": 1_000_000}
    answer = get_answer(build_request(HEADLESS, replicas=replicas, training=training))
    assert answer.options[0].gain > 1.4
    assert (answer.recommendation is not None) == is_trained
    assert (answer.options[0].payback_days is None) == (replicas == 1)


def test_gpu_hours_scale_with_samples_and_epochs():
    base, more_samples, more_epochs = (
        get_first_option(training=change) for change in ({}, {"samples": 200_000}, {"epochs": 4})
    )
    assert more_samples.gpu_hours == pytest.approx(2 * base.gpu_hours)
    assert more_epochs.training_gpu_hours == pytest.approx(2 * base.training_gpu_hours)
    assert more_epochs.data_generation_gpu_hours == base.data_generation_gpu_hours
    base_al, samples_al, epochs_al = (
        option.drafter.acceptance.length_by_draft_length[4]
        for option in (base, more_samples, more_epochs)
    )
    assert base_al < epochs_al < samples_al


def test_hidden_states_cost_two_flops_per_parameter_at_a_plausible_utilization():
    option = get_first_option(LLAMA_8B)
    peak_hours = 2 * 7.0e9 * 100_000 * 1536 * 2 / 989e12 / 3600
    assert 0.3 < peak_hours / option.hidden_states_gpu_hours < 0.8


def test_budget_limits_every_option_and_is_fully_used():
    training = {"methods": ["eagle3"], "budget_gpu_hours": 40}
    answer = get_answer(build_request(HEADLESS, training=training))
    assert 39 < max(option.gpu_hours for option in answer.options) <= 40
    empty = get_answer(build_request(HEADLESS, training=training | {"budget_gpu_hours": 0.01}))
    assert (empty.options, empty.recommendation, len(empty.excluded)) == ([], None, 1)


def test_training_gpu_is_converted_by_price():
    fields = {"replicas": 8, "gpu_prices_per_hour": {"h100": 2, "B200": 6}}
    option = get_first_option(training={"gpu": "b200"}, **fields)
    assert option.cost == pytest.approx(6 * option.gpu_hours)
    assert option.payback_days == pytest.approx(option.cost / (2 * 24 * option.gpus_saved))


def test_unpriced_gpu_and_extrapolation_warn():
    training = ONE_RUN | {"gpu": "b200", "samples": 10**8}
    answer = get_answer(build_request(HEADLESS, training=training))
    assert answer.options[0].cost is None
    assert {"gpu_without_price", "training_extrapolated"} <= set(list_codes(answer))


def test_methods_that_engine_does_not_load_are_excluded():
    training = {"samples": 10_000, "epochs": 1}
    answer = get_answer(build_request(LLAMA_8B, engine_version="0.11.0", training=training))
    assert {option.method for option in answer.options} == {"eagle3"}
    assert [excluded.method for excluded in answer.excluded] == ["dflash", "dspark"]


def test_deeper_block_head_accepts_more_and_costs_more():
    shallow, deep = (
        get_first_option(LLAMA_8B, {"methods": ["dflash"], "layers": layers}) for layers in (2, 8)
    )
    assert (shallow.layers, deep.layers) == (2, 8)
    assert shallow.gpu_hours < deep.gpu_hours
    lengths = [option.drafter.acceptance.length_by_draft_length[7] for option in (shallow, deep)]
    assert 1.1 < lengths[1] / lengths[0] < 1.4


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"replicas": 0}, "replicas"),
        ({"training": {"methods": ["ngram"]}}, "training.methods.0"),
        ({"training": {"gpu": "h9000"}}, "training.gpu"),
        ({"training": {"tokens_per_sample": 100_000}}, "training.tokens_per_sample"),
        ({"training": {"layers": 3, "from_scratch": False}}, "training"),
        ({"gpu_prices_per_hour": {"h9000": 1}}, "gpu_prices_per_hour"),
    ],
)
def test_invalid_input_names_its_field(client, fields, field):
    response = client.post("/training", json=build_request("Qwen/Qwen3-8B", **fields))
    assert response.status_code == 422
    assert [error["field"] for error in response.json()["errors"]] == [field]


def test_single_replica_gets_best_option_and_the_fleet_that_repays_it():
    def plan_fleet(replicas):
        training = {"methods": ["eagle3"], "epochs": 3}
        return get_answer(build_request(HEADLESS, replicas=replicas, training=training))

    answer = plan_fleet(1)
    best = answer.best_option
    assert answer.recommendation is None
    assert best.gain > 1.4
    assert best.break_even_replicas == ceil(1 / (1 - 1 / best.throughput_gain))
    assert plan_fleet(best.break_even_replicas - 1).recommendation is None
    assert plan_fleet(best.break_even_replicas).recommendation.trainer == best.trainer


def test_short_horizon_raises_break_even_replicas():
    long, short = (get_first_option(training={"horizon_days": days}) for days in (90, 1))
    fleet_hours = 24 * short.break_even_replicas
    assert short.break_even_replicas > long.break_even_replicas
    assert fleet_hours / short.throughput_gain + short.gpu_hours < fleet_hours


@pytest.mark.parametrize("from_scratch", [None, False])
def test_option_without_trainer_is_not_recommended(from_scratch):
    training = {"methods": ["eagle3"], "samples": 100_000, "epochs": 3}
    training["from_scratch"] = from_scratch
    drafters = [{"method": "eagle3", "acceptance": {"rate": 0.4}}]
    fields = {"engine": "sglang", "replicas": 12, "drafters": drafters, "training": training}
    answer = get_answer(build_request(FINE_TUNE, **fields))
    (adapted,) = (option for option in answer.options if option.initial_checkpoint)
    assert (adapted.trainer, adapted.break_even_replicas <= 12) == (None, True)
    if from_scratch is False:
        assert (answer.recommendation, answer.best_option) == (None, adapted)
    else:
        assert answer.recommendation.trainer.name == "specforge"


def test_gain_interval_of_unmeasured_head_follows_gain_from_its_lowest_acceptance():
    drafter = {"method": "eagle3", "checkpoint": DISTILL["drafters"][0]["checkpoint"]}
    training = {"from_scratch": False, "samples": 4000, "epochs": 1}
    request = TrainingRequest(**build_request(FINE_TUNE, drafters=[drafter]))
    (candidate,) = require_scenario(request, load_builtin_catalog()).candidates
    lowest = {"length_by_draft_length": {3: candidate.acceptance.low[2]}}
    unmeasured, degraded = (
        get_first_option(FINE_TUNE, training, drafters=[drafter | fields])
        for fields in ({}, {"acceptance": lowest})
    )
    assert degraded.gain < unmeasured.gain_interval[1] < 1.1 * degraded.gain_interval[1]
    assert unmeasured.speedup_interval[0] < degraded.speedup
