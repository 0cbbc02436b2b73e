"""Match module names against a list of names, globs and `re:` patterns."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from draftwise.formats.hf_config.quantization.patterns import (
    PatternError,
    compile_matcher,
    match_glob,
    translate_glob,
)

MAX_GLOBS_PER_LAYER = 64
MAX_NAME_LENGTH = 256

# The prefixes of the language model's layers. Vision towers have other prefixes.
ROOTS = ("model.", "model.language_model.", "language_model.model.", "backbone.", "")
HEAD_NAMES = ("lm_head", "language_model.lm_head", "head")

_SINGLE_LAYER_PREFIX = re.compile(
    r"(?:(?:model|language_model|backbone)\.){0,3}layers\.([0-9]{1,4})(?=$|[.*])"
)
_NONZERO_EXPERT = re.compile(r"\.experts\.[1-9]")
_OTHER_TOWER = re.compile(r"(?:model\.)?(?:vis|audio)")
_LAYER_SPECIFIC_PATTERN = re.compile(r"[0-9]|\\[dw]|layers(?!\.\*)")


class LayerPosition(NamedTuple):
    """A block's index in the checkpoint. An MTP module follows the last layer or is under
    `mtp.`.
    """

    layer_index: int
    is_mtp: bool = False

    @property
    def prefixes(self) -> list[str]:
        mtp_prefixes = (
            ["mtp.layers.0.", "mtp.layers.1.", "mtp.0.", "model.mtp.layers.0."]
            if self.is_mtp
            else []
        )
        return [f"{root}layers.{self.layer_index}." for root in ROOTS] + mtp_prefixes


class ModuleSet:
    """The modules that a list of entries matches. A name matches a module and its submodules.

    Expert 0 represents all experts of its layer. Most entries of a long list name one layer, and
    are indexed by it, so a lookup checks only that layer's entries and the few global ones.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        self._layer_entries: dict[str, set[str]] = defaultdict(set)
        self._names: set[str] = set()
        self._globs: set[str] = set()
        self._expressions: list[str] = []
        for entry in entries:
            self._add_entry(entry)
        self._check_glob_count()
        expressions = [*map(translate_glob, sorted(self._globs)), *self._expressions]
        self._matches = compile_matcher(expressions) if expressions else None
        global_patterns = (*self._globs, *self._expressions)
        self._depends_on_layer_index = any(
            _LAYER_SPECIFIC_PATTERN.search(pattern)
            for pattern in global_patterns
            if not pattern.startswith("mtp")
        )

    def get_layer_signature(self, layer_index: int) -> Hashable:
        """Return a key that is equal for two layer indices only if they match the same modules."""
        if self._depends_on_layer_index:
            return layer_index
        return self._get_layer_entries(layer_index) if self._layer_entries else None

    def matches_any(self, position: LayerPosition, modules: Iterable[str]) -> bool:
        """Return whether any of `modules`, such as `mlp.up_proj`, matches at block `position`."""
        entries, prefixes = self._get_layer_entries(position.layer_index), position.prefixes
        globs = [entry for entry in entries if "*" in entry]
        for module in modules:
            paths = _list_prefix_paths(f".{module}")
            if not entries.isdisjoint(paths) or any(
                match_glob(glob, path) for glob in globs for path in paths
            ):
                return True
            if self._names and not self._names.isdisjoint(_list_subpaths(module)):
                return True
            names = [prefix + module for prefix in prefixes]
            if self._matches and any(map(self._matches, names)):
                return True
            if position.is_mtp and any(map(self._has_ancestor_name, names)):
                return True
        return False

    def matches_lm_head(self) -> bool:
        matched = self._matches is not None and any(map(self._matches, HEAD_NAMES))
        return matched or any(map(self._has_ancestor_name, HEAD_NAMES))

    def _has_ancestor_name(self, name: str) -> bool:
        """Return whether `name` or a parent module of it is listed."""
        return not self._names.isdisjoint(_list_prefix_paths(name))

    def _add_entry(self, entry: str) -> None:
        if entry.startswith("re:"):
            self._expressions.append(entry.removeprefix("re:"))
        elif (
            _NONZERO_EXPERT.search(entry)
            or _OTHER_TOWER.match(entry)
            or len(entry) > MAX_NAME_LENGTH
        ):
            return
        elif match := _SINGLE_LAYER_PREFIX.match(entry):
            self._layer_entries[match[1]].add(entry[match.end() :].removesuffix("."))
        elif "*" in entry:
            self._globs.add(entry)
        elif entry:
            self._names.add(entry.strip("."))

    def _get_layer_entries(self, layer_index: int) -> frozenset[str]:
        """Return the entries' suffixes after `layer_index`. `layers.1*` also matches layer 12."""
        digits = str(layer_index)
        entries = set(self._layer_entries.get(digits, ()))
        for length in range(1, len(digits)):
            if "*" in self._layer_entries.get(digits[:length], ()):
                entries.add("*")
        return frozenset(entries)

    def _check_glob_count(self) -> None:
        for entries in self._layer_entries.values():
            if (
                len(entries) > MAX_GLOBS_PER_LAYER
                and sum("*" in entry for entry in entries) > MAX_GLOBS_PER_LAYER
            ):
                raise PatternError(f"has over {MAX_GLOBS_PER_LAYER} globs for one layer")


@lru_cache(maxsize=1024)
def _list_prefix_paths(name: str) -> tuple[str, ...]:
    """Return `a`, `a.b` and `a.b.c` for the `name` `a.b.c`."""
    parts = name.split(".")
    return tuple(".".join(parts[:end]) for end in range(1, len(parts) + 1))


@lru_cache(maxsize=256)
def _list_subpaths(name: str) -> frozenset[str]:
    """Return all contiguous subpaths, so that `gate` matches `mlp.gate` but not `mlp.gate_proj`."""
    parts = name.split(".")
    return frozenset(
        subpath
        for start in range(len(parts))
        for subpath in _list_prefix_paths(".".join(parts[start:]))
    )
