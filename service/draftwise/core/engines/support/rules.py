"""The compatibility checks that all engines share. Each yields errors and warnings."""

from collections.abc import Iterable, Iterator
from math import gcd
from typing import NamedTuple, get_args

from draftwise.core.engines.support import needs
from draftwise.core.engines.support.registry import Kind, Registry
from draftwise.core.engines.version import Version
from draftwise.core.hardware.gpu import Gpu
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.packaging import Packaging
from draftwise.core.model.parallelism import Parallelism
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import Drafter
from draftwise.core.values import Method

_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
_FINEST_FP8_BLOCK = 32


class Incompatibility(str):
    """A message that says why the engine would not start, and the remedy."""


class WorkloadIncompatibility(Incompatibility):
    """A message that says why the engine would start, but not serve the workload correctly."""


class CompatibilityWarning(str):
    """A message that says why the engine may not start, or may not run as predicted."""


Findings = Iterator[Incompatibility | CompatibilityWarning]


class Target(NamedTuple):
    """The target model, its hardware and its settings, as the checks need them."""

    architecture: Architecture
    gpu: Gpu
    parallelism: Parallelism
    fp8_cache: bool
    request_tokens: float
    attention_backend: str | None = None
    """The backend that the command selects. None for the engine's default."""
    temperature: float = 0.0


def find_incompatibility(findings: Iterable[Incompatibility | CompatibilityWarning]) -> str | None:
    """Return the first `Incompatibility` of `findings`, or None."""
    return next(
        (str(finding) for finding in findings if isinstance(finding, Incompatibility)), None
    )


class Support:
    """The compatibility checks of one release of one engine."""

    has_fallback: bool = True
    """Whether it loads an unknown model class through the transformers library."""
    lists_every_target: bool = True
    """Whether a mechanism runs only with the targets that the registry lists for it."""
    groups_share_mlp: bool = False
    """With data-parallel attention, dense feed-forward blocks still span all the GPUs."""
    draft_model_limits_context: bool = False
    """The server's context limit drops to that of an external draft model."""
    bundled_dspark_needs_directory: bool = False
    """Whether a DSpark head in the target's checkpoint loads only from a local directory."""

    def __init__(self, registry: Registry, engine_title: str, version: Version) -> None:
        self.registry, self.title = registry, f"{engine_title} {version}"
        self.version = version
        self.names = registry.get_names(registry.select_release(version))

    def needs_sampling_key(self, method: Method) -> bool:
        """Return whether `method` decodes greedily unless a setting enables sampling."""
        return False

    def has_feature(self, feature: str) -> bool:
        return feature in self.names["features"]

    def check_model(self, model: Architecture, subject: str = "this model") -> Findings:
        """Check that the release loads the class of `model`, which messages call `subject`."""
        name = model.packaging.class_name if model.packaging else None
        if name is None:
            yield CompatibilityWarning(
                f"The shape of {subject} names no class, so whether {self.title} loads it is not"
                " known. Its config.json would settle that."
            )
        elif name not in self.names["classes"]:
            releases = self.describe_supporting_releases("classes", name)
            if releases or not self.has_fallback:
                yield Incompatibility(
                    f"{self.title} does not load {name}, the class of {subject}.{releases}"
                )
            else:
                yield CompatibilityWarning(
                    f"{self.title} has no {name}, the class of {subject}. It will try the"
                    " transformers library, which may fail or be slower than what was priced."
                )

    def check_gpu(self, model: Architecture, gpu: Gpu) -> Findings:
        """Check that the attention and the weight formats of `model` run on `gpu`."""
        capability, dtypes = needs.get_capability(gpu), {layer.dtype for layer in model.layers}
        if "nvfp4" in dtypes and not gpu.platform.supports_nvfp4:
            yield CompatibilityWarning(
                f"nvfp4 is NVIDIA's format, and {self.title} may refuse it on {gpu.name}. Use an"
                " mxfp4 or fp8 checkpoint."
            )
        if capability is None:
            return
        if needs.has_sparse_latent_attention(model) and capability < needs.HOPPER:
            yield Incompatibility(
                f"{self.title} has no sparse latent attention for {gpu.name}. Use a Hopper or"
                " Blackwell GPU."
            )
        feature = "nvfp4_before_blackwell"
        if "nvfp4" in dtypes and capability < needs.BLACKWELL and not self.has_feature(feature):
            yield Incompatibility(
                f"{self.title} does not run nvfp4 weights on {gpu.name}."
                f"{self.describe_supporting_releases('features', feature)} Blackwell GPUs work too."
            )
        if "fp8" in dtypes and capability < needs.ADA and not self.has_feature("fp8_before_ada"):
            yield CompatibilityWarning(
                f"{self.title} refuses Model Optimizer's fp8 checkpoints on {gpu.name}, though it"
                " loads other publishers'."
            )

    def check_parallelism(self, model: Architecture, parallelism: Parallelism) -> Findings:
        """Check that `parallelism` leaves whole fp8 scale blocks on each GPU."""
        for width in needs.find_unaligned_expert_widths(model, parallelism):
            tp_size = parallelism.moe_tp_size
            cause = (
                f"At TP size {tp_size}, a shard of an expert's width of {width:,} is not a multiple"
                f" of the fp8 block of {needs.FP8_BLOCK}"
            )
            remedy = f"Set the expert-parallel size to {parallelism.gpus}."
            block_size = gcd(width // tp_size, needs.FP8_BLOCK)
            if self.has_feature("splits_fp8_blocks") and block_size >= _FINEST_FP8_BLOCK:
                yield CompatibilityWarning(
                    f"{cause}. Older releases refuse that, and {self.title} can run it only on"
                    f" kernels that were not priced. {remedy}"
                )
            else:
                yield Incompatibility(f"{cause}, which {self.title} refuses. {remedy}")
        shares_mlp = self.groups_share_mlp and not parallelism.replicates_dense_layers
        tp_size = parallelism.gpus if shares_mlp else parallelism.attention_tp_size
        for width in needs.find_unaligned_dense_widths(model, tp_size):
            yield Incompatibility(
                f"At TP size {tp_size}, a shard of a feed-forward width of {width:,} is not a"
                f" multiple of the fp8 block of {needs.FP8_BLOCK}, which {self.title} refuses. Use"
                f" TP size {gcd(width // needs.FP8_BLOCK, tp_size)} at most, or another format."
            )
        for width in needs.find_unaligned_shared_widths(model, tp_size):
            yield CompatibilityWarning(
                f"At TP size {tp_size}, a shard of the shared experts' width of {width:,} is not a"
                f" multiple of the fp8 block of {needs.FP8_BLOCK}. {self.title} refuses that,"
                " unless the checkpoint leaves them unquantized or the engine keeps them whole."
            )

    def check_attention_backend(self, target: Target) -> Findings:
        """Check `target.attention_backend` against the model, the GPU and the KV cache format."""
        if cause := self.find_backend_conflict(target):
            yield Incompatibility(
                f"{self.title} does not run the attention backend {target.attention_backend}"
                f" {cause}. Set the attention backend to auto."
            )

    def find_backend_conflict(self, target: Target) -> str | None:
        """Return the phrase that says what `target.attention_backend` cannot run on, if any."""
        return None

    def get_min_step_tokens(self, model: Architecture) -> int:
        """Return the lowest step token limit at which the engine starts with `model`."""
        return 1

    def check_step(self, model: Architecture, tokens: int) -> Findings:
        """Check one data-parallel group's step limit of `tokens`."""
        yield from ()

    def check_decode_worker(self, model: Architecture) -> Findings:
        """Check that the caches of `model` can be transferred between workers."""
        yield from ()

    def check_pd_transfer(
        self, method: Method, prefill: Parallelism, decode: Parallelism
    ) -> Findings:
        """Check that the drafter's state can be transferred from a prefill to a decode worker."""
        yield from ()

    def check_mechanism(self, method: Method, target: Target, *, built_in: bool) -> Findings:
        """Check that `method` runs with `target`.

        `built_in`: the head is in the target's checkpoint.
        """
        mechanism, packaging = MECHANISMS[method], target.architecture.packaging
        title = mechanism.title
        if method not in self.names["methods"]:
            yield Incompatibility(
                f"{self.title} does not run {title}."
                f"{self.describe_supporting_releases('methods', method)}"
            )
        is_separate_copy = mechanism.can_be_builtin and not built_in
        kind = None if is_separate_copy else _KINDS.get(f"{method}_targets")
        if kind is None or packaging is None or packaging.class_name not in self.names["classes"]:
            return
        names = [name for name in (packaging.class_name, packaging.model_type) if name]
        if self.names[kind].isdisjoint(names):
            pair = f"{title} with {packaging.class_name}"
            if self.lists_every_target:
                yield Incompatibility(
                    f"{self.title} does not run {pair}."
                    f"{self.describe_supporting_releases(kind, *names)}"
                )
            else:
                yield CompatibilityWarning(
                    f"The documentation of {self.title} does not list {pair}."
                )

    def check_draft_model(self, model: Architecture, target: Target) -> Findings:
        """Check the class, sharding and context limit of the draft model `model`."""
        yield from self.check_model(model, "the draft model")
        if model.find_sharding_error(target.parallelism._replace(expert_parallel=1)):
            yield Incompatibility(
                f"{self.title} splits a draft model like its target, and this one cannot be"
                f" sharded at TP size {target.parallelism.attention_tp_size}."
            )
        limit = model.max_context_tokens
        if self.draft_model_limits_context and limit and limit < target.request_tokens:
            yield WorkloadIncompatibility(
                f"{self.title} lowers the server's context to the draft model's {limit:,} tokens,"
                f" and a request has {target.request_tokens:,.0f}."
            )

    def check_head(self, method: Method, name: str, head: HeadShape, target: Target) -> Findings:
        """Check the format, class and sharding of `head`, a separate checkpoint called `name`."""
        packaging, tp_size = head.packaging or Packaging(), target.parallelism.attention_tp_size
        if packaging.format == "speculators" and method not in self.names["speculators"]:
            yield Incompatibility(
                f"{self.title} does not load {MECHANISMS[method].title} in the speculators format,"
                f" which {name} has.{self.describe_supporting_releases('speculators', method)}"
            )
        elif (loads := self.can_load_head(method, packaging)) is None:
            yield CompatibilityWarning(
                f"Whether {self.title} loads {name} is not known. Its config.json may settle that."
            )
        elif not loads:
            yield Incompatibility(
                f"{self.title} does not load {packaging.class_name}, the class of {name}, as a head"
                f" for {MECHANISMS[method].title}."
            )
        if head.query_heads and head.query_heads % tp_size:
            yield Incompatibility(
                f"{self.title} splits a head like its target, and the {head.query_heads} query"
                f" heads of {name} are not a multiple of TP size {tp_size}. Lower the TP size."
            )

    def can_load_head(self, method: Method, packaging: Packaging) -> bool | None:
        """Return whether the class in `packaging` loads for `method`, or None if unknown."""
        raise NotImplementedError

    def check_schedule(self, method: Method, drafter: Drafter, target: Target) -> Findings:
        """Check that D can vary by batch size for `drafter`."""
        raise NotImplementedError

    def check_schedule_setting(self, kind: Kind, name: str) -> Findings:
        """Check that the release has `name`, the setting or feature of a draft length schedule."""
        if name not in self.names[kind]:
            yield Incompatibility(
                f"{self.title} does not vary the draft length by batch size."
                f"{self.describe_supporting_releases(kind, name)}"
            )

    def describe_supporting_releases(self, kind: Kind, *names: str) -> str:
        """Return a sentence with the releases that support one of `names`, if any does."""
        span = self.registry.find_span(kind, names)
        if span is None:
            return ""
        first, last = span
        if last == self.registry.releases[-1]:
            return f" Releases from {first} on do."
        return f" Releases from {first} to {last} do."
