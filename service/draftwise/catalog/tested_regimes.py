"""The count of published speculative runs in each regime, written by `tools.accuracy`."""

from collections.abc import Mapping
from functools import cache

from pydantic import TypeAdapter

from draftwise.catalog.data_directory import DATA_DIRECTORY

REGIMES_FILE = DATA_DIRECTORY / "tested_regimes.json"


@cache
def load_regime_run_counts() -> Mapping[str, int]:
    return TypeAdapter(dict[str, int]).validate_json(REGIMES_FILE.read_bytes())
