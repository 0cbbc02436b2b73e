"""Find the engine in an argv, behind launchers, `docker run` and `sh -c`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import dropwhile
from posixpath import basename

from pydantic import JsonValue

from draftwise.core.values import Engine
from draftwise.formats.commands.containers import gpu_grants
from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.containers.shell import ASSIGNMENT, build_positionals, iter_commands
from draftwise.formats.commands.text.arguments import Argument, add_arguments
from draftwise.formats.commands.text.traced import Splice, TracedText
from draftwise.formats.commands.text.yaml_nodes import YamlNode

_PROGRAMS: dict[tuple[str, ...], Engine] = {
    ("vllm", "serve"): "vllm",
    ("-m", "vllm.entrypoints.openai.api_server"): "vllm",
    ("-m", "vllm.entrypoints.cli.main", "serve"): "vllm",
    ("-m", "dynamo.vllm"): "vllm",
    ("sglang", "serve"): "sglang",
    ("-m", "sglang.launch_server"): "sglang",
    ("-m", "sglang_router.launch_server"): "sglang",
    ("-m", "dynamo.sglang"): "sglang",
    ("trtllm-serve", "serve"): "trtllm",
    ("trtllm-serve",): "trtllm",
    ("-m", "dynamo.trtllm"): "trtllm",
}
_NOT_A_WORKER = re.compile(r"disaggregated\w*|mm_embedding_serve|embeddings|--help|-h")
_SHELL = re.compile(r"(ba|da|z)?sh")
_DOCKER = re.compile(r"docker|podman|nerdctl")
_LAUNCHER = re.compile(
    r"python[\d.]*|env|exec|nohup|sudo|time|nice|numactl|taskset|setsid|stdbuf|timeout|command"
    r"|srun|mpirun|mpiexec|torchrun|trtllm-llmapi-launch|nsys|uvx?|conda|mamba|micromamba|poetry"
    r"|pixi|apptainer|singularity|tini|dumb-init|nvidia_entrypoint\.sh"
)
_DOCKER_SWITCH = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|privileged|init|read-only|publish-all|quiet|replace"
    r"|no-healthcheck|oom-kill-disable|sig-proxy|disable-content-trust|use-api-socket)"
)
_ONLY_VLLM = re.compile(r"--(max.model.len|max.num.seqs|gpu.memory.utilization|speculative.config)")

Preset = TracedText | bool


@dataclass
class Invocation:
    """One start of an engine, before its settings are parsed."""

    engine: Engine
    scope: Scope
    program: list[Argument] = field(default_factory=list)
    """Such as `vllm serve`. Empty where an image or a chart supplies it."""
    arguments: list[Argument] = field(default_factory=list)
    config: YamlNode | None = None
    """Settings given directly as a mapping, and not through a flag that names a file."""
    presets: dict[str, Preset] = field(default_factory=dict)
    """The flags that a chart or a controller generates from its keys. `arguments` override them."""
    overrides: dict[str, Preset] = field(default_factory=dict)
    """The generated flags that override `arguments`."""
    fixed_keys: tuple[str, ...] = ()
    """The settings that are inferred from other values, and cannot be edited."""
    flag_aliases: Mapping[str, str] = field(default_factory=dict)
    """The engine's key for each flag of a wrapper, with underscores."""
    has_keyword_config: bool = False
    """The keys of `config` are Python keyword arguments."""
    add_first_arguments: Callable[[Sequence[str]], list[Splice]] | None = None
    """Builds the splices that add arguments where there are none."""
    create_config: Callable[[JsonValue], list[Splice]] | None = None
    """Builds the splices that create `config`. Present only where flags cannot be given."""
    anchor: TracedText | None = None
    """The text of the resource's entry."""
    error: str | None = None
    """Why it cannot be read, and the remedy, as the rest of a sentence that starts with it."""


def find_in_script(script: TracedText, scope: Scope) -> Iterator[Invocation]:
    scope.add_gpu_grants(gpu_grants.find_in_sbatch_lines(script))
    for command in iter_commands(script, scope):
        yield from find_in_argv(*command)


def find_in_argv(argv: list[Argument], scope: Scope) -> Iterator[Invocation]:
    """Yield the invocations that `argv` starts, directly or through a shell or Docker."""
    names = [basename(argument.value) for argument in argv]
    for index, name in enumerate(names):
        rest = argv[index + 1 :]
        for words, engine in _PROGRAMS.items():
            end = index + len(words)
            if tuple(names[index:end]) == words:
                if not _NOT_A_WORKER.fullmatch("".join(names[end : end + 1])):
                    start = _find_interpreter_index(names, index) if name == "-m" else index
                    if "sudo" in names[:start]:
                        scope = replace(
                            scope, set_variable=partial(_add_env_variable, argv[start - 1])
                        )
                    scope.add_gpu_grants(gpu_grants.find_in_launcher(argv[:start]))
                    yield Invocation(engine, scope, argv[start:end], argv[end:])
                return
        if _SHELL.fullmatch(name) or _DOCKER.fullmatch(name):
            scope.add_gpu_grants(gpu_grants.find_in_launcher(argv[:index]))
        if _SHELL.fullmatch(name):
            yield from _find_in_shell(rest, scope)
            return
        if _DOCKER.fullmatch(name):
            yield from _find_in_docker(rest, scope)
            return
        if index == 0 and name.endswith(".sh") and scope.find_file(argv[0].value):
            yield from _find_in_shell(argv, scope)
            return
        if assignment := ASSIGNMENT.match(argv[index].value):
            scope.export_variable(assignment[1], argv[index].text.slice(assignment.end()))
        elif index == 0 and argv[0].text.is_known and not _LAUNCHER.fullmatch(name):
            return


def find_in_container(
    entrypoint: list[Argument], arguments: list[Argument], scope: Scope
) -> Iterator[Invocation]:
    """Yield the invocations of a container.

    vLLM's images have it as the entrypoint, so `arguments` may name no program.
    """
    found = list(find_in_argv(entrypoint + arguments, scope))
    if found or entrypoint or not arguments or _SHELL.fullmatch(basename(arguments[0].value)):
        yield from found
    elif "vllm-openai" in (scope.image or "") or any(_ONLY_VLLM.match(a.value) for a in arguments):
        yield Invocation("vllm", scope, [], arguments)


def _find_interpreter_index(names: list[str], module_index: int) -> int:
    return next(
        (i for i in range(module_index - 1, -1, -1) if not names[i].startswith("-")), module_index
    )


def _find_in_shell(arguments: list[Argument], scope: Scope) -> Iterator[Invocation]:
    inner = scope.create_child(scope.environment)
    for index, argument in enumerate(arguments[:-1]):
        if re.fullmatch(r"-[a-z]*c[a-z]*", argument.value):
            words = list(dropwhile(lambda word: word.value == "--", arguments[index + 1 :]))
            if not words:
                return
            script, *rest = words
            inner.variables |= build_positionals(rest[1:])
            yield from find_in_script(script.text, inner)
            return
    if arguments and (file := scope.find_file(arguments[0].value)):
        inner.variables |= build_positionals(arguments[1:])
        yield from find_in_script(file, inner)


def _find_in_docker(arguments: list[Argument], scope: Scope) -> Iterator[Invocation]:
    verbs = [i for i, a in enumerate(arguments[:2]) if a.value in ("run", "exec", "create")]
    if not verbs:
        return
    inner, index, entrypoint = scope.create_child({}), verbs[0] + 1, []
    last, options = arguments[verbs[0]], []
    while index < len(arguments) and _is_option(arguments, index):
        option, index = arguments[index], index + 1
        name, equals, _ = option.value.partition("=")
        value = option._replace(text=option.text.slice(len(name) + len(equals)))
        takes_value = name.startswith("--") or len(name) == 2
        if takes_value and not (equals or _DOCKER_SWITCH.fullmatch(name)):
            value, index = arguments[min(index, len(arguments) - 1)], index + 1
        last = value
        options.append((name, value.text))
        if name == "--entrypoint":
            entrypoint = [value] if value.value else []
        elif name == "--name" and value.text.is_known:
            inner.container_name = value.value
        elif name in ("-v", "--volume"):
            inner.mount_volume(value.value)
        elif name == "--env-file" and (file := scope.find_file(value.value)):
            for variable, text in parse_env_file(file, scope).items():
                inner.export_variable(variable, text)
        elif name in ("-e", "--env") and (assignment := ASSIGNMENT.match(value.value)):
            inner.export_variable(assignment[1], value.text.slice(assignment.end()))
        elif name in ("-e", "--env") and value.value in scope.environment:
            inner.export_variable(value.value, scope.environment[value.value])
    if index < len(arguments):
        inner.image = arguments[index].value
        inner.add_gpu_grants(gpu_grants.find_in_docker_options(options))
        inner.set_variable = partial(_add_docker_variable, arguments[:index], last)
        yield from find_in_container(entrypoint, arguments[index + 1 :], inner)


def parse_env_file(file: TracedText, scope: Scope) -> dict[str, TracedText]:
    """Parse a `file` of `NAME=value` lines."""
    file_scope = scope.create_child({})
    list(iter_commands(file, file_scope))
    file_scope.exported |= file_scope.variables.keys()
    return file_scope.environment


def _is_option(arguments: list[Argument], index: int) -> bool:
    """Return whether `arguments[index]` is a Docker option.

    An unknown word is one if options or an image follow it.
    """
    if arguments[index].text.is_known or arguments[index].value.startswith("-"):
        return arguments[index].value.startswith("-")
    next_word = " ".join(argument.value for argument in arguments[index + 1 : index + 2])
    return bool(
        re.match(r"-[a-z]\b|--(gpus|ipc|net|name|env|shm|volume)|\S+/\S+:\S", next_word)
        or _DOCKER_SWITCH.fullmatch(next_word)
    )


def _add_docker_variable(
    options: list[Argument], last: Argument, name: str, value: str
) -> list[Splice]:
    return add_arguments(options, last, ["-e", f"{name}={value}"])


def _add_env_variable(previous: Argument, name: str, value: str) -> list[Splice]:
    """Insert `env NAME=value` after `previous`, since sudo drops variables set before it."""
    return add_arguments([], previous, ["env", f"{name}={value}"])
