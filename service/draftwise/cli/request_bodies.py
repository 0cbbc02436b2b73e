"""Build request bodies from flags.

Numbers in lists remain strings, which the request's types parse and validate.
"""

import os
from pathlib import Path
from typing import Any

from draftwise.cli.flags import DeploymentFlags, SearchFlags, SetupFlags, WorkloadFlags
from draftwise.cli.inputs.files import is_path, parse_json_object, read_json_object, read_model
from draftwise.cli.user_command import build_command_body, parse_served_model
from draftwise.core.errors import InvalidInputError

Body = dict[str, Any]


def drop_none(**fields: Any) -> Body:
    """Return `fields` without those that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def parse_list(text: str | None) -> list[str] | None:
    """Split comma-separated `text` into a list."""
    return None if text is None else [value.strip() for value in text.split(",")]


def parse_pairs(text: str | None, flag: str, example: str) -> dict[str, str] | None:
    """Parse `text` as `KEY=VALUE,...`. An error names `flag` and shows `example`."""
    if text is None:
        return None
    pairs = [item.partition("=") for item in text.split(",")]
    values = {key.strip(): value.strip() for key, equals, value in pairs if equals}
    if len(values) != len(pairs):
        raise InvalidInputError(f"{flag}: Write pairs, each key once, as in {example}.")
    return values


def parse_gpu_prices(text: str | None) -> dict[str, str] | None:
    return parse_pairs(text, "--gpu-prices-per-hour", "h100=2.5,h200=3")


def build_setup_body(
    setup: SetupFlags, deployment: DeploymentFlags, workload: WorkloadFlags
) -> Body:
    """Build the fields that all requests share: model or command, GPU, deployment, workload."""
    command = build_command_body(setup)
    return command | drop_none(
        model=_build_model(setup, command),
        gpu=(
            read_datasheet(Path(setup.gpu))
            if is_path(setup.gpu) and not Path(setup.gpu).is_dir()
            else setup.gpu
        ),
        deployment=_build_deployment(deployment),
        workload=drop_none(**vars(workload)),
        scope=setup.scope,
        deployment_name=setup.deployment_name,
    )


def build_recommend_body(
    setup: SetupFlags, deployment: DeploymentFlags, workload: WorkloadFlags, search: SearchFlags
) -> Body:
    """Build a /recommend body, which /sweep and /simulate extend."""
    if search.no_scope and setup.scope is not None:
        raise InvalidInputError("Give --scope or --no-scope, not both.")
    body = build_setup_body(setup, deployment, workload) | (
        {"scope": None} if search.no_scope else {}
    )
    return body | drop_none(
        objective=search.objective,
        max_draft_length=search.max_draft_length,
        calibration=search.calibration,
        drafters=_build_drafters(search),
    )


def build_include_body(include: str | None, *, as_json: bool) -> Body:
    """Return the `include` field for the value of --include, where `none` is the empty list."""
    if include is not None and not as_json:
        raise InvalidInputError("--include selects parts of the JSON answer. Add --json.")
    return drop_none(include=[] if include == "none" else parse_list(include))


def parse_drafter(text: str) -> Body:
    """Parse a --drafter value, as JSON or `METHOD[=CHECKPOINT]`.

    If the checkpoint is a directory or a config file, its config is included.
    """
    if text.lstrip().startswith("{"):
        return parse_json_object(text, "--drafter")
    method, equals, checkpoint = text.partition("=")
    if not is_path(checkpoint):
        return drop_none(method=method, checkpoint=checkpoint if equals else None)
    model = read_model(Path(checkpoint))
    if method == "external":
        return {"method": method, "model": model}
    return drop_none(
        method=method, checkpoint=model.get("name"), hf_config=model.get("hf_config", model)
    )


def _build_deployment(flags: DeploymentFlags) -> Body:
    body = drop_none(**vars(flags))
    prefill_fields = [name for name in body if name.startswith("prefill_")]
    prefill = {name.removeprefix("prefill_"): body.pop(name) for name in prefill_fields}
    return body | drop_none(prefill=prefill or None)


def _build_model(setup: SetupFlags, command: Body) -> str | Body | None:
    if setup.model and is_path(setup.model) and not _is_remote_directory(setup.model):
        return read_model(Path(setup.model)) | drop_none(
            name=setup.model_name, base_model=setup.base_model
        )
    if setup.model_name is not None:
        raise InvalidInputError(
            "--model-name is for a MODEL that is a file or a directory. Remove it."
        )
    if setup.base_model:
        return {"name": setup.model or parse_served_model(command), "base_model": setup.base_model}
    return setup.model


def _is_remote_directory(path: str) -> bool:
    """Return whether `path` can be a checkpoint on another machine, which its name identifies."""
    return not (os.path.lexists(path) or path.lower().endswith(".json"))


def read_datasheet(path: Path) -> Body:
    """Read a GPU datasheet from `path`, which may hold the response of `GET /gpus/{name}`."""
    return {
        key: value
        for key, value in read_json_object(path).items()
        if key not in ("aliases", "sources", "builtin", "warnings")
    }


def _build_drafters(search: SearchFlags) -> list[Body] | None:
    drafters = [parse_drafter(text) for text in search.drafter or ()]
    acceptance = drop_none(
        length_by_draft_length=parse_pairs(
            search.acceptance_length, "--acceptance-length", "3=2.6,5=3.1"
        ),
        per_position=parse_list(search.per_position),
        rate=search.acceptance_rate,
    )
    if len(acceptance) > 1:
        raise InvalidInputError(
            "Give only one of --acceptance-length, --per-position and --acceptance-rate."
        )
    measured = drop_none(acceptance=acceptance or None, draft_token_ms=search.draft_token_ms)
    if measured and len(drafters) != 1:
        raise InvalidInputError(
            "A measured acceptance or --draft-token-ms is of one drafter. Give one --drafter, or"
            " each as JSON."
        )
    if search.draft_lengths is not None and not drafters:
        raise InvalidInputError(
            "--draft-lengths needs a --drafter. For all of them, use --max-draft-length."
        )
    return [
        drafter | measured | drop_none(draft_lengths=parse_list(search.draft_lengths))
        for drafter in drafters
    ] or None


def parse_value_lists(entries: list[str], flag: str, fields: list[str]) -> dict[str, list[str]]:
    """Parse each `NAME=V1,V2` of `entries`. NAME must be one of `fields`."""
    values_by_field: dict[str, list[str]] = {}
    for entry in entries:
        name, _, values = entry.partition("=")
        field = name.strip().replace("-", "_")
        if field not in fields or not values:
            names = ", ".join(fields).replace("_", "-")
            raise InvalidInputError(f"{flag} {entry}: Write NAME=V1,V2 with one of {names}.")
        values_by_field.setdefault(field, []).extend(parse_list(values) or ())
    return values_by_field
