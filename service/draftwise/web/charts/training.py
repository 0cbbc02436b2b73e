"""Chart the gain of each training run against its GPU-hours."""

from math import ceil, floor, log10

from draftwise.advisor.text.training import format_amount, format_head
from draftwise.core.grouping import group_by
from draftwise.schema.training import TrainingAnswer, TrainingOption
from draftwise.web.charts.axes import Axis, build_speedup_axis, spread_positions
from draftwise.web.charts.plot import Mark, Plot

_LABEL_GAP_PERCENT = 6
_MAX_TICKS = 6


def build_training_chart(answer: TrainingAnswer) -> Plot | None:
    """Draw one line per head. The head of `best_option` has its interval."""
    if (leader := answer.best_option) is None:
        return None
    series = group_by(answer.options, format_head)
    band = [(option.gpu_hours, option.gain_interval) for option in series[format_head(leader)]]
    gains = [
        *(option.gain for option in answer.options),
        *(end for _, ends in band for end in ends),
    ]
    plot = Plot(
        "The gain over today's best drafter against GPU-hours, for each head.",
        _build_hours_axis([option.gpu_hours for option in answer.options]),
        build_speedup_axis(gains, intervals=6),
    )
    plot.add_horizontal_line(1)
    plot.add_band(band, "lead")
    styles = {name: "lead" if name == format_head(leader) else "other" for name in series}
    for name, options in series.items():
        plot.add_line(
            [(option.gpu_hours, option.gain) for option in options], f"curve {styles[name]}"
        )
        for option in options:
            plot.add_dot((option.gpu_hours, option.gain), styles[name], _format_tooltip(option))
    if answer.recommendation:
        plot.add_dot((leader.gpu_hours, leader.gain), "ring lead", _format_tooltip(leader))
    ends = sorted(
        (plot.to_percent(plot.x.high, runs[-1].gain)[1], name) for name, runs in series.items()
    )
    positions = spread_positions([y for y, _ in ends], _LABEL_GAP_PERCENT)
    plot.labels += [
        Mark(100, y, styles[name], name, dx=8) for y, (_, name) in zip(positions, ends, strict=True)
    ]
    return plot


def _build_hours_axis(hours: list[float]) -> Axis:
    """Build a logarithmic axis of whole decades that covers `hours`."""
    first = floor(log10(min(hours)))
    last = max(ceil(log10(max(hours))), first + 1)
    powers = range(first, last + 1, ceil((last - first) / _MAX_TICKS))
    return Axis(10.0**first, 10.0**last, [10.0**power for power in powers], logarithmic=True)


def _format_tooltip(option: TrainingOption) -> str:
    return (
        f"{format_head(option)}, {option.samples:,} samples: {option.gain:.2f}× for"
        f" {format_amount(option.gpu_hours)} GPU-hours"
    )
