"""The location of third-party files that may not be committed: configs, reports and traces.

A test that reads them has the marker `published_data("subdirectory", ...)`, and is deselected
unless all of those subdirectories exist. The repository's own fixtures cover the same code.
"""

import os
from pathlib import Path

PUBLISHED_DATA = Path(
    os.environ.get("DRAFTWISE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data"
)


def deselect_tests_without_data(config, items):
    """Remove from `items` each test whose `published_data` marker names a missing directory."""
    selected, deselected = [], []
    for item in items:
        names = [name for marker in item.iter_markers("published_data") for name in marker.args]
        has_data = all((PUBLISHED_DATA / name).is_dir() for name in names)
        (selected if has_data else deselected).append(item)
    config.hook.pytest_deselected(items=deselected)
    items[:] = selected
