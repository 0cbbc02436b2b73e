"""The result keys that the serving benchmarks of vLLM, SGLang and their forks share."""

from draftwise.core.values import Engine
from draftwise.formats.reports.parsed_report import (
    Document,
    SpeedMetrics,
    divide_if_positive,
    get_number,
)
from draftwise.formats.reports.random_prompts import is_random_dataset


def is_result(document: Document) -> bool:
    return "output_throughput" in document or "mean_tpot_ms" in document


def detect_engine(result: Document) -> Engine | None:
    """Return the engine that `backend` names. `vllm` names only a protocol, so it gives None."""
    backend = str(result.get("backend")).lower()
    if backend.startswith("sglang"):
        return "sglang"
    return "trtllm" if backend in ("trt", "tensorrt-llm") else None


def detect_random_prompts(result: Document) -> bool | None:
    """Return whether the prompts were random, or None if `result` does not say.

    Forks that support only the random dataset save its range ratio and no dataset name.
    """
    if isinstance(name := result.get("dataset_name"), str):
        return is_random_dataset(name)
    return True if "random_range_ratio" in result else None


def read_speed(result: Document) -> SpeedMetrics:
    completed, limit = get_number(result, "completed"), get_number(result, "max_concurrency")
    tpot_ms = get_number(result, "mean_tpot_ms") or None
    notes = []
    if failed := get_number(result, "failed"):
        notes.append(f"{failed:.0f} requests failed; the metrics cover those that completed.")
    if tpot_ms is None and get_number(result, "mean_itl_ms"):
        notes.append(
            "The benchmark gives ITL but no TPOT. ITL is the time between chunks, so it was not"
            " used."
        )
    return SpeedMetrics(
        tpot_ms=tpot_ms,
        ttft_ms=get_number(result, "mean_ttft_ms") or None,
        output_tokens_per_s=get_number(result, "output_throughput") or None,
        concurrency=(
            min(limit, completed or limit) if limit else get_number(result, "concurrency") or None
        ),
        input_tokens=divide_if_positive(get_number(result, "total_input_tokens"), completed),
        output_tokens=divide_if_positive(get_number(result, "total_output_tokens"), completed),
        notes=tuple(notes),
    )


def count_decoded_tokens(result: Document) -> float | None:
    """Return the tokens emitted by decode steps: all but each request's first."""
    total = get_number(result, "total_output_tokens")
    return max(total - (get_number(result, "completed") or 0), 0) if total else None
