"""Read the model, deployment and drafter from a command, and merge the request's fields."""

from typing import Any, TypeVar

from pydantic import ValidationError

from draftwise.advisor.command.inactive_settings import drop_inactive_settings
from draftwise.advisor.command.unsupported_settings import (
    build_unknown_value_error,
    reject_unsupported_settings,
)
from draftwise.advisor.resolve import resolve_gpu, resolve_model
from draftwise.catalog.catalog import Catalog
from draftwise.core.dtypes import WeightDtype
from draftwise.core.engines import ENGINES
from draftwise.core.errors import InvalidInputError
from draftwise.core.message_templates import build_phrase
from draftwise.core.model.architecture import Architecture
from draftwise.core.model.layers import Moe
from draftwise.core.model.names import extract_model_name, is_hub_id, parse_weight_dtype
from draftwise.core.serving.deployment import Deployment, PrefillSplit
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafter_options import DrafterOptions
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.validation_messages import describe_validation_error
from draftwise.schema.inputs import ArchitectureModel, ModelInput
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import DrafterRequest, RecommendRequest

Request = TypeVar("Request", bound=RecommendRequest)

_UNQUANTIZED = (None, "None", "unquant")


class ParsedLaunchCommand:
    """A request's `command`, with the model and deployment that it resolves to."""

    def __init__(self, request: RecommendRequest | ObservationRequest, catalog: Catalog) -> None:
        # Only a request with a command pays for importing the YAML and shell parsers.
        from draftwise.formats.commands.reader import CommandText

        requested = request.deployment
        self.requested_fields = {
            name: value
            for name in requested.model_fields_set
            if (value := getattr(requested, name)) is not None
        }
        """The deployment fields that the request sets, which override the command's."""
        self.catalog, self.requested_model, self.gpu = catalog, request.model, request.gpu
        self.command = CommandText(
            request.command or "",
            request.command_files or {},
            self.requested_fields.get("engine"),
            server_name=request.server,
            engine_version=self.requested_fields.get("engine_version"),
        )
        self.server = self.command.server
        self.server.drop_ignored_variables(self.requested_fields.get("engine_version"))
        if name := self.requested_fields.get("attention_backend"):
            rules = ENGINES[self.requested_fields.get("engine", self.server.engine)].backend_rules
            self.requested_fields["attention_backend"] = rules.find_name(name) or name
        reject_unsupported_settings(self.server, self.requested_fields)
        self.model = request.model or self._read_model()
        self.model_entry = resolve_model(self.model, catalog, "model")
        version = self.requested_fields.get("engine_version", self.server.engine_version)
        is_same_engine = self.requested_fields.get("engine") in (None, self.server.engine)
        drop_inactive_settings(
            self.server.setup,
            self.drafter,
            self.model_entry.architecture,
            catalog.get_engine_profile(self.server.engine, version if is_same_engine else None),
            resolve_gpu(self.gpu, catalog),
            catalog,
        )
        self.command_fields = self._read_deployment_fields(self.model_entry.architecture)
        """The fields of a deployment that the command sets."""
        self.deployment = self._merge_deployment()

    @property
    def fields(self) -> dict[str, Any]:
        """The field updates that give the same request without a command."""
        return {
            "command": None,
            "command_files": None,
            "server": None,
            "model": self.model,
            "deployment": self.deployment,
        }

    @property
    def drafter(self) -> DrafterRequest | None:
        """The command's drafter, or None if it has none that can be priced.

        A local copy takes the catalog name of its original.
        """
        running = self.server.setup.drafter
        if running is None or "drafter" in self.server.unknown_fields:
            return None
        method = running.method
        checkpoint = None if running.checkpoint == self.server.setup.model else running.checkpoint
        if checkpoint and (entry := self.catalog.match_drafter(extract_model_name(checkpoint))):
            method, checkpoint = entry.method, entry.name
        elif checkpoint and method == "external":
            model = self.catalog.match_model(extract_model_name(checkpoint))
            checkpoint = model.name if model else checkpoint
        if method not in MECHANISMS:
            return None
        return DrafterRequest.model_validate({"method": method, "checkpoint": checkpoint})

    @property
    def draft_length(self) -> int | None:
        """The command's D, or the depth of its draft tree."""
        running = self.server.setup.drafter
        return running and (running.tree_depth or running.draft_length)

    @property
    def replaces_model(self) -> bool:
        """Whether the request names another catalog model than the command serves."""
        served = self.server.setup.model or ""
        entry = self.catalog.match_model(served) if is_hub_id(served) else None
        return bool(entry and isinstance(self.model, str) and entry.name != self.model_entry.name)

    @property
    def loads_priced_format(self) -> bool:
        """Whether the command loads `deployment.weight_dtype`, which the priced model lacks.

        Its `--quantization` says so, or the request describes a checkpoint of unknown name.
        """
        setup = self.server.setup
        if setup.quantization not in _UNQUANTIZED:
            dtype = parse_weight_dtype(setup.quantization or "")
            is_same_engine = self.deployment.engine == self.server.engine
            return is_same_engine and dtype in (None, self.deployment.weight_dtype)
        is_known = self.catalog.match_model(extract_model_name(setup.model or ""))
        return isinstance(self.requested_model, str) and not is_known

    def check_prefix_cache(self, workload: Workload) -> None:
        """Raise if `workload` has prefix cache hits and the command disables that cache."""
        if workload.cached_tokens and not self.server.setup.caches_prefixes:
            name = (
                "prefix_cache_hit_rate"
                if workload.prefix_cache_hit_rate
                else "shared_prefix_tokens"
            )
            raise InvalidInputError(
                f"The server on {self.server.location} disables the prefix cache.",
                f"workload.{name}",
                remedy="Remove this field or the trace's prefix blocks, or enable the cache in the"
                " command.",
            )

    def _read_model(self) -> ModelInput:
        name = self.server.setup.model
        if "model" in self.server.unknown_fields:
            raise build_unknown_value_error(self.server.unknown_fields["model"], "model")
        if name is None and self.server.settings.ignored_config_path:
            raise InvalidInputError(
                "The command names no model, and the engine ignores its config file.",
                "command",
                remedy="Write --config and the file's name as two words.",
            )
        if name is None:
            raise InvalidInputError("The command names no model.", "model", remedy="State it.")
        # In a command, a bare name is a directory, which must keep its name.
        if "/" in name or not (original := self.catalog.match_model(name)):
            return name
        return ArchitectureModel(name=name, architecture=original.architecture)

    def _read_deployment_fields(self, model: Architecture) -> dict[str, Any]:
        server, setup = self.server, self.server.setup
        has_experts = any(isinstance(layer, Moe) for layer in model.layers)
        values = vars(setup) | {
            "engine": server.engine,
            "engine_version": server.engine_version,
            "expert_parallel": setup.expert_parallel if has_experts else 1,
            "weight_dtype": self._read_weight_dtype(model),
            "role": "decode" if setup.role == "decode" else None,
            "prefill": self._read_prefill_split(has_experts),
            "overlap_scheduling": setup.overlap_scheduling or setup.is_overlap_off_for_drafter,
        }
        if self.requested_fields.get("engine", server.engine) != server.engine:
            values |= {"engine_version": None, "memory_fraction": None, "attention_backend": None}
            values |= dict.fromkeys(DrafterOptions._fields)
        return {
            name: values[name]
            for name in Deployment.model_fields
            if values.get(name) is not None and name not in server.unknown_fields
        }

    def _read_prefill_split(self, has_experts: bool) -> PrefillSplit | None:
        """Return the parallelism of the command's first prefill worker, if it can be priced."""
        indices = self.command.prefill_indices
        if not indices or self.requested_fields.get("role", "decode") != "decode":
            return None
        worker = self.command.servers[indices[0]]
        setup, products = (
            worker.setup,
            {s.invocation.scope.gpu_product for s in (worker, self.server)},
        )
        is_unknown = worker.unknown_fields.keys() & PrefillSplit.model_fields.keys()
        if is_unknown or setup.pipeline_and_context_size > 1 or len(products) > 1:
            return None
        try:
            return PrefillSplit(
                tensor_parallel=setup.tensor_parallel,
                expert_parallel=setup.expert_parallel if has_experts else 1,
                attention_data_parallel=setup.attention_data_parallel,
            )
        except ValidationError:
            message = f"The prefill worker on {worker.location} has more GPUs than can be priced."
            raise InvalidInputError(message, "command") from None

    def _read_weight_dtype(self, model: Architecture) -> WeightDtype | None:
        """Return the format that the command's flags give a 16-bit `model`, if any."""
        if self.server.setup.is_float32:
            return "fp32"
        quantization = self.server.setup.quantization
        if quantization in _UNQUANTIZED or model.weight_dtype not in ("bf16", "fp16"):
            return None
        dtype = parse_weight_dtype(quantization or "")
        if dtype is None and "weight_dtype" not in self.requested_fields:
            raise InvalidInputError(
                "The command loads quantized weights in a format that its flag does not determine,"
                " and the model has 16-bit weights.",
                "deployment.weight_dtype",
                remedy=build_phrase(
                    "State it, or give the checkpoint's config as {model.hf_config}."
                ),
            )
        return dtype

    def _merge_deployment(self) -> Deployment:
        """Return the command's deployment fields, overridden by the request's.

        Expert or attention data parallelism that spans all the command's GPUs follows a requested
        `tensor_parallel`.
        """
        values, gpus = (
            self.command_fields | self.requested_fields,
            self.server.setup.tensor_parallel,
        )
        for name in {"expert_parallel", "attention_data_parallel"} - self.requested_fields.keys():
            if values.get(name) == gpus != 1:
                values[name] = values.get("tensor_parallel", gpus)
        try:
            return Deployment.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            raise InvalidInputError(
                "The command sets a value that cannot be priced."
                f" {describe_validation_error(first_error)}",
                ".".join(map(str, ("deployment", *first_error["loc"][:1]))),
                remedy="State another, or correct the command.",
            ) from None


def resolve_command(
    request: Request, catalog: Catalog
) -> tuple[Request, ParsedLaunchCommand | None]:
    """Return `request` with the model and deployment of its command in place of that command."""
    if request.command is None:
        return request, None
    command = ParsedLaunchCommand(request, catalog)
    return request.model_copy(update=command.fields), command
