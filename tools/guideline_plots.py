"""Draw guidelines 1 to 3 from the kernel models, for the manual: python -m tools.guideline_plots"""

from collections.abc import Mapping, Sequence
from math import log
from pathlib import Path
from typing import NamedTuple

import numpy as np

from draftwise.advisor.resolve import resolve_timer
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.values import Array

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "method"
GPU = "b200"
GEMM_SIZE = 8192
BATCH, CONTEXT_TOKENS, KV_HEADS, HEAD_DIM = 64, 32_768, 4, 128
LEFT, TOP, WIDTH, HEIGHT = 60, 50, 480, 240
COLORS = ("#555555", "#0072b2", "#009e73", "#d55e00", "#cc79a7")


class LinePlot(NamedTuple):
    title: str
    x_title: str
    y_title: str
    x_ticks: Sequence[int]
    x: Array
    series: Mapping[str, Array]
    y_step: int
    is_log_x: bool = False


def build_plots(timer: KernelTimer) -> dict[str, LinePlot]:
    """Return the plots by file name."""
    batches, lengths = np.unique(np.geomspace(1, 2048, 45).round()), np.arange(32.0)

    def compute_gemm_tflops(draft_length: int) -> Array:
        rows = batches * (1 + draft_length)
        seconds = timer.estimate_gemm_s("bf16", rows, GEMM_SIZE, GEMM_SIZE)
        return np.asarray(2 * rows * GEMM_SIZE**2 / seconds / 1e12)

    def estimate_attention_s(group_size: int) -> Array:
        heads = group_size * KV_HEADS, KV_HEADS, HEAD_DIM
        return timer.estimate_attention_s("bf16", BATCH, CONTEXT_TOKENS, 1 + lengths, *heads)

    def compute_attention_tflops(group_size: int) -> Array:
        flops = 4 * BATCH * CONTEXT_TOKENS * (1 + lengths) * group_size * KV_HEADS * HEAD_DIM
        return np.asarray(flops / estimate_attention_s(group_size) / 1e12)

    shape = f"on {GPU}, batch {BATCH}, {CONTEXT_TOKENS:,} tokens, {KV_HEADS} KV heads"
    length_ticks = [0, *range(3, 32, 4)]
    return {
        "gemm-throughput.svg": LinePlot(
            f"A BF16 GEMM of {GEMM_SIZE} × {GEMM_SIZE} on {GPU}",
            "Batch size",
            "TFLOP/s",
            [2**power for power in range(12)],
            batches,
            {f"D = {length}": compute_gemm_tflops(length) for length in (0, 1, 3, 7, 15)},
            y_step=500,
            is_log_x=True,
        ),
        "attention-throughput.svg": LinePlot(
            f"Attention {shape}",
            "Draft length D",
            "TFLOP/s",
            length_ticks,
            lengths,
            {f"G = {size}": compute_attention_tflops(size) for size in (4, 8, 16, 32)},
            y_step=500,
        ),
        "attention-tiles.svg": LinePlot(
            f"Attention {shape}",
            "Draft length D",
            "Time, ms",
            length_ticks,
            lengths,
            {f"G = {size}": 1e3 * estimate_attention_s(size) for size in (4, 8, 16, 32)},
            y_step=1,
        ),
    }


def render_svg(plot: LinePlot) -> str:
    y_ticks = range(0, int(max(map(max, plot.series.values()))) + plot.y_step + 1, plot.y_step)
    right, bottom = LEFT + WIDTH, TOP + HEIGHT

    def scale_x(value: float) -> float:
        end = plot.x_ticks[-1]
        return round(LEFT + WIDTH * (log(value, end) if plot.is_log_x else value / end), 1)

    def scale_y(value: float) -> float:
        return round(bottom - HEIGHT * value / y_ticks[-1], 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {right + 80} {bottom + 50}"'
        f' width="{right + 80}" font-family="sans-serif" font-size="12" text-anchor="middle">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT + WIDTH / 2}" y="18" font-weight="bold">{plot.title}</text>',
        f'<text x="{LEFT - 20}" y="{TOP - 14}">{plot.y_title}</text>',
        f'<text x="{LEFT + WIDTH / 2}" y="{bottom + 38}">{plot.x_title}</text>',
    ]
    for tick in y_ticks:
        parts += [
            f'<path d="M{LEFT} {scale_y(tick)}H{right}" stroke="#ddd"/>',
            f'<text x="{LEFT - 6}" y="{scale_y(tick) + 4}" text-anchor="end">{tick:,g}</text>',
        ]
    for tick in plot.x_ticks:
        parts += [
            f'<path d="M{scale_x(tick)} {TOP}V{bottom}" stroke="#eee"/>',
            f'<text x="{scale_x(tick)}" y="{bottom + 18}">{tick:g}</text>',
        ]
    for index, (label, values) in enumerate(plot.series.items()):
        points = " ".join(f"{scale_x(x)},{scale_y(y)}" for x, y in zip(plot.x, values, strict=True))
        color = COLORS[index]
        parts += [
            f'<polyline points="{points}" fill="none" stroke="{color}" stroke-width="2"/>',
            f'<text x="{right + 14}" y="{TOP + 4 + 20 * (len(plot.series) - index)}"'
            f' text-anchor="start" font-weight="bold" fill="{color}">{label}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def render_plots() -> dict[Path, str]:
    plots = build_plots(resolve_timer(GPU, "vllm", None, load_builtin_catalog()))
    return {OUTPUT_DIRECTORY / name: render_svg(plot) for name, plot in plots.items()}


if __name__ == "__main__":
    for path, svg in render_plots().items():
        path.write_text(svg, encoding="utf-8")
