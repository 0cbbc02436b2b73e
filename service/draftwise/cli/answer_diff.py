"""Compare a recommendation with a saved one, for --compare."""

import json
from collections.abc import Iterator
from functools import reduce
from math import isclose
from pathlib import Path
from typing import Any

from draftwise.cli.inputs.files import read_json_object
from draftwise.core.errors import InvalidInputError

Json = dict[str, Any]

SPEEDUP_TOLERANCE = 0.005
_OUTCOME_PATHS = (
    "recommendation.method",
    "recommendation.checkpoint",
    "recommendation.draft_length",
    "recommendation.speedup",
    "launch.shell",
    "launch.files",
)
_EVIDENCE_PATHS = (
    "model",
    "gpu",
    "deployment",
    "workload",
    "objective",
    "evidence.catalog_digest",
    "evidence.calibrations",
    "evidence.observations",
    "evidence.service_version",
)


def read_saved_answer(path: Path) -> Json:
    """Read the output of `draftwise recommend --json` from `path`."""
    saved = read_json_object(path)
    if None in (_get_field(saved, "recommendation.speedup"), _get_field(saved, "evidence")):
        raise InvalidInputError(
            f"--compare: {path} is not a recommendation. Save one with draftwise recommend --json."
        )
    return saved


def diff_outcome(saved: Json, latest: Json) -> list[str]:
    """Describe the changes of the drafter, D, speedup and launch command since `saved`."""
    return [change for path in _OUTCOME_PATHS for change in _diff_field(path, saved, latest)]


def diff_evidence(saved: Json, latest: Json) -> list[str]:
    """Describe the changes of the inputs and evidence, for the fields that `saved` has."""
    paths = [
        field_path
        for path in _EVIDENCE_PATHS
        if (old := _get_field(saved, path)) is not None
        for field_path in ([f"{path}.{name}" for name in old] if isinstance(old, dict) else [path])
    ]
    return [change for path in paths for change in _diff_field(path, saved, latest)]


def _diff_field(path: str, saved: Json, latest: Json) -> Iterator[str]:
    old, new = _get_field(saved, path), _get_field(latest, path)
    if path.endswith("speedup") and isinstance(old, int | float):
        if not isclose(old, new, rel_tol=SPEEDUP_TOLERANCE):
            yield f"{path} was {old:.3f} and is {new:.3f}."
    elif old != new:
        yield f"{path} was {json.dumps(old)} and is {json.dumps(new)}."


def _get_field(document: Json, path: str) -> Any:
    """Return the value at the dotted `path` in `document`, or None if it is missing."""
    value: Any = reduce(
        lambda part, name: part.get(name, {}) if isinstance(part, dict) else {},
        path.split("."),
        document,
    )
    return None if value == {} else value
