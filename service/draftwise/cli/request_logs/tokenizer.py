"""Load a model's tokenizer from a directory or the Hub. No text leaves the machine."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from draftwise.cli.errors import get_first_line
from draftwise.cli.inputs.files import is_path, read_json_object, read_text
from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.lookup.token_buffer import Completion
from draftwise.formats.request_logs.chat_template import (
    PLAIN_TEMPLATE,
    ChatTemplate,
    get_chat_template,
)
from draftwise.formats.request_logs.exchanges import Chat, Exchange
from draftwise.formats.request_logs.messages import join_reply_text

_TOKENIZER_FILE = "tokenizer.json"
_REMEDY = (
    f"Give --tokenizer a directory or Hub id with the model's {_TOKENIZER_FILE}, or log token ids."
)

FileFinder = Callable[[str], Path | None]


class ModelTokenizer:
    def __init__(self, source: str) -> None:
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise InvalidInputError(
                "A log of text needs the tokenizers library. Install Draftwise with its replay"
                " extra, or log token ids."
            ) from None
        tokenizer_path, find_file = _locate_tokenizer(source)
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer_path)).compile()
        except Exception as error:  # The library has no error type of its own.
            raise InvalidInputError(f"Cannot read {tokenizer_path} ({error}). {_REMEDY}") from None
        config = read_json_object(file) if (file := find_file("tokenizer_config.json")) else {}
        template = (
            read_text(file)
            if (file := find_file("chat_template.jinja"))
            else get_chat_template(config)
        )
        if template is None and (file := find_file("chat_template.json")):
            template = get_chat_template(read_json_object(file))
        self._has_template = template is not None
        self._template = ChatTemplate(template or PLAIN_TEMPLATE, config)
        self.used_fallback_template = False
        """Whether a conversation was rendered with `PLAIN_TEMPLATE` for lack of a template."""

    def tokenize_exchange(self, exchange: Exchange) -> Completion:
        _, prompt, output = exchange
        if isinstance(prompt, Chat):
            self.used_fallback_template = not self._has_template
            text = self._template.render_prompt(prompt)
            if isinstance(output, dict):
                output = self._encode_text(self._template.render_completion(prompt, text, output))
            return Completion(self._encode_text(text), output)
        return Completion(
            self._encode_text(prompt, is_bare_prompt=True) if isinstance(prompt, str) else prompt,
            self._encode_text(join_reply_text(output)) if isinstance(output, dict) else output,
        )

    def _encode_text(self, text: str, *, is_bare_prompt: bool = False) -> list[int]:
        """Return the token ids of `text`, replacing lone surrogates that truncation left."""
        text = text.encode(errors="replace").decode()
        encoding = self._tokenizer.encode(
            text, add_special_tokens=is_bare_prompt, padding=None, truncation=None
        )
        return list(encoding.ids)


def _locate_tokenizer(source: str) -> tuple[Path, FileFinder]:
    """Return the path of tokenizer.json, and a function that finds the files beside it."""
    path = Path(source)
    if is_path(source):
        find_file: FileFinder = partial(_find_in_directory, path if path.is_dir() else path.parent)
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        find_file = partial(_find_on_hub, source)
    else:
        raise InvalidInputError(f"The log holds text, and {source} is no Hub id. {_REMEDY}")
    tokenizer_path = path if path.is_file() else find_file(_TOKENIZER_FILE)
    if tokenizer_path is None:
        raise InvalidInputError(
            f"The log holds text, and {source} has no {_TOKENIZER_FILE}. {_REMEDY}"
        )
    return tokenizer_path, find_file


def _find_in_directory(directory: Path, name: str) -> Path | None:
    return directory / name if (directory / name).is_file() else None


def _find_on_hub(repository: str, name: str) -> Path | None:
    from draftwise.cli.inputs.hub import fetch_file

    try:
        return fetch_file(repository, name, cached_with=_TOKENIZER_FILE)
    except Exception as error:  # The Hub's errors change with its HTTP library.
        raise InvalidInputError(
            f"The log holds text, and the tokenizer of {repository} cannot be fetched"
            f" ({get_first_line(error)}). A gated one needs HF_TOKEN. {_REMEDY}"
        ) from error
