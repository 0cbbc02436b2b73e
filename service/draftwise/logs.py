"""The service's log: one JSON object per line on stderr, with secrets redacted."""

import json
import logging
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

request_id: ContextVar[str] = ContextVar("request_id", default="")


class JsonFormatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        self._secrets = list(secrets)

    def format(self, record: logging.LogRecord) -> str:
        content = {"message": record.getMessage(), **getattr(record, "fields", {})}
        if request_id.get():
            content["request_id"] = request_id.get()
        if record.exc_info:
            content["exception"] = self.formatException(record.exc_info)
        for name, value in content.items():
            if isinstance(value, str):
                content[name] = redact_secrets(value, self._secrets)
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        metadata = {
            "time": timestamp,
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
        }
        return json.dumps(metadata | content)


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    """Replace each of `secrets` in `text` by `***`, longest first in case they nest."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def build_log_config(level: str, secrets: Iterable[str]) -> dict[str, Any]:
    """Return the `dictConfig` for `level`. Third-party loggers stay at WARNING."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter, "secrets": list(secrets)}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {name: {"level": level.upper()} for name in ("draftwise", "uvicorn")},
    }
