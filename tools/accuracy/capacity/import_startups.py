"""Importing logged startups from a directory with `capacity.jsonl` and `configs/`."""

import json
from pathlib import Path
from typing import Any

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.formats.hf_config import read_architecture
from draftwise.schema.inputs import ArchitectureModel
from tools.accuracy.capacity.startups import STARTUPS_FILE, LoggedStartup

Row = dict[str, Any]

_DEPLOYMENT_COLUMNS = {
    **{name: name for name in ("engine", "weight_dtype", "kv_dtype", "memory_fraction")},
    "engine_version": "engine_release",
    "tensor_parallel": "tp",
    "expert_parallel": "ep",
    "attention_data_parallel": "attention_dp",
    "max_context_tokens": "max_model_len",
    "max_requests": "max_requests",
    "max_step_tokens": "max_batched_tokens",
    "enforce_eager": "eager",
}


def import_startups(directory: Path) -> None:
    rows = map(json.loads, (directory / "capacity.jsonl").read_bytes().splitlines())
    startups = (_parse_startup(row, directory) for row in rows if row["scored"])
    lines = (f"{startup.model_dump_json(exclude_none=True)}\n" for startup in startups)
    STARTUPS_FILE.write_text("".join(lines), encoding="utf-8")


def _parse_startup(row: Row, directory: Path) -> LoggedStartup:
    deployment = {name: row[column] for name, column in _DEPLOYMENT_COLUMNS.items() if row[column]}
    if "max_requests" in deployment:  # The table counts those of one data-parallel group.
        deployment["max_requests"] *= row["attention_dp"]
    metric = "kv_tokens" if row["scored_on"] == "kv_tokens" else "kv_cache_gib"
    return LoggedStartup.model_validate(
        {
            "source": row["study"],
            "url": row["url"],
            "model": _resolve_model(row, directory),
            "gpu": row["gpu"],
            "deployment": deployment,
            "drafter": _parse_drafter(row) if row["method"] else None,
            metric: row[row["scored_on"]],
        }
    )


def _resolve_model(row: Row, directory: Path) -> ArchitectureModel | str:
    if not row["config"]:
        return str(row["catalog_model"])
    architecture = read_architecture(
        json.loads((directory / "configs" / row["config"]).read_bytes())
    )
    entry = load_builtin_catalog().find_model(row["model"])
    if entry and entry.architecture == architecture:
        return entry.name
    return ArchitectureModel(name=row["model"], architecture=architecture)


def _parse_drafter(row: Row) -> Row:
    weights = "model" if row["method"] == "external" else "checkpoint"
    return {
        "method": row["method"],
        weights: row["draft_checkpoint"],
        "draft_lengths": [row["draft_length"]],
    }
