"""POST /codesign: its frontiers against /recommend, and its comparison of designs."""

from functools import cache
from itertools import product

import pytest
from pydantic import ValidationError

from draftwise.advisor.codesign.answer import codesign
from draftwise.advisor.recommend import recommend
from draftwise.advisor.resolve import resolve_timer
from draftwise.advisor.scenario import require_scenario
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.planning.load_choices import choose_per_load
from draftwise.core.planning.optimizer import optimize
from draftwise.core.planning.speedups import Correction
from draftwise.schema.codesign import CodesignRequest
from draftwise.schema.request import RecommendRequest
from tools.guideline_plots import build_plots

DENSE, MOE, WITH_MTP = "Qwen/Qwen3-32B", "Qwen/Qwen3-30B-A3B", "deepseek-ai/DeepSeek-R1"
HYBRID = "Qwen/Qwen3-Next-80B-A3B-Instruct"
SETUP = {"gpu": "h200-sxm", "workload": {"input_tokens": 4000}}


def run_codesign(model=DENSE, fields=None, **design_space):
    request = CodesignRequest(model=model, design_space=design_space, **SETUP | (fields or {}))
    return codesign(request, load_builtin_catalog())


def get_architecture(name):
    return load_builtin_catalog().find_model(name).architecture


def build_architecture(kv_heads, layers, mtp_layers):
    """Return the dense model with these values, built without the code under test."""
    model = get_architecture(DENSE).model_dump()
    attention, mlp = sorted(model["layers"], key=lambda layer: layer["kind"])
    stack = [attention | {"kv_heads": kv_heads}, mlp]
    head = {"layers": [layer | {"count": 1} for layer in stack], "modules": mtp_layers}
    return model | {
        "layers": [layer | {"count": layers} for layer in stack],
        "mtp": head if mtp_layers else None,
    }


def assert_frontier_matches_recommend(design, model, fields):
    assert len(design.frontier) >= 4
    for point in design.frontier:
        body = SETUP | fields | {"deployment": {"tensor_parallel": design.tensor_parallel}}
        body["workload"] = body["workload"] | {"concurrency": point.concurrency}
        request = RecommendRequest(model=model, **body)
        expected = recommend(request, load_builtin_catalog()).recommendation
        assert (point.method, point.draft_length) == (expected.method, expected.draft_length)
        assert point.acceptance_length == pytest.approx(expected.acceptance_length)
        assert point.tokens_per_s_per_user == pytest.approx(1e3 / expected.tpot_ms)
        assert point.tokens_per_s_per_gpu == pytest.approx(
            expected.output_tokens_per_s / design.tensor_parallel
        )


@pytest.mark.parametrize(
    ("model", "gpus", "fields"),
    [(DENSE, 1, {}), (MOE, 1, {"objective": "throughput"}), (WITH_MTP, 8, {})],
)
def test_base_model_frontier_matches_recommend(model, gpus, fields):
    (design,) = run_codesign(model, fields, tensor_parallel=[gpus]).designs
    assert_frontier_matches_recommend(design, model, fields)


def test_changed_design_frontier_matches_recommend():
    def build_model(*values):
        return {
            "name": "my-org/next",
            "architecture": build_architecture(*values) | {"packaging": None},
        }

    fields = {"drafters": [{"method": "mtp"}]}
    space = {"kv_heads": [4], "layers": [48], "mtp_layers": [3]}
    (design,) = run_codesign(build_model(8, 64, 1), fields, **space).designs
    assert design.frontier[0].method == "mtp"
    assert_frontier_matches_recommend(design, build_model(4, 48, 3), fields)


@cache
def get_grid_answer():
    fields = {"tpot_limit_ms": 25, "hold_constant": "total_parameters"}
    return run_codesign(
        fields=fields, kv_heads=[2, 5, 8], mtp_layers=[0, 1, 7], tensor_parallel=[1, 4]
    )


def test_every_combination_is_answered_and_only_invalid_ones_have_errors():
    designs = get_grid_answer().designs
    assert [tuple(design.parameters.values()) for design in designs] == list(
        product([2, 5, 8], [0, 1, 7], [1, 4])
    )
    for design in designs:
        is_invalid = design.parameters["kv_heads"] == 5
        assert (design.error is not None, not design.frontier) == (is_invalid, is_invalid)
        assert all(point.tokens_per_s_per_user >= 40 for point in design.frontier)


def test_pareto_flag_matches_pairwise_comparison():
    designs = get_grid_answer().designs
    frontiers = [
        [(point.tokens_per_s_per_user, point.tokens_per_s_per_gpu) for point in design.frontier]
        for design in designs
    ]
    points = [point for frontier in frontiers for point in frontier]
    expected = [
        any(
            not any(x >= point[0] and y >= point[1] and (x, y) != point for x, y in points)
            for point in frontier
        )
        for frontier in frontiers
    ]
    outputs = [design.score.tokens_per_s_per_gpu if design.score else 0 for design in designs]
    expected[outputs.index(max(outputs))] = True
    assert [design.is_pareto_optimal for design in designs] == expected
    assert 0 < sum(expected) < 12


def test_mtp_layers_raise_speed_only_with_speculation():
    none, one, seven = get_grid_answer().designs[0:6:2]
    assert none.baseline_score == one.baseline_score == seven.baseline_score
    assert "mtp" not in {point.method for point in none.frontier}
    assert seven.score.tokens_per_s_per_user > 1.03 * one.score.tokens_per_s_per_user


def test_sensitivity_is_geometric_mean_over_matched_designs():
    answer = get_grid_answer()
    scores = [design.score.tokens_per_s_per_user for design in answer.designs if design.score]
    expected = 1.0
    for one_gpu, four_gpus in zip(scores[::2], scores[1::2], strict=True):
        expected *= (four_gpus / one_gpu) ** (1 / 6)
    (item,) = (item for item in answer.sensitivities if item.parameter == "tensor_parallel")
    effect = item.tokens_per_s_per_user
    assert (effect.best_value, effect.ratio) == (4, pytest.approx(expected))


def test_speculation_favors_fewer_gpus_by_guideline_1():
    answer = get_grid_answer()
    (change,) = (item for item in answer.ranking_changes if item.parameter == "tensor_parallel")
    winner, loser = answer.designs[change.winner], answer.designs[change.baseline_winner]
    assert (winner.tensor_parallel, loser.tensor_parallel, change.guideline) == (1, 4, 1)
    assert getattr(winner.score, change.metric) > getattr(loser.score, change.metric)
    assert getattr(winner.baseline_score, change.metric) < getattr(
        loser.baseline_score, change.metric
    )


@pytest.mark.parametrize("count_name", ["total_parameters", "active_parameters"])
def test_hold_constant_keeps_parameter_count(count_name):
    space = {"layers": [24, 61], "experts": [64, 256], "experts_per_token": [4]}
    designs = run_codesign(MOE, {"hold_constant": count_name}, **space).designs
    expected = getattr(get_architecture(MOE), count_name)
    assert [getattr(design, count_name) for design in designs] == pytest.approx(
        [expected] * 4, rel=0.01
    )


def test_acceptance_follows_drafter_depth_and_vocabulary():
    fields = {"drafters": [{"method": "dflash", "draft_lengths": [7]}]}
    space = {"drafter_layers": [3, 8], "drafter_vocab_size": [16_000, 151_936, 200_000]}
    designs = run_codesign(fields=fields, **space).designs
    assert [design.error is not None for design in designs] == [False, False, True] * 2
    pruned, shallow, _, deep = (
        design.frontier[0].acceptance_length for design in designs if not design.error
    )
    assert pruned < shallow < deep


def test_design_past_memory_has_error_and_parameter_count():
    fits, too_large = run_codesign(MOE, experts=[128, 1024], tensor_parallel=[1]).designs
    assert fits.error is None
    assert too_large.error is not None
    assert too_large.total_parameters > 7 * fits.total_parameters


@pytest.mark.parametrize(
    ("fields", "space", "field"),
    [
        ({}, {"experts": [8]}, "design_space.experts"),
        ({"drafters": [{"method": "ngram"}]}, {"drafter_layers": [2]}, "drafters"),
        ({"drafters": [{"method": "eagle3"}]}, {"mtp_layers": [2]}, "drafters"),
        (
            {"max_draft_length": 128},
            {"layers": list(range(1, 65)), "head_dim": list(range(1, 65))},
            "design_space",
        ),
    ],
)
def test_unusable_design_space_is_rejected(fields, space, field):
    with pytest.raises(InvalidInputError) as raised:
        run_codesign(fields=fields, **space)
    assert raised.value.field == field


def test_design_count_past_limit_fails_validation():
    with pytest.raises(ValidationError) as raised:
        run_codesign(layers=list(range(1, 66)), head_dim=list(range(1, 65)))
    assert raised.value.errors()[0]["loc"] == ("design_space",)


def test_progress_is_reported_per_design():
    calls = []
    request = CodesignRequest(model=DENSE, design_space={"layers": [8, 16]}, **SETUP)
    codesign(request, load_builtin_catalog(), progress=lambda *counts: calls.append(counts))
    assert calls == [(1, 2), (2, 2)]


def test_unknown_model_without_listed_drafter_warns():
    answer = run_codesign({"architecture": build_architecture(4, 20, 0)}, kv_heads=[2])
    assert "designs_have_no_head" in [warning.code for warning in answer.warnings]


def test_unset_size_is_base_models_unless_design_needs_more():
    designs = run_codesign(MOE, experts=[32, 128, 512]).designs
    assert [design.tensor_parallel for design in designs] == [1, 1, 2]


def test_guideline_plots_show_batch_shift_and_tile_steps():
    plots = build_plots(resolve_timer("b200", "vllm", None, load_builtin_catalog()))
    gemm = plots["gemm-throughput.svg"]
    batches = gemm.x.tolist()
    assert gemm.series["D = 7"][batches.index(32)] == pytest.approx(
        gemm.series["D = 0"][batches.index(256)]
    )
    times = plots["attention-tiles.svg"].series["G = 32"]
    assert [length for length in range(16) if times[length + 1] > 1.1 * times[length]] == [
        3,
        7,
        11,
        15,
    ]


def test_near_tie_selects_measured_draft_length_as_optimizer_does():
    request = RecommendRequest(model=DENSE, drafters=[{"method": "eagle3"}], **SETUP)
    scenario = require_scenario(request, load_builtin_catalog())
    replica, candidates = scenario.replica, scenario.candidates[:1]
    (unmeasured,) = optimize(replica, candidates, "latency", [1])
    longer = unmeasured.leader.best_length + 1

    def correct_times(grid, baseline, points):
        return Correction(measured=points.draft_length == longer)

    (measured,) = optimize(replica, candidates, "latency", [1], correct_times)
    (choices,) = choose_per_load(replica, [candidates], "latency", [1], correct_times)
    assert choices.points.draft_length.item() == measured.leader.best_length == longer


def test_mtp_head_that_limits_the_batch_does_not_lower_output():
    without, with_head = run_codesign(HYBRID, {"workload": {}}, mtp_layers=[0, 3]).designs
    assert with_head.score.tokens_per_s_per_gpu >= without.score.tokens_per_s_per_gpu


def test_adjusted_width_does_not_hide_start_error():
    fields = {"hold_constant": "total_parameters", "deployment": {"engine_version": "0.11.0"}}
    designs = run_codesign("Qwen/Qwen3.5-27B", fields, layers=[64, 32]).designs
    assert designs[0].intermediate_size < designs[1].intermediate_size
    assert designs[0].error == designs[1].error is not None


def test_include_is_rejected():
    with pytest.raises(ValidationError, match="include"):
        run_codesign(fields={"include": ["guidelines"]}, layers=[8])


@pytest.mark.parametrize(
    ("model", "space"),
    [
        (DENSE, {"kv_heads": [2, 8], "layers": [16, 64], "mtp_layers": [0, 2]}),
        (HYBRID, {"layers": [1, 48], "tensor_parallel": [2, 4]}),
    ],
)
def test_design_does_not_depend_on_the_other_designs(model, space):
    designs = run_codesign(model, **space).designs
    assert sum(bool(design.frontier) for design in designs) > 1
    for design in designs:
        single = {name: [value] for name, value in design.parameters.items()}
        assert run_codesign(model, **single).designs[0].frontier == design.frontier
