"""Regenerate the docs' memory tables: `python -m tools.accuracy.capacity [DIRECTORY]`.

If DIRECTORY is given, its startups first replace those in `startups.jsonl`.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.engines.memory.runtime import MemoryEstimates
from tools.accuracy.capacity import errors
from tools.accuracy.capacity.import_startups import import_startups
from tools.accuracy.capacity.startups import LoggedStartup, StartupCase, load_logged_startups
from tools.doc_tables import DOCS_DIRECTORY, format_markdown_table, rewrite_tables

PAGE = DOCS_DIRECTORY / "appendix" / "memory.md"


def main() -> None:
    if len(sys.argv) > 1:
        import_startups(Path(sys.argv[1]))
    startups = load_logged_startups()
    cases = [StartupCase(item, load_builtin_catalog()) for item in startups]
    shipped, held_out = (
        errors.compute_ratios(cases, MemoryEstimates()),
        errors.compute_held_out_ratios(cases),
    )
    overall = [
        [
            *format_overall_row(title, shipped, sources),
            f"{errors.compute_mean_error(_select_sources(held_out, sources)):.1%}",
        ]
        for title, sources in group_sources(startups).items()
    ]
    urls = {item.source: item.url for item in reversed(startups)}
    by_source = [
        [
            f"[{source}]({urls[source]})",
            str(len(ratios)),
            f"{median(ratios):.2f}",
            *(f"{errors.compute_source_error(item):.1%}" for item in (ratios, held_out[source])),
        ]
        for source, ratios in shipped.items()
    ]
    overall_header = ["Sources", "Start-ups", "Overstated", "Error", "Error, left out"]
    source_header = ["Source", "Start-ups", "Predicted over logged", "Error", "Error, left out"]
    tables = {
        "Overall": format_markdown_table(overall_header, overall),
        "By source": format_markdown_table(source_header, by_source),
    }
    rewrite_tables(PAGE, tables)
    print(f"Wrote {PAGE.name}.")


def group_sources(startups: Sequence[LoggedStartup]) -> dict[str, set[str]]:
    versioned = {startup.source for startup in startups if startup.deployment.engine_version}
    all_sources = {startup.source for startup in startups}
    return {"Those that name an engine's release": versioned, "All": all_sources}


def format_overall_row(title: str, ratios: errors.Ratios, sources: set[str]) -> list[str]:
    """Format the startup count, overestimate rate and error of `sources`."""
    selected = _select_sources(ratios, sources)
    startup_count = sum(map(len, selected.values()))
    return [
        title,
        str(startup_count),
        f"{errors.compute_overestimate_rate(selected):.1%}",
        f"{errors.compute_mean_error(selected):.1%}",
    ]


def _select_sources(ratios: errors.Ratios, sources: set[str]) -> errors.Ratios:
    return {source: ratios[source] for source in sources}


if __name__ == "__main__":
    main()
