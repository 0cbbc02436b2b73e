"""Interpret a shell script statically, to list its simple commands with their scopes."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tree_sitter import Node

from draftwise.formats.commands.containers.scope import Scope, Variable
from draftwise.formats.commands.containers.shell_syntax import parse_script
from draftwise.formats.commands.containers.variables import WordReader, strip_leading_tabs
from draftwise.formats.commands.text.arguments import Argument
from draftwise.formats.commands.text.traced import (
    Splice,
    TextSpan,
    TracedText,
    build_literal_segment,
    build_parse_error,
)

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_ACTIVATES = re.compile(r"activate$|conda\.sh$")
_BRANCHES = ("elif_clause", "else_clause", "case_item")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")


class SimpleCommand(NamedTuple):
    arguments: list[Argument]
    scope: Scope


def iter_commands(script: TracedText, scope: Scope) -> Iterator[SimpleCommand]:
    """Yield the simple commands of `script`, and update `scope` with what it sets."""
    script, root = parse_script(script, scope.budget)
    interpreter = _ScriptInterpreter(script, scope)
    yield from interpreter.visit_statement(root)
    for name in list(interpreter.functions):
        if name not in interpreter.called:
            yield from interpreter.call_function(name, None)


class _ScriptInterpreter:
    def __init__(self, script: TracedText, scope: Scope) -> None:
        self.script, self.scope, self.words = script, scope, WordReader(script, scope)
        self.functions: dict[str, Node] = {}
        self.called: set[str] = set()
        self._running: set[str] = set()
        self._locals: set[str] = set()

    def visit_statement(
        self, node: Node, redirects: Sequence[Node] = ()
    ) -> Iterator[SimpleCommand]:
        """Yield the simple commands under `node`."""
        self.scope.budget.consume()
        children = node.named_children
        match node.type:
            case "command":
                yield from self._visit_command(node, redirects)
            case "redirected_statement":
                redirect_nodes = [child for child in children if child.type in _REDIRECTS]
                yield from self.visit_statement(children[0], [*redirect_nodes, *redirects])
            case "variable_assignment":
                self._assign_variable(node, self.scope)
            case "declaration_command" | "unset_command":
                self._visit_declaration(node)
            case "compound_statement" if node.children[0].type == "((":
                for name in re.findall(
                    r"(\w+)\s*(?:[-+*/]?=(?!=)|\+\+|--)", self._get_source(node)
                ):
                    self.scope.variables.pop(name, None)
            case "subshell":
                outer = self.scope.copy()
                for child in children:
                    yield from self.visit_statement(child)
                self.scope.variables, self.scope.exported = outer.variables, outer.exported
            case "function_definition":
                self.functions[self._get_source(children[0])] = children[-1]
            case "list" if node.children[1].type == "||" or children[0].type == "test_command":
                yield from self.visit_statement(children[0])
                yield from self._visit_branches([children[-1:], []], redirects)
            case "if_statement" | "case_statement":
                branches = [[child] for child in children if child.type in _BRANCHES]
                first = [child for child in children if child.type not in _BRANCHES]
                if node.type == "case_statement":
                    yield from self._visit_branches(branches)
                else:
                    has_else = children[-1].type == "else_clause"
                    yield from self._visit_branches([first, *branches, *([] if has_else else [[]])])
            case "for_statement" | "c_style_for_statement" | "while_statement":
                if variable := node.child_by_field_name("variable"):
                    self.scope.variables.pop(self._get_source(variable), None)
                yield from self._visit_branches([children[-1:], []])
            case _ if node.type not in _REDIRECTS:
                for child in children:
                    yield from self.visit_statement(
                        child, redirects if child == children[-1] else ()
                    )

    def call_function(self, name: str, arguments: list[Argument] | None) -> Iterator[SimpleCommand]:
        """Yield the simple commands of the function `name`, called with `arguments`."""
        if name in self._running:
            return
        self.called.add(name)
        self._running.add(name)
        outer = set_positionals(self.scope, build_positionals(arguments))
        before, caller_locals, self._locals = dict(self.scope.variables), self._locals, set()
        yield from self.visit_statement(self.functions[name])
        for local in self._locals:
            self.scope.variables.pop(local, None)
        self.scope.variables |= {key: before[key] for key in self._locals & before.keys()}
        self._locals = caller_locals
        set_positionals(self.scope, outer)
        self._running.remove(name)

    def _visit_branches(
        self, branches: Sequence[Sequence[Node]], redirects: Sequence[Node] = ()
    ) -> Iterator[SimpleCommand]:
        """Visit each of `branches` from the same scope, then merge their scopes."""
        scope, before, outcomes = self.scope, self.scope.copy(), []
        for branch in branches:
            for node in branch:
                yield from self.visit_statement(node, redirects)
            outcomes.append(scope.copy())
            vars(scope).update(vars(before.copy()))
        scope.merge_branches(outcomes, may_skip=not all(branches))

    def _visit_command(self, node: Node, redirects: Sequence[Node]) -> Iterator[SimpleCommand]:
        redirects = [*node.children_by_field_name("redirect"), *redirects]
        nested = [
            inner for r in redirects for inner in r.named_children if inner.type in _REDIRECTS
        ]
        words = node.children_by_field_name("name") + node.children_by_field_name("argument")
        for redirect in (*redirects, *nested):
            words += redirect.children_by_field_name("destination")[1:]
        arguments = self._expand_words(words)
        if not arguments:
            return
        name, rest = arguments[0].value, arguments[1:]
        if name.startswith("-"):
            raise build_parse_error(
                self.script,
                node.start_byte,
                "a flag stands alone, so a shell would not pass it on. End the line before it"
                " with a backslash and nothing more, with no comment or empty line between.",
            )
        self._write_files(name, rest, [*redirects, *nested])
        if name in self.functions:
            yield from self.call_function(name, rest)
        elif name in ("source", ".") and rest and (file := self.scope.find_file(rest[0].value)):
            yield from iter_commands(file, self.scope)
        elif name in ("source", ".") and rest and not _ACTIVATES.search(rest[0].value):
            self.scope.assumed |= self.scope.variables.keys()
        elif name in ("sed", "yq", "cp", "mv") and rest:
            self.scope.write_file(rest[-1].value, None)
        elif name == "eval" and len(rest) == 1:
            yield from iter_commands(rest[0].text, self.scope)
        elif name == "shift" or (name == "set" and rest and rest[0].value == "--"):
            set_positionals(self.scope, build_positionals(rest[1:] if name == "set" else None))
        elif name in ("read", "mapfile", "readarray", "getopts", "let", "printf"):
            for argument in rest:
                self.scope.variables.pop(argument.value.partition("=")[0], None)
        else:
            scope = self.scope.copy()
            for child in node.named_children:
                if child.type == "variable_assignment":
                    scope.exported.add(self._assign_variable(child, scope))
            scope.set_variable = partial(_prefix_variable, TextSpan(self.script, *node.byte_range))
            yield SimpleCommand(arguments, scope)
        for redirect in redirects:
            if after := redirect.child_by_field_name("right"):
                yield from self.visit_statement(after)

    def _expand_words(self, words: Sequence[Node]) -> list[Argument]:
        """Expand `words`, first joining those that the grammar split, as at a line continuation."""
        spans: list[tuple[int, int]] = []
        for word in words:
            if spans and self.script.value[spans[-1][1] : word.start_byte] in ("", "\\\n"):
                spans[-1] = (spans[-1][0], word.end_byte)
            elif word.type != "comment" and word.end_byte > word.start_byte:
                spans.append(word.byte_range)
        return [argument for span in spans for argument in self.words.expand_arguments(*span)]

    def _assign_variable(self, node: Node, scope: Scope) -> str:
        """Apply the assignment `node` to `scope`, and return the variable's name."""
        name, operator, *values = node.children
        key = self._get_source(name).partition("[")[0]
        earlier, value = scope.variables.get(key), None if name.type == "subscript" else values
        new: Variable | None = None
        if value and value[0].type == "array":
            new = self._expand_words(value[0].named_children)
        elif value is not None:
            new = self.words.expand_text(operator.end_byte, node.end_byte)
        if operator.type != "+=":
            scope.assumed.discard(key)
        elif isinstance(earlier, list) and isinstance(new, list):
            new = earlier + new
        elif isinstance(earlier, TracedText) and isinstance(new, TracedText):
            new = _concatenate(earlier, new)
        else:
            new = None
        scope.variables.pop(key, None)
        if new is not None:
            scope.variables[key] = new
        return key

    def _visit_declaration(self, node: Node) -> None:
        keyword = node.children[0].type
        for child in node.named_children:
            if child.type == "variable_assignment":
                name = self._assign_variable(child, self.scope)
            elif quoted := ASSIGNMENT.match(
                (text := self.words.expand_text(*child.byte_range)).value
            ):
                name = quoted[1]
                self.scope.variables[name] = text.slice(quoted.end())
            else:
                name = text.value
            if keyword == "export":
                self.scope.exported.add(name)
            elif keyword == "unset":
                self.scope.variables.pop(name, None)
            else:
                self._locals.add(name)

    def _write_files(self, name: str, rest: list[Argument], redirects: Sequence[Node]) -> None:
        """Record the files that `echo`, `cat` or `tee` write through `redirects`."""
        content = rest[0].text if name == "echo" and len(rest) == 1 else None
        for redirect in redirects:
            if redirect.type == "heredoc_redirect" and name in ("cat", "tee", "sudo"):
                content = self._read_here_document(redirect)
        if content and name != "cat" and name != "echo" and rest:
            self.scope.write_file(rest[-1].value, content)
        for redirect in redirects:
            operators = {child.type for child in redirect.children} & {">", ">>"}
            if operators and (target := redirect.child_by_field_name("destination")):
                path = self.words.expand_text(*target.byte_range).value
                if ">>" in operators:
                    earlier = self.scope.find_file(path)
                    is_appendable = earlier and content and earlier.value.endswith("\n")
                    content = (
                        _concatenate(earlier, content)
                        if earlier and content and is_appendable
                        else None
                    )
                self.scope.write_file(path, content)

    def _read_here_document(self, redirect: Node) -> TracedText | None:
        parts, source = {child.type: child for child in redirect.children}, self.script.value
        if "heredoc_body" not in parts or "heredoc_end" not in parts:
            return None
        start = source.rfind("\n", 0, parts["heredoc_body"].start_byte) + 1
        end = source.rfind("\n", 0, parts["heredoc_end"].end_byte) + 1
        is_literal = re.search(r"""['"\\]""", self._get_source(parts["heredoc_start"]))
        body = (
            self.script.slice(start, end)
            if is_literal
            else self.words.expand_text(start, end, "<<")
        )
        return strip_leading_tabs(body) if "<<-" in parts else body

    def _get_source(self, node: Node) -> str:
        return self.script.value[node.start_byte : node.end_byte]


def build_positionals(arguments: list[Argument] | None) -> dict[str, Variable]:
    if arguments is None:
        return {}
    return {"@": arguments, **{str(i): argument.text for i, argument in enumerate(arguments, 1)}}


def set_positionals(scope: Scope, positionals: dict[str, Variable]) -> dict[str, Variable]:
    """Replace the positional parameters of `scope`, and return the previous ones."""
    names = [name for name in scope.variables if name == "@" or name.isdigit()]
    earlier = {name: scope.variables.pop(name) for name in names}
    scope.variables |= positionals
    return earlier


def _concatenate(*texts: TracedText) -> TracedText:
    return TracedText(build_literal_segment(TextSpan(text, 0, len(text.value))) for text in texts)


def _prefix_variable(command: TextSpan, name: str, value: str) -> list[Splice]:
    """Return the splices that put `name=value` in front of `command`."""
    first = command.text.value[command.start]
    new = f"{name}={shlex.quote(value)} {first}"
    return command.text.replace(command.start, command.start + 1, new)
