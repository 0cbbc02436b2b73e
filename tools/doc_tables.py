"""Writing generated Markdown tables into pages of the docs."""

from collections.abc import Mapping
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
MARKER = "<!-- The rebuild command writes everything below this line. -->"


def rewrite_tables(page: Path, sections: Mapping[str, str]) -> None:
    """Replace everything from `MARKER` on in `page` with `sections`."""
    introduction = page.read_text(encoding="utf-8").partition(MARKER)[0]
    page.write_text(introduction + format_generated_sections(sections), encoding="utf-8")


def format_generated_sections(sections: Mapping[str, str]) -> str:
    return MARKER + "\n" + "".join(f"\n### {title}\n\n{body}" for title, body in sections.items())


def format_markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
