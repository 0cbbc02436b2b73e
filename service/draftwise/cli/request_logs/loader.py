"""Load and tokenize the requests in log files."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from draftwise.cli.inputs.files import decode_text, open_binary
from draftwise.cli.request_logs.tokenizer import ModelTokenizer
from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.lookup.token_buffer import (
    MAX_REPLAYED_TOKENS,
    MAX_REQUESTS,
    Completion,
)
from draftwise.core.values import ResponseWarning
from draftwise.formats.request_logs.exchanges import Exchange, ExchangeReader, prefix_error_location
from draftwise.formats.request_logs.records import LogRecord, iter_log_records

MAX_LOG_BYTES = 256 * 2**20


class RequestLogs:
    """The tokenized requests in `paths`, truncated with a warning at the replay's limits."""

    def __init__(self, paths: Sequence[Path], tokenizer_source: str) -> None:
        self.requests: list[Completion] = []
        self.warnings: list[ResponseWarning] = []
        self._tokenizer_source = tokenizer_source
        reader = ExchangeReader()
        self._add_requests(
            reader.read_exchanges(
                record for path in paths for record in self._iter_file_records(path)
            )
        )
        skipped = [f"{count:,} × {reason}" for reason, count in reader.skipped_counts.items()]
        if skipped:
            self._warn("records_left_out", f"Records were left out: {'; '.join(skipped)}.")
        if not any(len(request.output) > 1 for request in self.requests):
            raise InvalidInputError(
                f"There is no completion of two tokens or more in {', '.join(map(str, paths))}. "
                + " ".join(warning.message for warning in self.warnings)
            )
        if "_tokenizer" in vars(self) and self._tokenizer.used_fallback_template:
            self._warn(
                "no_chat_template",
                f"{tokenizer_source} has no chat template, so messages were joined as plain text.",
            )

    def _add_requests(self, exchanges: Iterator[Exchange]) -> None:
        token_count = 0
        for exchange in exchanges:
            request = self._tokenize_exchange(exchange)
            token_count += len(request.prompt) + len(request.output)
            if token_count > MAX_REPLAYED_TOKENS or len(self.requests) == MAX_REQUESTS:
                self._warn(
                    "log_cut",
                    f"A replay takes at most {MAX_REPLAYED_TOKENS:,} tokens and {MAX_REQUESTS:,}"
                    f" requests, so it stopped before {exchange.location}.",
                )
                return
            self.requests.append(request)

    def _tokenize_exchange(self, exchange: Exchange) -> Completion:
        if isinstance(exchange.prompt, list) and isinstance(exchange.output, list):
            return Completion(exchange.prompt, exchange.output)
        tokenizer = self._tokenizer
        with prefix_error_location(exchange.location):
            return tokenizer.tokenize_exchange(exchange)

    @cached_property
    def _tokenizer(self) -> ModelTokenizer:
        return ModelTokenizer(self._tokenizer_source)

    def _iter_file_records(self, path: Path) -> Iterator[LogRecord]:
        with open_binary(path) as file:
            content, is_cut = file.read(MAX_LOG_BYTES), bool(file.read(1))
        text = decode_text(content)
        del content
        yield from iter_log_records(text, str(path), is_truncated=is_cut)
        if is_cut:
            self._warn("log_cut", f"Only the first {MAX_LOG_BYTES >> 20} MiB of {path} were read.")

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(ResponseWarning(code=code, message=message))
