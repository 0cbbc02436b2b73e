"""Evaluate each co-design value separately, so that an invalid one fails only its row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from pydantic import ValidationError

from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.scenario import Scenario, require_scenario
from draftwise.advisor.sweep.variants import evaluate_variants, select_reference_drafter
from draftwise.core.errors import DraftwiseError
from draftwise.core.planning.codesign import (
    LAYER_PARAMETERS,
    Parameter,
    get_head_size,
    is_target_parameter,
    list_layer_values,
)
from draftwise.schema.answer import Candidate, RecommendAnswer
from draftwise.schema.request import DrafterRequest
from draftwise.schema.sweep import SweepRequest, Variant, Vary
from draftwise.web.answers.submission import Submission
from draftwise.web.form.messages import MessageFormatter


class WhatIf(NamedTuple):
    title: str
    variant: Variant | None = None
    error: str = ""


class WhatIfTable(NamedTuple):
    drafter: Candidate
    unchanged: Variant | None
    """The original design. None if every value was invalid."""
    rows: list[WhatIf]


def build_what_if_tables(
    submission: Submission, request: SweepRequest, answer: RecommendAnswer
) -> Iterator[WhatIfTable]:
    """Yield a table of what-ifs for each drafter that is needed.

    Model parameters use the best drafter. Drafter parameters use the best drafter that has weights.
    """
    leader = answer.candidates[0]
    with_weights = next(
        (candidate for candidate in answer.candidates if candidate.weight_bytes), leader
    )
    varied = [name for name in get_args(Parameter) if name in submission.values]
    leader_parameters = [
        name for name in varied if is_target_parameter(name) or with_weights is leader
    ]
    other_parameters = [name for name in varied if name not in leader_parameters]
    for drafter, names in ((leader, leader_parameters), (with_weights, other_parameters)):
        if names:
            yield _build_table(submission, request, drafter, names)


def _build_table(
    submission: Submission, request: SweepRequest, drafter: Candidate, names: Sequence[Parameter]
) -> WhatIfTable:
    """Evaluate each value of the parameters `names` with `drafter`."""
    drafters = request.drafters or [
        DrafterRequest(method=drafter.method, checkpoint=drafter.checkpoint)
    ]
    request = resolve_command(request, submission.catalog)[0].model_copy(
        update={"drafters": drafters}
    )
    scenario = require_scenario(request, submission.catalog, submission.scope)
    formatter, unchanged, rows = MessageFormatter(submission.form), None, []
    for name in names:
        title_prefix = (
            f"{submission.form.fields[name].label}: {_format_current_value(scenario, name)}"
        )
        for token in submission.values[name]:
            try:
                vary = Vary.model_validate({name: [token]})
                unchanged, changed = evaluate_variants(
                    request.model_copy(update={"vary": vary}), scenario
                )
                rows.append(WhatIf(f"{title_prefix}{changed.value:,}", changed))
            except ValidationError as error:
                rows.append(
                    WhatIf(
                        title_prefix + token,
                        error=formatter.format_validation_error(error.errors()[0]),
                    )
                )
            except DraftwiseError as error:
                rows.append(WhatIf(title_prefix + token, error=formatter.format_error(error)))
    return WhatIfTable(drafter, unchanged, rows)


def _format_current_value(scenario: Scenario, name: Parameter) -> str:
    """Return the current value of `name` and an arrow, or "" if the design lacks it."""
    values: Sequence[float] = []
    if name in LAYER_PARAMETERS:
        values = list_layer_values(scenario.model.architecture, name)
    elif size := get_head_size(select_reference_drafter(scenario).drafter):
        values = [size.layers if name == "drafter_layers" else size.vocab_size]
    return " or ".join(f"{value:,.0f}" for value in values) + " → " if values else ""
