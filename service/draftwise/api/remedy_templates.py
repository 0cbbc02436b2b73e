"""Message templates that express a remedy in terms of the API's routes and bodies."""

from draftwise.core.message_templates import Part

_ACTION_TEMPLATES = {
    "choose_model": (
        'GET /models lists the catalog, and any other model can be passed as {{"hf_config": …}}.'
    ),
    "choose_gpu": (
        "GET /gpus lists the catalog, and any other GPU can be passed as its datasheet figures."
    ),
    "choose_entry": "GET /{key} lists the catalog.",
    "choose_id": "GET /{key} lists them.",
    "remove_field": "Remove it; /docs lists the fields.",
    "remove_weights": "Remove checkpoint and hf_config.",
    "give_figure": (
        "Give baseline or speculative a tpot_ms, an output_tokens_per_s, an acceptance_length or"
        " reports."
    ),
    "add_gpu": "Add its datasheet first, with PUT /gpus/{{name}}.",
    "add_model": "PUT its hf_config to /models/{key}, and leave it out here.",
    "restore_gpu": "Put the GPU as GET /calibrations/{key} shows it",
    "fit_samples": "with POST /calibrations",
    "describe_layers": 'describe the layers in {{"architecture": {{…}}}}',
}


def format_api_remedy(part: Part) -> str | None:
    """Return the API's text for the action in `part`, or None to keep its default text."""
    return (
        _ACTION_TEMPLATES[part.kind].format(key=part.key)
        if part.kind in _ACTION_TEMPLATES
        else None
    )
