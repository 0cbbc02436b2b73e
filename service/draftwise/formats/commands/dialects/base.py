"""The parsed form of a server's settings, and the base class of each engine's flag dialect."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Literal, NamedTuple, Protocol, TypeVar

from pydantic import JsonValue

from draftwise.core.dtypes import KvDtype
from draftwise.core.engines.backends.base import AUTO_BACKEND, BackendRules
from draftwise.core.engines.version import Version
from draftwise.formats.commands.dialects.unpriced_options import Options
from draftwise.formats.launch.base import WorkerRole

T = TypeVar("T")

KV_DTYPES: dict[str, KvDtype] = {
    **dict.fromkeys(("fp8", "fp8_e4m3", "fp8_e5m2", "fp8_inc", "fp8_ds_mla"), "fp8"),
    **dict.fromkeys(("bf16", "bfloat16"), "bf16"),
    **dict.fromkeys(("fp16", "float16"), "fp16"),
}
SCHEDULE_DESCRIPTION = "a D that varies by batch size"
CONNECTOR_DESCRIPTION = "a KV connector, which may make this a prefill or decode worker"
HEAD_DTYPES: dict[str, Literal["fp8", "nvfp4"]] = {"fp8": "fp8", "mxfp8": "fp8", "nvfp4": "nvfp4"}
_SWITCH = re.compile(
    r"(enable|disable|is|use)_|(trust_remote_code|enforce_eager|async_scheduling|headless|-O\d)$"
)


class SettingReader(Protocol):
    """Typed access to settings by key. `field` names the request field that a value determines."""

    def has_key(self, key: str) -> bool: ...
    def get_variable(self, name: str, field: str) -> str | None: ...
    def is_null(self, key: str) -> bool: ...
    def get_data(self, key: str) -> JsonValue: ...
    def read_json_file(self, key: str) -> JsonValue: ...
    def list_counts(self, key: str) -> list[int]: ...
    def is_on(self, key: str, field: str = "") -> bool: ...
    def may_be_on(self, key: str) -> bool: ...
    def get_string(self, key: str, field: str = "") -> str | None: ...
    def get_name(self, key: str, field: str) -> str | None: ...
    def get_count(self, key: str, field: str = "") -> int | None: ...
    def get_fraction(self, key: str, field: str) -> float | None: ...
    def get_choice(self, key: str, field: str, choices: Mapping[str, T]) -> T | None: ...


class CommandDrafter(NamedTuple):
    method: str | None
    """None if it is unknown or not modelled."""
    checkpoint: str | None
    draft_length: int | None
    """D, the draft tokens verified in a step. None if the checkpoint determines it."""
    tree_depth: int | None = None
    """None for a chain."""
    schedule: tuple[tuple[int, int], ...] = ()
    """Ascending pairs of one group's highest batch size and its D. Empty for a fixed D.

    The last D also applies to larger batches.
    """


@dataclass
class CommandSetup:
    """A server's settings, named as in a request's `deployment`. None means the engine's
    default.
    """

    model: str | None
    tensor_parallel: int | None
    expert_parallel: int = 1
    attention_data_parallel: int = 1
    pipeline_and_context_size: int = 1
    """Pipeline stages and context-parallel ranks, which multiply `tensor_parallel`."""
    replicas: int = 1
    revision: str | None = None
    quantization: str | None = None
    kv_dtype: KvDtype | None = None
    attention_backend: str | None = None
    """None also for one that is not modelled, which `unmodelled` then names."""
    draft_attention_backend: str | None = None
    """A paged backend that replaces a drafter's preallocated cache."""
    is_backend_from_variable: bool = False
    """The environment selects the backend, which only some releases honour."""
    memory_fraction: float | None = None
    max_context_tokens: int | None = None
    max_requests: int | None = None
    """For the whole replica."""
    max_step_tokens: int | None = None
    """For one data-parallel group."""
    graph_requests: int | None = None
    graph_tokens: int | None = None
    """The largest step of one group that has a CUDA graph, in the unit that the engine counts."""
    has_fixed_graphs: bool = False
    """The editor cannot raise the graph limit: the command lists its sizes."""
    is_float32: bool = False
    enforce_eager: bool = False
    overlap_scheduling: bool = True
    is_overlap_off_for_drafter: bool = False
    """The engine needs overlap turned off for this drafter, and for no other reason."""
    draft_head_dtype: Literal["fp8", "nvfp4"] | None = None
    draft_token_map: str | None = None
    adaptive_verification: bool = False
    speed_keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The keys that can set `enforce_eager`, `overlap_scheduling` and the drafter's options."""
    trust_remote_code: bool = False
    is_pooling: bool = False
    """It serves embeddings or scores, and generates no tokens."""
    role: WorkerRole | None = None
    caches_prefixes: bool = True
    drafter: CommandDrafter | None = None
    unmodelled: list[str] = field(default_factory=list)
    """Descriptions of the settings that affect speed or memory and that predictions omit."""


class MinimumLimit(NamedTuple):
    """A limit that the editor raises if speculation needs a higher one."""

    reason: str
    default: int = 0
    """The value if the command sets none. 0 means that the writer sets it only when the default is
    too low.
    """
    conflicting_keys: tuple[str, ...] = ()
    """Settings that replace this limit, or that the engine rejects together with it."""


class Dialect:
    """One engine's flag names and their meanings."""

    aliases: Mapping[str, tuple[str, ...]]
    """Each key that is read or written, with its aliases."""
    mapping_keys: tuple[str, ...] = ()
    """The keys whose value is a mapping."""
    has_json_mappings = False
    """Mappings are JSON, and dotted flags build a new one that replaces the JSON."""
    allows_abbreviations = True
    uses_mpi = False
    """A launcher that starts several ranks must start one for each GPU."""
    fields: Mapping[str, tuple[str, ...]]
    """The keys that set each field of `CommandSetup`."""
    backend_variable: str | None = None
    """The environment variable that selects the attention backend in older releases."""
    config_override_keys: tuple[str, ...] = ()
    """The keys that change the model's config, and so may raise its context limit."""
    context_override_variable = ""
    """The environment variable that allows a context limit above the config's."""
    drafter_needs_context_override = False
    """Whether that variable is also needed where a drafter's config has a lower limit."""
    true_variable_values: tuple[str, ...] = ()
    """The lower-case values that switch such a variable on."""
    needs_literal_config_flag = True
    """The engine reads a config file only if `--config` is a whole word of its argv."""
    speculation_prefix: str
    """The prefix of the speculative keys."""
    drafter_keys: tuple[str, ...]
    """The keys that select the drafter."""
    sampling_key: str | None = None
    """The speculative key without which some releases ignore a request's temperature."""
    prefix_hit_key: str | None = None
    """The speculative key without which a drafter does not see the cached part of a prompt."""
    shape_keys: tuple[str, ...]
    """The keys that determine the draft's shape. Other speculative keys only tune one drafter."""
    minimum_limits: Mapping[str, MinimumLimit]
    graph_requests_key: str | None = None
    """The key of the largest CUDA graph, where the engine counts it in requests."""
    graph_padding_key: str | None = None
    """The switch that pads a batch to the next graph size, where that is off by default."""
    unmodelled: Mapping[str, str]
    """The keys that predictions omit, each with a description."""
    unpriced_options: Options
    unpriced_variables: Options = MappingProxyType({})
    """More such keys and environment variables, which are reported by name."""

    def read_setup(self, values: SettingReader) -> CommandSetup:
        raise NotImplementedError

    def select_overriding_flags(self, version: Version | None) -> Literal["all", "nested", "none"]:
        """Return the flags that hold although the config file sets their top-level key.

        With `nested`, a flag holds unless the file sets that very member of the mapping.
        """
        return "all"

    def has_transfer_connector(self, values: SettingReader) -> bool:
        """Return whether `values` move the KV cache between prefill and decode workers."""
        return False

    def get_default_limit(self, key: str, setup: CommandSetup) -> int:
        """Return the value of `key`, one of `minimum_limits`, if the command does not set it."""
        return self.minimum_limits[key].default

    def format_flag(self, key: str) -> str:
        root, dot, rest = key.partition(".")
        return "--" + root.replace("_", "-") + dot + rest

    def resolve_key(self, spelling: str) -> tuple[str, bool]:
        """Return the canonical key of `spelling`, and whether a `no-` prefix negates it."""
        root, dot, rest = _normalize_flag(spelling).partition(".")
        negated = root.startswith("no_")
        root = root.removeprefix("no_")
        candidates = self.expand_abbreviation(spelling)
        key = (
            (candidates.pop() if len(candidates) == 1 else self._keys_by_alias.get(root, root))
            + dot
            + rest
        )
        return self._keys_by_alias.get(key, key), negated

    def expand_abbreviation(self, flag: str) -> set[str]:
        """Return the keys that `flag` could abbreviate.

        argparse accepts any unambiguous prefix of a long flag.
        """
        root = _normalize_flag(flag).partition(".")[0].removeprefix("no_")
        if root in self._keys_by_alias or not (self.allows_abbreviations and flag.startswith("--")):
            return set()
        return {
            key
            for name, key in self._keys_by_alias.items()
            if name.startswith(root) and "." not in name
        }

    def is_switch(self, key: str) -> bool:
        return bool(_SWITCH.match(key))

    def is_config_key(self, spelling: str) -> bool:
        return _normalize_flag(spelling).removeprefix("no_") in self._keys_by_alias

    @cached_property
    def _keys_by_alias(self) -> dict[str, str]:
        named = [*self.aliases, *self.minimum_limits, *self.unmodelled, *self.shape_keys]
        named += [key for keys in self.fields.values() for key in keys]
        keys = {key: key for key in (*named, *self.drafter_keys, *self.mapping_keys)}
        return keys | {alias: key for key, aliases in self.aliases.items() for alias in aliases}


def is_float32(values: SettingReader) -> bool:
    return (values.get_string("dtype") or "").lower() in ("float32", "float")


def read_kv_dtype(values: SettingReader, key: str, unmodelled: list[str]) -> KvDtype | None:
    """Return the KV cache dtype under `key`. Append an unsupported one to `unmodelled`."""
    if (values.get_string(key) or "auto").lower() not in ("auto", *KV_DTYPES):
        unmodelled.append("a KV cache in a format other than fp8 or 16 bits")
    return values.get_choice(key, "kv_dtype", KV_DTYPES)


def resolve_attention_backend(
    name: str | None, rules: type[BackendRules], unmodelled: list[str]
) -> str | None:
    """Return the engine's spelling of `name`. Append it to `unmodelled` if `rules` lack it."""
    known_name = rules.find_name(name or AUTO_BACKEND)
    if known_name is None:
        is_printable = re.fullmatch(r"\w{1,64}", name or "")
        unmodelled.append(f"the attention backend {name if is_printable else '…'}")
    return None if known_name == AUTO_BACKEND else known_name


def _normalize_flag(spelling: str) -> str:
    """Strip the dashes of `spelling` and use underscores.

    A short flag keeps its dash, so `-dp` is not `--dp`.
    """
    short = "-" if re.match(r"-[^-]", spelling) else ""
    return short + spelling.lstrip("-").replace("-", "_")
