"""Linear interpolation of an expensive function between grid points."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

TOKEN_GRID = sorted({float(round(2 ** (half / 2))) for half in range(56)})


def find_interval(grid: Sequence[float], size: float) -> tuple[int, float]:
    """Return the index of the grid point below `size`, and the fraction of the way to the next."""
    low = bisect_right(grid, size, 1, len(grid) - 1) - 1
    return low, (size - grid[low]) / (grid[low + 1] - grid[low])


def interpolate(grid: Sequence[float], size: float, get_value: Callable[[float], float]) -> float:
    """Interpolate `get_value` at `size`, calling it only at the adjacent points of `grid`."""
    low, fraction = find_interval(grid, size)
    low_value = get_value(grid[low])
    return low_value + fraction * (get_value(grid[low + 1]) - low_value) if fraction else low_value
