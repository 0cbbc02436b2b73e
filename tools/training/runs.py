"""The published training runs, in `runs.jsonl`."""

from pathlib import Path

from draftwise.core.model.architecture import Architecture
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.training.plan import Dataset, TrainableMethod
from draftwise.core.values import Value

RUNS_PATH = Path(__file__).with_name("runs.jsonl")
DEFAULT_SAMPLE_TOKENS = 1024
"""An estimate, for every run that does not report its lengths."""
RESPONSE_SHARE = 0.5
"""An estimate of the share of a sample's tokens that are in the response."""


class TrainingRun(Value):
    """One run. The figures belong to the publisher at `url`, and were model-transcribed."""

    study: str
    """Runs of one study share their code and hardware, and are left out together."""
    url: str
    target: str | None = None
    """The catalog model of the target's shape. For a fine-tune, its base model."""
    is_fine_tune: bool = False
    """Whether the initial head was trained for `target` and is adapted to a fine-tune of it."""
    method: TrainableMethod
    layers: int | None = None
    draft_vocab_size: int | None = None
    samples: float
    tokens_per_sample: float = DEFAULT_SAMPLE_TOKENS
    epochs: float = 1.0
    """1 if it is not reported."""
    gpu: str | None = None
    gpu_hours: float | None = None
    generated_share: float = 0.0
    """The share of the samples whose generation `gpu_hours` includes."""
    domain: Domain = "mixed"
    temperature: float = 0.0
    draft_length: int | None = None
    acceptance_length: float | None = None
    initial_acceptance_length: float | None = None
    """Null from scratch."""

    @property
    def dataset(self) -> Dataset:
        response_tokens = RESPONSE_SHARE * self.tokens_per_sample
        prompt_tokens = self.tokens_per_sample - response_tokens
        return Dataset(self.samples, prompt_tokens, response_tokens, self.epochs)


# The layers, hidden size and expert count are those of the study's report. The other dimensions are
# estimates that give its 67B total and 2B active parameters.
UNLISTED_TARGETS = {
    "open-athena/Grug-67B-A2B": Architecture.model_validate(
        {
            "hidden_size": 2560,
            "vocab_size": 128_256,
            "layers": [
                {
                    "kind": "attention",
                    "count": 26,
                    "query_heads": 20,
                    "kv_heads": 5,
                    "head_dim": 128,
                },
                {
                    "kind": "moe",
                    "count": 26,
                    "experts": 256,
                    "experts_per_token": 4,
                    "intermediate_size": 1280,
                    "shared_intermediate_size": 2560,
                },
            ],
        }
    )
}


def load_runs() -> list[TrainingRun]:
    lines = RUNS_PATH.read_text(encoding="utf-8").splitlines()
    return [TrainingRun.model_validate_json(line) for line in lines]
