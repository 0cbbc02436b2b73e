"""Chart speedup against D: the leading candidates together, and each candidate alone."""

from collections.abc import Sequence
from itertools import cycle, groupby

from draftwise.advisor.text.speedup import format_speedup
from draftwise.schema.answer import Candidate, RecommendAnswer, get_best_point
from draftwise.schema.guideline import Guideline
from draftwise.web.charts.axes import build_draft_length_axis, build_speedup_axis, spread_positions
from draftwise.web.charts.label_layout import resolve_label_overlaps
from draftwise.web.charts.plot import Mark, Plot
from draftwise.web.formatting import format_method

LABEL_GAP_PERCENT = 5.5
BADGE_GAP_PERCENT = 10
BADGE_ROW_PX = 20
RIGHT_EDGE_PERCENT = 80
SIZES_PX = ((198, 288), (400, 288), (780, 288))
SYMBOLS = "■▲◆▼●★"


def build_speedup_chart(answer: RecommendAnswer) -> Plot:
    leader, *others = candidates = select_charted_candidates(answer.candidates)
    best = get_best_point(leader)
    speedups = [point.speedup for candidate in others for point in candidate.curve]
    plot = Plot(
        f"Speedup against draft length. {format_method(leader.method)} is best at D ="
        f" {best.draft_length}, with {format_speedup(best.speedup)}.",
        build_draft_length_axis(_get_max_draft_length(candidates), intervals=8),
        build_speedup_axis([*speedups, *_list_interval_bounds(leader)], intervals=8),
    )
    plot.add_horizontal_line(1)
    _mark_guidelines(plot, answer.guidelines)
    _draw_band(plot, leader, "lead")
    styles = [
        _get_style(candidate, leader) + (f" hue-{index}" if index else "")
        for index, candidate in enumerate(candidates)
    ]
    for candidate, style, symbol in zip(others, styles[1:], cycle(SYMBOLS), strict=False):
        _draw_curve(plot, candidate, style, dotted=False)
        _mark_symbols(plot, candidate, style, symbol)
    _draw_curve(plot, leader, styles[0], dotted=True)
    _mark_best(plot, leader, "lead")
    text = f"D = {best.draft_length}: {format_speedup(best.speedup)}"
    plot.add_label(
        (best.draft_length, best.speedup),
        f"lead strong {plot.get_text_anchor(best.draft_length)}",
        text,
        dy=-17,
    )
    _label_ends(plot, candidates, styles)
    return resolve_label_overlaps(plot, SIZES_PX)


def build_drafter_charts(answer: RecommendAnswer) -> list[tuple[Candidate, Plot]]:
    """Build a chart for each candidate of `answer`, with shared axes."""
    x = build_draft_length_axis(_get_max_draft_length(answer.candidates), intervals=4)
    y = build_speedup_axis(
        [bound for candidate in answer.candidates for bound in _list_interval_bounds(candidate)],
        intervals=4,
    )
    charts = []
    for candidate in answer.candidates:
        title = candidate.checkpoint or format_method(candidate.method)
        plot = Plot(f"Speedup against draft length for {title}.", x, y)
        style = _get_style(candidate, answer.candidates[0])
        plot.add_horizontal_line(1)
        _draw_band(plot, candidate, style)
        _draw_curve(plot, candidate, style, dotted=False)
        _mark_best(plot, candidate, style)
        charts.append((candidate, plot))
    return charts


def select_charted_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return each method's best available candidate, and one faster unavailable candidate."""
    best_by_method: dict[str, Candidate] = {}
    for candidate in candidates:
        best_by_method.setdefault(candidate.method, candidate)
    leader, *others = best_by_method.values()
    faster_unavailable = [
        candidate
        for candidate in others
        if not candidate.available
        and get_best_point(candidate).speedup > get_best_point(leader).speedup
    ]
    return [
        leader,
        *(candidate for candidate in others if candidate.available),
        *faster_unavailable[:1],
    ]


def _get_max_draft_length(candidates: Sequence[Candidate]) -> int:
    return max(candidate.curve[-1].draft_length for candidate in candidates)


def _list_interval_bounds(candidate: Candidate) -> list[float]:
    return [bound for point in candidate.curve for bound in point.speedup_interval]


def _get_style(candidate: Candidate, leader: Candidate) -> str:
    return ("lead" if candidate is leader else "other") + (
        "" if candidate.available else " unavailable"
    )


def _draw_band(plot: Plot, candidate: Candidate, style: str) -> None:
    plot.add_band(
        [(point.draft_length, point.speedup_interval) for point in candidate.curve], style
    )


def _draw_curve(plot: Plot, candidate: Candidate, style: str, *, dotted: bool) -> None:
    plot.add_line(
        [(point.draft_length, point.speedup) for point in candidate.curve], f"curve {style}"
    )
    for point in candidate.curve:
        pair = point.draft_length, point.speedup
        if not point.fits:
            plot.add_label(pair, f"cross middle {style}", "×")
        elif dotted or len(candidate.curve) == 1:
            plot.add_dot(pair, style, f"D = {point.draft_length}: {format_speedup(point.speedup)}")


def _mark_best(plot: Plot, candidate: Candidate, style: str) -> None:
    best = get_best_point(candidate)
    plot.add_dot(
        (best.draft_length, best.speedup), f"ring {style}", f"Best: D = {best.draft_length}"
    )


def _mark_symbols(plot: Plot, candidate: Candidate, style: str, symbol: str) -> None:
    """Draw `symbol` at the best and last points, to distinguish the line without color."""
    for point in (get_best_point(candidate), candidate.curve[-1]):
        plot.add_label((point.draft_length, point.speedup), f"symbol middle {style}", symbol)


def _label_ends(plot: Plot, candidates: Sequence[Candidate], styles: Sequence[str]) -> None:
    """Label the end of each line, spreading the labels that would overlap."""
    ends = []
    for candidate, style in zip(candidates, styles, strict=True):
        x, y = plot.to_percent(candidate.curve[-1].draft_length, candidate.curve[-1].speedup)
        ends.append(
            (100 if x > RIGHT_EDGE_PERCENT else x, y, style, format_method(candidate.method))
        )
    for x, group in groupby(sorted(ends), key=lambda end: end[0]):
        column = list(group)
        heights = spread_positions([y for _, y, _, _ in column], LABEL_GAP_PERCENT)
        plot.labels += [Mark(x, y, *end[2:], dx=10) for end, y in zip(column, heights, strict=True)]


def _mark_guidelines(plot: Plot, guidelines: Sequence[Guideline]) -> None:
    """Draw a badge at each guideline's D, stacking those that would overlap.

    A D beyond the axis is drawn in the margin, with its value.
    """
    marked = sorted(
        (guideline.draft_length, guideline.number, guideline.applies)
        for guideline in guidelines
        if guideline.draft_length is not None
    )
    overflow_count = 0
    for length, number, applies in marked:
        style = "applies" if applies else ""
        if length > plot.x.high:
            plot.badges.append(
                Mark(100, 0, style, str(number), dx=22, dy=(overflow_count - 1) * BADGE_ROW_PX + 8)
            )
            plot.labels.append(
                Mark(
                    100,
                    0,
                    "note",
                    f"→ {length:,}",
                    dx=34,
                    dy=(overflow_count - 1) * BADGE_ROW_PX + 8,
                )
            )
            overflow_count += 1
            continue
        x = plot.x.to_percent(length)
        used_offsets = {badge.dy for badge in plot.badges if x - badge.x < BADGE_GAP_PERCENT}
        dy = next(
            dy
            for row in range(len(marked))
            if (dy := (row - 1) * BADGE_ROW_PX + 8) not in used_offsets
        )
        plot.add_vertical_line(length)
        plot.badges.append(Mark(x, 0, style, str(number), dy=dy))
