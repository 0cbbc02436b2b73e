"""Find the name of the model that a report describes."""

import re

from draftwise.formats.reports.text import normalize_text

_NAME = r"([^\s'\"\\]{1,300}+)"
# In priority order: a later pattern could match the drafter's name or an alias.
_MODEL_NAME_PATTERNS = tuple(
    re.compile(prefix + _NAME)
    for prefix in (
        r"\) with config: model='",  # vLLM's log
        r"""\bmodel_path(?:=|['"]: ?)['"]""",  # SGLang's arguments
        r'"model_id": ?"',  # vLLM's saved result
        r"(?<!\S)Model:[ \t]++",  # trtllm-bench's console
        r", model='",  # The arguments that a serving benchmark prints
        r'_summary",\s{1,20}+"model": ?"',  # LLMPerf's summary
        r'\bmodel_name="',  # A scrape
        r'"(?:engine|backend)": ?\{[^{}]{0,400}?"model": ?"',  # trtllm-bench's and GuideLLM's JSON
    )
)


def find_model_name(report: str) -> str | None:
    """Return the model name in `report`. It is untrusted text: compare it, but do not show it."""
    text = normalize_text(report)
    return next(
        (match[1] for pattern in _MODEL_NAME_PATTERNS if (match := pattern.search(text))), None
    )
