"""The location of the built-in data files."""

from pathlib import Path

DATA_DIRECTORY = Path(__file__).parent / "data"
