"""Pareto frontiers of two metrics."""

from collections.abc import Callable, Iterable
from math import inf
from typing import TypeVar

Item = TypeVar("Item")


def select_pareto_items(
    items: Iterable[Item], get_metrics: Callable[[Item], tuple[float, float]]
) -> list[Item]:
    """Return the `items` that no other dominates, by descending first metric. Higher is better.

    Of items with equal metrics, the first is kept.
    """
    frontier, best = [], -inf
    for item in sorted(items, key=get_metrics, reverse=True):
        if (value := get_metrics(item)[1]) > best:
            frontier.append(item)
            best = value
    return frontier
