"""An immutable snapshot of all the data that predictions use."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TypeVar

from draftwise.catalog.engine_overheads import load_builtin_overheads
from draftwise.catalog.engine_support import load_builtin_registry
from draftwise.catalog.kernel_factors import load_builtin_kernel_factors
from draftwise.catalog.shape_comparison import describe_shape_difference
from draftwise.core.engines import ENGINES
from draftwise.core.engines.overheads import EngineOverheads
from draftwise.core.engines.profile import EngineProfile
from draftwise.core.engines.version import parse_version
from draftwise.core.errors import (
    UnknownNameError,
    build_unknown_name_error,
    find_similar_names,
    format_suggestions,
)
from draftwise.core.hardware.gpu import Gpu, GpuEntry, get_gpu_key, get_gpu_specs
from draftwise.core.kernels.calibration import KernelCalibration, select_calibration
from draftwise.core.kernels.factors import KernelFactors
from draftwise.core.kernels.interpolation import Neighbor, find_neighbors
from draftwise.core.kernels.timer import KernelTimer
from draftwise.core.message_templates import Part
from draftwise.core.model.architecture import Architecture, ModelEntry
from draftwise.core.model.names import get_model_key, get_path_components, list_aliases
from draftwise.core.name_normalization import normalize_name, parse_hub_id
from draftwise.core.speculation.acceptance.measurements import AcceptanceMeasurement
from draftwise.core.speculation.acceptance.priors import AcceptancePriors
from draftwise.core.speculation.acceptance.samples import get_checkpoint_key
from draftwise.core.speculation.checkpoints import DrafterEntry
from draftwise.core.values import Engine, Method
from draftwise.schema.calibrations import Calibration

CatalogEntry = ModelEntry | GpuEntry | DrafterEntry
Named = TypeVar("Named", ModelEntry, DrafterEntry)


@dataclass(frozen=True, eq=False)
class Catalog:
    models: Sequence[ModelEntry]
    gpus: Sequence[GpuEntry]
    drafters: Sequence[DrafterEntry]
    acceptance: Sequence[AcceptanceMeasurement]
    calibrations: Sequence[Calibration]
    """Every calibration that a request can pin."""
    active_calibrations: Sequence[Calibration]
    """User calibrations first. A superseded built-in one is kept, since similar GPUs borrow it."""
    user_entries: frozenset[tuple[type[CatalogEntry], str]] = frozenset()
    """The class and name of each user-defined entry."""

    engine_overheads: Mapping[Engine, EngineOverheads] = field(
        default_factory=load_builtin_overheads
    )
    kernel_factors: Mapping[str, KernelFactors] = field(default_factory=load_builtin_kernel_factors)
    """By GPU architecture."""

    def get_engine_profile(self, name: Engine, version: str | None = None) -> EngineProfile:
        return _build_engine_profile(name, version, self.engine_overheads[name])

    def is_builtin(self, entry: CatalogEntry) -> bool:
        return (type(entry), entry.name) not in self.user_entries

    def is_active(self, calibration: Calibration) -> bool:
        """Return whether `calibration` is the default for its GPU and engine."""
        return self._active_ids.get((calibration.gpu, calibration.engine)) == calibration.id

    def find_entry(self, kind: type[CatalogEntry], name: str) -> CatalogEntry | None:
        if kind is GpuEntry:
            return self.find_gpu(name)
        return self.find_model(name) if kind is ModelEntry else self.find_drafter(name)

    def get_model(self, name: str, field: str = "") -> ModelEntry:
        """Return the model that matches `name`, or raise `UnknownNameError` for `field`."""
        if entry := self.match_model(name):
            return entry
        raise self.build_unknown_model_error(name, field)

    def build_unknown_model_error(self, name: str, field: str) -> UnknownNameError:
        remedy = Part("Choose a model of the catalog, or give its config.", "choose_model")
        names = (model.name for model in self.models)
        return build_unknown_name_error("model", name, names, field, remedy)

    def match_model(self, name: str) -> ModelEntry | None:
        """Find a model by its exact name, or by an unambiguous alternative spelling."""
        return self.find_model(name) or _find_unique(self._models_by_spelling, name)

    def match_original(self, name: str) -> ModelEntry | None:
        """Find the model that `name` spells, or of which it is a re-upload or a local copy.

        The last component of a copy's id or path must name exactly one model.
        """
        if entry := self.match_model(name):
            return entry
        *parents, last = get_path_components(name)
        if not parents or len(last.split()) != 1:
            return None
        return self.match_model(f"{parents[-1]}/{last}") or self.match_model(last)

    def find_model(self, name: str) -> ModelEntry | None:
        return self._models.get(name.strip().lower())

    def get_gpu(self, name: str, field: str = "") -> GpuEntry:
        """Return the GPU with this name or alias, or raise `UnknownNameError` for `field`."""
        if entry := self.find_gpu(name):
            return entry
        remedy = Part("Choose a GPU of the catalog, or give its datasheet figures.", "choose_gpu")
        raise build_unknown_name_error("GPU", name, (gpu.name for gpu in self.gpus), field, remedy)

    def find_gpu(self, name: str) -> GpuEntry | None:
        return self._gpus.get(get_gpu_key(name))

    def resolve_datasheet(self, gpu: Gpu) -> Gpu:
        """Return the catalog entry that equals `gpu` apart from `IDENTITY_FIELDS`, else `gpu`."""
        entry = None if isinstance(gpu, GpuEntry) else self.find_gpu(gpu.name)
        return entry if entry and gpu == get_gpu_specs(entry) else gpu

    def build_active_timer(self, gpu: Gpu, engine: Engine) -> KernelTimer:
        """Build the timer of the active calibration of `gpu`, or else of the nearest ones."""
        calibration = select_calibration(gpu, engine, self.active_calibrations)
        neighbors = find_neighbors(gpu, calibration, self.active_calibrations)
        return self.build_timer(gpu, calibration, neighbors)

    def build_timer(
        self, gpu: Gpu, calibration: KernelCalibration, neighbors: Sequence[Neighbor] = ()
    ) -> KernelTimer:
        """Build a timer, with the architecture's kernel factors for a borrowed built-in fit."""
        factors = self.kernel_factors.get(gpu.architecture or "")
        borrowed = calibration.is_builtin and calibration.get_timing_basis(gpu) != "calibrated"
        return KernelTimer(gpu, calibration, factors if borrowed else None, neighbors)

    def get_drafter(self, name: str) -> DrafterEntry:
        if entry := self.match_drafter(name):
            return entry
        remedy = Part("Choose a drafter of the catalog.", "choose_entry", "drafters")
        raise build_unknown_name_error(
            "drafter", name, (drafter.name for drafter in self.drafters), "", remedy
        )

    def match_drafter(self, name: str) -> DrafterEntry | None:
        return self.find_drafter(name) or _find_unique(self._drafters_by_spelling, name)

    def find_drafter(self, name: str) -> DrafterEntry | None:
        return self._drafters.get(name.strip().lower())

    def get_calibration(self, calibration_id: str, field: str = "") -> Calibration:
        for calibration in self.calibrations:
            if calibration.id == calibration_id:
                return calibration
        suggestions = find_similar_names(
            calibration_id, (candidate.id for candidate in self.calibrations)
        )
        raise UnknownNameError(
            f"No calibration has the id {calibration_id!r}.{format_suggestions(suggestions)}",
            field,
            remedy=Part("Give an id from an answer's evidence.", "choose_id", "calibrations"),
            suggestions=suggestions,
        )

    def list_drafters(
        self, model_name: str | None, method: Method | None = None
    ) -> Sequence[DrafterEntry]:
        """List the drafters of `model_name` and of its quantized variants.

        If a head is published once per weight format, only the one for `model_name` is listed.
        """
        entries = self._drafters_by_target.get(get_model_key(model_name), ()) if model_name else ()
        entries = [entry for entry in entries if method in (None, entry.method)]
        if entries and model_name and (original := self.match_original(model_name)):
            model_name = original.name
        exact_match_keys = {
            get_checkpoint_key(entry.name) for entry in entries if model_name in entry.targets
        }
        return [
            entry
            for entry in entries
            if get_checkpoint_key(entry.name) not in exact_match_keys or model_name in entry.targets
        ]

    def find_target_mismatch(self, head: DrafterEntry, target: Architecture) -> str | None:
        """Return why `head` is not for `target`, if its known targets all have another shape."""
        reason = None
        for model in filter(None, map(self.find_model, head.targets)):
            if not (difference := describe_shape_difference(model.architecture, target)):
                return None
            reason = reason or f"{head.name} was trained for {model.name}, which has {difference}."
        return reason

    def list_models_with_shape(self, architecture: Architecture) -> Sequence[str]:
        """List the names of the models with the shape of `architecture`, in any weight format."""
        return self._names_by_shape.get(architecture.shape, ())

    @cached_property
    def priors(self) -> AcceptancePriors:
        return AcceptancePriors(self.acceptance, self.drafters)

    def replace_calibrations(
        self, calibrations: Sequence[Calibration], active: Sequence[Calibration]
    ) -> "Catalog":
        """Return a copy with these calibrations, reusing the cached acceptance priors."""
        return replace(self, calibrations=calibrations, active_calibrations=active).replace_priors(
            self.priors
        )

    def replace_priors(self, priors: AcceptancePriors) -> "Catalog":
        """Return a copy whose cached acceptance priors are `priors`."""
        catalog = replace(self)
        vars(catalog)["priors"] = priors
        return catalog

    @cached_property
    def _active_ids(self) -> dict[tuple[object, str], str]:
        return {
            (calibration.gpu, calibration.engine): calibration.id
            for calibration in reversed(self.active_calibrations)
        }

    @cached_property
    def _models(self) -> dict[str, ModelEntry]:
        return {entry.name.lower(): entry for entry in self.models}

    @cached_property
    def _models_by_spelling(self) -> dict[str, list[ModelEntry]]:
        return _index_by_spelling(self.models)

    @cached_property
    def _drafters_by_spelling(self) -> dict[str, list[DrafterEntry]]:
        return _index_by_spelling(self.drafters)

    @cached_property
    def _gpus(self) -> dict[str, GpuEntry]:
        """GPUs by normalized name and alias. User entries take precedence over built-in ones."""
        gpus: dict[str, GpuEntry] = {}
        for builtin in (True, False):
            entries = [entry for entry in self.gpus if self.is_builtin(entry) == builtin]
            gpus |= {get_gpu_key(alias): entry for entry in entries for alias in entry.aliases}
            gpus |= {get_gpu_key(entry.name): entry for entry in entries}
        return gpus

    @cached_property
    def _drafters(self) -> dict[str, DrafterEntry]:
        return {entry.name.lower(): entry for entry in self.drafters}

    @cached_property
    def _drafters_by_target(self) -> dict[str, list[DrafterEntry]]:
        drafters = defaultdict(list)
        for entry in self.drafters:
            for key in {get_model_key(target) for target in entry.targets}:
                drafters[key].append(entry)
        return dict(drafters)

    @cached_property
    def _names_by_shape(self) -> dict[tuple[int, ...], list[str]]:
        names = defaultdict(list)
        for entry in self.models:
            names[entry.architecture.shape].append(entry.name)
        return dict(names)


@lru_cache(maxsize=256)
def _build_engine_profile(
    name: Engine, version: str | None, overheads: EngineOverheads
) -> EngineProfile:
    return ENGINES[name](
        overheads, load_builtin_registry(name), parse_version(version) if version else None
    )


def get_entry_key(entry: CatalogEntry) -> str:
    """Return the normalized name, which is unique among entries of one class."""
    return get_gpu_key(entry.name) if isinstance(entry, GpuEntry) else entry.name.lower()


def _index_by_spelling(entries: Sequence[Named]) -> dict[str, list[Named]]:
    index = defaultdict(list)
    for entry in entries:
        for spelling in list_aliases(entry.name):
            index[spelling].append(entry)
    return dict(index)


def _find_unique(by_spelling: dict[str, list[Named]], name: str) -> Named | None:
    entries = by_spelling.get(normalize_name(parse_hub_id(name)), [])
    return entries[0] if len(entries) == 1 else None
