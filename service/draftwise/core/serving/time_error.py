"""The error of predicted step times, from which latency intervals and fleet margins follow."""

import numpy as np

from draftwise.core.kernels.calibration import WIDENING_BY_BASIS
from draftwise.core.serving.replica import Replica
from draftwise.core.values import Array, Numbers

STEP_TIME_ERROR = 0.2
"""The 80% error of log(step time), rounded from the published runs without speculation."""
OBSERVED_STEP_TIME_ERROR = 0.1
"""An estimate of the error that remains after observed runs have corrected the step times."""


def estimate_step_time_error(replica: Replica, time_scale: Numbers) -> Array:
    """Return the 80% error of log(step time). Observed runs give a `time_scale` other than 1."""
    error = STEP_TIME_ERROR * WIDENING_BY_BASIS[replica.timer.basis]
    return np.where(np.equal(time_scale, 1), error, OBSERVED_STEP_TIME_ERROR)


def compute_upper_time_scale(replica: Replica, time_scale: Numbers) -> Array:
    """Return `time_scale` at the upper end of its 80% interval."""
    return np.asarray(time_scale * np.exp(estimate_step_time_error(replica, time_scale)))
