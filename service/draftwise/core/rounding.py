"""Round sizes to whole blocks."""

from math import ceil
from typing import TypeVar

Block = TypeVar("Block", int, float)


def round_up(size: float, block: Block) -> Block:
    """Round `size` up to a multiple of `block`."""
    return ceil(size / block) * block
