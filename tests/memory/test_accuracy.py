import pytest

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.engines.memory.runtime import MemoryEstimates
from tools.accuracy.capacity import errors
from tools.accuracy.capacity.__main__ import PAGE, format_overall_row, group_sources
from tools.accuracy.capacity.startups import StartupCase, load_logged_startups

STARTUPS = load_logged_startups()


def test_documented_errors_match_logged_startups():
    cases = [StartupCase(startup, load_builtin_catalog()) for startup in STARTUPS]
    ratios, page = errors.compute_ratios(cases, MemoryEstimates()), PAGE.read_text(encoding="utf-8")
    versioned, _ = groups = group_sources(STARTUPS)
    for title, sources in groups.items():
        row = " | ".join(format_overall_row(title, ratios, sources))
        assert row in page, "Run: python -m tools.accuracy.capacity"
    assert (
        errors.compute_mean_error({source: ratios[source] for source in groups[versioned]}) < 0.05
    )


def test_cross_validation_drops_single_source_estimate():
    spark = next(startup for startup in STARTUPS if startup.gpu == "dgx-spark")
    cases = [StartupCase(startup, load_builtin_catalog()) for startup in (STARTUPS[0], spark)]
    without_host = cases[1].compute_ratio(MemoryEstimates(host_bytes=0))
    assert errors.compute_held_out_ratios(cases)[spark.source][0] >= without_host
    assert without_host != pytest.approx(cases[1].compute_ratio(MemoryEstimates()), rel=0.01)
