"""Measure the depth and value count of a JSON text without parsing it.

Parsing 16 MiB of `[],` would allocate 400 MB.
"""

import json
from typing import NamedTuple

import numpy as np

_BLOCK_BYTES = 2**15
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{},'))


class JsonShape(NamedTuple):
    depth: int
    values: int
    """An empty list or object counts twice."""


def estimate_max_shape(text: bytes) -> JsonShape:
    """Return a fast upper bound on the shape of `text`, counting punctuation inside strings too."""
    containers = text.count(b"[") + text.count(b"{")
    return JsonShape(depth=containers, values=1 + containers + text.count(b","))


def measure_shape(text: bytes) -> JsonShape:
    """Return the nesting depth and the value count of `text`."""
    structure = (
        _transcode_to_utf8(text)
        .replace(b"\\\\", b"")
        .replace(b'\\"', b"")
        .translate(None, _NON_STRUCTURAL_BYTES)
    )
    quote_count, depth, max_depth, values = 0, 0, 0, 1
    for start in range(0, len(structure), _BLOCK_BYTES):
        block = np.frombuffer(structure[start : start + _BLOCK_BYTES], np.uint8)
        cumulative_quotes = quote_count + np.cumsum(block == ord('"'))
        outside_strings = np.where(cumulative_quotes & 1, 0, block)
        opens = (outside_strings == ord("[")) | (outside_strings == ord("{"))
        closes = (outside_strings == ord("]")) | (outside_strings == ord("}"))
        depths = depth + np.cumsum(opens.astype(np.int8) - closes)
        values += int(opens.sum() + (outside_strings == ord(",")).sum())
        quote_count, depth, max_depth = (
            int(cumulative_quotes[-1]),
            int(depths[-1]),
            max(max_depth, int(depths.max())),
        )
    return JsonShape(max_depth, values)


def _transcode_to_utf8(text: bytes) -> bytes:
    """Return `text` as UTF-8. In UTF-16 or UTF-32, one byte of a character can equal a quote."""
    encoding = json.detect_encoding(text)
    return text if encoding.startswith("utf-8") else text.decode(encoding, "replace").encode()
