"""Chart tokens/s per GPU against tokens/s per user, with and without speculation."""

from collections.abc import Sequence

from draftwise.schema.answer import Performance, RecommendAnswer
from draftwise.schema.sweep import Frontier, OperatingPoint
from draftwise.web.charts.axes import build_linear_axis
from draftwise.web.charts.label_layout import resolve_label_overlaps
from draftwise.web.charts.plot import Pair, Plot
from draftwise.web.formatting import format_number

LABEL_WIDTH_PERCENT = 24
SIZES_PX = ((245, 240), (320, 240), (330, 373), (420, 373))


def build_pareto_chart(frontier: Frontier, answer: RecommendAnswer) -> Plot | None:
    if not frontier.baseline or not frontier.speculative:
        return None
    requested_points = _get_requested_points(answer)
    pairs = [
        *map(_get_coordinates, (*frontier.baseline, *frontier.speculative)),
        *requested_points.values(),
        (0, 0),
    ]
    x, y = (build_linear_axis(values, intervals=6) for values in zip(*pairs, strict=True))
    plot = Plot(
        "Tokens per second per GPU against tokens per second per user, with and without"
        " speculation.",
        x,
        y,
    )
    _draw_frontier(plot, frontier.baseline, "other")
    _draw_frontier(plot, frontier.speculative, "lead")
    for style, pair in requested_points.items():
        plot.add_dot(pair, f"ring {style}", "Your load")
    _label_baseline(plot, frontier.baseline)
    knee = _find_knee(frontier.speculative)
    plot.add_label(
        knee,
        "lead strong",
        "With speculation" if x.to_percent(knee[0]) < 100 - 2 * LABEL_WIDTH_PERCENT else "With",
        dx=11,
        dy=-11,
    )
    return resolve_label_overlaps(plot, SIZES_PX)


def _get_requested_points(answer: RecommendAnswer) -> dict[str, Pair]:
    """Return the coordinates of the requested load, by style. A load that queues has none."""
    performances: dict[str, Performance] = {"other": answer.baseline, "lead": answer.recommendation}
    gpus = answer.deployment.tensor_parallel or 1
    fitting = {
        style: performance
        for style, performance in performances.items()
        if performance.max_concurrency >= answer.workload.batch
        and (performance.max_request_rate_per_s or 0) >= (answer.workload.request_rate_per_s or 0)
    }
    return {
        style: (1e3 / performance.tpot_ms, performance.output_tokens_per_s / gpus)
        for style, performance in fitting.items()
    }


def _get_coordinates(point: OperatingPoint) -> Pair:
    return point.tokens_per_s_per_user, point.tokens_per_s_per_gpu


def _find_knee(points: Sequence[OperatingPoint]) -> Pair:
    """Return the coordinates of the point that maximizes x * y."""
    return max(map(_get_coordinates, points), key=lambda pair: pair[0] * pair[1])


def _label_baseline(plot: Plot, points: Sequence[OperatingPoint]) -> None:
    """Label the baseline left of its knee if that clears the y axis, else at its fastest point."""
    eligible = [
        point
        for point in points
        if plot.x.to_percent(point.tokens_per_s_per_user) >= LABEL_WIDTH_PERCENT
    ]
    if eligible:
        plot.add_label(_find_knee(eligible), "other strong end", "Without", dx=-11, dy=5)
    else:
        plot.add_label(_get_coordinates(points[0]), "other strong", "Without", dx=11, dy=-4)


def _draw_frontier(plot: Plot, points: Sequence[OperatingPoint], style: str) -> None:
    plot.add_line(map(_get_coordinates, points), f"curve {style}")
    for point in points:
        per_user, per_gpu = map(format_number, _get_coordinates(point))
        plot.add_dot(
            _get_coordinates(point),
            style,
            f"Concurrency {point.concurrency:,}: {per_user} per user, {per_gpu} per GPU",
        )
