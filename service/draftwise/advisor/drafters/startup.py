"""Check whether the engine starts with a model and a drafter, and suggest alternatives if not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from draftwise.catalog.catalog import Catalog
from draftwise.core.dtypes import WeightDtype
from draftwise.core.engines import ENGINES
from draftwise.core.engines.support.rules import (
    CompatibilityWarning,
    Findings,
    Incompatibility,
    Support,
    Target,
    WorkloadIncompatibility,
    find_incompatibility,
)
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.names import get_model_key
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.formats.launch import WRITERS
from draftwise.formats.launch.base import is_path
from draftwise.schema.inputs import ArchitectureModel


@dataclass(frozen=True)
class Startup:
    model: ArchitectureModel
    """The checkpoint in its stored format."""
    replica: Replica
    catalog: Catalog

    @cached_property
    def target(self) -> Target:
        """The subject of the checks. Load-time quantization is not applied to it."""
        replica = self.replica
        return Target(
            self.model.architecture if self.conversion else replica.target.architecture,
            replica.gpu,
            replica.parallelism,
            fp8_cache=replica.target.placement.kv_dtype == "fp8",
            request_tokens=replica.workload.full_tokens,
            attention_backend=replica.attention_backend_override,
            temperature=replica.workload.temperature,
        )

    @cached_property
    def weight_change(self) -> tuple[WeightDtype, WeightDtype] | None:
        """The checkpoint's and the deployment's weight dtypes, if they differ."""
        stored, requested = (
            self.model.architecture.weight_dtype,
            self.replica.deployment.weight_dtype,
        )
        return (stored, requested) if requested and stored != requested else None

    @property
    def conversion(self) -> WeightDtype | None:
        """The dtype to which the engine quantizes a 16-bit checkpoint at load time."""
        change, writer = self.weight_change, WRITERS[self.replica.deployment.engine]
        if change and change[0] in ("bf16", "fp16") and change[1] in writer.online_dtypes:
            return change[1]
        return None

    @cached_property
    def model_error(self) -> str | None:
        """Why the engine would not start, even without a drafter."""
        error = find_incompatibility(self._check_model(self._support))
        return error and error + self._suggest_engines(self._check_model)

    def find_drafter_error(self, config: DrafterConfig) -> str | None:
        """Return why the engine would not load `config`, with alternatives, or None."""
        error = find_incompatibility(self._check_drafter(self._support, config))
        if error is None:
            return None
        engines = self._suggest_engines(
            lambda support: (
                finding
                for check in (self._check_model(support), self._check_drafter(support, config))
                for finding in check
            )
        )
        return error + self._suggest_checkpoints(config) + engines

    def find_workload_error(self, config: DrafterConfig) -> str | None:
        """Return why the engine would misserve the workload with `config`, if it would start."""
        findings = self._check_drafter(self._support, config)
        errors = [finding for finding in findings if isinstance(finding, Incompatibility)]
        can_start = all(isinstance(error, WorkloadIncompatibility) for error in errors)
        return find_incompatibility(errors) if can_start else None

    def list_warnings(self, config: DrafterConfig | None) -> Iterator[ResponseWarning]:
        """Yield warnings about possible startup failures that no check rules out."""
        findings = [
            *self._check_model(self._support),
            *self._check_step(),
            *(self._check_drafter(self._support, config) if config else ()),
        ]
        for warning in dict.fromkeys(
            finding for finding in findings if isinstance(finding, CompatibilityWarning)
        ):
            yield ResponseWarning(code="launch_may_not_start", message=warning)
        checkpoints = [(self.model.name or "The model", self.model.architecture)]
        if config and config.architecture:
            checkpoints.append((config.checkpoint or "The draft model", config.architecture))
        for name, model in checkpoints:
            if _needs_remote_code(model) and not self.replica.deployment.trust_remote_code:
                yield build_warning(
                    "launch_needs_remote_code",
                    "{name} needs code that ships with its checkpoint, which the command does not"
                    " allow. Read that code, then set {deployment.trust_remote_code}.",
                    name=name,
                )

    def is_built_in(self, config: DrafterConfig) -> bool:
        """Return whether the head of `config` ships with the target or its original."""
        checkpoint, name = config.checkpoint, self.model.name
        traits = MECHANISMS[config.method]
        if traits.can_be_builtin and checkpoint is None:
            return self.model.architecture.mtp is not None
        if not (traits.can_be_builtin or traits.can_be_bundled) or not checkpoint or not name:
            return False
        if checkpoint.casefold() == name.casefold():
            return True
        entry = self.catalog.find_drafter(checkpoint)
        is_bundled = entry is not None and entry.name in entry.targets
        return is_bundled and get_model_key(checkpoint) == get_model_key(name)

    @property
    def _support(self) -> Support:
        return self.replica.engine.support

    def _check_model(self, support: Support) -> Findings:
        model, gpu, parallelism, *_ = self.target
        yield from support.check_model(model)
        yield from support.check_gpu(model, gpu)
        yield from support.check_parallelism(model, parallelism)
        yield from support.check_attention_backend(self.target)
        if self.replica.deployment.role == "decode":
            yield from support.check_decode_worker(model)

    def _check_step(self) -> Findings:
        """Check the step's token limit, assuming that the command raises a default that is too low.

        A decode worker is checked only if its engine mixes prefill into decode steps.
        """
        replica, model = self.replica, self.target.architecture
        if replica.deployment.role == "both" or replica.engine.mixes_prefill:
            min_tokens = replica.deployment.max_step_tokens or self._support.get_min_step_tokens(
                model
            )
            yield from self._support.check_step(model, int(max(replica.chunk_tokens, min_tokens)))

    def _check_drafter(self, support: Support, config: DrafterConfig) -> Findings:
        built_in, traits = self.is_built_in(config), MECHANISMS[config.method]
        yield from support.check_mechanism(config.method, self.target, built_in=built_in)
        if config.draft_token_ms is not None:
            return
        if config.architecture:
            yield from support.check_draft_model(config.architecture, self.target)
        elif config.checkpoint and not traits.is_standalone and not built_in:
            head = self._get_head_shape(config)
            yield from support.check_head(config.method, config.checkpoint, head, self.target)
        needs_directory = (
            built_in and traits.can_be_bundled and support.bundled_dspark_needs_directory
        )
        if needs_directory and not is_path(self.model.name or ""):
            yield Incompatibility(
                f"{support.title} finds a model's own DSpark head only in a local directory."
                " Download the model, and give its path as both model.name and the drafter's"
                " checkpoint."
            )

    def _get_head_shape(self, config: DrafterConfig) -> HeadShape:
        """Return the head of `config`, or the catalog's if it has no `packaging`."""
        entry = (
            None if config.head.packaging else self.catalog.find_drafter(config.checkpoint or "")
        )
        return entry.shape if entry else config.head

    def _suggest_checkpoints(self, config: DrafterConfig) -> str:
        support, target = self._support, self.target
        if find_incompatibility(support.check_mechanism(config.method, target, built_in=False)):
            return ""
        loadable = (
            entry.name
            for entry in self.catalog.list_drafters(self.model.name)
            if entry.method == config.method
            and not MECHANISMS[entry.method].is_standalone
            and not any(support.check_head(entry.method, entry.name, entry.shape, target))
        )
        names = " and ".join(islice(loadable, 2))
        return f" It loads {names}." if names else ""

    def _suggest_engines(self, check: Callable[[Support], Findings]) -> str:
        others = (
            self.catalog.get_engine_profile(name).support
            for name in ENGINES
            if name != self.replica.deployment.engine
        )
        titles = [support.title for support in others if not any(check(support))]
        return f" This would start on {' or '.join(titles)}." if titles else ""


def _needs_remote_code(model: Architecture) -> bool:
    return model.packaging is not None and model.packaging.remote_code
