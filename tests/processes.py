"""Settings for the test process and its children. pytest loads this plugin first."""

import gc
import os
import ssl
import sys
import tempfile
from functools import cache

# No test may use the developer's settings or database. A test that needs either sets its own.
for name in list(os.environ):
    if name.startswith("DRAFTWISE_") and not name.startswith("DRAFTWISE_TEST_"):
        del os.environ[name]
_data_home = tempfile.TemporaryDirectory(prefix="draftwise-tests-")
os.environ["XDG_DATA_HOME"] = _data_home.name

# The arrays are small, so more threads would only take the cores from the other workers.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

# Pydantic would read the metadata of every installed package to find its plugins.
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "true"

# Dozens of processes import Draftwise. Without bytecode, each would compile it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Every HTTP client would read all the certificates again, though no test uses TLS.
ssl.create_default_context = cache(ssl.create_default_context)

# At the default threshold of 700, the garbage collector runs constantly during imports.
gc.set_threshold(50_000)


def pytest_collection_finish():
    """Exclude the imported objects from garbage collection, since they live until exit."""
    gc.freeze()


def pytest_unconfigure():
    _data_home.cleanup()
