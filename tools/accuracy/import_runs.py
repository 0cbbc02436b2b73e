"""Regenerate the published runs from a directory of tables:
`python -m tools.accuracy.import_runs DIRECTORY`.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from draftwise.advisor.evaluation import evaluate
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.errors import DraftwiseError
from draftwise.formats.hf_config import read_architecture
from draftwise.schema.inputs import ArchitectureModel
from tools.accuracy.runs import MODELS_FILE, PROMPT_RUNS_FILE, RUNS_FILE, Run

Row = dict[str, Any]

# Model-labelled. A study's name starts with its author's, except for these prefixes.
_AUTHORS = {
    "aic-silicon-inferencex": "inferencex",
    "aic-silicon": "nvidia",
    "angelslim": "tencent",
    "dflash": "zlab",
    "specbundle": "sglang",
    "speed-bench": "nvidia",
}
_LONG_PROMPT_TOKENS = 2048
_HUB_ID = re.compile(r"[^/ :(]+/[^/ :(]+")


def main(directory: Path) -> None:
    steady = [
        row
        for table in ("speedups", "tpot", "fleet")
        for row in _read_scored_rows(directory, table)
    ]
    prompts = _select_ttft_rows(_read_scored_rows(directory, "open_loop"))
    models = _find_non_catalog_models([*steady, *prompts], directory)
    MODELS_FILE.write_text("".join(f"{model.model_dump_json()}\n" for model in models), "utf-8")
    _write_runs(steady, RUNS_FILE)
    _write_runs(prompts, PROMPT_RUNS_FILE)


def _write_runs(rows: Sequence[Row], file: Path) -> None:
    """Write the `rows` that the service can evaluate, and print the errors of the others."""
    lines, error_counts = [], Counter[str]()
    for row in rows:
        try:
            run = _parse_run(row)
            evaluate(run.build_request(given_acceptance=True), load_builtin_catalog())
            lines.append(f"{run.model_dump_json(exclude_defaults=True)}\n")
        except (DraftwiseError, ValidationError) as error:
            error_counts[f"{row['study']}: {' '.join(str(error).split())[:160]}"] += 1
    file.write_text("".join(lines), encoding="utf-8")
    print(f"Wrote {len(lines)} of {len(rows)} runs to {file.name}.")
    for reason, count in error_counts.items():
        print(f"Left out {count} of {reason}")


def _select_ttft_rows(rows: Iterable[Row]) -> list[Row]:
    """Select the lowest-rate long-prompt baseline of each model and GPU, with its median TTFT."""
    lowest_rate_rows: dict[tuple[str, str], Row] = {}
    for row in sorted(rows, key=lambda row: row["request_rate"]):
        if row["input_tokens"] >= _LONG_PROMPT_TOKENS and not row["method"]:
            first_token = {"baseline_ttft_ms": row["ttft_ms"]["p50"], "total_requests": None}
            lowest_rate_rows.setdefault((row["model"], row["gpu"]), row | first_token)
    return list(lowest_rate_rows.values())


def _read_scored_rows(directory: Path, table: str) -> Iterator[Row]:
    rows = map(json.loads, (directory / f"{table}.jsonl").read_bytes().splitlines())
    return (row | {"table": table} for row in rows if row["scored"])


def _find_non_catalog_models(rows: Sequence[Row], directory: Path) -> Iterator[ArchitectureModel]:
    configs = {row["model"]: row["config"] for row in rows}
    for name, config in sorted(configs.items()):
        architecture = read_architecture(json.loads((directory / "configs" / config).read_bytes()))
        entry = load_builtin_catalog().find_model(name)
        if entry is None or entry.architecture != architecture:
            yield ArchitectureModel(name=name, architecture=architecture)


def _parse_run(row: Row) -> Run:
    deployment = _drop_none(
        engine=row["engine"],
        engine_version=row["engine_release"],
        role="decode" if "decode_concurrency" in row else None,
        tensor_parallel=row["tp"],
        expert_parallel=row["ep"],
        attention_data_parallel=row["attention_dp"],
        weight_dtype=row["weight_dtype"],
        kv_dtype=row["kv_dtype"],
    )
    lengths = "input_tokens", "output_tokens", "total_requests"
    workload = _drop_none(
        concurrency=row.get("decode_concurrency", row.get("concurrency")),
        request_rate_per_s=row.get("request_rate"),
        **{name: row.get(name) for name in (*lengths, "domain", "temperature")},
        **{
            name: row.get("extra", {}).get(name) for name in ("repetition", "prefix_cache_hit_rate")
        },
    )
    return Run.model_validate(
        {name: row.get(name) for name in ("table", "study", "url", "model", "gpu", "dataset")}
        | {
            "author": _get_author(row["study"]),
            "deployment": deployment | row.get("extra", {}).get("deployment", {}),
            "workload": workload,
            "objective": "throughput" if row.get("speedup_metric") == "throughput" else "latency",
            "baseline": _parse_speed(row, "baseline"),
            "speculation": _parse_speculation(row) if row.get("method") else None,
        }
    )


def _parse_speculation(row: Row) -> Row:
    checkpoint = row.get("draft_checkpoint")
    published = _HUB_ID.fullmatch(checkpoint or "")
    copied_columns = "method", "draft_length", "acceptance_length", "speedup", "aisimulate_speedup"
    return {
        **{name: row.get(name) for name in copied_columns},
        **_parse_speed(row, "spec"),
        "checkpoint" if published else "unpublished_checkpoint": checkpoint,
        "private_drafter": "custom_drafter" in row["flags"],
    }


def _parse_speed(row: Row, side: str) -> Row:
    return {
        "tpot_ms": row.get(f"{side}_tpot_ms"),
        "output_tokens_per_s": row.get(f"{side}_output_tok_s"),
        "ttft_ms": row.get(f"{side}_ttft_ms"),
    }


def _get_author(study: str) -> str:
    matches = (author for prefix, author in _AUTHORS.items() if study.startswith(prefix))
    return next(matches, study.partition("-")[0])


def _drop_none(**fields: Any) -> Row:
    return {name: value for name, value in fields.items() if value is not None}


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("Give the directory that holds the tables, such as speedups.jsonl, and configs/.")
    main(Path(sys.argv[1]))
