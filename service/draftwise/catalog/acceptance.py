"""The built-in acceptance measurements. Each belongs to the people who published it at its
`url`.
"""

from functools import cache

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement


@cache
def load_builtin_acceptance() -> tuple[AcceptanceMeasurement, ...]:
    lines = (DATA_DIRECTORY / "acceptance.jsonl").read_bytes().splitlines()
    return tuple(map(AcceptanceMeasurement.model_validate_json, lines))
