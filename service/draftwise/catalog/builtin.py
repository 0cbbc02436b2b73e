"""The whole built-in catalog."""

from functools import cache

from draftwise.catalog.acceptance import load_builtin_acceptance
from draftwise.catalog.calibrations import load_builtin_calibrations
from draftwise.catalog.catalog import Catalog
from draftwise.catalog.drafters import load_builtin_drafters
from draftwise.catalog.gpus import load_builtin_gpus
from draftwise.catalog.models import load_builtin_models


@cache
def load_builtin_catalog() -> Catalog:
    return Catalog(
        models=load_builtin_models(),
        gpus=load_builtin_gpus(),
        drafters=load_builtin_drafters(),
        acceptance=load_builtin_acceptance(),
        calibrations=load_builtin_calibrations(),
        active_calibrations=load_builtin_calibrations(),
    )
