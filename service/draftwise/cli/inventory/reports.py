"""Format deployments' results as a table, JSON, Markdown or JUnit XML.

Names and messages hold user input, so each format escapes them.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from textwrap import wrap
from typing import Any
from xml.etree import ElementTree

from draftwise.cli.inventory.flags import ReportFormat
from draftwise.cli.inventory.loader import get_key_name
from draftwise.cli.inventory.results import DeploymentResult, sort_worst_first
from draftwise.cli.terminal import (
    escape_control_characters,
    format_table,
    join_sections,
    wrap_paragraph,
)
from draftwise.cli.text.warnings import format_warning_message
from draftwise.schema.answer import Choice

Results = Sequence[DeploymentResult]

_HEADERS = ("Result", "Deployment", "Status", "Current", "Recommended", ">Gain")
_OUTCOME_LABELS = {"fail": "failed", "pass": "passed", "skip": "skipped", "error": "unreadable"}
_JUNIT_TAGS = {"error": "error", "fail": "failure", "skip": "skipped"}
_MARKDOWN_WIDTH = 100


def format_report(
    results: Iterable[DeploymentResult], report_format: ReportFormat, max_regret: float, title: str
) -> str:
    """Format `results`, worst first. `title` is the Markdown heading and the JUnit suite name."""
    ordered = sort_worst_first(results)
    match report_format:
        case "table":
            return _format_terminal(ordered, max_regret)
        case "json":
            return json.dumps({"deployments": list(map(serialize_result, ordered))}, indent=2)
        case "markdown":
            return _format_markdown(ordered, max_regret, title)
        case "junit":
            return _format_junit(ordered, max_regret, title)


def serialize_result(result: DeploymentResult) -> dict[str, Any]:
    """Return the JSON object for `result`. It has the key `error` only if there is one."""
    parts = {
        "assessment": result.assessment,
        "current": result.current,
        "recommendation": result.recommendation,
    }
    return {
        "name": result.name,
        **{key: part.model_dump(mode="json") if part else None for key, part in parts.items()},
        "warnings": [warning.model_dump(mode="json") for warning in result.warnings],
        **result.extra_fields,
        **({"error": result.error} if result.error else {}),
    }


def _format_terminal(results: Results, max_regret: float) -> str:
    table = format_table(_HEADERS, [_build_row(result, max_regret) for result in results])
    details = [
        line
        for heading, message in _list_diagnostics(results, max_regret)
        for line in (heading, *(f"  {line}" for line in wrap_paragraph(message)))
    ]
    summary = [_format_summary(results, max_regret)]
    return "\n".join(join_sections(table, _list_detail_lines(results), details, summary))


def _format_markdown(results: Results, max_regret: float, title: str) -> str:
    """Put user input in code spans and blocks, where mentions, links and HTML are inert."""
    rows = [
        [header.removeprefix(">") for header in _HEADERS],
        ["---:" if header.startswith(">") else "---" for header in _HEADERS],
    ]
    for result in results:
        outcome, name, *cells = _build_row(result, max_regret)
        is_blocking = outcome in ("fail", "error")
        rows.append([f"**{outcome}**" if is_blocking else outcome, _format_code_cell(name), *cells])
    details = [
        line
        for heading, message in _list_diagnostics(results, max_regret)
        for line in (
            heading,
            *(f"  {line}" for line in wrap(message, _MARKDOWN_WIDTH, break_on_hyphens=False)),
        )
    ]
    details = join_sections(_list_detail_lines(results), details)
    fence = _build_delimiter("\n".join(details), min_length=3)
    sections = join_sections(
        [f"### {title}"],
        [_format_summary(results, max_regret)],
        [f"| {' | '.join(row)} |" for row in rows],
        [f"{fence}text", *details, fence] if details else [],
    )
    return "\n".join(sections)


def _format_code_cell(text: str) -> str:
    text = escape_control_characters(text).replace("|", r"\|")
    delimiter, padding = _build_delimiter(text, min_length=1), " " if "`" in text else ""
    return f"{delimiter}{padding}{text}{padding}{delimiter}"


def _build_delimiter(text: str, min_length: int) -> str:
    """Return a run of at least `min_length` backticks that is longer than any in `text`."""
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])


def _format_junit(results: Results, max_regret: float, title: str) -> str:
    counts = Counter(result.get_outcome(max_regret) for result in results)
    attributes = {
        "name": title,
        "tests": str(len(results)),
        "failures": str(counts["fail"]),
        "errors": str(counts["error"]),
    }
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes, skipped=str(counts["skip"]))
    for result in results:
        # XML 1.0 cannot represent most control characters, even as character references.
        name, reason = map(escape_control_characters, (result.name, _get_reason(result)))
        case = ElementTree.SubElement(suite, "testcase", name=name, classname=title)
        if result.path:
            case.set("file", escape_control_characters(result.path.as_posix()))
        if tag := _JUNIT_TAGS.get(result.get_outcome(max_regret)):
            ElementTree.SubElement(case, tag, message=reason, type=result.status).text = reason
        warnings = (f"{label}: {message}" for label, message in _list_warnings(result))
        output = "\n".join([reason, *map(escape_control_characters, warnings)])
        ElementTree.SubElement(case, "system-out").text = output
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode()


def _build_row(result: DeploymentResult, max_regret: float) -> list[str]:
    # An answer omits `current` both without speculation and where it cannot be predicted.
    is_baseline = result.current is None and result.gain is not None
    return [
        result.get_outcome(max_regret),
        result.name,
        result.status if result.assessment else "-",
        "none" if is_baseline else _format_choice(result.current, result.current_schedule),
        _format_choice(result.recommendation, result.recommended_schedule),
        "-" if result.gain is None else f"{result.gain:.2f}×",
    ]


def _format_choice(choice: Choice | None, schedule: Sequence[int]) -> str:
    if choice is None:
        return "-"
    lengths = "/".join(map(str, schedule or [choice.draft_length]))
    return "none" if choice.method == "none" else f"{choice.method} D={lengths}"


def _list_detail_lines(results: Results) -> list[str]:
    lines = join_sections(*(result.detail_lines for result in results))
    return list(map(escape_control_characters, lines))


def _list_diagnostics(results: Results, max_regret: float) -> list[tuple[str, str]]:
    """Return a heading and a message per finding. Results with the same message share one."""
    groups = defaultdict[tuple[str, str], list[DeploymentResult]](list)
    for result in results:
        if (outcome := result.get_outcome(max_regret)) != "pass":
            groups[outcome, _get_reason(result)].append(result)
    for result in results:
        for warning in _list_warnings(result):
            groups[warning].append(result)
    return [
        (
            escape_control_characters(f"{label}: {_format_subjects(group)}"),
            escape_control_characters(message),
        )
        for (label, message), group in groups.items()
    ]


def _format_subjects(results: Results) -> str:
    names = ", ".join(result.name for result in results)
    paths = {result.path for result in results}
    path = paths.pop() if len(paths) == 1 else None
    return f"{names} ({path})" if path and path.as_posix() != names else names


def _list_warnings(result: DeploymentResult) -> list[tuple[str, str]]:
    """Return the label and the message of each warning whose severity is above `info`."""
    return [
        (f"{warning.severity}[{warning.code}]", format_warning_message(warning, get_key_name))
        for warning in result.warnings
        if warning.severity != "info"
    ]


def _get_reason(result: DeploymentResult) -> str:
    return result.assessment.reason if result.assessment else result.error or ""


def _format_summary(results: Results, max_regret: float) -> str:
    counts = Counter[str](result.get_outcome(max_regret) for result in results)
    totals = (f"{counts[key]} {label}" for key, label in _OUTCOME_LABELS.items() if counts[key])
    return f"{', '.join(totals)} (--max-regret {max_regret:g})."
