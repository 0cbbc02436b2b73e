"""The replica that generates the training data and the hidden states."""

from dataclasses import replace

from draftwise.advisor.resolve import resolve_gpu, resolve_timer
from draftwise.advisor.scenario import Scenario
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError, prefix_error_field
from draftwise.core.message_templates import build_phrase, render_phrase
from draftwise.core.model.architecture import Architecture
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import CannotRun, build_replica
from draftwise.core.training.cost import build_generation_workload
from draftwise.core.training.plan import Dataset
from draftwise.schema.inputs import GpuInput


def resolve_generation_replica(
    scenario: Scenario, gpu: GpuInput | None, sample: Dataset
) -> Replica:
    """Return the replica for samples like `sample` on `gpu`, by default the serving GPU."""
    request, model, catalog = scenario.request, scenario.model.architecture, scenario.catalog
    if (max_tokens := model.max_context_tokens) and round(sample.sample_tokens) > max_tokens:
        raise InvalidInputError(
            f"The model's context holds {max_tokens:,} tokens.",
            "training.tokens_per_sample",
            remedy="Use shorter samples.",
        )
    with prefix_error_field("training"):
        resolve_gpu(gpu or request.gpu, catalog)
    replica = build_generation_replica(
        model, gpu or request.gpu, request.deployment, sample, catalog
    )
    if (
        gpu
        and not scenario.start_error
        and (error := replace(scenario.startup, replica=replica).model_error)
    ):
        raise InvalidInputError(
            f"The target cannot generate the training data. {error}", "training.gpu"
        )
    return replica


def build_generation_replica(
    model: Architecture,
    gpu: GpuInput,
    serving: Deployment,
    sample: Dataset,
    catalog: Catalog,
) -> Replica:
    """Size a replica of `model` on `gpu`, with the engine and the number formats of `serving`."""
    deployment = Deployment(
        engine=serving.engine, weight_dtype=serving.weight_dtype, kv_dtype=serving.kv_dtype
    )
    replica = build_replica(
        model,
        deployment,
        build_generation_workload(sample.prompt_tokens, sample.response_tokens),
        resolve_timer(gpu, deployment.engine, None, catalog),
        catalog.get_engine_profile(deployment.engine, None),
    )
    if isinstance(replica, CannotRun):
        raise InvalidInputError(
            f"The target cannot generate the training data. {render_phrase(replica.error.cause)}",
            "training.gpu",
            remedy=build_phrase("Use a larger {training.gpu}."),
        )
    return replica
