"""Generate docs/appendix/warnings.md from the registry of warning codes."""

from draftwise.core.warning_codes import SEVERITIES, WARNINGS_BY_TOPIC, WarningDefinition
from tools.doc_tables import DOCS_DIRECTORY, format_markdown_table

PAGE_PATH = DOCS_DIRECTORY / "appendix" / "warnings.md"

_INTRODUCTION = """\
# Warning codes

Each entry of an answer's `warnings` has a `code`, a `severity` and a `message`. Branch on the code
or the severity: the message may change, and a later release may add codes. Warnings are sorted by
severity.

| Severity | Meaning |
| --- | --- |
| `error` | Acting on the answer is likely to fail. |
| `warning` | It could change the choice. |
| `info` | Anything else. |

Warnings about a drafter are given only for the best candidate and for drafters that the request
lists.

`python -m tools.warning_reference` generates this page from
`service/draftwise/core/warning_codes.py`.
"""


def format_page() -> str:
    return _INTRODUCTION + "".join(
        f"\n## {topic}\n\n{_format_table(definitions)}"
        for topic, definitions in WARNINGS_BY_TOPIC.items()
    )


def _format_table(definitions: dict[str, WarningDefinition]) -> str:
    rows = [[f"`{code}`", *definition] for code, definition in definitions.items()]
    rows.sort(key=lambda row: SEVERITIES.index(row[1]))
    return format_markdown_table(["Code", "Severity", "Meaning"], rows)


if __name__ == "__main__":
    PAGE_PATH.write_text(format_page(), encoding="utf-8")
