"""`draftwise replay`."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from draftwise.cli.flags import (
    DeploymentFlags,
    OutputFlags,
    SetupFlags,
    Url,
    WorkloadFlags,
    create_option,
    expand_flag_groups,
)
from draftwise.cli.gates import Thresholds
from draftwise.cli.output import CommandResult, apply_gates, print_result, validate_output_flags
from draftwise.cli.request_bodies import Body, build_setup_body, drop_none
from draftwise.cli.terminal import print_error, print_verbatim
from draftwise.core.errors import InvalidInputError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from draftwise.advisor.replay import Replayer
    from draftwise.core.serving.deployment import Deployment
    from draftwise.core.values import ResponseWarning
    from draftwise.schema.answer import RecommendAnswer
    from draftwise.schema.replay import ReplayAnswer, ReplayedDrafter


@dataclass(frozen=True)
class ReplayFlags:
    logs: Annotated[
        list[Path] | None,
        Argument(metavar="LOG...", help="Chat or batch JSONL, ShareGPT, or token ids."),
    ] = None
    tokenizer: Annotated[
        str | None,
        create_option("A directory or Hub id with a tokenizer.json. Default: MODEL.", "SOURCE"),
    ] = None
    method: Annotated[
        list[str] | None,
        create_option("ngram or suffix. Default: all that the engine supports.", "METHOD"),
    ] = None
    max_draft_length: Annotated[int | None, create_option("The longest D to replay.", "D")] = None
    min_match_tokens: Annotated[
        int | None, create_option("N-gram's shortest match. Default: the launch command's.", "N")
    ] = None
    max_match_tokens: Annotated[
        int | None, create_option("N-gram's longest match. Default: the launch command's.", "N")
    ] = None
    objective: Annotated[
        str | None, create_option("What to optimize: latency (default) or throughput.", "NAME")
    ] = None
    store: Annotated[
        bool, Option("--store", help="Keep the ALs in the scope, for its later answers.")
    ] = False


@expand_flag_groups
def replay(
    setup: SetupFlags,
    flags: ReplayFlags,
    deployment: DeploymentFlags,
    workload: WorkloadFlags,
    output: OutputFlags,
    url: Url = None,
) -> None:
    """Measure n-gram and suffix acceptance on your own logs, and choose again.

    The logs are tokenized and replayed here. Only ALs and mean lengths go to --url.
    """
    validate_output_flags(output)
    setup, paths = _split_model_and_logs(setup, flags.logs or [])

    from draftwise.cli.dispatch import create_service, send_request
    from draftwise.cli.request_logs.loader import RequestLogs
    from draftwise.cli.text.replay import format_replay, format_replay_notes
    from draftwise.schema.observations import ObservationRequest
    from draftwise.schema.request import RecommendRequest

    service, body = create_service(url), build_setup_body(setup, deployment, workload)
    search = drop_none(objective=flags.objective, max_draft_length=flags.max_draft_length)
    # Resolve the model and the engine, and validate the flags before the slow replay.
    resolved = send_request(
        service.recommend, RecommendRequest, _add_default_lengths(body, 1, 2) | search
    )
    replayer = _create_replayer(flags, resolved.deployment)
    logs = RequestLogs(paths, flags.tokenizer or _find_tokenizer_source(setup, resolved.model.name))
    replayer.warnings += [*logs.warnings, *_check_command_match_lengths(resolved, flags)]
    replayed = replayer.replay(logs.requests)
    body = _add_default_lengths(body, replayed.input_tokens, replayed.output_tokens)

    before = send_request(service.recommend, RecommendRequest, body | search)
    stored = [
        send_request(
            service.add_observation, ObservationRequest, body | _build_observation_body(drafter)
        )
        for drafter in replayed.drafters
        if flags.store
    ]
    answer = send_request(
        service.recommend,
        RecommendRequest,
        body | search | _build_replayed_drafters(before, replayed),
    )
    lines = format_replay(replayed, before, answer, stored, show_info=output.show_info)
    result = CommandResult(answer, lines, answer.recommendation.speedup, answer.launch)
    if output.as_json:
        parts = {"replay": _dump_json(replayed), "recommend": _dump_json(answer)}
        print_verbatim(
            json.dumps(
                parts | {"observations": [observation.id for observation in stored]}, indent=2
            )
        )
        apply_gates(result, output, Thresholds(output.min_speedup), answer)
        return
    if output.is_launch_only:
        for note in format_replay_notes(replayed, stored, show_info=output.show_info):
            print_error(note)
    print_result(result, output, assessed=answer)


def _split_model_and_logs(setup: SetupFlags, logs: list[Path]) -> tuple[SetupFlags, list[Path]]:
    """Return `setup` and the log paths. With --command, the MODEL argument is the first log."""
    if setup.command and setup.model:
        return replace(setup, model=None), [Path(setup.model), *logs]
    if not logs:
        raise InvalidInputError("Give MODEL or --command, and at least one LOG.")
    return setup, logs


def _add_default_lengths(body: Body, input_tokens: float, output_tokens: float) -> Body:
    """Return `body` with these mean lengths, unless its workload already sets them."""
    means = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    lengths = {name: max(round(mean), 1) for name, mean in means.items()}
    return body | {"workload": lengths | body["workload"]}


def _create_replayer(flags: ReplayFlags, deployment: "Deployment") -> "Replayer":
    from draftwise.advisor.replay import MATCH_DIFFERS_CODE, Replayer
    from draftwise.catalog.builtin import load_builtin_catalog
    from draftwise.cli.dispatch import send_request
    from draftwise.schema.replay import ReplaySettings

    settings = drop_none(
        engine=deployment.engine,
        engine_version=deployment.engine_version,
        methods=flags.method and list(dict.fromkeys(flags.method)),
        max_draft_length=flags.max_draft_length,
        min_match_tokens=flags.min_match_tokens,
        max_match_tokens=flags.max_match_tokens,
    )
    sources = dict.fromkeys(("methods", "methods.0", "methods.1"), "--method")
    replayer = send_request(
        partial(Replayer, catalog=load_builtin_catalog()), ReplaySettings, settings, sources
    )
    if flags.store and any(warning.code == MATCH_DIFFERS_CODE for warning in replayer.warnings):
        raise InvalidInputError(
            "--store: Later answers launch n-gram with the default match lengths, which would not"
            " give this AL. Leave out --min-match-tokens and --max-match-tokens."
        )
    return replayer


def _check_command_match_lengths(
    resolved: "RecommendAnswer", flags: ReplayFlags
) -> "list[ResponseWarning]":
    """Warn if the command runs n-gram and `flags` do not give its match lengths."""
    from draftwise.core.values import ResponseWarning

    runs_ngram = resolved.current is not None and resolved.current.method == "ngram"
    if not runs_ngram or flags.min_match_tokens or flags.max_match_tokens:
        return []
    message = (
        "The match lengths of your command's n-gram are not read. If they differ from those"
        " replayed, give --min-match-tokens and --max-match-tokens."
    )
    return [ResponseWarning(code="own_match_not_read", message=message)]


def _find_tokenizer_source(setup: SetupFlags, model_name: str | None) -> str:
    """Return the local model's directory if it has a tokenizer, or else the Hub id `model_name`."""
    if setup.model and (path := Path(setup.model)).exists():
        directory = path if path.is_dir() else path.parent
        if (directory / "tokenizer.json").exists() or not model_name:
            return str(directory.absolute())
    return model_name or ""


def _build_replayed_drafters(before: "RecommendAnswer", replayed: "ReplayAnswer") -> Body:
    """Return `drafters`, plus the available candidates of `before`, with replayed acceptance."""
    acceptance: Body = {
        drafter.method: _dump_json(drafter.acceptance) for drafter in replayed.drafters
    }
    drafters = [
        drop_none(
            method=drafter.method,
            checkpoint=drafter.checkpoint,
            acceptance=acceptance.get(drafter.method),
        )
        for drafter in before.candidates
        if drafter.available
    ]
    return drop_none(drafters=drafters or None)


def _build_observation_body(drafter: "ReplayedDrafter") -> Body:
    lengths = drafter.acceptance.length_by_draft_length or {}
    return {
        "drafter": {"method": drafter.method},
        "draft_length": max(lengths),
        "speculative": {"length_by_draft_length": lengths, "steps": drafter.steps},
    }


def _dump_json(value: "BaseModel") -> Body:
    return value.model_dump(mode="json")
