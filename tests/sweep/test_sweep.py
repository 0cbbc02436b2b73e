from itertools import pairwise

import pytest

from draftwise.advisor.sweep.answer import sweep
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import InvalidInputError
from draftwise.schema.answer import Choice
from draftwise.schema.sweep import SweepRequest
from tests.request_builders import (
    LLAMA_70B,
    build_dense_model,
    build_drafter,
    build_request,
    get_curve,
    get_recommendation,
    get_warning_codes,
)

SHORT = {"input_tokens": 200, "output_tokens": 400}
EAGLE = {"drafters": [build_drafter(rate=0.7)]}


WEAK_EAGLE = {"drafters": [build_drafter(rate=0.6)]}


def run_sweep(*model, **fields):
    return sweep(
        SweepRequest.model_validate(build_request(*model, **fields)), load_builtin_catalog()
    )


@pytest.mark.parametrize("fields", [{}, {"total_requests": 200, "objective": "throughput"}])
def test_every_point_matches_recommend(fields):
    for point in run_sweep("Qwen/Qwen3-30B-A3B", tensor_parallel=2, **fields).series[0].points:
        expected = get_recommendation(
            "Qwen/Qwen3-30B-A3B", tensor_parallel=2, concurrency=point.concurrency, **fields
        )
        shared_fields = [
            name
            for name in Choice.model_fields
            if name not in ("speedup_interval", "break_even_acceptance_length")
        ]
        assert [getattr(point.best, name) for name in shared_fields] == pytest.approx(
            [getattr(expected.recommendation, name) for name in shared_fields]
        )
        assert dict(point.baseline) == pytest.approx(dict(expected.baseline))


def test_default_loads_span_capacity_with_decreasing_draft_length():
    points = run_sweep(**SHORT, **WEAK_EAGLE).series[0].points
    assert (points[0].concurrency, points[-1].concurrency) == (
        1,
        points[-1].baseline.max_concurrency,
    )
    assert (
        points[0].best.draft_length
        > points[6].best.draft_length
        > points[-1].best.draft_length
        == 0
    )


def test_break_even_concurrency_is_exact():
    stop = run_sweep(**SHORT, **WEAK_EAGLE).series[0].stops_paying_at_concurrency
    methods = [
        get_recommendation(
            tensor_parallel=1, concurrency=load, **SHORT, **WEAK_EAGLE
        ).recommendation.method
        for load in (stop - 1, stop)
    ]
    assert methods == ["eagle3", "none"]
    assert run_sweep(vary={"concurrency": [1, 2]}).series[0].stops_paying_at_concurrency is None


def test_frontier_is_pareto_optimal():
    frontier = run_sweep(LLAMA_70B, "h200-sxm", vary={"tensor_parallel": [2, 4, 8]}).frontiers[0]
    for points in (frontier.baseline, frontier.speculative):
        assert len({point.tensor_parallel for point in points}) > 1
        for faster, slower in pairwise(points):
            assert faster.tokens_per_s_per_user > slower.tokens_per_s_per_user
            assert faster.tokens_per_s_per_gpu < slower.tokens_per_s_per_gpu
    assert (
        frontier.speculative[0].tokens_per_s_per_user
        > 1.5 * frontier.baseline[0].tokens_per_s_per_user
    )


def test_max_concurrency_and_gpus_saved_at_tpot_limit():
    at_limit = run_sweep(LLAMA_70B, tensor_parallel=4, tpot_limit_ms=22).frontiers[0].at_limit

    def recommend_at(load):
        return get_recommendation(LLAMA_70B, tensor_parallel=4, concurrency=load)

    without, with_drafts = at_limit.baseline.concurrency, at_limit.speculative.concurrency
    assert recommend_at(without).baseline.tpot_ms <= 22 < recommend_at(without + 1).baseline.tpot_ms
    point = get_curve(recommend_at(with_drafts))[at_limit.speculative.draft_length]
    assert point.tpot_ms <= 22 < recommend_at(with_drafts + 1).recommendation.tpot_ms
    gain = point.output_tokens_per_s / recommend_at(without).baseline.output_tokens_per_s
    assert (at_limit.gpus_saved, at_limit.gpus_saved_share) == pytest.approx(
        (4 * (gain - 1), 1 - 1 / gain)
    )


def test_limit_reachable_only_with_speculation():
    answer = run_sweep(tpot_limit_ms=4)
    assert (answer.frontiers[0].at_limit.baseline, answer.frontiers[0].at_limit.gpus_saved) == (
        None,
        None,
    )
    assert answer.frontiers[0].at_limit.speculative.tpot_ms <= 4
    assert run_sweep(tpot_limit_ms=0.01).frontiers[0].at_limit.speculative is None


def test_fixed_draft_length_follows_load_weights():
    light, heavy = (
        run_sweep(**SHORT, **EAGLE, weight_by_concurrency=weights).series[0].plan
        for weights in ({1: 99, 128: 1}, {1: 1, 128: 99})
    )
    assert light.draft_length > heavy.draft_length
    speedups = [
        get_curve(get_recommendation(concurrency=load, **SHORT, **EAGLE))[
            light.draft_length
        ].speedup
        for load in (1, 128)
    ]
    assert light.speedup == pytest.approx(speedups[0] ** 0.99 * speedups[1] ** 0.01)


def test_schedule_is_recommended_only_for_wide_load_range():
    narrow, wide = (
        run_sweep(tensor_parallel=1, **SHORT, **EAGLE, vary={"concurrency": loads}).series[0].plan
        for loads in ([1, 4, 8], [1, 700])
    )
    assert (narrow.schedule_recommended, wide.schedule_recommended) == (False, True)
    assert wide.schedule_launch.speculative_config["num_speculative_tokens_per_batch_size"][0][
        :2
    ] == [1, 1]
    assert wide.launch.speculative_config["num_speculative_tokens"] == wide.draft_length


def test_zero_length_tier_has_drafter_overhead():
    loads = {"weight_by_concurrency": {1: 3, 512: 1}}
    series = run_sweep(**SHORT, **loads, drafters=[build_drafter(rate=0.35)]).series[0]
    assert series.plan.schedule[-1].draft_length == 0
    assert series.plan.schedule_speedup < 0.99 * series.points[0].best.speedup ** 0.75


def test_schedule_is_empty_if_engine_does_not_support_it():
    plan = (
        run_sweep("Qwen/Qwen3-8B", engine="sglang", drafters=[build_drafter("dflash")])
        .series[0]
        .plan
    )
    assert (plan.method, plan.schedule, plan.schedule_launch) == ("dflash", [], None)


def test_plan_is_baseline_without_useful_drafter():
    series = run_sweep(drafters=[build_drafter(rate=0.05)]).series[0]
    assert (series.plan.method, series.stops_paying_at_concurrency) == ("none", 1)
    assert series.plan.launch.command == series.plan.launch.baseline_command


def test_unfit_sizes_are_omitted_with_warning():
    answer = run_sweep(LLAMA_70B, vary={"tensor_parallel": [1, 3, 4], "input_tokens": [1000, 8000]})
    assert [(series.input_tokens, series.tensor_parallel) for series in answer.series] == [
        (1000, 4),
        (8000, 4),
    ]
    assert "series_does_not_fit" in get_warning_codes(answer)


@pytest.mark.parametrize(
    "fields",
    [
        {"vary": {"input_tokens": list(range(100, 116)), "tensor_parallel": [1, 2, 4]}},
        {"vary": {"concurrency": list(range(1, 129))}, "max_draft_length": 128},
        {
            "vary": {"input_tokens": list(range(100, 116))},
            "max_draft_length": 128,
            "tpot_limit_ms": 20,
        },
    ],
)
def test_too_many_points_are_rejected(fields):
    with pytest.raises(InvalidInputError) as raised:
        run_sweep(**fields)
    assert raised.value.field == "vary"


def test_drafter_with_lower_capacity_can_win_at_limit():
    answer = run_sweep(LLAMA_70B, tpot_limit_ms=40, kv_cache_gib=10)
    at_limit, frontier = answer.frontiers[0].at_limit, answer.frontiers[0].speculative
    assert at_limit.speculative.method == "eagle3"
    assert at_limit.speculative.concurrency < at_limit.baseline.concurrency
    assert at_limit.speculative.tokens_per_s_per_gpu == pytest.approx(
        frontier[-1].tokens_per_s_per_gpu, rel=0.02
    )


def test_replica_is_sized_for_max_load_or_warns():
    loads = {"weight_by_concurrency": {1: 1, 256: 0}}
    assert run_sweep(LLAMA_70B, **loads).series[0].tensor_parallel == 4
    assert "baseline_does_not_fit" in get_warning_codes(
        run_sweep(LLAMA_70B, tensor_parallel=2, **loads)
    )


def test_variant_matches_recommend_for_its_architecture():
    setup = {
        "concurrency": 16,
        "input_tokens": 16000,
        "tensor_parallel": 1,
        "drafters": [build_drafter(rate=0.8)],
    }
    answer = run_sweep(build_dense_model(), **setup, vary={"kv_heads": [2]})
    unchanged, variant = answer.variants
    expected = get_recommendation(build_dense_model(kv_heads=2), **setup)
    assert (variant.group_size, variant.baseline) == (16, expected.baseline)
    assert (
        variant.best.tpot_ms
        == get_curve(expected)[expected.candidates[0].best_draft_length].tpot_ms
    )
    assert variant.baseline.max_concurrency > 3.9 * unchanged.baseline.max_concurrency
    assert "acceptance_held_fixed" in get_warning_codes(answer)


def test_expert_variants_change_step_time_and_fit():
    vary = {"experts_per_token": [16], "experts": [1024]}
    unchanged, too_large, denser = run_sweep(
        "Qwen/Qwen3-30B-A3B", concurrency=4, vary=vary
    ).variants
    assert denser.baseline.tpot_ms > 1.2 * unchanged.baseline.tpot_ms
    assert (too_large.parameter, too_large.baseline, too_large.best) == ("experts", None, None)


@pytest.mark.parametrize("method", ["eagle3", "mtp", "dflash", "external"])
def test_required_acceptance_length_grows_with_drafter_cost(method):
    vary = {"drafter_layers": [24], "drafter_vocab_size": [4000]}
    unchanged, deeper, pruned = run_sweep(
        drafters=[build_drafter(method, rate=0.8, draft_lengths=[4])], vary=vary
    ).variants
    assert (
        pruned.required_acceptance_length
        < unchanged.best.acceptance_length
        < deeper.required_acceptance_length
    )
    matching = (
        deeper.best.speedup * deeper.required_acceptance_length / deeper.best.acceptance_length
    )
    assert matching == pytest.approx(unchanged.best.speedup, rel=0.01)


@pytest.mark.parametrize("vary", [{"kv_heads": [5]}, {"experts": [8]}])
def test_invalid_variant_is_rejected(vary):
    with pytest.raises(InvalidInputError) as raised:
        run_sweep(vary=vary)
    assert raised.value.field == f"vary.{next(iter(vary))}"
