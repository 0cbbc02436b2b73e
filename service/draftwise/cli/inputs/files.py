"""Read input files in any Unicode encoding."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

from draftwise.core.errors import InvalidInputError
from draftwise.core.validation_messages import describe_json_error

MAX_FILE_BYTES = 16 * 2**20


def is_path(text: str) -> bool:
    """Return whether `text` exists as a path, or has a form that cannot be a model name."""
    return (
        os.path.lexists(text) or text.startswith((".", "/", "~")) or text.lower().endswith(".json")
    )


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, remedy: str = "Give a config.") -> str:
    return decode_text(read_bytes(path, max_bytes, remedy))


def read_bytes(
    path: Path, max_bytes: int = MAX_FILE_BYTES, remedy: str = "Give a config."
) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise InvalidInputError(f"{path} is over {max_bytes // 2**20} MiB. {remedy}")
    return content


def decode_text(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32 `content`, and drop its byte-order mark."""
    return content.decode(json.detect_encoding(content), errors="replace")


@contextmanager
def open_binary(path: Path) -> Iterator[gzip.GzipFile | BufferedReader]:
    """Open `path`, decompressing `.gz`. Errors in opening or reading become `InvalidInputError`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is not a whole gzip file"
        raise InvalidInputError(f"Cannot read {path}: {cause}.") from error


def read_json_object(path: Path) -> dict[str, Any]:
    return parse_json_object(read_text(path), str(path))


def parse_json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{source} is not JSON: {describe_json_error(error)}.") from error


def parse_json_object(text: str, source: str) -> dict[str, Any]:
    value = parse_json(text, source)
    if not isinstance(value, dict):
        raise InvalidInputError(f"{source} must hold one JSON object.")
    return value


def read_model(path: Path) -> dict[str, Any]:
    """Build a request's `model` from a checkpoint directory, a config.json or a saved `model`.

    For a directory, `name` is its absolute path, which is what the engine serves.
    """
    file = path / "config.json" if path.is_dir() else path
    document = read_json_object(file)
    if "hf_config" in document or isinstance(document.get("architecture"), dict):
        return {
            key: document[key]
            for key in document.keys()
            & {"hf_config", "hf_quant_config", "architecture", "name", "base_model"}
        }
    model: dict[str, Any] = {"hf_config": document}
    if file.name == "config.json" and (sidecar := file.with_name("hf_quant_config.json")).exists():
        model["hf_quant_config"] = read_json_object(sidecar)
    return model | ({"name": str(path.absolute())} if path.is_dir() else {})
