"""Published benchmark runs: the request that describes each, and its measurements."""

from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.acceptance.explicit import ExplicitAcceptance
from draftwise.core.values import Method, Objective, Value
from draftwise.schema.inputs import ArchitectureModel
from draftwise.schema.request import DrafterRequest, RecommendRequest

RUNS_FILE = Path(__file__).parent / "runs.jsonl"
PROMPT_RUNS_FILE = Path(__file__).parent / "prompt_runs.jsonl"
MODELS_FILE = Path(__file__).parent / "models.jsonl"

Table = Literal["speedups", "tpot", "fleet", "open_loop"]
Mode = Literal["warm", "cold", "learn", "tpot", "fleet"]


class PublishedSpeed(Value):
    tpot_ms: float | None = None
    output_tokens_per_s: float | None = None
    ttft_ms: float | None = None


class SpeculativeResult(PublishedSpeed):
    method: Method
    checkpoint: str | None = None
    unpublished_checkpoint: str | None = None
    """The source's name for a head that has no Hugging Face id."""
    draft_length: int
    acceptance_length: float | None = None
    speedup: float | None = None
    aisimulate_speedup: float | None = None
    """What NVIDIA's aisimulate (0.13 nightly of 2026-10-27) predicts, given the measured AL."""
    private_drafter: bool = False
    """Its authors trained it for the study, so no published acceptance applies."""


class Run(Value):
    """A run with or without speculation, or a pair of both."""

    table: Table
    author: str
    """Model-labelled. An author's studies share hardware and methods, so they are held out
    together.
    """
    study: str
    url: str
    model: str
    gpu: str
    deployment: Deployment
    workload: Workload
    dataset: str | None = None
    objective: Objective = "latency"
    baseline: PublishedSpeed = PublishedSpeed()
    speculation: SpeculativeResult | None = None

    @property
    def setup(self) -> dict[str, Any]:
        return {
            "model": _resolve_model(self.model),
            "gpu": self.gpu,
            "deployment": self.deployment,
            "workload": self.workload,
        }

    @property
    def sweep_key(self) -> Hashable:
        """The key that the runs of one sweep over loads and drafters share."""
        deployment = self.deployment.model_copy(
            update={"engine_version": None, "attention_data_parallel": 1}
        )
        traffic = self.dataset, self.workload.temperature, self.workload.input_tokens
        return self.study, self.model, self.gpu, deployment, traffic

    def apply_random_domain(self) -> "Run":
        """Return the run with the domain `random` if its dataset is random, or else unchanged."""
        if self.dataset != "random":
            return self
        workload = self.workload.model_copy(update={"domain": "random"})
        return self.model_copy(update={"workload": workload})

    def build_drafter_request(self, *, given_acceptance: bool) -> DrafterRequest:
        """Build the drafter request. A baseline-only run gets n-gram, the cheapest to evaluate."""
        measured = self.speculation
        if measured is None:
            return DrafterRequest(method="ngram", draft_lengths=[1])
        acceptance = None
        if given_acceptance and measured.acceptance_length:
            lengths = {measured.draft_length: measured.acceptance_length}
            acceptance = ExplicitAcceptance(length_by_draft_length=lengths)
        return DrafterRequest(
            method=measured.method,
            checkpoint=measured.checkpoint,
            draft_lengths=[measured.draft_length],
            acceptance=acceptance,
        )

    def build_request(self, *, given_acceptance: bool) -> RecommendRequest:
        drafter = self.build_drafter_request(given_acceptance=given_acceptance)
        return RecommendRequest(**self.setup, objective=self.objective, drafters=[drafter])

    def get_measurement(self, mode: Mode) -> float | None:
        """Return the measurement that `mode` predicts, or None if `mode` skips this run."""
        result = self.speculation
        if mode in ("tpot", "fleet"):
            return (result or self.baseline).tpot_ms if self.table == mode else None
        if result is None or self.table != "speedups":
            return None
        is_scored = not result.private_drafter if mode == "cold" else result.acceptance_length
        return result.speedup if is_scored else None


class ScoredRun(NamedTuple):
    run: Run
    measured: float
    predicted: float
    interval: tuple[float, float] = (0.0, 0.0)

    @property
    def error(self) -> float:
        return abs(self.predicted / self.measured - 1)


def extract_publication_id(url: str) -> str:
    """Extract the repository, model card (mirrors included) or paper id from `url`."""
    return "/".join(url.split("/")[:5]).rpartition("/")[2].removesuffix(".pdf").lower()


def load_published_runs() -> list[Run]:
    return [Run.model_validate_json(line) for line in RUNS_FILE.read_bytes().splitlines()]


@cache
def load_prompt_runs() -> list[Run]:
    """Load the low-rate runs whose TTFT measures a long prompt's prefill."""
    return [Run.model_validate_json(line) for line in PROMPT_RUNS_FILE.read_bytes().splitlines()]


@cache
def load_measured_models() -> dict[str | None, ArchitectureModel]:
    """Load the runs' models that the catalog lacks, or has in another shape or format."""
    models = map(ArchitectureModel.model_validate_json, MODELS_FILE.read_bytes().splitlines())
    return {model.name: model for model in models}


def _resolve_model(name: str) -> ArchitectureModel | str:
    return load_measured_models().get(name, name)
