"""Where each custom resource or chart keeps a server's model, arguments and GPUs.

A path is relative to the server's node or, with a leading `/`, to the document.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from draftwise.core.values import Engine
from draftwise.formats.commands.dialects import DIALECTS
from draftwise.formats.launch.base import WorkerRole

PRESENT, ABSENT, NOT_FALSE = ".+", "", "(?!false).*"


class UnsupportedValue(NamedTuple):
    path: str
    pattern: str
    message: str
    """The cause and the remedy, as the rest of a sentence that starts with the server."""


@dataclass(frozen=True)
class ServerKind:
    """One way in which a controller or a chart builds an engine's command from YAML."""

    resource_kind: str
    """The document's `kind`. Empty for chart values."""
    root: str
    """The path of each server's node."""
    embedded_document: str = ""
    """The path of a string whose YAML holds `root`."""
    conditions: Mapping[str, str] = field(default_factory=dict)
    """The pattern that the value at each path must match."""
    unsupported: tuple[UnsupportedValue, ...] = ()
    engine: Engine = "vllm"
    role: WorkerRole | None = None
    name: str = ""
    """A template with paths in braces. It follows the resource's name."""
    image: str = ""
    """A template with paths in braces."""

    model: tuple[str, ...] = ()
    """The model's source is at the first of these paths that is present."""
    served_name: str = ""
    """The path of a name that identifies the model if its source is not on the Hub."""
    model_mount: str = ""
    """The directory under which the arguments refer to the source."""

    command: str = ""
    """The path of a command that, if present, replaces the generated one."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """The flag that the value at each path becomes."""
    disabled_flags: tuple[str, ...] = ()
    """The switches of `flags` that are turned off if their path is absent."""
    flag_aliases: Mapping[str, str] = field(default_factory=dict)
    """The engine's key for each flag of a wrapper, with underscores."""
    arguments_variable: str = ""
    """A variable whose shell words precede `arguments`."""
    arguments: tuple[str, ...] = ()
    """The paths of the lists of further arguments."""
    config: str = ""
    """The path of a mapping of the engine's settings, for a kind without arguments."""
    has_keyword_config: bool = False
    """The keys of `config` are Python keyword arguments."""

    container: str | None = None
    """The path of the mapping with Kubernetes' `env`, `envFrom` and `resources`."""
    environment: str = ""
    """The path of a mapping of variables, for a kind without `container`."""
    pod: str = ""
    """The path of the mapping with the node selector or affinity."""
    gpu_product: str = ""
    gpu_count: str = ""
    opaque_gpu_grants: tuple[str, ...] = ()
    """The paths of settings that grant GPUs, and not as one number."""
    shards_over_all_gpus: bool = False
    """The tensor-parallel size is the number of GPUs granted, whatever the arguments say."""


_KSERVE_MOUNT = "/mnt/models"


def _iter_inference_service_kinds() -> Iterator[ServerKind]:
    """Yield KServe's vLLM runtime, and its Hugging Face runtime, which wraps vLLM."""
    vllm = ServerKind(
        "InferenceService",
        "spec.predictor.model",
        conditions={"modelFormat.name": "vllm"},
        unsupported=(
            UnsupportedValue(
                "/spec.predictor.workerSpec",
                PRESENT,
                "has a workerSpec, from which KServe derives its parallelism over several nodes."
                " Send the equivalent vllm serve command.",
            ),
            UnsupportedValue(
                "args",
                ".*--backend[= ]huggingface.*",
                "runs Transformers and not vLLM. Set --backend to vllm.",
            ),
        ),
        image="{image}",
        model=("storageUri", "storage.path", "/spec.predictor.storageUris.*.uri"),
        model_mount=_KSERVE_MOUNT,
        command="command",
        arguments=("args",),
        container="",
        pod="/spec.predictor",
    )
    wrapper = replace(
        vllm,
        conditions={"modelFormat.name": "huggingface"},
        flag_aliases={"model_id": "model", "model_dir": "model", "max_length": "max_model_len"},
        shards_over_all_gpus=True,
    )
    yield from (vllm, wrapper)
    yield replace(wrapper, root="spec.predictor.huggingface", conditions={})


def _iter_llm_inference_service_kinds(root: str, role: WorkerRole | None) -> Iterator[ServerKind]:
    """Yield the pods of the workload at `root`: a single one, or a leader and its workers."""

    def build_kind(pod: str, conditions: dict[str, str], flags: dict[str, str]) -> ServerKind:
        container = f"{pod}.containers[main]"
        return ServerKind(
            "LLMInferenceService",
            root,
            conditions={"/spec.runtime": "(?!.*sglang).*", **conditions},
            unsupported=(
                UnsupportedValue(
                    "/spec.baseRefs.*",
                    PRESENT,
                    "inherits settings through baseRefs, which Draftwise does not merge. Copy them"
                    " into its spec, or send the Deployment that KServe creates.",
                ),
            ),
            role=role,
            name=role or "",
            image=f"{{{container}.image}}",
            model=("/spec.model.uri",),
            served_name="/spec.model.name",
            model_mount=_KSERVE_MOUNT,
            command=f"{container}.command",
            flags={
                "parallelism.tensor": "tensor-parallel-size",
                "parallelism.pipeline": "pipeline-parallel-size",
                "/spec.model.lora.adapters": "enable-lora",
                **flags,
            },
            arguments_variable="VLLM_ADDITIONAL_ARGS",
            arguments=(f"{container}.args",),
            container=container,
            pod=pod,
        )

    single = build_kind("template", {"worker": ABSENT}, {})
    yield single
    yield replace(
        single, conditions={"/spec.runtime": ".*sglang.*"}, engine="sglang", arguments_variable=""
    )
    data_parallel_flags = {
        "parallelism.data": "data-parallel-size",
        "parallelism.expert": "enable-expert-parallel",
    }
    for pod in ("template", "worker"):
        yield build_kind(pod, {"worker": PRESENT}, data_parallel_flags)


def _iter_ray_kinds(key: str, role: WorkerRole | None) -> Iterator[ServerKind]:
    """Yield the Ray Serve `LLMConfig` under `key`, in a Serve config and in a RayService."""
    serve_config = ServerKind(
        "",
        f"applications.*.args.{key}",
        unsupported=(
            UnsupportedValue(
                "model_loading_config",
                ABSENT,
                "has its LLMConfig in another file. Write that config inline.",
            ),
            *(
                UnsupportedValue(
                    path, pattern, f"sets its own {path}. Send the equivalent engine command."
                )
                for path, pattern in (("llm_engine", "(?!vllm$).+"), ("server_cls", PRESENT))
            ),
        ),
        role=role,
        name=role or "{model_loading_config.model_id}",
        model=(
            "model_loading_config.model_source.bucket_uri",
            "model_loading_config.model_source",
            "model_loading_config.model_id",
        ),
        served_name="model_loading_config.model_id",
        flags={"lora_config": "enable-lora"},
        config="engine_kwargs",
        has_keyword_config=True,
        environment="runtime_env.env_vars",
        gpu_product="accelerator_type",
        opaque_gpu_grants=("placement_group_config", "/spec.rayClusterConfig"),
    )
    yield serve_config
    yield replace(serve_config, resource_kind="RayService", embedded_document="spec.serveConfigV2")


def _iter_llm_d_kinds(role: WorkerRole) -> Iterator[ServerKind]:
    """Yield the containers of `role` in the values of llm-d's modelservice chart."""
    generated = ServerKind(
        "",
        f"{role}.containers.*",
        conditions={f"/{role}.create": NOT_FALSE, "modelCommand": "vllmServe|imageDefault"},
        role=role,
        name=role,
        image="{image}",
        model=("/modelArtifacts.uri", "/modelArtifacts.name"),
        served_name="/modelArtifacts.name",
        flags={
            f"/{role}.parallelism.tensor": "tensor-parallel-size",
            f"/{role}.parallelism.data": "data-parallel-size",
        },
        arguments=("args",),
        container="",
        pod=f"/{role}",
        gpu_product=f"/{role}.acceleratorTypes.labelValues.*",
    )
    yield generated
    conditions = {f"/{role}.create": NOT_FALSE, "modelCommand": "(custom)?", "command": PRESENT}
    yield replace(generated, conditions=conditions, command="command")


_PRODUCTION_STACK_CHART = ServerKind(
    "",
    "servingEngineSpec.modelSpec.*",
    conditions={"enabled": NOT_FALSE, "vllmConfig": PRESENT},
    name="{name}",
    image="{repository}:{tag}",
    model=("modelURL",),
    command="command",
    flags={
        "enableLoRA": "enable-lora",
        "lmcacheConfig.kvRole": "kv-transfer-config.kv_role",
        "vllmConfig.dtype": "dtype",
        "vllmConfig.enablePrefixCaching": "enable-prefix-caching",
        "vllmConfig.gpuMemoryUtilization": "gpu-memory-utilization",
        "vllmConfig.maxModelLen": "max-model-len",
        "vllmConfig.maxNumSeqs": "max-num-seqs",
        "vllmConfig.pipelineParallelSize": "pipeline-parallel-size",
        "vllmConfig.tensorParallelSize": "tensor-parallel-size",
    },
    disabled_flags=("enable-prefix-caching",),
    arguments=("vllmConfig.extraArgs", "args"),
    container="",
    gpu_count="requestGPU",
)
_VLLM_RUNTIME = ServerKind(
    "VLLMRuntime",
    "spec",
    image="{deploymentConfig.image.name}",
    model=("model.modelURL",),
    flags={
        "model.dtype": "dtype",
        "model.enableLoRA": "enable-lora",
        "model.maxModelLen": "max-model-len",
        "model.maxNumSeqs": "max-num-seqs",
        "vllmConfig.enablePrefixCaching": "enable-prefix-caching",
        "vllmConfig.gpuMemoryUtilization": "gpu-memory-utilization",
        "vllmConfig.tensorParallelSize": "tensor-parallel-size",
    },
    disabled_flags=("enable-prefix-caching",),
    arguments=("vllmConfig.extraArgs",),
    container="vllmConfig",
    pod="deploymentConfig",
    gpu_count="deploymentConfig.resources.gpu",
)
_SLURM_WORKERS: dict[str, WorkerRole] = {
    "aggregated": "both",
    "prefill": "prefill",
    "decode": "decode",
}

KINDS = (
    *_iter_inference_service_kinds(),
    *_iter_llm_inference_service_kinds("spec", None),
    *_iter_llm_inference_service_kinds("spec.prefill", "prefill"),
    *_iter_ray_kinds("llm_configs.*", None),
    *_iter_ray_kinds("llm_config", None),
    *_iter_ray_kinds("prefill_config", "prefill"),
    *_iter_ray_kinds("decode_config", "decode"),
    *_iter_llm_d_kinds("prefill"),
    *_iter_llm_d_kinds("decode"),
    _VLLM_RUNTIME,
    _PRODUCTION_STACK_CHART,
    # Adding a vllmConfig would turn the prefix cache off, so new arguments go to args.
    replace(
        _PRODUCTION_STACK_CHART,
        conditions={"enabled": NOT_FALSE, "vllmConfig": ABSENT},
        disabled_flags=(),
        arguments=("args",),
    ),
    *(
        ServerKind(
            "",
            f"backend.{engine}_config.{key}",
            engine=engine,
            role=role,
            name=key,
            image="{/model.container}",
            model=("/model.path",),
            config=".",
            opaque_gpu_grants=("/resources",),
        )
        for engine in DIALECTS
        for key, role in _SLURM_WORKERS.items()
    ),
)
