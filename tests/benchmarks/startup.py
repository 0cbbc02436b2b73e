"""Measure the CPU time of commands against that of importing their libraries.

    python -m tests.benchmarks.startup [--rounds N]

Each round runs every case once, so that all of them share the host's load. Linux only.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import httpx

from tests.servers import DRAFTWISE, build_environment, run_server

LIBRARIES = "import numpy, pydantic, sqlalchemy, typer"
SETUP = "Qwen/Qwen3-32B --gpu h100-sxm"
COMMANDS = ("--help", f"recommend {SETUP}", f"sweep {SETUP}", "catalog gpus")
SIMULATION = {
    "model": "Qwen/Qwen3-8B",
    "gpu": "h100-sxm",
    "workload": {"request_rate_per_s": 0.1, "total_requests": 20},
    "drafters": [{"method": "ngram"}],
}


def measure_command_s(command: list[str], database_url: str) -> float:
    """Return the user and system time of `command`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = build_environment(database_url=database_url)
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def read_cpu_time_s(pid: str | int) -> float:
    """Return the user and system time so far of the running process `pid`."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure_round(directory: str) -> dict[str, float]:
    """Return the CPU time of each case, with a new database in `directory`."""
    database_url = f"sqlite:///{directory}/draftwise.db"
    times_s = {LIBRARIES: measure_command_s([sys.executable, "-c", LIBRARIES], database_url)}
    recommend = [DRAFTWISE, "recommend", *SETUP.split()]
    times_s["recommend, without a database"] = measure_command_s(recommend, database_url)
    for case in ("serve until ready, on an empty database", "serve until ready"):
        with run_server(database_url) as server:
            url = server.url
            times_s[case] = read_cpu_time_s(server.process.pid)
            if case == "serve until ready":
                httpx.post(f"{url}/simulate", json=SIMULATION, timeout=None).raise_for_status()
                pool_pid = subprocess.check_output(["pgrep", "-P", str(server.process.pid)])
                times_s["a pool process, with a small job"] = read_cpu_time_s(int(pool_pid))
                remote = [*recommend, "--url", url]
                times_s["recommend --url"] = measure_command_s(remote, database_url)
    for line in COMMANDS:
        times_s[line] = measure_command_s([DRAFTWISE, *line.split()], database_url)
    return times_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    samples = defaultdict(list)
    for _ in range(parser.parse_args().rounds):
        with tempfile.TemporaryDirectory() as directory:
            for case, time_s in measure_round(directory).items():
                samples[case].append(time_s)
    for case, times_s in samples.items():
        time_s = median(times_s)
        print(f"{case:45} {time_s:5.2f} s {time_s / median(samples[LIBRARIES]):5.2f}×")


if __name__ == "__main__":
    main()
