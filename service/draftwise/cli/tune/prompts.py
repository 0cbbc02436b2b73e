"""Read the user's prompts from a text file or from JSON records."""

import random
from pathlib import Path

from draftwise.cli.inputs.files import read_text
from draftwise.core.errors import InvalidInputError
from draftwise.formats.request_logs.exchanges import prefix_error_location
from draftwise.formats.request_logs.messages import MESSAGE_KEYS, normalize_messages
from draftwise.formats.request_logs.records import Json, iter_log_records

CHARACTERS_PER_TOKEN = 4
_PROMPT_KEYS = ("prompt", "text", "question", "turns")


def read_prompts(path: Path) -> list[str]:
    """Return the prompts in a fixed random order, without duplicates, which would hit the cache."""
    text = read_text(path).removeprefix("\ufeff")
    if path.suffix.lower() in (".json", ".jsonl") or text.lstrip().startswith('{"'):
        prompts = []
        for location, fields in iter_log_records(text, str(path)):
            with prefix_error_location(location):
                prompts.append(_extract_prompt(fields))
    else:
        prompts = text.splitlines()
    distinct = list(dict.fromkeys(filter(None, map(str.strip, prompts))))
    if not distinct:
        raise InvalidInputError(f"{path} holds no prompt. Write one on each line.")
    random.Random(0).shuffle(distinct)
    return distinct


def _extract_prompt(record: Json) -> str:
    """Return the prompt of `record`.

    The clients send one user message, so a chat is joined, without its trailing assistant turns.
    """
    fields = record["body"] if isinstance(record.get("body"), dict) else record
    fields = {name.lower(): value for name, value in fields.items()}
    for name in MESSAGE_KEYS:
        if name in fields:
            messages = normalize_messages(fields[name])
            while messages and messages[-1]["role"] == "assistant":
                messages.pop()
            return "\n\n".join(message["content"] for message in messages)
    for name in _PROMPT_KEYS:
        value = fields.get(name)
        first = value[0] if isinstance(value, list) and value else value
        if isinstance(first, str):
            return first
    raise InvalidInputError('There is no prompt. Give the record a "prompt" or "messages".')
