"""The prefill worker of a disaggregated deployment, which transfers KV to a decode worker."""

from draftwise.core.errors import DraftwiseError
from draftwise.core.message_templates import Phrase, build_field_part
from draftwise.core.serving.deployment import PrefillSplit
from draftwise.core.serving.replica import Replica
from draftwise.core.serving.sizing import CannotRun, build_replica
from draftwise.core.serving.step import estimate_step_time
from draftwise.core.serving.step_work import Batch, PromptChunk
from draftwise.core.serving.workload import Workload
from draftwise.core.speculation.drafters.base import Drafter

# Prompts arrive at random, so a worker with no idle time builds a queue. NVIDIA's aisimulate
# matches rates at the same share.
PREFILL_UTILIZATION = 0.9

_DECODE_ONLY = dict.fromkeys(("prefill", "kv_cache_gib", "max_requests", "max_step_tokens"))
_SPLIT_FIELDS = {f"deployment.{name}": name for name in PrefillSplit.model_fields}


def build_prefill_worker(decode: Replica) -> Replica | CannotRun:
    """Build the prefill worker for `decode`, on the same GPU type.

    It has the parallelism of `decode`, unless `deployment.prefill` sets another.
    """
    split = dict(decode.deployment.prefill or ())
    deployment = decode.deployment.model_copy(update=_DECODE_ONLY | {"role": "both"} | split)
    length_fields = {
        "input_tokens",
        "output_tokens",
        "prefix_cache_hit_rate",
        "shared_prefix_tokens",
    }
    workload = Workload(**decode.workload.model_dump(include=length_fields))
    try:
        worker = build_replica(
            decode.target.architecture, deployment, workload, decode.timer, decode.engine
        )
    except DraftwiseError as error:
        raise _remap_error_fields(error) from None
    if isinstance(worker, CannotRun):
        return CannotRun(_remap_error_fields(worker.error))
    return worker


def estimate_prompts_per_s(worker: Replica, drafter: Drafter) -> float:
    """Return the prompt throughput of `worker` when every step uses its whole token budget."""
    workload, tokens = worker.workload, worker.chunk_tokens
    chunk = PromptChunk(
        tokens, workload.prefill_tokens, workload.input_tokens, worker.lockstep_groups
    )
    step = estimate_step_time(
        worker, Batch(prompt=chunk, drafter=drafter, draft=drafter.get_draft_shape(1.0))
    )
    prompts_per_step = worker.parallelism.attention_data_parallel * tokens / workload.prefill_tokens
    return prompts_per_step / float(step.total_s)


def _remap_error_fields(error: DraftwiseError) -> DraftwiseError:
    """Rewrite the parallelism fields in `error` to those under `deployment.prefill`."""

    def remap_path(field: str) -> str:
        return f"deployment.prefill.{_SPLIT_FIELDS[field]}" if field in _SPLIT_FIELDS else field

    def remap_parts(parts: Phrase) -> Phrase:
        return tuple(
            build_field_part(remap_path(part.key), f"prefill.{part.text}")
            if part.kind == "field" and part.key in _SPLIT_FIELDS
            else part
            for part in parts
        )

    error.field = remap_path(error.field)
    error.cause, error.remedy = remap_parts(error.cause), remap_parts(error.remedy)
    return error
