"""Parse the benchmark commands of `draftwise tune` with the engines' own argument parsers.

    uv run python -m tests.tune.parsers DIRECTORY

DIRECTORY holds the environments that `python -m tests.launch.parsers` makes. No GPU is needed.
"""

import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.cli.tune.clients import Benchmark, build_client_call
from draftwise.cli.tune.server import build_local_server
from draftwise.core.serving.workload import Workload
from draftwise.formats.commands.reader import CommandText

SERVERS = {
    "vllm": "vllm serve org/model --tokenizer org/other --trust-remote-code",
    "sglang": "python -m sglang.launch_server --model-path org/model --tokenizer-path org/other",
}
PARSERS = {
    "vllm": "from vllm.benchmarks.serve import add_cli_args",
    "sglang": "sys.modules['datasets'] = MagicMock(__spec__=json.__spec__)\n"
    "from sglang.benchmark.traffic_args import TrafficArgs as T\n"
    "add_cli_args = T.add_cli_args",
}
WORKER = """
import argparse, json, sys
from unittest.mock import MagicMock
import mock_gpu
mock_gpu.install(dict(name="NVIDIA H200", capability=(9, 0), memory_bytes=140 * 2**30, count=1))
{imports}
add_cli_args(parser := argparse.ArgumentParser(allow_abbrev=False))
print(len([parser.parse_args(argv) for argv in json.load(sys.stdin)]), "commands were parsed.")
"""


def iter_commands(engine):
    server = build_local_server(CommandText(SERVERS[engine], {}), 8000, Path("run"))
    release = tuple(
        map(int, str(load_builtin_catalog().get_engine_profile(engine, None).version).split("."))
    )
    loads = Workload(concurrency=8), Workload(request_rate_per_s=2.5, temperature=0.7)
    texts = (["Hello?"], None), ([], "sharegpt=chats.json")
    for workload, (prompts, dataset), templated in product(loads, texts, (True, False)):
        benchmark = Benchmark(workload, 32, prompts, dataset, templated, release)
        yield build_client_call(benchmark, server, "served", Path("run")).argv[3:]


def main(directory):
    mocks = Path(__file__).parents[1] / "launch" / "parsers"
    offline = {"PYTHONPATH": str(mocks), "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    for engine, imports in PARSERS.items():
        print(engine, flush=True)
        subprocess.run(
            [directory / engine / "bin" / "python", "-c", WORKER.format(imports=imports)],
            input=json.dumps(list(iter_commands(engine))).encode(),
            env=os.environ | offline,
            check=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
