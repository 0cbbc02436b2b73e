"""The GPUs that a faster drafter frees, and the time in which they repay its training."""

from math import ceil, exp, hypot, log, sqrt
from typing import NamedTuple

HOURS_PER_DAY = 24
_ERROR_CORRELATION = 0.5
"""An estimate. Two drafters of one deployment share its timings and its traffic."""
_MIN_LOG_ERROR = 1e-3


class Interval(NamedTuple):
    """An estimate with its 80% interval."""

    value: float
    low: float
    high: float

    def rescale(self, value: float) -> "Interval":
        """Return an interval of the same relative widths around `value`."""
        return Interval(value, value * self.low / self.value, value * self.high / self.value)


class Fleet(NamedTuple):
    replicas: int
    gpus_per_replica: int

    def count_saved_gpus(self, throughput_gain: float) -> int:
        """Return the GPUs of the whole replicas that `throughput_gain` makes unnecessary."""
        required_replicas = ceil(self.replicas / max(throughput_gain, 1.0))
        return (self.replicas - required_replicas) * self.gpus_per_replica

    def compute_payback_days(self, gpu_hours: float, throughput_gain: float) -> float | None:
        """Return the days in which the saved GPUs repay `gpu_hours`, or None if none is saved."""
        saved_gpus = self.count_saved_gpus(throughput_gain)
        return gpu_hours / (saved_gpus * HOURS_PER_DAY) if saved_gpus else None

    def compute_payback_interval(
        self, gpu_hours: float, cost_factor: float, gain: Interval
    ) -> tuple[float | None, float | None]:
        """Return the 80% interval of the payback days, with None at an end that saves no GPU.

        `cost_factor` is the error of `gpu_hours`, which is independent of that of `gain`.
        """
        days, slow, fast = (self.compute_payback_days(gpu_hours, value) for value in gain)
        if days is None or fast is None:
            return fast, None
        low = days / exp(hypot(log(cost_factor), log(days / fast)))
        return low, slow and days * exp(hypot(log(cost_factor), log(slow / days)))

    def compute_cost_ratio(self, gpu_hours: float, throughput_gain: float, days: float) -> float:
        """Return the GPU-hours of `days` without training, over those with it and `gpu_hours`.

        Replicas are not rounded, since the gain is too uncertain to rank runs by one replica.
        """
        serving_hours = self.replicas * self.gpus_per_replica * days * HOURS_PER_DAY
        return serving_hours / (serving_hours / throughput_gain + gpu_hours)


def divide_intervals(numerator: Interval, denominator: Interval) -> Interval:
    """Return the ratio of two speedups, whose errors are partly shared."""

    def combine_errors(first_ratio: float, second_ratio: float) -> float:
        first, second = log(first_ratio), log(second_ratio)
        return exp(sqrt(first**2 + second**2 - 2 * _ERROR_CORRELATION * first * second))

    ratio = numerator.value / denominator.value
    down = combine_errors(numerator.value / numerator.low, denominator.high / denominator.value)
    up = combine_errors(numerator.high / numerator.value, denominator.value / denominator.low)
    return Interval(ratio, ratio / down, ratio * up)


def remove_shared_error(speedup: Interval, initial: Interval, adapted: Interval) -> Interval:
    """Return the existing head's `speedup` without the error that an adapted head inherits.

    `initial` is the AL before adaptation, and `adapted` is the AL after it from each end of
    `initial`. A head that starts lower also ends lower, so only the rest changes the gain.
    """

    def scale_error(end: float, initial_end: float, adapted_end: float) -> float:
        error = log(initial_end / initial.value)
        share = log(adapted_end / adapted.value) / error if abs(error) > _MIN_LOG_ERROR else 0.0
        return speedup.value * exp(log(end / speedup.value) * (1 - min(max(share, 0.0), 1.0)))

    return Interval(speedup.value, *map(scale_error, speedup[1:], initial[1:], adapted[1:]))
