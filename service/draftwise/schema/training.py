"""The body and the answer of POST /training."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, StrictBool, model_validator

from draftwise.core.errors import InvalidValueError
from draftwise.core.message_templates import build_phrase
from draftwise.core.training.plan import TrainableMethod
from draftwise.core.values import Name, NotBoolean, ResponseWarning, Value
from draftwise.schema.answer import Choice, Summarized
from draftwise.schema.evidence import Evidence
from draftwise.schema.inputs import GpuInput
from draftwise.schema.request import DrafterRequest, FixedAnswerRequest
from draftwise.schema.sweep import MAX_PRICES, Price

MAX_SAMPLE_TOKENS = 131_072
MAX_REPLICAS = 10**6
TrainerName = Literal["speculators", "specforge"]


class TrainingSpace(Value):
    """The training runs to compare. What is stated is held, and the rest is searched."""

    gpu: GpuInput | None = None
    """The GPU that generates the data and trains the head. Default: the serving GPU."""
    methods: Annotated[tuple[TrainableMethod, ...], Field(min_length=1, max_length=8)] = get_args(
        TrainableMethod
    )
    """The methods to train."""
    budget_gpu_hours: Annotated[float, Field(ge=1e-3, le=1e9), NotBoolean] | None = None
    """The limit on data generation and training together."""
    samples: Annotated[int, Field(ge=1, le=10**9), NotBoolean] | None = None
    """Prompts, for each of which the target writes a response."""
    tokens_per_sample: Annotated[float, Field(ge=16, le=MAX_SAMPLE_TOKENS), NotBoolean] | None = (
        None
    )
    """The mean length of a prompt with its response. Default: that of the workload."""
    epochs: Annotated[float, Field(ge=0.01, le=1000), NotBoolean] | None = None
    """Passes over the samples."""
    from_scratch: StrictBool | None = None
    """True trains only new heads, and false only adapts existing ones. Default: both."""
    layers: Annotated[int, Field(ge=1, le=12), NotBoolean] | None = None
    """The depth of a new head. It excludes adaptation, and EAGLE-3 unless it is 1."""
    horizon_days: Annotated[float, Field(ge=1, le=3650), NotBoolean] = 90.0
    """How long the model stays in service, within which training must pay back."""

    @model_validator(mode="after")
    def _reject_unused_layers(self) -> Self:
        if self.layers and self.from_scratch is False:
            raise InvalidValueError(
                "an adapted head keeps its layers.",
                remedy=build_phrase("Remove {training.layers} or {training.from_scratch}."),
            )
        return self


class TrainingRequest(FixedAnswerRequest):
    """A deployment, the size of its fleet, and the training runs to consider."""

    replicas: Annotated[int, Field(ge=1, le=MAX_REPLICAS), NotBoolean] = 1
    """Replicas in the fleet. `workload` is the load on one of them."""
    gpu_prices_per_hour: Annotated[dict[Name, Price], Field(max_length=MAX_PRICES)] | None = None
    """What you pay for one GPU, by its name, in any one currency."""
    training: TrainingSpace = TrainingSpace()
    """The training runs to compare."""


class TrainerConfig(Value):
    """A training run, as the input of a trainer."""

    name: TrainerName
    """The trainer."""
    version: str
    """The version whose source the files were checked against."""
    files: dict[str, str]
    """The contents of its config files, by name."""
    commands: list[list[str]]
    """The argument lists to run in order, once the data is prepared."""
    notes: list[str]
    """What must be prepared or checked first."""


class TrainingOption(Value):
    """One training run, and what its head would give on this deployment."""

    method: TrainableMethod
    """Its mechanism."""
    initial_checkpoint: str | None
    """The head that is adapted. Null from scratch."""
    layers: int
    """The head's decoder layers."""
    draft_vocab_size: int
    """The tokens that the head can draft."""
    samples: int
    """Prompts with the target's responses."""
    tokens_per_sample: float
    """The mean length of a sample."""
    epochs: float
    """Passes over the samples."""
    data_generation_gpu_hours: float
    """For the target to write the responses."""
    training_gpu_hours: float
    """For the head's passes, and for the target's hidden states in every epoch."""
    hidden_states_gpu_hours: float
    """The part of `training_gpu_hours` that computes hidden states."""
    gpu_hours: float
    """Data generation and training together."""
    gpu_hours_interval: tuple[float, float]
    """The 80% interval of `gpu_hours`."""
    cost: float | None
    """`gpu_hours` at your price. Null without a price for the training GPU."""
    draft_length: int
    """The best D."""
    acceptance_length: float
    """The predicted AL at that D."""
    acceptance_length_interval: tuple[float, float]
    """Its 80% interval."""
    speedup: float
    """Over no speculation, as `/recommend` gives it for `drafter`."""
    speedup_interval: tuple[float, float]
    """Its 80% interval, which includes that of the predicted AL."""
    gain: float
    """The speedup over `without_training`."""
    gain_interval: tuple[float, float]
    """Its 80% interval."""
    throughput_gain: float
    """A replica's throughput over that of `without_training`, at the same load."""
    gpus_saved: int
    """The GPUs of the whole replicas that `throughput_gain` frees."""
    payback_days: float | None
    """The days in which those GPUs repay `gpu_hours`. Null if no GPU is saved."""
    payback_days_interval: tuple[float | None, float | None]
    """Its 80% interval. At a null end, no GPU is saved."""
    break_even_replicas: int | None
    """The fewest replicas for which it pays within the horizon. Null if it pays for no fleet, or
    if `gain_interval` includes a slowdown.
    """
    drafter: DrafterRequest
    """The head and its predicted acceptance, as an entry of `drafters` in `/recommend`."""
    trainer: TrainerConfig | None
    """Null if no known trainer both reads the initial head and writes one that the engine loads.
    Such an option is never recommended.
    """


class ExcludedMethod(Value):
    """A method that has no option."""

    method: TrainableMethod
    """Its mechanism."""
    reason: str
    """Why it has none."""


class TrainingAnswer(Summarized):
    """Whether to train a drafter, and which."""

    recommendation: TrainingOption | None
    """The option with a trainer config and the lowest cost over the horizon. Null if none pays."""
    best_option: TrainingOption | None
    """`recommendation` or, without one, the choice for the smallest fleet for which a run pays.
    If there is no such fleet, the fastest option.
    """
    without_training: Choice
    """The recommendation of `/recommend`: the best that exists today."""
    options: list[TrainingOption]
    """By ascending `gpu_hours`. For each method and starting point, the runs that no cheaper one
    matches; or every shape, if `samples` and `epochs` are stated.
    """
    excluded: list[ExcludedMethod]
    """The requested methods that have no option."""
    training_gpu: str
    """The GPU that the GPU-hours are of."""
    fleet_gpus: int
    """The GPUs of all replicas today."""
    start_error: str | None
    """Why the engine would not start, even without a drafter."""
    warnings: list[ResponseWarning]
    """Those of `without_training` and of the training model."""
    evidence: Evidence
    """The timings and observations of the serving predictions."""
