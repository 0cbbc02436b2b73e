"""Hash the catalog entries that a response depends on."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from draftwise.advisor.scenario import Scenario
from draftwise.catalog.catalog import Catalog, CatalogEntry
from draftwise.catalog.data_directory import DATA_DIRECTORY
from draftwise.core.hardware.gpu import GpuEntry
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.model.names import get_model_key

DIGITS = 16
# Every prediction reads these tables, which change only with an upgrade.
_TABLES = ("acceptance.jsonl", "engine_overheads.json", "kernel_factors.json")


class _CatalogKeys(NamedTuple):
    """The names that one scenario looked up in the catalog."""

    calibration: str
    gpu: str | None
    model: str | None = None
    base_model: str | None = None
    checkpoints: tuple[str | None, ...] = ()


def compute_scenarios_digest(scenarios: Iterable[Scenario]) -> str:
    """Return the digest of the calibrations and catalog entries that `scenarios` use."""
    scenarios = list(scenarios)
    keys = frozenset(
        _get_timer_keys(scenario.replica.timer)._replace(
            model=scenario.model.name,
            base_model=scenario.model.base_model,
            checkpoints=tuple(
                option.config.checkpoint for _, options in scenario.options for option in options
            ),
        )
        for scenario in scenarios
    )
    return _compute_digest(scenarios[0].catalog, keys)


def compute_timer_digest(timer: KernelTimer, catalog: Catalog) -> str:
    return _compute_digest(catalog, frozenset([_get_timer_keys(timer)]))


def _get_timer_keys(timer: KernelTimer) -> _CatalogKeys:
    return _CatalogKeys(
        timer.calibration.id, timer.gpu.name if isinstance(timer.gpu, GpuEntry) else None
    )


@lru_cache(maxsize=256)
def _compute_digest(catalog: Catalog, setups: frozenset[_CatalogKeys]) -> str:
    parts = {_hash_tables(), *(keys.calibration for keys in setups)}
    parts |= {
        _hash_entry(entry) for keys in setups for entry in _find_entries(keys, catalog) if entry
    }
    return hashlib.sha256(" ".join(sorted(parts)).encode()).hexdigest()[:DIGITS]


def _find_entries(keys: _CatalogKeys, catalog: Catalog) -> Iterator[CatalogEntry | None]:
    """Yield the GPU, model and drafter entries of `keys`, or None for an unknown name."""
    if keys.gpu:
        yield catalog.find_gpu(keys.gpu)
    yield from map(catalog.match_original, filter(None, (keys.model, keys.base_model)))
    for checkpoint in filter(None, keys.checkpoints):
        yield catalog.find_model(checkpoint)  # An external drafter's shape.
        yield (drafter := catalog.find_drafter(checkpoint))
        if drafter and get_model_key(keys.model or "") not in map(get_model_key, drafter.targets):
            yield from map(catalog.find_model, drafter.targets)  # They determine compatibility.


@lru_cache(maxsize=4096)
def _hash_entry(entry: CatalogEntry) -> str:
    """Hash `entry` without its metadata and defaults, so that a new field changes no digest."""
    content = entry.model_dump_json(exclude={"sources", "aliases"}, exclude_defaults=True)
    return hashlib.sha256(content.encode()).hexdigest()


@cache
def _hash_tables() -> str:
    content = b"".join((DATA_DIRECTORY / name).read_bytes() for name in _TABLES)
    return hashlib.sha256(content).hexdigest()
