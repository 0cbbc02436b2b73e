"""Evaluate a design space and build its response."""

from collections.abc import Callable, Iterator, Sequence

from draftwise.advisor.codesign.comparison import ScoreTable, mark_pareto_optimal
from draftwise.advisor.codesign.designs import FIXED_ACCEPTANCE_WARNING
from draftwise.advisor.codesign.drafters import DesignDrafter, select_drafters
from draftwise.advisor.codesign.frontiers import evaluate_designs
from draftwise.advisor.command.parsed_command import resolve_command
from draftwise.advisor.evaluation import evaluate_scenario
from draftwise.advisor.evidence import build_scenario_evidence
from draftwise.advisor.scenario import Scenario, build_scenario, require_scenario
from draftwise.advisor.startup_log_defaults import update_deployment
from draftwise.advisor.text.codesign import write_headline, write_summary
from draftwise.advisor.warnings.setup import list_setup_warnings
from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.serving.sizing import CannotRun
from draftwise.core.values import ResponseWarning, build_warning
from draftwise.schema.codesign import CodesignAnswer, CodesignRequest
from draftwise.schema.observations import Observation

MAX_POINTS = 1_000_000
"""The limit on designs times the (drafter, D) pairs of one design."""


def codesign(
    request: CodesignRequest,
    catalog: Catalog,
    scope: Sequence[Observation] = (),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> CodesignAnswer:
    """Answer `request`. `progress` is called with the evaluated and the total design count."""
    request, command = resolve_command(request, catalog)
    base = build_scenario(request, catalog, scope, command)
    if isinstance(base, CannotRun):  # A design may run on GPUs that the base model does not.
        unsized = update_deployment(request, tensor_parallel=None)
        base = require_scenario(unsized, catalog, scope, command)
    base = evaluate_scenario(base).scenario
    drafters, space = select_drafters(request, base), request.design_space
    _require_within_limit(space.design_count, drafters)
    results = []
    for result in evaluate_designs(request, base, drafters):
        results.append(result)
        progress(len(results), space.design_count)
    designs = mark_pareto_optimal([result.design for result in results])
    table = ScoreTable(results, space.axes)
    changes = list(table.list_ranking_changes())
    return CodesignAnswer(
        headline=write_headline(request, designs),
        summary=write_summary(request, designs, changes),
        warnings=list(dict.fromkeys(_list_warnings(base, drafters))),
        sensitivities=table.list_sensitivities(),
        ranking_changes=changes,
        designs=designs,
        evidence=build_scenario_evidence(base, base.replica),
    )


def _require_within_limit(design_count: int, drafters: Sequence[DesignDrafter]) -> None:
    point_count = design_count * sum(len(drafter.base.draft_lengths) for drafter in drafters)
    if point_count > MAX_POINTS:
        raise InvalidInputError(
            f"These designs, drafters and draft lengths make {point_count:,} points, and the limit"
            f" is {MAX_POINTS:,}.",
            "design_space",
            remedy="Give fewer values, drafters or draft lengths.",
        )


def _list_warnings(base: Scenario, drafters: Sequence[DesignDrafter]) -> Iterator[ResponseWarning]:
    yield from list_setup_warnings(base)
    yield FIXED_ACCEPTANCE_WARNING
    if base.request.drafters:
        yield from (warning for drafter in drafters for warning in drafter.base.warnings)
    elif not any(drafter.base.drafter.depth for drafter in drafters):
        yield build_warning(
            "designs_have_no_head",
            "No drafter with weights is known for this model, so only lookups compete. Name one in"
            " {drafters.method}, such as eagle3, to assume that it is trained for each design.",
        )
