"""Expand shell words statically.

A variable has the value that the text assigns, or else its written default. Nothing is executed,
and this process's environment is never read, so all other values are unknown.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

from draftwise.formats.commands.containers.scope import Scope
from draftwise.formats.commands.text.arguments import Argument
from draftwise.formats.commands.text.traced import (
    UNKNOWN,
    Segment,
    TextSpan,
    TracedText,
    build_literal_segment,
    build_parse_error,
    unescape_span,
)

_USE = re.compile(r"""(?:(?<!\w)(\w+)="?)?\$\{?(\w+)""")
_NAME = re.compile(r"\$([A-Za-z_]\w*|[0-9@*#?!$])")
_BRACED = re.compile(r"(\w+|[@*])(?:\[[@*]\])?(?:(:?[-=?])|$)")
_ARRAY = re.compile(r"""("?)\$(?:[@*]|\{(@|\w+(?=\[))(?:\[[@*]\])?\})\1""")
_MORE_FLAGS = re.compile(r"\$\{?\w*(ARGS|OPTS|OPTIONS|FLAGS)(:-)?\}?", re.IGNORECASE)
_CAT = re.compile(r"""\$\(\s*cat\s*<<\s*(['"]?)(\w+)\1\n(.*?)\n\2\n\s*\)""", re.DOTALL)
_WORD = re.compile(r"""(?:[^\s'"\\]|\\[^\n]|'[^']*'|"(?:[^"\\]|\\.)*")+|(['"])""", re.DOTALL)
_BRACKETS = {"(": re.compile("[()]"), "{": re.compile("[{}]")}
_STOPS = {
    "": re.compile(r"""\\.|[$`'"]""", re.DOTALL),
    '"': re.compile(r"""\\[$`"\\\n]|[$`"]"""),
    "<<": re.compile(r"\\[$`\\\n]|[$`]"),
    "compose": re.compile(r"\$(?:\$|(?=[A-Za-z_{]))"),
}
_QUOTES = {
    "": shlex.quote,
    "'": lambda new: new.replace("'", "'\\''"),
    '"': lambda new: re.sub(r'([$`"\\])', r"\\\1", new),
    "<<": lambda new: re.sub(r"([$`\\])", r"\\\1", new),
    "compose": lambda new: new.replace("$", "$$"),
}
quote_for_compose = _QUOTES["compose"]


class WordReader:
    """Expands the words of one script. Without a scope, `$` is a literal character."""

    def __init__(self, script: TracedText, scope: Scope | None) -> None:
        self.script, self.scope = script, scope
        self._uses = Counter(
            name for assigned_name, name in _USE.findall(script.value) if assigned_name != name
        )

    def expand_text(self, start: int, end: int, context: str = "") -> TracedText:
        """Expand the script from `start` to `end`.

        `context` is the quoting at `start`, a key of `_STOPS`.
        """
        text = TracedText(self._iter_segments(start, end, context))
        if self.scope:
            self.scope.budget.consume(len(text.value))
        return text.anchor_if_empty(TextSpan(self.script, start, end, _QUOTES[context]))

    def expand_arguments(self, start: int, end: int) -> list[Argument]:
        """Expand one word to arguments.

        An array or an unquoted variable can give none or several.
        """
        location = TextSpan(self.script, start, end)
        array = _ARRAY.fullmatch(self.script.value, start, end)
        if self.scope and array and not (array[1] and "*" in array[0]):
            found = self.scope.variables.get(array[2] or "@")
            if isinstance(found, list):
                self.scope.budget.consume(50 * len(found))
                return found
            if not isinstance(found, TracedText):
                return [Argument(self.expand_text(start, end), location, is_variadic=True)]
        text = self.expand_text(start, end)
        masked = "".join(
            segment.value
            if segment.reference and segment.reference.quote is shlex.quote
            else "x" * len(segment.value)
            for segment in text.segments
        )
        parts = [match.span() for match in re.finditer(r"\S+", masked)]
        if parts == [(0, len(masked))] or (not parts and self.script.value[start] in "'\""):
            is_open = not text.is_known and _MORE_FLAGS.fullmatch(self.script.value, start, end)
            return [Argument(text, location, is_variadic=bool(is_open))]
        return [Argument(text.slice(*part), location, is_split_field=True) for part in parts]

    def _iter_segments(self, start: int, end: int, context: str) -> Iterator[Segment]:
        source, outer = self.script.value, context
        while start < end:
            if self.scope:
                self.scope.budget.consume()
            stop = _STOPS[context].search(source, start, end)
            span = TextSpan(self.script, start, stop.start() if stop else end, _QUOTES[context])
            if span.end > start:
                yield build_literal_segment(span)
            if stop is None:
                return
            span, start = span._replace(start=stop.start(), end=stop.end()), stop.end()
            if len(stop[0]) == 2:
                yield Segment(stop[0][1].replace("\n", ""), span)
            elif stop[0] == '"':
                context = outer if context == '"' else '"'
            elif stop[0] == "'":
                close = source.find("'", start, end) % (end + 1)
                yield build_literal_segment(TextSpan(self.script, start, close, _QUOTES["'"]))
                start = close + 1
            elif self.scope is None:
                yield build_literal_segment(span)
            else:
                segment = self._expand_reference(self.scope, span._replace(end=end), context)
                start = (segment.reference or segment.span).end
                yield segment

    def _expand_reference(self, scope: Scope, rest: TextSpan, context: str) -> Segment:
        """Expand the `$` or backquote expression at the start of `rest`."""
        source, start = self.script.value, rest.start
        if name := _NAME.match(source, start, rest.end):
            return self._expand_variable(scope, name[1], rest._replace(end=name.end()))
        if cat := _CAT.match(source, start, rest.end):
            body = (
                self.script.slice(*cat.span(3)) if cat[1] else self.expand_text(*cat.span(3), "<<")
            )
            full_span = TextSpan(body, 0, len(body.value))
            return Segment(body.value, full_span, rest._replace(end=cat.end()))
        opening = source[start + 1 : start + 2] if source[start] == "$" else "`"
        if opening not in ("(", "{", "`"):
            return build_literal_segment(rest._replace(end=start + 1))
        span = rest._replace(end=self._find_closing_index(opening, rest))
        if opening != "{":
            return Segment(UNKNOWN, span, uncertain_source="a computed value")
        braced = _BRACED.match(source, start + 2, span.end - 1)
        if braced is None:
            return Segment(UNKNOWN, span, uncertain_source="a computed value")
        braced_name, operator = braced[1], braced[2] or "?"
        found = scope.variables.get(braced_name)
        is_empty = isinstance(found, TracedText) and not found.value and operator[0] == ":"
        if operator[-1] == "?" or not (found is None or is_empty):
            return self._expand_variable(scope, braced_name, span)
        default = self.expand_text(braced.end(), span.end - 1, context)
        if not default.value and not is_empty:
            return Segment(UNKNOWN, span, uncertain_source=f"${braced_name}")
        full_span = TextSpan(default, 0, len(default.value))
        segment = Segment(
            default.value, full_span, span, uncertain_source="" if is_empty else f"${braced_name}"
        )
        if operator[-1] == "=":
            scope.variables[braced_name] = TracedText([segment._replace(reference=None)])
        return segment

    def _expand_variable(self, scope: Scope, name: str, reference: TextSpan) -> Segment:
        value, uncertain_source = (
            scope.variables.get(name),
            f"${name}" if name in scope.assumed else "",
        )
        if not isinstance(value, TracedText) or (uncertain_source and not value.value):
            return Segment(UNKNOWN, reference, uncertain_source=f"${name}")
        scope.budget.consume(len(value.value))
        full_span = TextSpan(value, 0, len(value.value))
        return Segment(value.value, full_span, reference, self._uses[name] > 1, uncertain_source)

    def _find_closing_index(self, opening: str, rest: TextSpan) -> int:
        """Return the index after the bracket or backquote that closes `opening`."""
        source, depth = self.script.value, 0
        if opening == "`":
            return source.find("`", rest.start + 1, rest.end) + 1 or rest.end
        for bracket in _BRACKETS[opening].finditer(source, rest.start, rest.end):
            depth += 1 if bracket[0] == opening else -1
            if depth == 0:
                return bracket.end()
        return rest.end


def split_words(line: TracedText, scope: Scope | None = None) -> list[Argument]:
    """Split `line` with shell quoting. Variables are expanded only if `scope` is given."""
    reader, arguments = WordReader(line, scope), []
    for match in _WORD.finditer(line.value):
        if match[1]:
            raise build_parse_error(line, match.start(), "a quote is never closed. Close it.")
        arguments += reader.expand_arguments(*match.span())
    return arguments


def strip_leading_tabs(body: TracedText) -> TracedText:
    """Strip the leading tabs of a here-document that was opened with `<<-`."""
    full_span = TextSpan(body, 0, len(body.value))
    return TracedText(unescape_span(full_span, re.compile(r"^\t+", re.MULTILINE))).anchor_if_empty(
        full_span
    )
