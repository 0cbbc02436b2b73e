"""How the time of an answer grows with what is stored, in CPU time and without HTTP.

uv run python -m tests.benchmarks.crowded
"""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from sqlalchemy import insert

from draftwise.advisor.observe import build_observation
from draftwise.advisor.recommend import recommend
from draftwise.advisor.sweep.answer import sweep
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import RecommendRequest
from draftwise.schema.sweep import SweepRequest
from draftwise.store import tables
from draftwise.store.entries import MAX_USER_ENTRIES
from draftwise.store.observations import MAX_IN_SCOPE, MAX_OBSERVATIONS
from draftwise.store.store import Store

REQUESTED_MODEL, OTHER_MODEL = "Qwen/Qwen3-8B", "meta-llama/Llama-3.1-8B-Instruct"
CHECKPOINT_COUNT = 30


def generate_observations(model, catalog) -> Iterator:
    """Yield observations of `model` for each checkpoint at many loads, filling each scope in
    turn.
    """
    rng = random.Random(0)
    templates = [
        build_observation(
            ObservationRequest(
                model=model,
                gpu="h100-sxm",
                drafter={"method": "eagle3", "checkpoint": f"acme/run-{index}"},
                draft_length=3,
                baseline={"tpot_ms": 7.5},
                speculative={"tpot_ms": 4.2, "acceptance_length": 2.2 + index / 100},
            ),
            catalog,
        )
        for index in range(CHECKPOINT_COUNT)
    ]
    for index in range(MAX_OBSERVATIONS):
        run = templates[index % CHECKPOINT_COUNT]
        workload = run.workload.model_copy(update={"input_tokens": rng.uniform(500, 2000)})
        scope = f"team-{index // MAX_IN_SCOPE}" if index >= MAX_IN_SCOPE else "default"
        yield run.model_copy(update={"id": f"{index:016x}", "scope": scope, "workload": workload})


def fill_catalog(store, model):
    """Fill `store` to its limit with drafters of `model`."""
    drafters = [
        DrafterEntry(name=f"acme/head-{index}", method="eagle3", targets=(model,))
        for index in range(MAX_USER_ENTRIES)
    ]
    with store.begin_write("catalog") as connection:
        connection.execute(
            insert(tables.drafters),
            [
                {"name": entry.name, "builtin": False, "document": entry.model_dump(mode="json")}
                for entry in drafters
            ],
        )


def fill_scopes(store, model):
    """Fill `store` to its limit with observations of `model`."""
    rows = [
        run.model_dump(include={"id", "scope", "created_at"})
        | {"document": run.model_dump(mode="json")}
        for run in generate_observations(model, store.catalog)
    ]
    with store.begin_write("observations") as connection:
        connection.execute(insert(tables.observations), rows)


def measure_cpu_ms(handler, request_type, store, rounds, **extra_fields):
    """Return the CPU time of the first request, and the median of the rest. All requests differ."""
    times = []
    for index in range(rounds):
        workload = {"concurrency": 1 + index, "input_tokens": 900 + index}
        request = request_type(
            model=REQUESTED_MODEL, gpu="h100-sxm", workload=workload, **extra_fields
        )
        start = time.thread_time()  # Idle BLAS threads would count in `process_time`.
        handler(request, store.catalog, store.observations.get("default", ())).model_dump_json()
        times.append(1e3 * (time.thread_time() - start))
    return times[0], median(times[1:])


def main():
    wide_sweep = {"vary": {"concurrency": list(range(1, 129))}}
    for title, model, fillers in (
        ("nothing", None, ()),
        ("another model's runs and drafters", OTHER_MODEL, (fill_catalog, fill_scopes)),
        ("this model's runs", REQUESTED_MODEL, (fill_scopes,)),
        ("this model's runs and drafters", REQUESTED_MODEL, (fill_catalog, fill_scopes)),
    ):
        with (
            tempfile.TemporaryDirectory() as directory,
            closing(Store(f"sqlite:///{directory}/draftwise.db")) as store,
        ):
            for fill in fillers:
                fill(store, model)
            first, later = measure_cpu_ms(recommend, RecommendRequest, store, 31)
            print(f"{title} stored: /recommend {later:.1f} ms (the first {first:.0f} ms),", end=" ")
            sweep_ms = measure_cpu_ms(sweep, SweepRequest, store, 4, **wide_sweep)[1]
            print(f"/sweep of 128 loads {sweep_ms:.0f} ms")


if __name__ == "__main__":
    main()
