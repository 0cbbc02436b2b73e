"""Hold files' text in memory, and replace the files atomically in their original encoding."""

import codecs
import json
import os
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from draftwise.cli.inputs.files import decode_text, read_bytes
from draftwise.core.errors import InvalidInputError

# UTF-32 LE precedes UTF-16 LE, whose byte-order mark is a prefix of its own.
_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def resolve_path(path: Path) -> Path:
    """Follow the symlinks of `path`. Unlike `Path.resolve`, do not raise for a loop."""
    return Path(os.path.realpath(path))


class FileBuffers:
    """Files by resolved path, so that all symlinks to a file share one buffer."""

    def __init__(self) -> None:
        self._originals = dict[Path, bytes]()
        self.edits = dict[Path, str]()
        """The edited text that is not yet saved."""

    def read_text(self, path: Path) -> str:
        target = resolve_path(path)
        if target not in self._originals:
            self._originals[target] = read_bytes(path, remedy="Give a launch file.")
        return self.edits.get(target, decode_text(self._originals[target]))

    def apply_edits(self, texts: Mapping[Path, str]) -> None:
        """Buffer all of `texts`, or none if one of the files would not survive re-encoding."""
        for path in texts:
            original = self._originals[resolve_path(path)]
            if _encode_like(decode_text(original), original) != original:
                raise InvalidInputError(f"{path} is not valid Unicode. Save it as UTF-8.")
        self.edits |= {resolve_path(path): text for path, text in texts.items()}

    def save_edits(self) -> None:
        """Write the edited files, staging all of them before the first is renamed."""
        with ExitStack() as cleanup:
            try:
                staged = {}
                for target in self.edits:
                    staged[target] = self._stage_file(target, cleanup)
                for target, temporary_path in staged.items():
                    temporary_path.replace(target)
            except OSError as error:
                raise InvalidInputError(f"Cannot write {target}: {error.strerror}.") from error

    def _stage_file(self, target: Path, cleanup: ExitStack) -> Path:
        original, status = self._originals[target], target.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InvalidInputError(f"{target} is not a regular file.")
        if target.read_bytes() != original:
            raise InvalidInputError(f"{target} changed during the check. Run the command again.")
        with NamedTemporaryFile(dir=target.parent, prefix=".draftwise-", delete=False) as file:
            path = Path(file.name)
            cleanup.callback(path.unlink, missing_ok=True)
            file.write(_encode_like(self.edits[target], original))
            file.flush()
            os.fsync(file.fileno())
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(path, status.st_uid, status.st_gid)
        path.chmod(stat.S_IMODE(status.st_mode))
        return path


def _encode_like(text: str, original: bytes) -> bytes:
    """Encode `text` with the encoding and the byte-order mark of `original`."""
    for bom, encoding in _ENCODINGS_BY_BOM.items():
        if original.startswith(bom):
            return bom + text.encode(encoding, "replace")
    return text.encode(json.detect_encoding(original), "replace")
