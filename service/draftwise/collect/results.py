"""The results of a run, and their output file."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from draftwise.collect.errors import CollectError

COLLECTOR_VERSION = "2"
"""Incremented when a change to kernels or timing makes samples incomparable with earlier ones."""


@dataclass
class RunResults:
    path: Path
    gpu: str
    engine: str
    source: str
    environment: dict[str, Any]
    samples: list[dict[str, Any]] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)
    """The number of kernels for each skip or fallback reason."""

    def serialize(self) -> bytes:
        """Serialize the results as a JSON body for `POST /calibrations`."""
        names = ("gpu", "engine", "source", "environment", "samples")
        return json.dumps(
            {name: getattr(self, name) for name in names}, indent=1, allow_nan=False
        ).encode()

    def save(self) -> None:
        """Write the results to `path` atomically."""
        temporary_path = self.path.with_name(f"{self.path.name}.partial")
        try:
            temporary_path.write_bytes(self.serialize())
            temporary_path.replace(self.path)
        except OSError as error:
            raise CollectError(
                f"Cannot write {self.path}: {error.strerror}. Choose another --output."
            ) from error
