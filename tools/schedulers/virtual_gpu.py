"""The GPU and clients of an engine's scheduler, on a virtual clock with Draftwise's step times."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from statistics import fmean

import numpy as np

from draftwise.core.serving.memory import compute_pool_bytes, compute_shareable_token_bytes
from draftwise.core.serving.simulator.decoding import DecodingBatch, SimulatedRequest
from draftwise.core.serving.simulator.simulation import SimulationResult, generate_requests
from draftwise.core.serving.simulator.step_table import Chunk, StepTable
from tools.schedulers.cases import Case

VOCABULARY_SIZE = 1024
OUTPUT_TOKEN_ID = 7
_MODEL_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "num_hidden_layers": 1,
    "vocab_size": VOCABULARY_SIZE,
    "max_position_embeddings": 131072,
    "dtype": "bfloat16",
}


def write_model_config(directory: Path) -> None:
    """Write a one-layer model's config to `directory`. The engines need one, but never run it."""
    (directory / "config.json").write_text(json.dumps(_MODEL_CONFIG))


class VirtualGpu:
    """Steps run in launch order. The host's clock, `now_s`, advances only when the host waits."""

    def __init__(self, case: Case, seed: int) -> None:
        replica, setting, self._traffic = case
        self._table = StepTable(replica, setting, setting.max_draft_length)
        self._replica, self._setting = replica, setting
        self.requests = list(generate_requests(case.traffic, seed))
        self._unsent = deque(self.requests)
        self._idle_clients = case.traffic.clients
        self._expected_tokens = [1.0] * len(self.requests)
        self._tokens_per_step = [self._sample_tokens_per_step(request) for request in self.requests]
        self._busy_until_s = self.now_s = 0.0
        self._unfinished_count = len(self.requests)
        self.result = SimulationResult()

    @property
    def is_finished(self) -> bool:
        return not self._unfinished_count

    @property
    def pool_tokens(self) -> int:
        arguments = self._replica, self._setting.drafter, self._setting.max_draft_length
        return int(compute_pool_bytes(*arguments) / compute_shareable_token_bytes(*arguments))

    def receive_requests(self, *, is_idle: bool) -> Iterator[tuple[SimulatedRequest, list[int]]]:
        """Yield each arrived request with its prompt. If `is_idle`, wait for the next one."""
        if is_idle and self._unsent:
            self.now_s = max(self.now_s, self._unsent[0].arrival_s)
        while self._unsent and self._unsent[0].arrival_s <= self.now_s and self._idle_clients != 0:
            request = self._unsent.popleft()
            if self._idle_clients is not None:
                self._idle_clients -= 1
                request.arrival_s = self.now_s
            yield request, self._build_prompt(request)

    def launch_step(self, context_lengths: Sequence[int], chunks: Sequence[Chunk]) -> float:
        """Return the end time of a step that decodes at `context_lengths` and prefills `chunks`."""
        request_count, step_s = len(context_lengths), 0.0
        if request_count:
            step_s += self._table.estimate_decode_s(request_count, fmean(context_lengths))
        if chunks:
            step_s += self._table.estimate_prefill_s(request_count, [chunks])
        self._busy_until_s = max(self.now_s, self._busy_until_s) + step_s
        return self._busy_until_s

    def wait_until(self, time_s: float) -> None:
        self.now_s = max(self.now_s, time_s)

    def count_accepted_tokens(self, index: int) -> int:
        """Return the tokens that the next verification of request `index` emits."""
        previous_tokens = self._expected_tokens[index]
        self._expected_tokens[index] += self._tokens_per_step[index]
        return round(self._expected_tokens[index]) - round(previous_tokens)

    def record_output(self, index: int, *, is_last: bool, was_preempted: bool) -> None:
        """Record that the client of request `index` receives tokens at `now_s`."""
        request = self.requests[index]
        if request.first_token_s is None:
            request.first_token_s = self.now_s
        if is_last:
            request.preempted = was_preempted
            self.result.record(request, self.now_s, self._replica)
            self.result.tokens_per_s = self.result.total_output_tokens / self.now_s
            self._unfinished_count -= 1
            if self._idle_clients is not None:
                self._idle_clients += 1

    def _sample_tokens_per_step(self, request: SimulatedRequest) -> float:
        """Return the acceptance length that the simulator draws for `request`."""
        batch = DecodingBatch(self._replica.engine.overheads.acceptance_spread)
        length = self._setting.max_draft_length
        batch.set_draft_length(length, self._setting.acceptance_lengths.get(length, 1.0))
        request = copy(request)
        request.generated_tokens = 1
        batch.add(request)
        return request.tokens_per_step

    def _build_prompt(self, request: SimulatedRequest) -> list[int]:
        """Return random token ids, which are equal within equal prefix blocks."""
        size = self._traffic.block_tokens
        segments = [((0, block), size) for block in request.prefix_blocks]
        segments.append(((1, request.index), request.input_tokens - size * len(segments)))
        return [
            token_id
            for seed, length in segments
            for token_id in np.random.default_rng(seed)
            .integers(VOCABULARY_SIZE, size=length)
            .tolist()
        ]
