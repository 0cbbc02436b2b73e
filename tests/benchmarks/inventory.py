"""The CPU time of `draftwise check` on 50 deployments, against its start-up plus 50 requests.

uv run python -m tests.benchmarks.inventory
"""

import json
import os
import resource
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from draftwise.advisor.recommend import recommend
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.request import RecommendRequest
from draftwise.store.upgrade import prepare_database
from tests.benchmarks.speed import SETUPS

DEPLOYMENT_COUNT = 50
MAX_RATIO = 2


def build_bodies():
    return [
        {
            "command": f"vllm serve {model} --tensor-parallel-size {gpus} --max-model-len 16384",
            "gpu": gpu,
            "workload": {"concurrency": index + 1},
        }
        for index, (model, gpu, gpus) in zip(range(DEPLOYMENT_COUNT), cycle(SETUPS))
    ]


def measure_check_cpu_s(directory, bodies, database_url):
    entries = []
    for index, body in enumerate(bodies):
        (directory / f"{index}.sh").write_text(body["command"])
        fields = {key: value for key, value in body.items() if key != "command"}
        entries.append({"name": f"server-{index}", "command_file": f"{index}.sh", **fields})
    (directory / "draftwise.yaml").write_text(json.dumps({"deployments": entries}))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = subprocess.run(
        [sys.executable, "-c", "from draftwise.cli import app; app()", "check"],
        cwd=directory,
        env=os.environ | {"DRAFTWISE_DATABASE_URL": database_url},
        capture_output=True,
        text=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert process.returncode in (0, 1), process.stdout + process.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_requests_cpu_s(bodies):
    catalog = load_builtin_catalog()
    recommend(RecommendRequest(model="Qwen/Qwen3-8B", gpu="h100"), catalog, ())
    start = time.process_time()
    for body in bodies:
        recommend(RecommendRequest(**body), catalog, ()).model_dump_json()
    return time.process_time() - start


def main():
    bodies = build_bodies()
    requests_s = measure_requests_cpu_s(bodies)
    with TemporaryDirectory() as directory:
        url = f"sqlite:///{directory}/draftwise.db"
        prepare_database(url)
        startup_s = measure_check_cpu_s(Path(directory), bodies[:1], url)
        total_s = measure_check_cpu_s(Path(directory), bodies, url)
    ratio = total_s / (startup_s + requests_s)
    print(f"start-up {startup_s:.2f} s, requests {requests_s:.2f} s, check {total_s:.2f} s")
    print(f"ratio {ratio:.2f}, limit {MAX_RATIO}")
    return int(ratio > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
