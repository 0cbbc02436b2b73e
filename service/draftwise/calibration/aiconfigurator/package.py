"""The kernel tables of NVIDIA's aiconfigurator, as samples. Reading them needs pyarrow.

A table is `systems/data/SYSTEM/FAMILY/ENGINE/VERSION/NAME_perf.parquet`, with latency in
milliseconds.
"""

import io
import re
import zipfile
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from draftwise.calibration.aiconfigurator.tables import READERS, Table
from draftwise.calibration.sample_table import SampleTable
from draftwise.core.errors import InvalidInputError
from draftwise.core.values import Engine

_TABLE_PATH = re.compile(r"(?:^|/)([^/]+)/[^/]+/(vllm|sglang|trtllm)/([^/]+)/(\w+)_perf\.parquet$")


class Package:
    """The `aiconfigurator-core` wheel, or a directory that it was unpacked into."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if path.is_dir():
            # Match absolute paths, so that `path` can be the directory of one system or one table.
            names = [file.as_posix() for file in path.resolve().rglob("*_perf.parquet")]
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as wheel:
                names = wheel.namelist()
        else:
            names = []
        self._table_paths = {
            match.groups(): name for name in names if (match := _TABLE_PATH.search(name))
        }
        if not self._table_paths:
            raise InvalidInputError(
                "It holds no kernel tables. Give the aiconfigurator-core wheel or its unpacked "
                "directory."
            )

    def list_systems(self) -> list[str]:
        return sorted({key[0] for key in self._table_paths})

    def read_samples(self, system: str, engine: Engine) -> list[tuple[str, SampleTable]]:
        """Read one table per kernel kind and format, with the engine version that timed it."""
        tables = [key[2:] for key in self._table_paths if key[:2] == (system, engine)]
        # A version without a GEMM table only adds a few shapes to the release that was timed in
        # full.
        tables.sort(
            key=lambda key: ((key[0], "gemm") in tables, _parse_version(key[0]), key[1]),
            reverse=True,
        )
        samples_by_kernel: dict[tuple[str, str], tuple[str, SampleTable]] = {}
        for version, name in tables:
            if name in READERS and name != "kda":
                for samples in self._read_sample_tables(
                    name, self._table_paths[system, engine, version, name]
                ):
                    samples_by_kernel.setdefault(
                        (samples.kernel, samples.variant), (version, samples)
                    )
        kda_version = next((version for version, name in tables if name == "kda"), None)
        if kda_version and (decoding := samples_by_kernel.get(("recurrent_state", ""))):
            verification_tables = self._read_sample_tables(
                "kda", self._table_paths[system, engine, kda_version, "kda"]
            )
            samples_by_kernel["recurrent_state", ""] = (
                decoding[0],
                reduce(_concatenate_tables, verification_tables, decoding[1]),
            )
        return [samples_by_kernel[key] for key in sorted(samples_by_kernel)]

    def read_table(self, system: str, engine: Engine, version: str, name: str) -> Table:
        if (path := self._table_paths.get((system, engine, version, name))) is None:
            raise InvalidInputError(
                f"It has no {name} table of {engine} {version} on {system}. Give the whole of"
                " version 0.12.0."
            )
        return self._read_parquet(path)

    def _read_sample_tables(self, kind: str, name: str) -> list[SampleTable]:
        try:
            return list(filter(len, READERS[kind](self._read_parquet(name))))
        except ImportError as error:
            raise InvalidInputError(
                "Reading tables needs pyarrow. Install draftwise[tables]."
            ) from error
        except KeyError as error:
            raise InvalidInputError(
                f"{name} has no column {error}. Give tables as version 0.12 writes them."
            ) from error
        except (ValueError, TypeError) as error:
            raise InvalidInputError(f"{name} is not a kernel table: {error}") from error

    def _read_parquet(self, name: str) -> Table:
        import pyarrow.parquet

        if self._path.is_dir():
            content = Path(name).read_bytes()
        else:
            with zipfile.ZipFile(self._path) as wheel:
                content = wheel.read(name)
        table = pyarrow.parquet.ParquetFile(io.BytesIO(content)).read(use_threads=False)
        return {column: table[column].to_numpy() for column in table.column_names}


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _concatenate_tables(first: SampleTable, second: SampleTable) -> SampleTable:
    columns = {name: np.r_[column, second[name]] for name, column in first.columns.items()}
    return replace(first, columns=columns, latency_s=np.r_[first.latency_s, second.latency_s])
