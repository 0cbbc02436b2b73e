"""Build everything that is fixed before the first engine starts."""

import hashlib
import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev

from draftwise.cli.tune.clients import Benchmark, build_client_call
from draftwise.cli.tune.journal import Journal, RunSetting
from draftwise.cli.tune.prompts import CHARACTERS_PER_TOKEN, read_prompts
from draftwise.cli.tune.server import PACKAGES, build_local_server
from draftwise.cli.tune.service_requests import ServiceRequests
from draftwise.core.engines import ENGINES
from draftwise.core.engines.version import parse_version
from draftwise.core.errors import InvalidInputError
from draftwise.core.serving.workload import Workload
from draftwise.formats.reports.random_prompts import is_random_dataset

MIN_REQUESTS = 32
REQUESTS_PER_SLOT = 8
OPEN_LOOP_DURATION_S = 60
_EXAMPLE_PORT = 8000


@dataclass(frozen=True)
class TuningPlan:
    service: ServiceRequests
    benchmark: Benchmark
    journal: Journal
    has_user_command: bool
    """Otherwise the service wrote the initial command."""

    def format_commands(self, setting: RunSetting) -> list[str]:
        """Return the server's and the client's command for `setting`, with secrets redacted."""
        directory = self.journal.directory / "RUN"
        server = build_local_server(self.service.get_command(setting), _EXAMPLE_PORT, directory)
        client = build_client_call(self.benchmark, server, server.model, directory)
        return [server.redact_secrets(shlex.join(argv)) for argv in (server.argv, client.argv)]


def build_plan(
    service: ServiceRequests,
    prompts_file: Path | None,
    dataset: str | None,
    request_count: int | None,
    chat_template: bool,
    output_directory: Path,
) -> TuningPlan:
    """Return the plan, and add the prompt lengths, engine version and command to `service.body`."""
    body, prompts = service.body, read_prompts(prompts_file) if prompts_file else []
    has_user_command = "command" in body
    if dataset and is_random_dataset(dataset.partition("=")[0]):
        body["workload"] |= {"domain": "random"}
    if prompts and "input_tokens" not in body["workload"]:
        lengths = [max(len(prompt) / CHARACTERS_PER_TOKEN, 1) for prompt in prompts]
        body["workload"] |= {"input_tokens": fmean(lengths), "input_tokens_sd": pstdev(lengths)}
    server = build_local_server(service.get_initial_command(), _EXAMPLE_PORT, output_directory)
    if "engine_version" not in body["deployment"] and (version := server.read_installed_version()):
        body["deployment"]["engine_version"] = version
    if not has_user_command:
        command = service.get_initial_command()
        body["command"] = shlex.join(json.loads(command.text)) + "\n"
        body |= {"command_files": dict(command.files)} if command.files else {}

    answer = service.initial_answer
    workload = answer.workload
    if workload.burstiness != 1 and not PACKAGES[server.engine].has_burstiness:
        title = ENGINES[server.engine].title
        raise InvalidInputError(f"--burstiness: {title}'s client has only Poisson arrivals.")
    if workload.request_rate_per_s and body.get("objective") == "throughput":
        raise InvalidInputError(
            "--objective throughput: At a fixed arrival rate, every setting that sustains it"
            " measures the same throughput. Give --concurrency in place of the rate."
        )
    count = _compute_request_count(workload, request_count, len(prompts))
    release = parse_version(str(answer.deployment.engine_version))
    benchmark = Benchmark(workload, count, prompts[:count], dataset, chat_template, release)
    identity = json.dumps([body, benchmark.prompts, dataset, count, chat_template], sort_keys=True)
    directory = output_directory.absolute() / hashlib.sha256(identity.encode()).hexdigest()[:12]
    return TuningPlan(service, benchmark, Journal(directory), has_user_command)


def _compute_request_count(workload: Workload, requested: int | None, prompt_count: int) -> int:
    rate, concurrency = workload.request_rate_per_s, workload.concurrency
    default = round(rate * OPEN_LOOP_DURATION_S) if rate else REQUESTS_PER_SLOT * concurrency
    count = requested or workload.total_requests or max(default, MIN_REQUESTS)
    count = min(count, prompt_count or count)
    if not rate and count < concurrency:
        raise InvalidInputError(
            f"{count} distinct requests cannot keep {concurrency} in flight. Give more prompts or"
            " --requests, or lower --concurrency."
        )
    return count
