"""The sentences of a co-design answer."""

from collections import Counter
from collections.abc import Container, Sequence

from draftwise.core.planning.codesign import DRAFTER_PARAMETERS, DesignParameter
from draftwise.schema.codesign import CodesignRequest, Design, Metric, RankingChange

METRIC_TITLES: dict[Metric, str] = {
    "tokens_per_s_per_user": "tokens/s per user",
    "tokens_per_s_per_gpu": "tokens/s per GPU",
}
_MAX_SIZE_RATIO = 1.02
_GUIDELINE_CAUSES = {
    1: "its linear layers have more spare compute, so drafted tokens share more of a weight read",
    2: "more of its step reads the KV cache, and drafted tokens share that read",
    3: "the other design's G(1 + D) exceeds one attention tile, so its drafts cost another pass",
    4: "drafting is a smaller share of its step",
    5: "its best mechanism drafts at a lower cost",
}


def format_design(design: Design, omitted: Container[str] = ()) -> str:
    pairs = (f"{name}={value}" for name, value in design.parameters.items() if name not in omitted)
    return ", ".join(pairs) or "the base model"


def get_output(design: Design, *, speculates: bool = True) -> float:
    """Return the tokens/s per GPU that `design` is ranked by, or 0 if it has no score."""
    score = design.score if speculates else design.baseline_score
    return score.tokens_per_s_per_gpu if score else 0.0


def rank_designs(designs: Sequence[Design]) -> list[Design]:
    """Return the `designs` that have a frontier: the Pareto-optimal ones first, then by output."""
    return sorted(
        (design for design in designs if design.frontier),
        key=lambda design: (not design.is_pareto_optimal, -get_output(design)),
    )


def count_design_errors(designs: Sequence[Design]) -> Counter[str]:
    return Counter(design.error for design in designs if design.error)


def write_headline(request: CodesignRequest, designs: Sequence[Design]) -> str:
    best, limit_ms = max(designs, key=get_output), request.tpot_limit_ms
    scores = [design.score for design in designs if design.score]
    if not scores:
        return "No design can be built and run."
    if not get_output(best):
        tpot_ms = 1e3 / max(score.tokens_per_s_per_user for score in scores)
        return f"No design meets {limit_ms:g} ms per token. The fastest takes {tpot_ms:.3g} ms."
    condition = (
        f"Within {limit_ms:g} ms per token" if limit_ms else "With no limit on time per token"
    )
    return (
        f"{condition}, the highest output is {get_output(best):,.0f} tokens/s per GPU, with"
        f" {format_design(best)}."
    )


def write_summary(
    request: CodesignRequest, designs: Sequence[Design], changes: Sequence[RankingChange]
) -> str:
    optimal_count = sum(design.is_pareto_optimal for design in designs)
    error_count = count_design_errors(designs).total()
    sentences = [
        f"Designs: {len(designs):,}. Pareto-optimal: {optimal_count:,}."
        + (f" Cannot be built or run: {error_count:,}." if error_count else "")
    ]
    best = max(designs, key=lambda design: get_output(design, speculates=False))
    if output := get_output(best, speculates=False):
        sentences.append(
            f"Without speculation the highest output is {output:,.0f} tokens/s per GPU, with"
            f" {format_design(best, omitted=('mtp_layers', *DRAFTER_PARAMETERS))}."
        )
        if not changes and len(designs) > 1:
            sentences.append("Speculation reverses no two designs that differ in one parameter.")
    sentences.append("Only serving speed is predicted, not the model's quality.")
    name = "active" if request.hold_constant == "total_parameters" else "total"
    sizes = [size for design in designs if (size := getattr(design, f"{name}_parameters"))]
    if sizes and max(sizes) > _MAX_SIZE_RATIO * min(sizes):
        sentences.append(f"The designs differ in {name} parameters, which favors the smaller ones.")
    return " ".join(sentences)


def explain_ranking_change(
    winner: Design, loser: Design, parameter: DesignParameter, metric: Metric, guideline: int
) -> str:
    gain = getattr(winner.score, metric) / getattr(loser.score, metric) - 1
    loss = 1 - getattr(winner.baseline_score, metric) / getattr(loser.baseline_score, metric)
    sizes = ""
    if parameter != "tensor_parallel" and winner.tensor_parallel != loser.tensor_parallel:
        sizes = f" They run on {winner.tensor_parallel} and {loser.tensor_parallel} GPUs."
    return (
        f"In {METRIC_TITLES[metric]}, {format_design(winner)} is {loss:.0%} behind"
        f" {parameter}={loser.parameters[parameter]} without speculation and {gain:.0%} ahead with"
        f" it: {_GUIDELINE_CAUSES[guideline]} (guideline {guideline}).{sizes}"
    )
