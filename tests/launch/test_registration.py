"""Each engine and method has an entry in every table that is keyed by engine or by method."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import get_args, get_origin

import pytest

import draftwise
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.catalog.engine_support import load_builtin_registry
from draftwise.collect import options
from draftwise.core.engines import ENGINES
from draftwise.core.values import Engine, Method


def find_tables(key_type):
    """Return the package's module-level mappings that are annotated with keys of `key_type`."""
    tables = {}
    for info in pkgutil.walk_packages(draftwise.__path__, "draftwise."):
        if info.name.startswith("draftwise.collect.") or info.name.endswith("__main__"):
            continue  # The collector's kernels need PyTorch.
        module = import_module(info.name)
        for name, annotation in getattr(module, "__annotations__", {}).items():
            if get_origin(annotation) in (dict, Mapping) and get_args(annotation)[0] == key_type:
                tables[f"{info.name}.{name}"] = getattr(module, name)
    return tables


@pytest.mark.parametrize(
    ("key_type", "known_tables"),
    [(Engine, {"ENGINES", "WRITERS", "DIALECTS"}), (Method, {"MECHANISMS", "METHODS"})],
    ids=["engine", "method"],
)
def test_tables_have_every_key(key_type, known_tables):
    tables = find_tables(key_type)
    assert known_tables <= {name.rpartition(".")[2] for name in tables}
    missing = {name: set(get_args(key_type)) - set(table) for name, table in tables.items()}
    assert {name: keys for name, keys in missing.items() if keys} == {}


@pytest.mark.parametrize("engine", ENGINES)
def test_engine_has_catalog_data_and_collector_entry(engine):
    catalog = load_builtin_catalog()
    assert engine in catalog.engine_overheads
    assert engine in {calibration.engine for calibration in catalog.active_calibrations}
    assert engine in options.ENGINES


@pytest.mark.parametrize("engine", ENGINES)
def test_method_table_names_every_method_in_registry(engine):
    registry = load_builtin_registry(engine)
    methods = import_module(f"draftwise.core.engines.methods.{engine}").METHODS
    supported = set().union(
        *(registry.get_names(release)["methods"] for release in registry.releases)
    )
    assert {method for method, spec in methods.items() if spec.name} == supported
