"""The options shared by `draftwise calibrate measure` and `python -m draftwise.collect`."""

import math
from dataclasses import dataclass
from pathlib import Path

from draftwise.collect.errors import CollectError
from draftwise.collect.shapes import KERNEL_KINDS

ENGINES = ("vllm", "sglang", "trtllm")

OPTION_HELP = {
    "output": "The file to write.",
    "overwrite": "Replace that file if it exists.",
    "url": "Upload the file to the service here. The key is read from DRAFTWISE_API_KEY.",
    "gpu": "The GPU's name in the service's catalog. Default: the device's own name.",
    "engine": f"The engine whose answers to calibrate: {', '.join(ENGINES)}.",
    "source": "Free text to store with the calibration.",
    "model": "Time the shapes of this config.json, or of the one in this directory.",
    "tensor_parallel": "The tensor-parallel size of --model.",
    "kernel": f"Time only this kind; repeat for several: {', '.join(KERNEL_KINDS)}.",
    "minutes": "The target duration. A lower value gives fewer replays of the same shapes.",
    "rehearse": "Run the plan on the CPU at tiny sizes. The service refuses such samples.",
}


@dataclass(frozen=True)
class CollectorOptions:
    output: Path = Path("draftwise-samples.json")
    overwrite: bool = False
    url: str | None = None
    gpu: str | None = None
    engine: str = "vllm"
    source: str | None = None
    model: Path | None = None
    tensor_parallel: int = 1
    kernel: list[str] | None = None
    minutes: float = 5.0
    rehearse: bool = False

    def validate(self) -> None:
        """Raise `CollectError` for the first invalid option, before any kernel is timed."""
        output_exists = self.output.exists()
        checks = {
            f"Set --engine to one of {', '.join(ENGINES)}.": self.engine not in ENGINES,
            f"Set --kernel to one of {', '.join(KERNEL_KINDS)}.": not set(self.kernel or ())
            <= set(KERNEL_KINDS),
            "Set --minutes to a number above 0.": not 0 < self.minutes < math.inf,
            "Set --tensor-parallel to 1 or more.": self.tensor_parallel < 1,
            "--tensor-parallel requires --model.": (self.tensor_parallel > 1 and not self.model),
            f"{self.output} is not a file. Choose another --output.": (
                output_exists and not self.output.is_file()
            ),
            f"{self.output} exists. Add --overwrite, or choose another --output.": (
                output_exists and not self.overwrite
            ),
        }
        for message, has_failed in checks.items():
            if has_failed:
                raise CollectError(message)
