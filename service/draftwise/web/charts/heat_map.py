"""A heat map of tokens/s per GPU over the two parameters that matter most."""

from collections import defaultdict
from typing import NamedTuple

from draftwise.advisor.text.codesign import get_output
from draftwise.core.planning.codesign import DesignParameter
from draftwise.schema.codesign import CodesignAnswer

SHADE_COUNT = 8


class Cell(NamedTuple):
    value: float
    """The highest over the other parameters, or 0 if no design runs within the limit."""
    shade: int
    is_best: bool


class HeatMap(NamedTuple):
    row_parameter: DesignParameter
    column_parameter: DesignParameter
    columns: list[int]
    rows: dict[int, list[Cell]]


def build_heat_map(answer: CodesignAnswer, *, speculates: bool) -> HeatMap | None:
    """Return None if fewer than two parameters vary. Both values of `speculates` share a scale."""
    if len(answer.sensitivities) < 2:
        return None
    names = [item.parameter for item in answer.sensitivities[:2]]
    # The longer axis runs down the page.
    axes = {name: sorted({design.parameters[name] for design in answer.designs}) for name in names}
    row_name, column_name = sorted(names, key=lambda name: -len(axes[name]))
    values: dict[bool, dict[tuple[int, int], float]] = defaultdict(lambda: defaultdict(float))
    for design in answer.designs:
        key = design.parameters[row_name], design.parameters[column_name]
        for flag in (False, True):
            values[flag][key] = max(values[flag][key], get_output(design, speculates=flag))
    scale = [value for cells in values.values() for value in cells.values() if value]
    if not scale:
        return None
    low, span = min(scale), max(scale) - min(scale) or 1.0
    best = max(values[speculates].values())

    def build_cell(value: float) -> Cell:
        shade = 1 + round((SHADE_COUNT - 1) * (value - low) / span) if value else 0
        return Cell(value, shade, is_best=0 < value == best)

    rows = {
        row: [build_cell(values[speculates][row, column]) for column in axes[column_name]]
        for row in axes[row_name]
    }
    return HeatMap(row_name, column_name, axes[column_name], rows)
