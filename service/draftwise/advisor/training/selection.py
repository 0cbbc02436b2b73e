"""Select the training run for a fleet, and find the smallest fleet for which a run pays."""

from bisect import bisect_left
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from draftwise.advisor.training.options import Prices
from draftwise.core.planning.decision import Outcome, decide
from draftwise.core.training.payback import Fleet
from draftwise.schema.training import MAX_REPLICAS, TrainingOption


class OptionSelector(NamedTuple):
    gpus_per_replica: int
    prices: Prices
    horizon_days: float

    def select_option(
        self, options: Sequence[TrainingOption], replicas: int
    ) -> TrainingOption | None:
        """Return the option with the lowest cost for `replicas`, or None for no training.

        `options` are by ascending cost, and one replaces a cheaper one only by the decision's
        margin. It must pay back within the horizon, and its interval must have no slowdown.
        """
        fleet = Fleet(replicas, self.gpus_per_replica)
        baseline = chosen = Outcome[TrainingOption | None](None, 1.0)
        for option in (option for option in options if option.gain_interval[0] >= 1):
            hours = option.gpu_hours * self.prices.serving_hours_per_training_hour
            payback_days = fleet.compute_payback_days(hours, option.throughput_gain) or inf
            score = fleet.compute_cost_ratio(hours, option.throughput_gain, self.horizon_days)
            outcome = Outcome[TrainingOption | None](
                option, score, limit_ratio=payback_days / self.horizon_days
            )
            chosen = decide(baseline, [outcome], chosen).chosen
        return chosen.setting

    def find_break_even_replicas(self, option: TrainingOption) -> int | None:
        """Return the fewest replicas for which `option` is selected over no training."""
        counts = range(1, MAX_REPLICAS + 1)
        index = bisect_left(
            counts, True, key=lambda count: self.select_option([option], count) is not None
        )
        return counts[index] if index < len(counts) else None

    def select_best_option(
        self, options: Sequence[TrainingOption], replicas: int
    ) -> TrainingOption | None:
        """Return the selection for the smallest fleet of at least `replicas` for which one pays.

        Options with a trainer config come first. If none pays for any fleet, return the fastest.
        """
        for group in ([option for option in options if option.trainer], options):
            if counts := list(filter(None, (option.break_even_replicas for option in group))):
                return self.select_option(group, max(replicas, min(counts)))
        return max(options, key=lambda option: option.gain, default=None)
