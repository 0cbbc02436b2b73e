"""Find the invocation that the image of a Dockerfile runs."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from draftwise.formats.commands.containers.programs import (
    Invocation,
    find_in_container,
    find_in_script,
)
from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.containers.shell import ASSIGNMENT
from draftwise.formats.commands.containers.variables import split_words
from draftwise.formats.commands.text.arguments import Argument, parse_argument_list
from draftwise.formats.commands.text.traced import Splice, TextSpan, TracedText, unescape_span
from draftwise.formats.commands.text.yaml_nodes import parse_documents

DOCKERFILE_START = re.compile(r"(?:FROM|ARG)[ \t]+\S", re.IGNORECASE)
# Docker drops the comments and empty lines that follow a continuation.
_CONTINUATION = r"\\[ \t]*+\n(?:[ \t]*+(?:#.*+)?\n)*+"
_INSTRUCTION = re.compile(rf"^[ \t]*+([A-Za-z]++)[ \t]++((?:{_CONTINUATION}|.)*+)", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?["']?([A-Za-z_]\w*)""")
_EXEC_FORM = re.compile(r'\s*\[\s*["\]]')


@dataclass
class _Stage:
    scope: Scope
    """Its exported variables are those of `ENV`, and the others those of `ARG`."""
    entrypoint: TracedText | None = None
    command: TracedText | None = None
    inherits_command: bool = True


def find_in_dockerfile(text: TracedText, outer: Scope) -> Iterator[Invocation]:
    """Yield the invocations of `ENTRYPOINT` and `CMD` in the last stage of `text`."""
    global_scope = outer.create_child({})
    stage, stages = _Stage(global_scope), dict[str, _Stage]()
    for keyword, start, body in _iter_instructions(text):
        outer.budget.consume()
        if keyword == "FROM":
            words = [w.value for w in split_words(body, global_scope) if w.value[:2] != "--"]
            image = words[0] if words else ""
            base = stages.get(image) or _Stage(replace(outer, image=image))
            scope = base.scope.create_child(base.scope.environment)
            stage = replace(base, scope=scope, inherits_command=True)
            stages |= dict.fromkeys(words[2:], stage)
        elif keyword in ("ARG", "ENV"):
            _assign_variables(keyword, body, stage.scope, global_scope)
        elif keyword == "ENTRYPOINT":
            stage.entrypoint, stage.command = (
                body,
                None if stage.inherits_command else stage.command,
            )
        elif keyword == "CMD":
            stage.command, stage.inherits_command = body, False
        if keyword in ("ENTRYPOINT", "CMD"):
            stage.scope.set_variable = partial(_add_env_instruction, text, start)
    scope = stage.scope.create_child(stage.scope.environment)
    program = stage.entrypoint or stage.command
    if program and not _EXEC_FORM.match(program.value):
        yield from find_in_script(program, scope)
    else:
        entrypoint, command = _parse_exec_form(stage.entrypoint), _parse_exec_form(stage.command)
        yield from find_in_container(entrypoint, command, scope)


def _iter_instructions(text: TracedText) -> Iterator[tuple[str, int, TracedText]]:
    """Yield each instruction's keyword, its offset, and its arguments as one line."""
    source, position = text.value, 0
    while match := _INSTRUCTION.search(source, position):
        keyword, span, position = match[1].upper(), TextSpan(text, *match.span(2)), match.end()
        # A continuation with a comment gets no segment, so that no edit can remove it.
        body = TracedText(
            segment
            for segment in unescape_span(span, re.compile(_CONTINUATION))
            if segment.value or "#" not in source[segment.span.start : segment.span.end]
        ).anchor_if_empty(span)
        yield keyword, match.start(1), body
        for delimiter in _HERE_DOCUMENT.findall(match[2]) if keyword in ("RUN", "COPY") else ():
            end = re.compile(rf"^\t*{delimiter}$", re.MULTILINE).search(source, position)
            position = end.end() if end else len(source)


def _assign_variables(keyword: str, body: TracedText, scope: Scope, global_scope: Scope) -> None:
    """Apply the `ARG` or `ENV` instruction `body` to `scope`."""
    words = [word.text for word in split_words(body, scope)]
    values = {
        assignment[1]: word.slice(assignment.end())
        for word in words
        if (assignment := ASSIGNMENT.match(word.value))
    }
    if words and not ASSIGNMENT.match(words[0].value):
        name = words[0].value
        if keyword == "ARG" and isinstance(default := global_scope.variables.get(name), TracedText):
            values = {name: default}
        elif keyword == "ENV" and len(words) > 1:
            rest = body.slice(len(body.value) - len(body.value[len(name) :].lstrip()))
            values = {name: words[1] if len(words) == 2 else rest}
    scope.variables |= values
    if keyword == "ENV":
        scope.exported |= values.keys()


def _parse_exec_form(body: TracedText | None) -> list[Argument]:
    if body is None or not _EXEC_FORM.match(body.value):
        return []
    return parse_argument_list(parse_documents(body)[0], lambda text: text, str)


def _add_env_instruction(text: TracedText, start: int, name: str, value: str) -> list[Splice]:
    return text.replace(start, start + 1, f"ENV {name}={shlex.quote(value)}\n{text.value[start]}")
