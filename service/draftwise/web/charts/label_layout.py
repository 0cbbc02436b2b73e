"""Resolve overlaps between the labels of a plot.

The font size is fixed while a plot scales, so overlaps are checked at each plot size.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from draftwise.web.charts.plot import Mark, Plot

Size = tuple[int, int]

# Upper estimates for the stylesheet's fonts.
CHARACTER_PX = 7.4
BOLD_CHARACTER_PX = 8.6
LINE_PX = 16
BADGE_PX = 18
_SHIFTS_PX = sorted(range(-96, 97, 4), key=abs)
_FIXED_STYLES = {"cross", "symbol"}


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "_Box") -> bool:
        is_disjoint_in_x = self.right <= other.left or other.right <= self.left
        return not (is_disjoint_in_x or self.bottom <= other.top or other.bottom <= self.top)


def resolve_label_overlaps(plot: Plot, sizes: Sequence[Size]) -> Plot:
    """Shift each label vertically by the minimum that clears badges, ticks and earlier labels."""
    ticks = [
        *(
            Mark(plot.x.to_percent(tick), 100, "middle", plot.x.format_tick(tick), dy=14)
            for tick in plot.x.ticks
        ),
        *(
            Mark(*plot.to_percent(plot.x.low, tick), "end", plot.y.format_tick(tick), -8)
            for tick in plot.y.ticks
        ),
    ]
    badges = [badge._replace(style="badge middle") for badge in plot.badges]
    occupied = {
        size: [_compute_bounding_box(mark, size) for mark in (*ticks, *badges)] for size in sizes
    }

    def is_clear(label: Mark) -> bool:
        return not any(
            any(map(_compute_bounding_box(label, size).overlaps, boxes))
            for size, boxes in occupied.items()
        )

    labels = []
    for label in plot.labels:
        if _FIXED_STYLES.isdisjoint(label.style.split()):
            # A label above the plot can only move down.
            shifts = (shift_px for shift_px in _SHIFTS_PX if shift_px >= 0 or label.y > 0)
            label = next(
                filter(is_clear, (_shift_label(label, shift_px) for shift_px in shifts)), label
            )
            for size, boxes in occupied.items():
                boxes.append(_compute_bounding_box(label, size))
        labels.append(label)
    return replace(plot, labels=labels)


def _shift_label(label: Mark, shift_px: int) -> Mark:
    return label._replace(dy=label.dy + shift_px)


def _compute_bounding_box(mark: Mark, size: Size) -> _Box:
    styles = set(mark.style.split())
    width = len(mark.text) * (BOLD_CHARACTER_PX if styles & {"lead", "strong"} else CHARACTER_PX)
    width, height = (BADGE_PX, BADGE_PX) if "badge" in styles else (width, LINE_PX)
    x, y = mark.x * size[0] / 100 + mark.dx, mark.y * size[1] / 100 + mark.dy
    left = x - width * (0.5 if "middle" in styles else 1 if "end" in styles else 0)
    return _Box(left, y - height / 2, left + width, y + height / 2)
