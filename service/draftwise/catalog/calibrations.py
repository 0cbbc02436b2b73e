"""The built-in calibrations: one per measured GPU and engine, and an analytic one per engine."""

from functools import cache

from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.schema.calibrations import Calibration

CALIBRATIONS_DIRECTORY = DATA_DIRECTORY / "calibrations"


@cache
def load_builtin_calibrations() -> tuple[Calibration, ...]:
    """Load the calibration files, with the analytic ones last. Each file holds its id."""
    paths = sorted(CALIBRATIONS_DIRECTORY.glob("*.json"))
    calibrations = [Calibration.model_validate_json(path.read_bytes()) for path in paths]
    return tuple(sorted(calibrations, key=lambda calibration: calibration.gpu is None))
