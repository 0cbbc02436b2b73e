"""The built-in kernel factors, by GPU architecture."""

from collections.abc import Mapping
from functools import cache

from pydantic import TypeAdapter

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.kernels.factors import KernelFactors

FACTORS_FILE = DATA_DIRECTORY / "kernel_factors.json"


@cache
def load_builtin_kernel_factors() -> Mapping[str, KernelFactors]:
    return TypeAdapter(dict[str, KernelFactors]).validate_json(FACTORS_FILE.read_bytes())
