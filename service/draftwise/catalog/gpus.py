"""The built-in GPUs."""

from functools import cache

from pydantic import TypeAdapter

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.hardware.gpu import GpuEntry


@cache
def load_builtin_gpus() -> tuple[GpuEntry, ...]:
    text = (DATA_DIRECTORY / "gpus.json").read_bytes()
    return TypeAdapter(tuple[GpuEntry, ...]).validate_json(text)
