"""Format the answer of a co-design."""

from collections.abc import Sequence

from draftwise.advisor.text.codesign import count_design_errors, rank_designs
from draftwise.cli.terminal import format_number, format_table, join_sections, wrap_paragraphs
from draftwise.cli.text.warnings import format_warnings
from draftwise.schema.codesign import METRICS, CodesignAnswer, Design, Sensitivity

MAX_ROWS = 12
MAX_ERRORS = 3
_DESIGN_HEADERS = (
    *(">Total", ">Active", ">Width", ">TP", ">Tokens/s per GPU", ">without", "Drafter", ">D"),
    *(">Per user", ">without", "Pareto"),
)
_SENSITIVITY_HEADERS = (
    *("Parameter", ">Best per user", ">over worst", ">without"),
    *(">Best per GPU", ">over worst", ">without"),
)


def format_codesign(answer: CodesignAnswer, *, show_info: bool) -> list[str]:
    errors = count_design_errors(answer.designs)
    notes = [
        *(f"Left out ({count}): {error}" for error, count in errors.most_common(MAX_ERRORS)),
        *format_warnings(answer.warnings, show_info=show_info),
    ]
    sensitivities = list(map(_format_sensitivity_row, answer.sensitivities))
    return join_sections(
        wrap_paragraphs([answer.headline, answer.summary]),
        _format_designs(rank_designs(answer.designs)),
        format_table(_SENSITIVITY_HEADERS, sensitivities) if sensitivities else [],
        wrap_paragraphs([change.explanation for change in answer.ranking_changes]),
        wrap_paragraphs(notes),
    )


def _format_designs(designs: Sequence[Design]) -> list[str]:
    """Format the first `MAX_ROWS` of `designs`."""
    if not designs:
        return []
    names = [f">{name.replace('_', '-')}" for name in designs[0].parameters]
    lines = format_table([*names, *_DESIGN_HEADERS], map(_format_design_row, designs[:MAX_ROWS]))
    if len(designs) > MAX_ROWS:
        lines.append(f"{len(designs) - MAX_ROWS:,} more, and every frontier, are in --json.")
    return lines


def _format_design_row(design: Design) -> tuple[object, ...]:
    per_user, per_gpu = (
        [f"{getattr(score, metric):,.0f}" for score in (design.score, design.baseline_score)]
        for metric in METRICS
    )
    counts, point = (design.total_parameters, design.active_parameters), design.frontier[-1]
    return (
        *design.parameters.values(),
        *(f"{(count or 0) / 1e9:.1f}B" for count in counts),
        format_number(design.intermediate_size, "d"),
        design.tensor_parallel,
        *(*per_gpu, point.method, point.draft_length, *per_user),
        "yes" if design.is_pareto_optimal else "",
    )


def _format_sensitivity_row(sensitivity: Sensitivity) -> list[object]:
    row: list[object] = [sensitivity.parameter.replace("_", "-")]
    for effect in (sensitivity.tokens_per_s_per_user, sensitivity.tokens_per_s_per_gpu):
        ratios = (effect.ratio, effect.baseline_ratio) if effect else (None, None)
        row += [effect.best_value if effect else "-"]
        row += [f"{ratio:.2f}×" if ratio else "-" for ratio in ratios]
    return row
