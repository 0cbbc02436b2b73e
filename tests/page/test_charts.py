import pytest

from draftwise.web.charts.axes import build_linear_axis, build_log2_axis, spread_positions
from draftwise.web.charts.speedup import build_speedup_chart
from draftwise.web.charts.step import build_step_rows
from tests.request_builders import LLAMA_70B, build_drafter, get_recommendation


def test_linear_axis_has_round_bounds():
    axis = build_linear_axis([0.93, 2.31], intervals=4)
    assert axis.ticks == [0.5, 1, 1.5, 2, 2.5]
    assert axis.to_percent(1) == 25


def test_log2_axis_spaces_doublings_evenly():
    assert [build_log2_axis(16).to_percent(load) for load in (1, 2, 4, 16)] == [0, 25, 50, 100]


def test_spread_labels_stay_within_plot():
    assert spread_positions([10, 11, 98, 99], gap=5) == [10, 15, 95, 100]


def test_ring_marks_recommended_point():
    answer = get_recommendation(LLAMA_70B, concurrency=16)
    plot, chosen = build_speedup_chart(answer), answer.recommendation
    (ring,) = (dot for dot in plot.dots if "ring" in dot.style)
    assert ring.x == pytest.approx(100 * chosen.draft_length / 16, abs=0.01)
    assert ring.y == pytest.approx(
        100 * (plot.y.high - chosen.speedup) / (plot.y.high - plot.y.low), abs=0.01
    )


def test_guideline_beyond_axis_is_in_margin():
    plot = build_speedup_chart(get_recommendation(LLAMA_70B, tensor_parallel=4))
    badges = {badge.text: badge for badge in plot.badges}
    assert (badges["2"].x, badges["2"].dx) == (100 * 15 / 16, 0)
    assert badges["3"].x == 100
    assert badges["3"].dx > 0
    assert "→ 31" in [label.text for label in plot.labels]


def test_queueing_points_are_crossed():
    case = {"tensor_parallel": 1, "drafters": [build_drafter("mtp")]}
    case["model"] = "Qwen/Qwen3.5-9B"  # Each drafted token takes a recurrent state.
    answer = get_recommendation(
        concurrency=get_recommendation(**case).candidates[0].curve[3].max_concurrency, **case
    )
    queuing = [point for point in answer.candidates[0].curve if not point.fits]
    assert 0 < len(queuing) < 16
    assert [label.text for label in build_speedup_chart(answer).labels].count("×") == len(queuing)


def test_step_rows_sum_to_step_time():
    answer = get_recommendation("deepseek-ai/DeepSeek-R1", "b200")
    chosen, rows = answer.recommendation, build_step_rows(answer.recommendation)
    assert sum(row.baseline_ms for row in rows) == pytest.approx(answer.baseline.step_ms)
    assert sum(row.speculative_ms for row in rows) == pytest.approx(
        chosen.verify_ms + chosen.draft_ms
    )
