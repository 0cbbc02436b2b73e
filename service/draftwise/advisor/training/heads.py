"""The heads that can be trained for a deployment: new shapes, and existing heads to adapt."""

from collections.abc import Iterator
from typing import NamedTuple

from draftwise.advisor.evaluation import Evaluation
from draftwise.advisor.scenario import Scenario
from draftwise.core.model.packaging import Packaging
from draftwise.core.planning.optimizer import Curve
from draftwise.core.speculation.checkpoints import HeadShape
from draftwise.core.speculation.drafters import BLOCK_METHODS, eagle3
from draftwise.core.speculation.drafters.base import DrafterConfig
from draftwise.core.training.plan import Dataset, TrainableMethod, complete_head_shape
from draftwise.formats.draft_config import read_draft_config
from draftwise.formats.trainers.base import TRAINED_CHECKPOINT, Trainer, TrainingJob
from draftwise.formats.trainers.specforge import SPECFORGE
from draftwise.formats.trainers.speculators import CONVERTIBLE_METHODS, SPECULATORS
from draftwise.schema.request import DrafterRequest
from draftwise.schema.training import TrainingSpace

BLOCK_LAYERS = (3, 5, 8)
"""The depths whose acceptance is published."""
_UNNAMED_TARGET = "./target"


class Head(NamedTuple):
    job: TrainingJob
    """Its `dataset` has the lengths of a sample, and is scaled for each run."""
    drafter: DrafterRequest
    """The trained head as `/recommend` takes it, without its acceptance."""
    trainer: Trainer | None
    initial: Curve | None = None
    """The predictions of the head before it is adapted."""


def list_heads(
    existing: Evaluation, method: TrainableMethod, space: TrainingSpace, sample: Dataset
) -> tuple[list[Head], str]:
    """Return the heads of `method` that the engine would load, and the reason if there are none."""
    heads: list[Head] = []
    reason = "No head of this method exists to adapt."
    if not existing.scenario.model.base_model:
        reason += " For a fine-tune, name its base model."
    if space.from_scratch is not False:
        reason = "An EAGLE-3 head has one layer."
        for head in _iter_new_heads(existing.scenario, method, space.layers, sample):
            if error := _find_load_error(existing.scenario, head):
                reason = error
            elif all(head.job != other.job for other in heads):
                heads.append(head)
    if not (space.from_scratch or space.layers) and (curve := _find_best_head(existing, method)):
        heads.append(_build_adapted_head(existing.scenario, method, curve, sample))
    return heads, reason


def _iter_new_heads(
    scenario: Scenario, method: TrainableMethod, layers: int | None, sample: Dataset
) -> Iterator[Head]:
    """Yield every shape with every trainer of it, the engine's own trainer first."""
    is_vllm, is_block = scenario.replica.deployment.engine == "vllm", method in BLOCK_METHODS
    depths = ((layers,) if layers else BLOCK_LAYERS) if is_block else (1,)
    vocab_sizes = [scenario.model.architecture.vocab_size]
    if is_vllm or not is_block:  # SpecForge rejects a block head with a pruned vocabulary.
        vocab_sizes.append(eagle3.TYPICAL_VOCAB_SIZE)
    for trainer in (SPECULATORS, SPECFORGE) if is_vllm else (SPECFORGE, SPECULATORS):
        for depth in depths if layers in (None, *depths) else ():
            for vocab_size in vocab_sizes[:1] if is_block and trainer is SPECFORGE else vocab_sizes:
                shape = HeadShape(layers=depth, vocab_size=vocab_size)
                job = _build_job(scenario, method, shape, sample)
                drafter = DrafterRequest(
                    method=method,
                    checkpoint=TRAINED_CHECKPOINT,
                    hf_config=trainer.build_head_config(job),
                )
                yield Head(job, drafter, trainer)


def _find_load_error(scenario: Scenario, head: Head) -> str | None:
    shape = read_draft_config(head.drafter.hf_config or {}, head.job.method)
    config = DrafterConfig(method=head.job.method, checkpoint=TRAINED_CHECKPOINT, head=shape)
    return scenario.startup.find_drafter_error(config)


def _find_best_head(existing: Evaluation, method: TrainableMethod) -> Curve | None:
    """Return the fastest deployable head of `method` that is a checkpoint of its own."""
    curves = (
        curve
        for curve in existing.ranking.all_curves
        if (config := curve.candidate.config).method == method
        and curve.deployable
        and config.draft_token_ms is None
        and not existing.scenario.startup.is_built_in(config)
    )
    return max(curves, key=lambda curve: curve.best_speedup, default=None)


def _build_adapted_head(
    scenario: Scenario, method: TrainableMethod, curve: Curve, sample: Dataset
) -> Head:
    config = curve.candidate.config
    job = _build_job(scenario, method, config.head, sample)
    requested = next(
        drafter
        for drafter, options in scenario.options
        if any(option.config == config for option in options)
    )
    drafter = DrafterRequest(
        method=method, checkpoint=config.checkpoint, hf_config=requested.hf_config
    )
    packaging = config.head.packaging or Packaging()
    is_readable = packaging.format == "speculators" or method in CONVERTIBLE_METHODS
    is_loadable = method in scenario.replica.engine.support.names["speculators"]
    trainer = SPECULATORS if is_readable and is_loadable else None
    return Head(job._replace(initial_checkpoint=config.checkpoint), drafter, trainer, curve)


def _build_job(
    scenario: Scenario, method: TrainableMethod, shape: HeadShape, sample: Dataset
) -> TrainingJob:
    shape = complete_head_shape(method, shape, scenario.replica.target)
    model = scenario.model
    return TrainingJob(method, shape, sample, model.name or _UNNAMED_TARGET, model.architecture)
