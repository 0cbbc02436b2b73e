"""Render a model's chat template with the Jinja settings that Transformers uses."""

import json
import re
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from draftwise.core.errors import InvalidInputError
from draftwise.formats.request_logs.exchanges import Chat
from draftwise.formats.request_logs.messages import join_reply_text
from draftwise.formats.request_logs.records import Json

PLAIN_TEMPLATE = (
    "{% for each in messages %}{{ each.role }}: {{ each.content + '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
# These tags only mark the assistant's tokens for training.
_GENERATION_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


class ChatTemplate:
    def __init__(self, source: str, tokenizer_config: Json) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _dump_json
        environment.globals |= {
            "raise_exception": _raise_template_error,
            "strftime_now": datetime.now().strftime,
        }
        try:
            self._template = environment.from_string(_GENERATION_TAG.sub(r"\1\2with\3", source))
        except TemplateError as error:
            raise InvalidInputError(f"The chat template cannot be read: {error}.") from None
        self._special_tokens = {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in tokenizer_config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }

    def render_prompt(self, chat: Chat) -> str:
        return self._render(chat.messages, chat.settings, add_generation_prompt=True)

    def render_completion(self, chat: Chat, prompt: str, reply: Json) -> str:
        """Return the generated text of `reply`, with its tool call markup and end token.

        Fall back to plain text if the template drops reasoning, or if the rendered conversation
        does not start with `prompt`.
        """
        conversation = self._render(
            [*chat.messages, reply], chat.settings, add_generation_prompt=False
        )
        generated = conversation[len(prompt) :].rstrip()
        texts = [reply["content"], reply.get("reasoning_content", "")]
        texts += (str(call["function"].get("name", "")) for call in reply.get("tool_calls", ()))
        if conversation.startswith(prompt) and all(text.strip() in generated for text in texts):
            return generated
        return join_reply_text(reply) + (self._special_tokens.get("eos_token") or "")

    def _render(self, messages: list[Json], settings: Json, **options: bool) -> str:
        try:
            return self._template.render(
                {"tools": None} | self._special_tokens | settings | options | {"messages": messages}
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise InvalidInputError(
                f"The model's chat template refuses this conversation ({error}). Correct the "
                "record or remove it."
            ) from None


def get_chat_template(config: Json) -> str | None:
    """Return the chat template in `config`; of several named ones, the one named "default"."""
    template = config.get("chat_template")
    if isinstance(template, list):
        templates_by_name = {entry.get("name"): entry.get("template") for entry in template}
        template = templates_by_name.get("default")
    return template if isinstance(template, str) else None


def _dump_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Serialize `value` without the HTML escaping of Jinja's `tojson`."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_template_error(message: str) -> NoReturn:
    raise TemplateError(message)
