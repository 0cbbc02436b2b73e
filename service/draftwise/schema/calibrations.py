"""Request and response models of the calibration routes."""

import hashlib
import re
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StrictBool, model_validator

from draftwise.core.kernels.base import HeldOutErrors, KernelKind
from draftwise.core.kernels.calibration import KernelCalibration
from draftwise.core.values import Engine, Name, NotBoolean, ResponseWarning, Value
from draftwise.schema.export_format_1 import has_valid_format_1_id
from draftwise.schema.fail_fast import validate_fail_fast
from draftwise.schema.samples import Sample

MAX_SAMPLES = 60_000

Label = Annotated[str, Field(max_length=200)]
NonNegative = Annotated[float, Field(ge=0), NotBoolean]


class Calibration(KernelCalibration):
    """Kernel efficiencies relative to a datasheet. Omitted fields take their defaults."""

    @property
    def id_prefix(self) -> str:
        """The id without its last 8 hex digits."""
        name = re.sub(r"[^a-z0-9]+", "-", self.gpu.name.lower())[:60] if self.gpu else "analytic"
        return f"{name}-{self.engine}-"

    def assign_content_id(self) -> Self:
        """Return a copy whose id ends in the checksum of its other fields."""
        checksum = self.model_copy(update={"id": ""}).compute_checksum()
        return self.model_copy(update={"id": self.id_prefix + checksum[:8]})

    def compute_checksum(self, *, exclude_unset: bool = False) -> str:
        """Return the SHA-256 of its JSON, including the id.

        Set `exclude_unset` to verify a parsed file, which lacks any field that was added since.
        """
        content = self.model_dump_json(exclude_unset=exclude_unset)
        return hashlib.sha256(content.encode()).hexdigest()


class Environment(Value):
    """Where the samples were timed, as `draftwise calibrate measure` records it."""

    device_type: Literal["cuda", "cpu"]
    """Samples from a CPU are refused."""
    device_name: Label | None = None
    """The GPU, as its driver names it."""
    device_count: Annotated[int, Field(ge=0, le=4096), NotBoolean] | None = None
    """GPUs in the host."""
    memory_gib: NonNegative | None = None
    """Memory per GPU."""
    driver_version: Label | None = None
    """The driver's version."""
    cuda_version: Label | None = None
    """CUDA's version."""
    torch_version: Label | None = None
    """PyTorch's version."""
    collector_version: Label | None = None
    """The version of the program that timed them."""
    memory_bandwidth_gb_per_s: NonNegative | None = None
    """The measured bandwidth."""
    launch_us: NonNegative | None = None
    """The measured time of the smallest kernel."""
    attention_kernel: Label | None = None
    """`flash_attention_2` or `flash_attention_3`, if that timed attention on a paged cache."""
    complete: StrictBool | None = None
    """False if the measurement was interrupted."""


class CalibrationRequest(Value):
    """Timed kernels to fit."""

    gpu: Name
    """A catalog name. `PUT /gpus/{name}` adds one."""
    engine: Engine = "vllm"
    """The engine to calibrate."""
    source: Annotated[str, Field(max_length=2000)] = ""
    """Free text: where the timings come from."""
    samples: Annotated[list[Sample], Field(min_length=1, max_length=MAX_SAMPLES)]
    """Kernels as `POST /timings` takes them, each with its `latency_us`."""
    environment: Environment | None = None
    """Where they were timed."""
    activate: bool = True
    """If false, the fit is stored for comparison or pinning, and predictions do not change."""
    replace_engine_fits: bool = False
    """Fit the collector's timings of PyTorch's kernels even where an engine's own were timed."""


class KernelErrors(Value):
    """Held-out errors for one kernel kind and number format."""

    kernel: KernelKind
    """The kind of kernel."""
    variant: str
    """Its number format, or for all-reduce its GPU count."""
    samples: int
    """How many samples were fitted."""
    errors: HeldOutErrors
    """The errors of the new fit."""
    errors_before: HeldOutErrors
    """The errors of the previously active calibration, on the same samples."""


class FitReport(Value):
    """A calibration's errors on its samples, computed when it was stored."""

    samples: int
    """The number of samples submitted."""
    environment: Environment | None
    """Where they were timed, if that was stated."""
    compared_with: str
    """The id of the previously active calibration."""
    kernels: list[KernelErrors]
    """For each kind of kernel and format that was fitted, the errors now and before."""
    warnings: list[ResponseWarning]
    """Excluded samples and other warnings."""


class _Verdict(Value):
    verdict: str
    """Why it is active, or is not."""
    active: bool
    """Whether requests that pin no calibration use it."""
    id: str
    """The id that a request can pin."""


# The last base's fields come first.
class CalibrationAnswer(FitReport, _Verdict):
    """A stored calibration, and how well it predicts."""

    gpu: str | None
    """The GPU that it was measured on."""
    engine: Engine
    """The engine that it applies to."""
    repeat: bool
    """Whether it duplicates a stored calibration, so that nothing changed."""
    attention_saturation_rows: int
    """Query rows that share one read of the KV cache.

    Fitted, if the samples have several query tokens.
    """
    attention_tile_rows: int
    """Query rows in each additional tile. Fitted under the same condition."""


class CalibrationDetail(Calibration):
    """A stored calibration in full."""

    active: bool
    """Whether requests that pin no calibration use it."""
    builtin: bool
    """Whether it ships with Draftwise."""
    report: FitReport | None
    """Its errors on its samples. Null for a built-in one."""


class CalibrationExport(Value):
    """A calibration with its samples, to import elsewhere."""

    format: Literal[2]
    """The version of the file format. A file of format 1 is converted when it is read."""
    checksum: Annotated[str, Field(max_length=64)] | None = None
    """The SHA-256 of `calibration`. An import is refused unless it matches."""
    calibration: Calibration
    """Its id, datasheet and coefficients."""
    environment: Environment | None = None
    """Where the samples were timed."""
    samples: Annotated[list[Sample], Field(max_length=MAX_SAMPLES)]
    """What it was fitted to. A built-in calibration has none."""
    activate: bool = True
    """For an import: false stores it for you to compare or pin, and activates nothing."""

    @model_validator(mode="before")
    @classmethod
    def _convert_format_1(cls, export: object) -> object:
        """Drop `engine_costs`, and add a checksum if the id matches the content."""
        if not isinstance(export, dict) or export.get("format") != 1:
            return export
        converted = export | {"format": 2, "checksum": None}
        if not isinstance(export.get("calibration"), dict):
            return converted
        converted["calibration"] = fields = dict(export["calibration"])
        engine_costs = fields.pop("engine_costs", None)
        with suppress(ValueError):  # Field validation reports an invalid calibration.
            calibration = validate_fail_fast(Calibration, fields)
            if isinstance(engine_costs, dict) and has_valid_format_1_id(calibration, engine_costs):
                converted["calibration"] = calibration.model_dump(mode="json")
                converted["checksum"] = calibration.compute_checksum()
        return converted


class FitResult(NamedTuple):
    """A calibration that is ready to be stored, with its samples, report and activation
    decision.
    """

    calibration: Calibration
    compressed_samples: bytes
    """A JSON list, compressed with zlib."""
    report: FitReport
    activate: bool
    verdict: str
