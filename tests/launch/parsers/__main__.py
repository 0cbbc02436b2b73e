"""Check the catalog's commands with the newest vLLM's and SGLang's parsers and validation.

python -m tests.launch.parsers --environments DIRECTORY [--configs DIRECTORY]
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.catalog.engine_support import load_builtin_registry
from draftwise.core.engines.support.needs import get_capability
from tests.launch.parsers import checkpoints
from tests.launch.parsers.commands import list_commands
from tests.launch.parsers.environments import ensure_environment

WORKER = Path(__file__).with_name("worker.py")
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
}


def write_checkpoints(root, catalog, configs):
    published = checkpoints.load_published_configs(configs)
    kinds = Counter(
        checkpoints.write_model(root, entry, published, catalog.find_drafter(entry.name))
        for entry in catalog.models
    )
    for entry in catalog.drafters:
        target = next(filter(None, map(catalog.find_model, entry.targets)), None)
        if target and not catalog.find_model(entry.name):
            checkpoints.write_head(root, entry, target.architecture)
            kinds["synthetic head"] += 1
    print("Configs:", ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())))


def list_rejections(python, root, engine, gpu, commands):
    """Run `commands` through the parser of `engine`, and return the rejected ones with reasons."""
    device = {
        "name": f"NVIDIA {gpu.name.split('-')[0].upper()}",
        "capability": divmod(get_capability(gpu), 10),
        "memory_bytes": int(gpu.memory_bytes),
        "count": 64,
    }
    job = {"engine": engine, "gpu": device, "commands": commands}
    (root / "job.json").write_text(json.dumps(job), encoding="utf-8")
    environment = {"PATH": os.environ["PATH"], "HOME": str(python.parents[1]), **OFFLINE}
    log = python.parents[1] / f"{gpu.name}.log"
    with log.open("w", encoding="utf-8") as output:
        worker = [python, WORKER, "job.json", "results.json"]
        if subprocess.call(worker, cwd=root, env=environment, stdout=output, stderr=output):
            raise SystemExit(f"The check itself failed. See {log}.")
    results = json.loads((root / "results.json").read_bytes())
    return [(command, reason) for command, reason in zip(commands, results, strict=True) if reason]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", type=Path, required=True, help="Made if missing")
    parser.add_argument("--configs", type=Path, help="Published files, as ORG--NAME_config.json")
    parser.add_argument("--engines", nargs="+", default=["vllm", "sglang"])
    parser.add_argument("--gpus", nargs="+", default=["h200-sxm"])
    parser.add_argument("--models", default="", help="A pattern for their names. Default: all")
    options, catalog, rejected = parser.parse_args(), load_builtin_catalog(), 0
    models = [entry for entry in catalog.models if re.search(options.models, entry.name)]
    with tempfile.TemporaryDirectory() as directory:
        write_checkpoints(Path(directory), catalog, options.configs)
        for engine in options.engines:
            release = load_builtin_registry(engine).releases[-1]
            python = ensure_environment(options.environments.resolve(), engine, release)
            for gpu in map(catalog.get_gpu, options.gpus, options.gpus):
                commands = list_commands(models, engine, gpu.name, catalog)
                failed = list_rejections(python, Path(directory), engine, gpu, commands)
                for command, reason in failed:
                    print(f"  {' '.join(command['argv'])}\n    {reason}")
                print(f"{engine} {release}, {gpu.name}: {len(failed)} of {len(commands)} rejected")
                rejected += len(failed)
    raise SystemExit(1 if rejected else 0)


if __name__ == "__main__":
    main()
