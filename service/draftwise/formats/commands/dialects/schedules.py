"""Parse each engine's schedule of D by batch size. A schedule that is not read whole is empty."""

import re
from itertools import pairwise

from pydantic import JsonValue

Schedule = tuple[tuple[int, int], ...]


def parse_ranges(ranges: JsonValue, max_draft_length: int, max_batch_size: int | None) -> Schedule:
    """Parse vLLM's `[lowest, highest, D]` rows. A gap keeps the previous D, and D is clipped."""
    rows = []
    for row in ranges if isinstance(ranges, list) else ():
        counts = [_parse_count(cell) for cell in row] if isinstance(row, list) else []
        match counts:
            case [int(lowest), int(highest), int(length)] if lowest <= highest:
                rows.append((lowest, highest, min(length, max_draft_length)))
            case _:
                return ()
    rows.sort()
    if not rows or any(earlier[1] >= later[0] for earlier, later in pairwise(rows)):
        return ()
    lengths = {lowest: length for lowest, _, length in rows}
    return _convert_lower_bounds(lengths, max(rows[-1][1], max_batch_size or 0))


def parse_adaptive_config(config: JsonValue, max_batch_size: int) -> Schedule:
    """Parse SGLang's adaptive config, if each lower bound has a single candidate.

    Keys that are not numbers tune the choice between candidates, and have no effect on one.
    """
    lengths = {}
    for key, slot in config.items() if isinstance(config, dict) else ():
        if (lowest := _parse_count(key)) is None:
            continue
        candidates = slot.get("candidate_steps") if isinstance(slot, dict) else None
        if not isinstance(candidates, list) or len(candidates) != 1:
            return ()
        if (length := _parse_count(candidates[0])) is None:
            return ()
        lengths[lowest] = length
    return _convert_lower_bounds(lengths, max_batch_size)


def parse_upper_bounds(bounds: JsonValue, max_batch_size: int) -> Schedule:
    """Parse TensorRT-LLM's `{highest: D}`. Above the last key, speculation is off."""
    tiers = {}
    for key, value in bounds.items() if isinstance(bounds, dict) else ():
        highest, length = _parse_count(key), _parse_count(value)
        if not highest or length is None:
            return ()
        tiers[highest] = length
    if tiers and max(tiers) < max_batch_size:
        tiers[max_batch_size] = 0
    return tuple(sorted(tiers.items()))


def _convert_lower_bounds(lengths: dict[int, int], max_batch_size: int) -> Schedule:
    """Convert D by lowest batch size to D by highest batch size. `lengths` must start at 1."""
    bounds = sorted(lengths)
    if bounds[:1] != [1]:
        return ()
    ends = [*bounds, max(max_batch_size, bounds[-1]) + 1]
    return tuple((end - 1, lengths[lowest]) for lowest, end in pairwise(ends))


def _parse_count(value: JsonValue) -> int | None:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,9}", str(value)) else None
