"""The regimes that a set-up lies in, and the warning for those that published runs do not reach."""

from collections.abc import Iterator, Sequence

from draftwise.catalog.tested_regimes import load_regime_run_counts
from draftwise.core.planning.optimizer import Ranking
from draftwise.core.serving.replica import Replica
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.core.values import Method, ResponseWarning

MIN_RUNS = 5

_CONTEXTS = (
    (2_048, "contexts up to 2K tokens"),
    (10_240, "contexts of 2K to 10K tokens"),
    (36_864, "contexts of 10K to 36K tokens"),
)
_BATCHES = (
    (1, "batches of 1 request"),
    (16, "batches of 2 to 16 requests"),
    (256, "batches of 17 to 256 requests"),
)


def list_regimes(replica: Replica, concurrency: float, method: Method | None) -> list[str]:
    """Return the regimes of a set-up, each named by a plural or mass noun that follows "cover"."""
    stack, parallelism, engine = replica.target.stack, replica.parallelism, replica.engine.title
    batch = concurrency / parallelism.attention_data_parallel
    traits = {
        "models with experts": stack.moes,
        "models without experts": not stack.moes,
        "models with recurrent layers": stack.recurrent_layers,
        "models with sparse attention": not all(mixer.shares_kv_reads for mixer in stack.mixers),
        "replicas with data-parallel attention": parallelism.attention_data_parallel > 1,
        "replicas of several nodes": parallelism.gpus > replica.gpu.gpus_per_node,
        "replicas linked by PCIe": parallelism.gpus > 1 and replica.gpu.link == "pcie",
        "decode workers": replica.deployment.role == "decode",
    }
    return [
        _find_bucket_name(replica.workload.context_tokens, _CONTEXTS, "contexts past 36K tokens"),
        _find_bucket_name(round(batch), _BATCHES, "batches past 256 requests"),
        f"{engine} on {replica.gpu.family_title}",
        *([f"{engine} with {MECHANISMS[method].title}"] if method else []),
        *(name for name, applies in traits.items() if applies),
    ]


def check_regimes(replica: Replica, ranking: Ranking) -> Iterator[ResponseWarning]:
    method = ranking.leader.candidate.config.method if ranking.speculates else None
    regimes = list_regimes(replica, float(ranking.baseline.requests), method)
    counts = load_regime_run_counts()
    if untested := [name for name in regimes if counts.get(name, 0) < MIN_RUNS]:
        yield ResponseWarning(
            code="untested_regime",
            message=(
                f"Fewer than {MIN_RUNS} of the published runs that the model was checked against"
                f" cover {', or '.join(untested)}. The error may be larger than the interval says,"
                " so measure one pair of runs before you deploy."
            ),
        )


def _find_bucket_name(value: float, buckets: Sequence[tuple[int, str]], overflow_name: str) -> str:
    return next((name for upper_bound, name in buckets if value <= upper_bound), overflow_name)
