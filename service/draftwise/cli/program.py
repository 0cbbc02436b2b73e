"""Configure the interpreter of the `draftwise` command for a short run."""

import atexit
import gc
import os
import sys
from typing import Any

import typer


class Program(typer.Typer):
    """A Typer application that owns its process. Typer's test runner bypasses `__call__`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Imported objects live until exit, so collecting garbage among them frees nothing.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if sys.argv[1:2] != ["tune"]:  # The engine that it measures inherits the environment.
            # The arrays are small, so OpenBLAS's threads would only cost memory and CPU time.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            # Pydantic would read the metadata of every installed package to find its plugins.
            os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
        return super().__call__(*args, **kwargs)
