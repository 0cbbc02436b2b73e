"""Normalize chat messages to the form that an engine passes to a chat template."""

import json
from contextlib import suppress

from draftwise.core.errors import InvalidInputError
from draftwise.formats.request_logs.records import Json

MESSAGE_KEYS = ("messages", "conversations", "conversation")
_SHAREGPT_ROLES = {
    "human": "user",
    "observation": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
}


def normalize_messages(raw_messages: object) -> list[Json]:
    if not isinstance(raw_messages, list):
        raise InvalidInputError("The messages must be a list.")
    return [normalize_message(message) for message in raw_messages]


def normalize_message(raw_message: object, default_role: str | None = None) -> Json:
    """Normalize an OpenAI (`role`, `content`) or ShareGPT (`from`, `value`) message."""
    if not isinstance(raw_message, dict):
        raise InvalidInputError("A message must be an object with a role and a content.")
    if not isinstance(role := raw_message.get("role", raw_message.get("from", default_role)), str):
        raise InvalidInputError('A message has no role. Give it a "role", or a "from".')
    message = {key: value for key, value in raw_message.items() if value not in (None, [])}
    message["role"] = _SHAREGPT_ROLES.get(role.lower(), role.lower())
    message["content"] = _extract_text(raw_message.get("content", raw_message.get("value")))
    if reasoning := _extract_text(
        raw_message.get("reasoning_content") or raw_message.get("reasoning")
    ):
        message["reasoning_content"] = message["reasoning"] = reasoning
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [
            _parse_tool_call(call) for call in (calls if type(calls) is list else [calls])
        ]
    return message


def join_reply_text(reply: Json) -> str:
    """Join the reasoning, content and tool calls of `reply`, without template markup."""
    calls = (
        json.dumps(call["function"], ensure_ascii=False) for call in reply.get("tool_calls", ())
    )
    return "\n".join(filter(None, (reply.get("reasoning_content"), reply["content"], *calls)))


def _extract_text(content: object) -> str:
    """Return the text of `content`, omitting images and other parts without text."""
    if isinstance(content, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    if not isinstance(content, str | None):
        raise InvalidInputError("A message's content must be text, or a list of parts.")
    return content or ""


def _parse_tool_call(raw_call: object) -> Json:
    """Decode the JSON string in `arguments`, because templates expect an object."""
    if not (isinstance(raw_call, dict) and isinstance(function := raw_call.get("function"), dict)):
        raise InvalidInputError('A tool call must be an object with a "function".')
    with suppress(KeyError, TypeError, ValueError):
        function = function | {"arguments": json.loads(function["arguments"])}
    return raw_call | {"function": function}
