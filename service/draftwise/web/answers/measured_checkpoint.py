"""Resolve the checkpoint of a measured AL when the form names none.

Otherwise the service would attribute the AL to whichever checkpoint is cheapest to run.
"""

from dataclasses import replace

from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.evaluation import evaluate
from draftwise.core.speculation.drafters import MECHANISMS
from draftwise.schema.sweep import SweepRequest
from draftwise.web.answers.submission import Submission
from draftwise.web.form.errors import FieldError, FormError

PLACEHOLDER = "YOUR_CHECKPOINT"


def resolve_measured_checkpoint(submission: Submission) -> tuple[Submission, str]:
    """Return `submission` with a checkpoint for its measured AL, and a note if one was assumed.

    Raise `FormError` if several published checkpoints match.
    """
    values = submission.values
    if "acceptance_length" not in values or values.keys() & {"checkpoint", "drafter_config"}:
        return submission, ""
    checkpoints = _list_known_checkpoints(submission)
    if None in checkpoints:
        return submission, ""
    if len(checkpoints) > 1:
        message = "Which checkpoint did you measure? Pick a published one, or type your own."
        raise FormError({"checkpoint": FieldError(message, [name for name in checkpoints if name])})
    note = (
        f"Your AL is credited to {checkpoints[0]}, the only one known. If you measured"
        " another, name it."
        if checkpoints
        else f"No published checkpoint serves here, so {PLACEHOLDER} stands for the one that you"
        " measured, at a typical shape. Give its name before you run the command."
    )
    return replace(
        submission, values=values | {"checkpoint": checkpoints[0] if checkpoints else PLACEHOLDER}
    ), note


def _list_known_checkpoints(submission: Submission) -> list[str | None]:
    """List the available checkpoints, best first by published acceptance.

    None stands for a drafter that needs no checkpoint.
    """
    common_values = {
        name: value
        for name, value in submission.values.items()
        if submission.form.fields[name].path.partition(".")[0] in SweepRequest.model_fields
    }
    request = replace(submission, values=common_values).build_request(SweepRequest)
    unmeasured = [
        drafter.model_copy(update={"acceptance": None}) for drafter in request.drafters or ()
    ]
    request = request.model_copy(update={"drafters": unmeasured})
    request, _ = resolve_command(request, submission.catalog)
    ranking = evaluate(request, submission.catalog, submission.scope).ranking
    if MECHANISMS[ranking.leader.candidate.config.method].training_cost is None:
        return [None]
    curves = sorted(
        ranking.all_curves, key=lambda curve: (not curve.deployable, -curve.best_speedup)
    )
    return [curve.candidate.config.checkpoint for curve in curves if curve.candidate.available]
