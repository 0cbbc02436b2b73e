"""Extract prompt and completion pairs from log records of any supported format."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from draftwise.core.errors import InvalidInputError
from draftwise.formats.request_logs.messages import (
    MESSAGE_KEYS,
    join_reply_text,
    normalize_message,
    normalize_messages,
)
from draftwise.formats.request_logs.records import Json, LogRecord
from draftwise.schema.replay import MAX_TOKEN_ID

_PROMPT_IDS = ("prompt_token_ids", "input_token_ids", "prompt_ids", "input_ids")
_OUTPUT_IDS = (
    "output_token_ids",
    "generated_token_ids",
    "completion_token_ids",
    "output_ids",
    "completion_ids",
    "response_ids",
    "token_ids",
)
_PROMPT_TEXTS = ("prompt", "text")
_OUTPUT_TEXTS = ("completion", "response", "output", "generated_text")
# The keys of a nested request and response. SGLang's log uses `obj` and `out`.
_REQUEST_KEYS = ("request", "body", "obj")
_RESPONSE_KEYS = ("response", "out")
_SUPPORTED_FORMATS_HINT = (
    'Give "messages" with a reply, ShareGPT\'s "conversations", "prompt" with "completion",'
    ' "prompt_token_ids" with "output_token_ids", or a batch\'s input and output files.'
)


class Chat(NamedTuple):
    messages: list[Json]
    settings: Json
    """Other template variables, such as `tools`."""


class Exchange(NamedTuple):
    location: str
    prompt: list[int] | str | Chat
    output: list[int] | Json
    """Token ids, or the assistant's message."""


@contextmanager
def prefix_error_location(location: str) -> Iterator[None]:
    """Prefix the message of any `InvalidInputError` with `location`."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{location}: {error}") from None


class ExchangeReader:
    def __init__(self) -> None:
        self.skipped_counts: Counter[str] = Counter()
        """The number of valid records without a completion, by reason."""
        self._unmatched_batch_records: dict[str, LogRecord] = {}
        self._seen_turn_hashes: set[int] = set()

    def read_exchanges(self, records: Iterable[LogRecord]) -> Iterator[Exchange]:
        for record in records:
            if joined := self._join_batch_record(record):
                with prefix_error_location(joined.location):
                    yield from self._iter_exchanges(joined)
        if self._unmatched_batch_records:
            reason = "half of a batch request, whose custom_id is in no other file given"
            self.skipped_counts[reason] += len(self._unmatched_batch_records)

    def _join_batch_record(self, record: LogRecord) -> LogRecord | None:
        """Join a batch's input and output by `custom_id`. Return None for whichever comes first."""
        fields = record.fields
        is_input, is_output = "body" in fields, "response" in fields or "error" in fields
        if "custom_id" not in fields or is_input == is_output or "request" in fields:
            return record
        key = str(fields["custom_id"])
        if (other := self._unmatched_batch_records.pop(key, None)) is None:
            self._unmatched_batch_records[key] = record
            return None
        if is_input == ("body" in other.fields):
            raise InvalidInputError(
                f"{record.location}: Its custom_id is also that of {other.location}."
                " Give each batch's"
                " input file and then its output file, once each."
            )
        return LogRecord(f"{other.location} with {record.location}", other.fields | fields)

    def _iter_exchanges(self, record: LogRecord) -> Iterator[Exchange]:
        fields = record.fields
        request, response = (
            _unwrap_object(fields, _REQUEST_KEYS),
            _unwrap_object(fields, _RESPONSE_KEYS),
        )
        status = response.get("status_code")
        response = _unwrap_object(response, ("body",)) if response is not fields else response
        if fields.get("error") or response.get("error") or status not in (None, 200):
            self.skipped_counts["a failed request"] += 1
            return
        if fields.get("event") == "request.received":
            return
        prompt, outputs = _extract_prompt(request, response), _extract_outputs(fields, response)
        if prompt is None:
            raise InvalidInputError(f"This record has no prompt. {_SUPPORTED_FORMATS_HINT}")
        if outputs:
            yield from (Exchange(record.location, prompt, output) for output in outputs)
        elif isinstance(prompt, Chat) and response is fields:
            yield from self._iter_chat_turns(prompt, record.location)
        else:
            raise InvalidInputError(f"This record has no completion. {_SUPPORTED_FORMATS_HINT}")

    def _iter_chat_turns(self, chat: Chat, location: str) -> Iterator[Exchange]:
        """Yield each assistant message of `chat`, with the earlier messages as its prompt.

        A log with one record per turn repeats the earlier turns, so turns already seen are skipped.
        """
        messages, history_hash, has_reply = chat.messages, 0, False
        while messages and messages[0]["role"] == "assistant":
            messages = messages[1:]
        for index, message in enumerate(messages):
            history_hash = hash((history_hash, message["role"], join_reply_text(message)))
            if message["role"] == "assistant":
                if index == len(messages) - 1 or history_hash not in self._seen_turn_hashes:
                    yield Exchange(location, Chat(messages[:index], chat.settings), message)
                self._seen_turn_hashes.add(history_hash)
                has_reply = True
        if not has_reply:
            self.skipped_counts["a conversation without a reply"] += 1


def _get_first_value(fields: Json, keys: Iterable[str]) -> object:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _unwrap_object(fields: Json, keys: Iterable[str]) -> Json:
    """Return the object nested under the first of `keys` that is set, or `fields` itself."""
    inner = _get_first_value(fields, keys)
    return inner if isinstance(inner, dict) else fields


def _extract_prompt(request: Json, response: Json) -> list[int] | str | Chat | None:
    """Return the prompt, preferring token ids because they are the engine's exact input."""
    for fields in (response, request):
        if (ids := _get_first_value(fields, _PROMPT_IDS)) is not None:
            return _validate_token_ids(ids, "prompt")
    messages, text = (
        _get_first_value(request, MESSAGE_KEYS),
        _get_first_value(request, _PROMPT_TEXTS),
    )
    if messages is None and isinstance(text, list):
        if not (text and isinstance(text[0], dict)):
            return _validate_token_ids(text, "prompt")
        messages = text
    if messages is None:
        return text if isinstance(text, str) else None
    if isinstance(system := request.get("system"), str) and system and isinstance(messages, list):
        messages = [{"role": "system", "content": system}, *messages]
    settings, tools = request.get("chat_template_kwargs"), request.get("tools")
    settings = settings if isinstance(settings, dict) else {}
    return Chat(
        normalize_messages(messages), settings | ({"tools": tools} if type(tools) is list else {})
    )


def _extract_outputs(record: Json, response: Json) -> list[list[int] | Json]:
    """Return one output per item of `choices`, or of `outputs` in vLLM's offline results."""
    if isinstance(choices := _get_first_value(response, ("choices", "outputs")), list):
        outputs = [
            _extract_output(choice, ("message", "text"))
            for choice in choices
            if isinstance(choice, dict)
        ]
    else:
        outputs = [
            _extract_output(response, _OUTPUT_TEXTS if response is record else ("text", "message"))
        ]
    return [output for output in outputs if output is not None]


def _extract_output(fields: Json, text_keys: Iterable[str]) -> list[int] | Json | None:
    if (ids := _get_first_value(fields, _OUTPUT_IDS)) is not None:
        return _validate_token_ids(ids, "output")
    reply = fields if fields.get("role") == "assistant" else _get_first_value(fields, text_keys)
    if isinstance(reply, list) and len(reply) == 1:
        (reply,) = reply
    if reply is None:
        return None
    return normalize_message({"content": reply} if isinstance(reply, str) else reply, "assistant")


def _validate_token_ids(value: object, part: str) -> list[int]:
    if not isinstance(value, list):
        raise InvalidInputError(f"The {part}'s token ids must be a list of whole numbers.")
    for number, token in enumerate(value, start=1):
        if type(token) is not int or not 0 <= token <= MAX_TOKEN_ID:
            raise InvalidInputError(
                f"Token {number} of the {part} is {json.dumps(token)[:20]}. A token id is a whole"
                " number from 0 up; remove any padding."
            )
    return value
