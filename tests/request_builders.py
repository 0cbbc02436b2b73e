"""Request builders and response accessors for recommendation tests."""

from pathlib import Path

from draftwise.advisor.recommend import recommend
from draftwise.api.catalog_examples import MODEL_EXAMPLES
from draftwise.catalog.builtin import load_builtin_catalog
from draftwise.core.serving.deployment import Deployment
from draftwise.core.serving.workload import Workload
from draftwise.schema.request import RecommendRequest

ROOT = Path(__file__).parents[1]
LLAMA_8B = "meta-llama/Llama-3.1-8B-Instruct"
LLAMA_70B = "meta-llama/Llama-3.3-70B-Instruct"
CONFIG = MODEL_EXAMPLES["config"]["value"]["hf_config"]


def build_request(model=LLAMA_8B, gpu="h100-sxm", **fields):
    """Build a request body, placing each of `fields` in `deployment`, `workload` or the top
    level.
    """
    deployment = {
        name: fields.pop(name) for name in list(fields) if name in Deployment.model_fields
    }
    workload = {name: fields.pop(name) for name in list(fields) if name in Workload.model_fields}
    return {"model": model, "gpu": gpu, "deployment": deployment, "workload": workload, **fields}


def get_recommendation(model=LLAMA_8B, gpu="h100-sxm", **fields):
    """Return the recommendation for the request body, from the built-in catalog."""
    return recommend(
        RecommendRequest.model_validate(build_request(model, gpu, **fields)), load_builtin_catalog()
    )


def build_drafter(method="eagle3", *, rate=None, lengths=None, **fields):
    """Build a `drafters` entry whose acceptance is the per-token `rate`, or `lengths` by D."""
    acceptance = (
        {"rate": rate}
        if rate is not None
        else {"length_by_draft_length": lengths}
        if lengths
        else None
    )
    return {"method": method, "acceptance": acceptance, **fields}


def get_curve(answer, method=None):
    """Return the points of the best candidate, or of the best one of `method`, by D."""
    candidate = next(
        candidate for candidate in answer.candidates if method in (None, candidate.method)
    )
    return {point.draft_length: point for point in candidate.curve}


def compute_step_ms(point):
    return point.verify_ms + point.draft_ms


def get_warning_codes(answer):
    return {warning.code for warning in answer.warnings}


def build_dense_model(
    *, query_heads=32, kv_heads=8, layers=32, hidden_size=4096, intermediate_size=14336
):
    """Build a `model` field for a dense transformer."""
    attention = {
        "kind": "attention",
        "query_heads": query_heads,
        "kv_heads": kv_heads,
        "head_dim": 128,
    }
    mlp = {"kind": "mlp", "intermediate_size": intermediate_size}
    shape = {"hidden_size": hidden_size, "vocab_size": 32000}
    return {
        "architecture": shape | {"layers": [attention | {"count": layers}, mlp | {"count": layers}]}
    }
