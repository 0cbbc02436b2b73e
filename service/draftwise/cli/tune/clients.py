"""Build the arguments and the prompt file of every engine's benchmark client."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from draftwise.cli.tune.server import LocalServer
from draftwise.core.serving.workload import Workload
from draftwise.core.values import Engine
from draftwise.formats.launch.base import build_flags

RESULT_FILE = "result.json"


@dataclass(frozen=True)
class Benchmark:
    workload: Workload
    """Its `output_tokens` is a request's `max_tokens`."""
    request_count: int
    prompts: list[str]
    """Empty with a dataset."""
    dataset: str | None
    """`NAME` or `NAME=PATH`, as the client knows it."""
    chat_template: bool
    release: tuple[int, ...]
    """The engine's version."""


class ClientCall(NamedTuple):
    argv: list[str]
    files: dict[Path, str]


def build_client_call(
    benchmark: Benchmark, server: LocalServer, served_name: str, directory: Path
) -> ClientCall:
    """Return the client's command, which writes `RESULT_FILE` to `directory`.

    Requests stop at their end token, since text past it has an unrealistically high acceptance.
    """
    workload, rate = benchmark.workload, benchmark.workload.request_rate_per_s
    common_flags = build_flags(
        {
            "--base-url": server.url,
            "--model": server.model,
            "--served-model-name": served_name,
            "--tokenizer": server.tokenizer,
            "--num-prompts": benchmark.request_count,
            "--max-concurrency": None if rate else workload.concurrency,
            "--request-rate": rate,
            "--disable-tqdm": True,
        }
    )
    if benchmark.dataset:
        name, _, path = benchmark.dataset.partition("=")
        common_flags += build_flags({"--dataset-name": name, "--dataset-path": path or None})
    argv, files = _CALL_BUILDERS[server.engine](benchmark, server, directory)
    return ClientCall([*argv, *common_flags], files)


def _build_vllm_call(benchmark: Benchmark, server: LocalServer, directory: Path) -> ClientCall:
    program = [server.argv[0]]
    if program[0] == server.python:
        program += ["-m", "vllm.entrypoints.cli.main"]
    argv = [
        *program,
        "bench",
        "serve",
        *_build_vllm_style_flags(benchmark, server, directory),
        "--no-oversample",
    ]
    if not benchmark.prompts:
        return ClientCall(argv, {})
    path = directory / "prompts.jsonl"
    skip_template_flag = (
        "--skip-chat-template" if benchmark.release >= (0, 11, 1) else "--custom-skip-chat-template"
    )
    argv += build_flags(
        {
            "--dataset-name": "custom",
            "--dataset-path": str(path),
            "--custom-output-len": round(benchmark.workload.output_tokens),
            skip_template_flag: not benchmark.chat_template or None,
        }
    )
    return ClientCall(
        argv, {path: _format_json_lines([{"prompt": prompt} for prompt in benchmark.prompts])}
    )


def _build_trtllm_call(benchmark: Benchmark, server: LocalServer, directory: Path) -> ClientCall:
    argv = [server.python, "-m", "tensorrt_llm.serve.scripts.benchmark_serving"]
    argv += _build_vllm_style_flags(benchmark, server, directory)
    if not benchmark.prompts:
        return ClientCall(argv, {})
    path, max_tokens = directory / "prompts.jsonl", round(benchmark.workload.output_tokens)
    argv += ["--backend", "openai-chat" if benchmark.chat_template else "openai"]
    argv += ["--dataset-name", "trtllm_custom", "--dataset-path", str(path)]
    # The client reads a record's second message.
    chats = (
        [{"role": "system", "content": ""}, {"role": "user", "content": prompt}]
        for prompt in benchmark.prompts
    )
    records: list[object] = [
        {"input": {"messages": chat, "max_tokens": max_tokens}} for chat in chats
    ]
    return ClientCall(argv, {path: _format_json_lines(records)})


def _build_vllm_style_flags(
    benchmark: Benchmark, server: LocalServer, directory: Path
) -> list[str]:
    workload = benchmark.workload
    return build_flags(
        {
            "--temperature": workload.temperature,
            "--burstiness": workload.burstiness if workload.request_rate_per_s else None,
            "--trust-remote-code": server.trust_remote_code or None,
            "--save-result": True,
            "--result-dir": str(directory),
            "--result-filename": RESULT_FILE,
        }
    )


def _build_sglang_call(benchmark: Benchmark, server: LocalServer, directory: Path) -> ClientCall:
    """Build SGLang's call. `--flush-cache` also resets the counters of its acceptance length."""
    # The client reads `usage` only from chunks with text, and otherwise counts `max_tokens`.
    # `include_usage` would add a last chunk without choices, on which the client fails.
    request_body = {
        "temperature": benchmark.workload.temperature,
        "stream_options": {"continuous_usage_stats": True},
    }
    module = "sglang.benchmark.server_traffic"
    if benchmark.release < (1,):
        has_legacy_module = benchmark.release < (0, 5, 15)
        module = "sglang.bench_serving" if has_legacy_module else "sglang.benchmark.serving"
    argv = [server.python, "-m", module]
    argv += build_flags(
        {
            "--backend": "sglang-oai",
            "--extra-request-body": json.dumps(request_body),
            "--disable-ignore-eos": True,
            "--flush-cache": True,
            "--apply-chat-template": benchmark.chat_template or None,
            "--output-file": str(directory / RESULT_FILE),
        }
    )
    if not benchmark.prompts:
        return ClientCall(argv, {})
    path, max_tokens = directory / "prompts.json", round(benchmark.workload.output_tokens)
    argv += build_flags(
        {
            "--dataset-name": "sharegpt",
            "--dataset-path": str(path),
            "--sharegpt-output-len": max_tokens,
        }
    )
    chats = [{"conversations": [{"value": prompt}, {"value": ""}]} for prompt in benchmark.prompts]
    return ClientCall(argv, {path: json.dumps(chats)})


def _format_json_lines(records: list[object]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


_CALL_BUILDERS: dict[Engine, Callable[[Benchmark, LocalServer, Path], ClientCall]] = {
    "vllm": _build_vllm_call,
    "sglang": _build_sglang_call,
    "trtllm": _build_trtllm_call,
}
