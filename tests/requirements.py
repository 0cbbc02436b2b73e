"""Require programs and modules beyond the locked packages.

A missing one skips the test, or fails it in CI.
"""

import importlib
import importlib.util
import os
import shutil
from types import ModuleType
from typing import NoReturn

import pytest


def skip_or_fail(reason: str) -> NoReturn:
    """Skip with `reason`, or fail if `CI=true`. It works in a test, a fixture or at module
    level.
    """
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def require_program(*names: str) -> str:
    """Return the path of the first installed program among `names`, or skip."""
    return next(filter(None, map(shutil.which, names)), None) or skip_or_fail(
        f"{names[0]} is not installed"
    )


def require_module(name: str) -> ModuleType:
    """Import and return the module `name`, or skip."""
    return (
        importlib.import_module(name)
        if importlib.util.find_spec(name)
        else skip_or_fail(f"{name} is not installed")
    )
