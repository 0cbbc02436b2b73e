"""Run SGLang's `Scheduler` in its own event loop, with its input and forward pass replaced."""

# ruff: noqa: E402

import sys
from array import array
from collections import deque
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import torch
from transformers.utils.import_utils import is_torchvision_available

# These have no build for CPU PyTorch, and scheduling does not call them.
_STUBBED_PACKAGES = "sgl_kernel", "torchvision", "torchaudio"


class _StubFinder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_stubbed = name.partition(".")[0] in _STUBBED_PACKAGES
        return ModuleSpec(name, self, is_package=True) if is_stubbed else None

    def create_module(self, spec: ModuleSpec) -> Any:
        return MagicMock(__path__=[], __spec__=spec)

    def exec_module(self, module: Any) -> None:
        pass


is_torchvision_available()  # Transformers must cache the answer before the stub exists.
sys.meta_path.append(_StubFinder())
sys.modules["sglang.srt.managers.multimodal_processor"] = MagicMock()

import sglang.srt.models.registry  # noqa: F401 - imported once, before the forks
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers.io_struct import TokenizedGenerateReqInput
from sglang.srt.managers.scheduler import Scheduler, SpawnRanks, publish
from sglang.srt.managers.utils import GenerationBatchResult
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.server_args import PortArgs, ServerArgs

from tools.schedulers.cases import Case
from tools.schedulers.virtual_gpu import OUTPUT_TOKEN_ID, VirtualGpu


def run_scheduler(case: Case, gpu: VirtualGpu, model_directory: Path) -> None:
    """Serve the requests of `gpu` under the limits of `case`. A process can call this once."""
    scheduler = _build_scheduler(case, gpu.pool_tokens, str(model_directory))
    end_times_s: deque[float] = deque()
    process_batch_result = scheduler.process_batch_result

    def ingest_requests() -> None:
        scheduler.gracefully_exit = gpu.is_finished
        arrivals = gpu.receive_requests(is_idle=scheduler.is_fully_idle())
        scheduler.process_input_requests(
            [
                _build_request(request.index, prompt, request.output_tokens)
                for request, prompt in arrivals
            ]
        )

    def run_forward_pass(batch: Any, **_: Any) -> Any:
        if batch.forward_mode.is_decode():
            end_times_s.append(gpu.launch_step(batch.seq_lens_cpu.tolist(), []))
        else:
            chunks = list(zip(batch.extend_lens, batch.prefix_lens, strict=True))
            end_times_s.append(gpu.launch_step([], chunks))
        return GenerationBatchResult(
            logits_output=LogitsProcessorOutput(next_token_logits=None),
            next_token_ids=torch.full((len(batch.reqs),), OUTPUT_TOKEN_ID),
        )

    def process_and_record_result(batch: Any, result: Any) -> None:
        gpu.wait_until(end_times_s.popleft())
        unfinished = [request for request in batch.reqs if not request.finished()]
        process_batch_result(batch, result)
        for request in unfinished:
            if request.output_ids:
                gpu.record_output(
                    int(request.rid),
                    is_last=request.finished(),
                    was_preempted=request.retracted_stain,
                )

    scheduler.ingest_requests = ingest_requests
    scheduler.model_worker.forward_batch_generation = run_forward_pass
    scheduler.process_batch_result = process_and_record_result
    scheduler.run_event_loop()


def _build_request(index: int, prompt: list[int], output_tokens: int) -> Any:
    parameters = SamplingParams(max_new_tokens=output_tokens, temperature=0)
    parameters.normalize(None)
    return TokenizedGenerateReqInput(
        rid=str(index),
        input_text=None,
        input_ids=array("q", prompt),
        input_embeds=None,
        mm_inputs=None,
        token_type_ids=None,
        sampling_params=parameters,
        return_logprob=False,
        logprob_start_len=-1,
        top_logprobs_num=0,
        token_ids_logprob=None,
        stream=False,
    )


def _build_scheduler(case: Case, pool_tokens: int, model: str) -> Any:
    limits = case.replica.limits
    arguments = ServerArgs(
        model_path=model,
        device="cpu",
        load_format="dummy",
        skip_tokenizer_init=True,
        attention_backend="torch_native",
        sampling_backend="pytorch",
        grammar_backend="none",
        log_level="error",
        context_length=limits.max_context_tokens,
        max_total_tokens=pool_tokens,
        max_running_requests=limits.max_requests,
        chunked_prefill_size=limits.max_step_tokens,
    )
    publish(arguments, role="scheduler", ranks=SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0))
    return Scheduler(arguments, PortArgs.init_new(arguments))
