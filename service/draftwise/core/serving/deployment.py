"""The engine, parallelism and number formats of one replica."""

from math import inf
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, ValidationInfo, field_validator, model_validator

from draftwise.core.dtypes import KvDtype, WeightDtype
from draftwise.core.engines import ENGINES
from draftwise.core.engines.version import EngineVersion
from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.serving.server_limits import ServerLimits
from draftwise.core.speculation.drafter_options import DrafterOptions
from draftwise.core.values import MAX_TOKENS, Engine, Name, NotBoolean, Value

ParallelSize = Annotated[int, Field(ge=1, le=1024), NotBoolean]
Limit = Annotated[int, Field(ge=1, le=MAX_TOKENS), NotBoolean]


class PrefillSplit(Value):
    """How one prefill worker shares the model between its GPUs."""

    tensor_parallel: ParallelSize | None = None
    """All its GPUs. Default: the fewest that hold the weights and a request."""
    expert_parallel: ParallelSize = 1
    """The expert-parallel size over those GPUs."""
    attention_data_parallel: ParallelSize = 1
    """The data-parallel size of attention over those GPUs."""


class Deployment(Value):
    """How one replica is served."""

    engine: Engine = "vllm"
    """The serving engine."""
    engine_version: EngineVersion | None = None
    """Its release, such as `0.22.1`. A suffix is ignored. Default: the newest known."""
    tensor_parallel: ParallelSize | None = None
    """All the GPUs of one replica.

    Default: the fewest that hold the weights, the workload and a usual drafter, and that the engine
    can split the model over. If that takes expert parallelism, the answer's `deployment` has it.
    """
    expert_parallel: ParallelSize = 1
    """The expert-parallel size over those GPUs. A divisor of `tensor_parallel`."""
    attention_data_parallel: ParallelSize = 1
    """The data-parallel size of attention over those GPUs. A divisor of `tensor_parallel`."""
    weight_dtype: WeightDtype | None = None
    """Default: the checkpoint's.

    Naming the checkpoint's own format keeps its unquantized modules.
    """
    kv_dtype: KvDtype | None = None
    """Default: what the checkpoint asks for, else 16 bits."""
    attention_backend: Annotated[str, Field(pattern=r"^\w{1,64}$")] | None = None
    """The engine's own name for it, in any case, such as `FLASHINFER` or `fa3`.

    `auto` is the engine's default.
    """
    memory_fraction: Annotated[float, Field(gt=0, le=1), NotBoolean] | None = None
    """The engine's own setting, in its own meaning. Default: that version's.

    It is vLLM's `--gpu-memory-utilization`, SGLang's `--mem-fraction-static` and TensorRT-LLM's
    `free_gpu_memory_fraction`.
    """
    kv_cache_gib: Annotated[float, Field(gt=0, le=1e5), NotBoolean] | None = None
    """The pool on one GPU that the engine logged without speculation. It replaces our estimate."""
    max_context_tokens: Limit | None = None
    """The server's limit on a request's prompt and output together."""
    max_requests: Limit | None = None
    """The server's limit on the requests that the whole replica runs at once. The rest queue."""
    max_step_tokens: Limit | None = None
    """The server's limit on the tokens in one step of one data-parallel group."""
    enforce_eager: StrictBool = False
    """Run every step without CUDA graphs."""
    overlap_scheduling: StrictBool = True
    """False stops the host from preparing a step while the GPU runs the previous one."""
    draft_head_dtype: Literal["fp8", "nvfp4"] | None = None
    """The format of a drafter's copy of the target's output head, where the engine has one."""
    draft_token_map: Name | None = None
    """SGLang's file of frequent tokens, to which MTP and EAGLE drafts are limited."""
    draft_vocab_size: Annotated[int, Field(ge=1, le=10**7), NotBoolean] | None = None
    """The tokens in `draft_token_map`. Default: the number that ends its name, else 32,768."""
    adaptive_verification: StrictBool = False
    """Let vLLM verify only as many of DSpark's drafts as pay."""
    role: Literal["both", "decode"] = "both"
    """`decode` is a worker that is handed prefilled requests. The default also prefills them."""
    trust_remote_code: StrictBool = False
    """Let the command run code that ships with the checkpoints. Read that code first."""
    prefill: PrefillSplit | None = None
    """With the role `decode`: one prefill worker. The answer then has `disaggregation`."""

    @field_validator("attention_backend")
    @classmethod
    def _normalize_backend_name(cls, name: str | None, info: ValidationInfo) -> str | None:
        """Return the engine's spelling.

        An unknown name is rejected later, once the engine is final.
        """
        engine = ENGINES.get(info.data.get("engine", ""))
        return (name and engine and engine.backend_rules.find_name(name)) or name

    @property
    def limits(self) -> ServerLimits:
        return ServerLimits(
            max_requests=self.max_requests,
            max_step_tokens=self.max_step_tokens,
            max_context_tokens=self.max_context_tokens,
            memory_fraction=self.memory_fraction,
            can_raise_step_tokens=self.max_step_tokens is None,
            max_graph_tokens=0 if self.enforce_eager else None,
            max_graph_requests=0 if self.enforce_eager else inf,
            can_raise_graphs=not self.enforce_eager,
        )

    @property
    def drafter_options(self) -> DrafterOptions:
        """The requested options. The engine applies each to only some drafters."""
        return DrafterOptions(
            self.draft_head_dtype,
            self.draft_token_map,
            self.draft_vocab_size,
            self.adaptive_verification,
        )

    @model_validator(mode="after")
    def _check_memory_fraction(self) -> Self:
        engine = ENGINES[self.engine]
        if self.memory_fraction == 1 and not engine.accepts_full_memory_fraction:
            raise InvalidValueError(
                build_phrase(
                    "{engine} starts only with a {deployment.memory_fraction} below 1.",
                    engine=engine.title,
                )
            )
        return self
