"""The engine-independent settings of a launch command, and the base class of the writers."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple

from pydantic import JsonValue

from draftwise.core.dtypes import KvDtype, WeightDtype
from draftwise.core.engines.support.rules import Support
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.speculation.draft_schedule import Tiers
from draftwise.core.speculation.drafter_options import NO_OPTIONS, DrafterOptions
from draftwise.core.values import Method, ResponseWarning

UNNAMED_MODEL = "MODEL"
TORCH_DTYPES: dict[str, str] = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
DEEPEP_ADVICE = (
    "The command sends tokens to their experts with DeepEP, which must be installed. Its buffers"
    " take memory that is not counted."
)
NO_DEEPEP_ADVICE = (
    "Tokens were priced as sent straight to their experts, and the command does not ask for that."
    " Set {flag} to a backend that suits your weights and links."
)

Config = dict[str, JsonValue]
WorkerRole = Literal["both", "prefill", "decode"]


class Server(NamedTuple):
    """The settings that a command shares with its baseline. Limits are per data-parallel group."""

    model: str
    parallelism: Parallelism
    has_experts: bool
    convert_to: WeightDtype | None
    """The format to convert the checkpoint's weights to while loading."""
    kv_dtype: KvDtype | None
    """None if the engine's default was predicted."""
    context_tokens: int
    requests: int
    step_tokens: int
    default_step_tokens: int
    verified_tokens: int
    """The tokens of the largest decode step."""
    graph_tokens: float
    """The largest decode step that has a CUDA graph, where the engine counts tokens."""
    default_graph_tokens: float
    memory_fraction: float | None
    trust_remote_code: bool
    support: Support
    revision: str | None = None
    """The branch, tag or commit of `model` on the Hub."""
    quantization: str | None = None
    """The engine's name for a weight format that is not `convert_to`, from the user's command."""
    prompt_tokens: int | None = None
    """The explicit limit on a prefill pass, or None for the engine's default."""
    attention_backend: str | None = None
    """None for the engine's default."""
    draft_attention_backend: str | None = None
    """The same for a drafter whose cache the default backend preallocates."""
    has_prefix_hits: bool = False
    role: WorkerRole = "both"
    has_states: bool = False
    """The model has recurrent layers."""
    deepep: bool = False
    """Tokens go to their experts through DeepEP."""
    has_micro_batches: bool = False
    """A step runs as two micro-batches."""
    enforce_eager: bool = False
    overlap_scheduling: bool = True
    config_overrides: Config | None = None
    """The user's overrides of the model's config, by the engine's key, such as `hf_overrides`."""
    exceeds_declared_context: bool = False
    """`context_tokens` is above the config's `max_position_embeddings`."""

    @property
    def dispatched_tokens(self) -> int:
        """The tokens that one GPU dispatches in the largest decode step."""
        return -(-self.verified_tokens // self.parallelism.attention_tp_size)

    def has_setting(self, setting: str) -> bool:
        """Return whether the engine's release has the flag, key or choice `setting`."""
        return setting in self.support.names["settings"]


class Speculation(NamedTuple):
    method: Method
    checkpoint: str | None
    """None for a lookup, or a head inside the target's checkpoint."""
    draft_length: int
    """D, or the longest D of `tiers`."""
    tiers: Tiers = ()
    """The last one ends at the request limit."""
    options: DrafterOptions = NO_OPTIONS


class Command(NamedTuple):
    argv: list[str]
    speculative_config: Config | None
    files: dict[str, str]
    warnings: tuple[ResponseWarning, ...] = ()


class Writer:
    online_dtypes: frozenset[WeightDtype] = frozenset({"bf16", "fp16", "fp32"})
    """The formats that the engine can convert a 16-bit checkpoint to while loading."""
    kv_dtypes: frozenset[KvDtype] = frozenset({"fp8"})
    """The KV formats that it can be told to use."""
    routing: str
    """Instructions for routing requests to prefill and decode workers."""
    prefill_always_speculates = False
    """Whether prefill workers load the drafter even if it has no state to transfer."""

    def find_transfer_error(
        self, prefill: Parallelism, decode: Parallelism, support: Support
    ) -> str | None:
        """Return why a KV cache cannot be sent from a `prefill` to a `decode` worker, or None."""
        if (
            max(prefill.attention_tp_size, decode.attention_tp_size)
            % min(prefill.attention_tp_size, decode.attention_tp_size)
            == 0
        ):
            return None
        return (
            f"A KV cache cannot be sent from attention TP size {prefill.attention_tp_size} to"
            f" {decode.attention_tp_size}. Make one size a multiple of the other."
        )

    def get_dispatch_advice(self, server: Server) -> str | None:
        """Return what wide expert parallelism requires in addition to the command, if anything."""
        return None

    def get_multi_node_advice(self, server: Server) -> str:
        """Return the instructions for starting a replica on several nodes."""
        raise NotImplementedError

    def build_command(self, server: Server, speculation: Speculation | None) -> Command:
        """Build the command of `server`, or its baseline if `speculation` is None."""
        raise NotImplementedError


def escape_operand(name: str) -> str:
    """Prefix `name` with `./` if it would parse as a flag or an argument file.

    No Hub id starts with `-` or `@`, so such a name is a path.
    """
    return f"./{name}" if name.startswith(("-", "@")) else name


def is_path(name: str) -> bool:
    return name.startswith(("/", "./", "../"))


def build_flags(values: dict[str, str | float | Literal[True] | None]) -> list[str]:
    """Convert `values` to arguments. None omits a flag, and True makes it a switch."""
    argv = []
    for flag, value in values.items():
        if value is True:
            argv.append(flag)
        elif value is not None:
            argv += (flag, str(value))
    return argv


def build_override_flags(server: Server) -> list[str]:
    """Convert `server.config_overrides` to flags with JSON values."""
    overrides = server.config_overrides or {}
    return build_flags(
        {"--" + key.replace("_", "-"): json.dumps(value) for key, value in overrides.items()}
    )


def prepend_environment(variables: Iterable[str], argv: list[str]) -> list[str]:
    """Prefix `argv` with `env` and the `NAME=value` assignments in `variables`, if any."""
    assignments = list(variables)
    return ["env", *assignments, *argv] if assignments else argv


def list_batch_ranges(tiers: Tiers) -> list[tuple[int, int, int]]:
    """Return each tier's lowest batch size, highest batch size and D."""
    return [
        (below + 1, highest, length) for (below, _), (highest, length) in pairwise([(0, 0), *tiers])
    ]
