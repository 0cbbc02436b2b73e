"""Request builders for simulation tests."""

from draftwise.advisor.simulate.answer import simulate_request
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.schema.simulation import SimulateRequest
from tests.request_builders import LLAMA_8B, build_drafter, build_request

EAGLE_AT_3 = [build_drafter("eagle3", rate=0.7, draft_lengths=[3])]


def run_simulation(model=LLAMA_8B, drafters=EAGLE_AT_3, **fields):
    request = SimulateRequest.model_validate(build_request(model, drafters=drafters, **fields))
    return simulate_request(request, load_builtin_catalog())


def build_trace(*requests, **fields):
    """Build a trace from (arrival_s, input_tokens, output_tokens[, prefix_blocks]) tuples."""
    names = ("arrival_s", "input_tokens", "output_tokens", "prefix_blocks")
    return {"requests": [dict(zip(names, request, strict=False)) for request in requests], **fields}
