from collections.abc import Callable

import pytest

from draftwise.catalog.calibrations import load_builtin_calibrations
from draftwise.catalog.gpus import load_builtin_gpus
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.kernels.calibration import select_calibration
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.values import Engine


@pytest.fixture(scope="session")
def gpus() -> dict[str, Gpu]:
    return {gpu.name: gpu for gpu in load_builtin_gpus()}


@pytest.fixture(scope="session")
def timer_for(gpus: dict[str, Gpu]) -> Callable[..., KernelTimer]:
    def build(gpu: str | Gpu, engine: Engine = "vllm") -> KernelTimer:
        gpu = gpus[gpu] if isinstance(gpu, str) else gpu
        return KernelTimer(gpu, select_calibration(gpu, engine, load_builtin_calibrations()))

    return build
