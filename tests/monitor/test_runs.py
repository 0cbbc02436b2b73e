"""The acceptance of an hour in which a schedule varied D."""

import pytest

from draftwise.cli.monitor.runs import build_run_fields
from draftwise.cli.monitor.windows import Window
from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.dialects.base import CommandDrafter
from draftwise.formats.reports.servers import vllm_metrics as vllm
from draftwise.formats.reports.servers.scrapes import Scrape

DRAFTER = CommandDrafter("eagle3", None, 3, schedule=((8, 3), (64, 2), (256, 0)))


def build_fields(drafted, accepted, verified=()):
    """Build the run of 1,000 steps with the per-position counts `accepted` and `verified`."""
    totals = {vllm.STEPS: 1000, vllm.DRAFTED: drafted, vllm.ACCEPTED: sum(accepted)}
    counters = {(name, ()): value for name, value in totals.items()} | {
        (name, (("position", str(index)),)): count
        for name, counts in ((vllm.ACCEPTED_AT, accepted), (vllm.VERIFIED_AT, verified))
        for index, count in enumerate(counts)
    }
    window = Window(0, Scrape(vllm.EXPORTER, counters, {}, {}), None, [8])
    return build_run_fields(window, "eagle3", DRAFTER)


def test_rates_are_over_steps_that_verified_position():
    fields = build_fields(3000, (400, 300, 40), verified=(500, 500, 100))
    assert fields["speculative"].per_position == pytest.approx((0.8, 0.6, 0.4))


def test_hour_in_idle_tier_is_not_collapse():
    assert build_fields(3000, (0, 0, 0), verified=(0, 0, 0)) == {}


def test_without_verified_counts_only_single_tier_is_used():
    fields = build_fields(2000, (800, 600, 0))
    assert (fields["draft_length"], fields["speculative"].per_position) == (2, (0.8, 0.6))
    with pytest.raises(InvalidInputError):
        build_fields(2500, (800, 600, 200))
