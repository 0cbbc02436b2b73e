"""The five co-design guidelines, explained with the values of one request."""

from draftwise.core.planning import guidelines
from draftwise.core.planning.optimizer import Curve, Ranking
from draftwise.core.planning.speedups import SpeculativePrediction
from draftwise.core.serving.prediction import Prediction
from draftwise.core.serving.replica import Replica
from draftwise.schema.guideline import Guideline, Quantities

_NAMES = {1: "linear layers", 2: "attention", 3: "tiles", 4: "lowest latency", 5: "mechanism"}
_NO_KV_CACHE = "No layer reads a KV cache."


def explain_guidelines(replica: Replica, ranking: Ranking) -> list[Guideline]:
    return [
        _explain_linear_layers(replica, ranking),
        _explain_attention(replica, ranking),
        _explain_tiles(replica, ranking),
        _explain_lowest_latency(replica, ranking),
        _explain_mechanism(ranking),
    ]


def _explain_linear_layers(replica: Replica, ranking: Ranking) -> Guideline:
    regime, result = ranking.regime, guidelines.evaluate_linear_layers(replica, ranking)
    length = result.compute_bound_draft_length
    text = (
        f"{'An expert' if regime.routed else 'A GEMM'} has M = {regime.rows:,.4g} without"
        f" speculation and is compute-bound from {regime.compute_bound_rows:,.0f}, which"
        f" {f'D = {length} reaches' if length else 'it already is'}. That takes a concurrency of"
        f" {result.compute_bound_concurrency:,.0f} without speculation, and"
        f" {result.compute_bound_concurrency_at_best:,.0f} at D = {ranking.leader.best_length}."
    )
    if result.draft_length < length:
        text += f" Memory holds this concurrency only up to D = {result.draft_length}."
    text += f" These layers are {regime.linear_share:.0%} of the baseline's step."
    quantities: Quantities = {
        "rows": regime.rows,
        "compute_bound_rows": regime.compute_bound_rows,
        "compute_bound_concurrency": result.compute_bound_concurrency,
        "compute_bound_draft_length": length,
        "share_of_step": regime.linear_share,
    }
    return _build_guideline(ranking, 1, text, quantities, result.applies, result.draft_length)


def _explain_attention(replica: Replica, ranking: Ranking) -> Guideline:
    regime, context_tokens = ranking.regime, replica.workload.context_tokens
    quantities: Quantities = {
        "group_size": regime.group_size,
        "saturation_rows": regime.saturation_rows,
        "share_of_step": regime.attention_share,
    }
    if not (result := guidelines.evaluate_attention(replica, ranking)):
        return _build_guideline(ranking, 2, _NO_KV_CACHE, quantities, applies=False)
    text = (
        f"On one GPU, G = {regime.group_size} query heads share a KV head, so one read of the cache"
        f" serves G(1 + D) rows until the kernel saturates at {regime.saturation_rows}, at D ="
        f" {result.draft_length}. At a mean context of {context_tokens:,.0f} tokens attention"
        f" is {regime.attention_share:.0%} of the baseline's step, and"
        f" {'dominates' if regime.attention_dominates else 'does not dominate'}."
    )
    backend = replica.target.get_attention_backend(context_tokens)
    if not backend.shares_kv_reads:
        text += f" But the kernel here, {backend.title}, does not share its read between tokens."
    elif not guidelines.has_shared_kv_reads(replica):
        text += (
            " But this attention is sparse: each drafted token reads its own keys, so none is free."
        )
    return _build_guideline(ranking, 2, text, quantities, result.applies, result.draft_length)


def _explain_tiles(replica: Replica, ranking: Ranking) -> Guideline:
    if not (result := guidelines.evaluate_tiles(replica, ranking)):
        return _build_guideline(ranking, 3, _NO_KV_CACHE, {}, applies=False)
    regime, best_length = ranking.regime, ranking.leader.best_length
    text = (
        f"Past saturation, attention's time rises in tiles of {regime.tile_rows} rows. With G ="
        f" {regime.group_size}, the further tiles are fullest at D ="
        f" {', '.join(map(str, result.full_tile_draft_lengths))}. D = {best_length} has"
        f" {result.rows} rows, {'past' if regime.is_past_saturation(best_length) else 'not past'}"
        " saturation."
    )
    quantities: Quantities = {
        "tile_rows": regime.tile_rows,
        "rows": result.rows,
        "full_tile_draft_lengths": result.full_tile_draft_lengths,
    }
    return _build_guideline(ranking, 3, text, quantities, result.applies, result.draft_length)


def _explain_lowest_latency(replica: Replica, ranking: Ranking) -> Guideline:
    result = guidelines.evaluate_lowest_latency(replica, ranking)
    candidate, drafter = ranking.leader.candidate, ranking.leader.candidate.drafter
    quantities: Quantities = {
        "layer_ratio": result.layer_ratio,
        "added_verification_share": result.verification_overhead,
    }
    if result.ideal_speedup is None:
        text = (
            f"The best drafter, {candidate.title}, runs no layers on the GPU, so ρ is 0 and sets no"
            " limit."
        )
        return _build_guideline(ranking, 4, text, quantities, applies=False)
    quantities["ideal_speedup"] = result.ideal_speedup
    formula = "AL / (1 + ρD)" if drafter.is_serial else "AL / (1 + ρ), since it drafts in one pass,"
    text = (
        f"The layers of {candidate.title} are ρ ="
        f" {drafter.depth:g}/{replica.target.architecture.depth:g} = {result.layer_ratio:.3f} of"
        f" the target's. {formula} is highest at D = {result.draft_length}, at"
        f" {result.ideal_speedup:.2f}. That takes verification to be free; here it adds"
        f" {result.verification_overhead:.0%} to the target's GPU time at D ="
        f" {ranking.leader.best_length}."
    )
    return _build_guideline(ranking, 4, text, quantities, result.applies, result.draft_length)


def _explain_mechanism(ranking: Ranking) -> Guideline:
    leader, highest_acceptance = ranking.leader, guidelines.find_highest_acceptance(ranking)
    text = f"The best is {leader.candidate.title}, with {_describe_best_point(leader)}."
    if highest_acceptance is not leader:
        text += (
            f" {highest_acceptance.candidate.title} accepts more and gains less:"
            f" {_describe_best_point(highest_acceptance)}."
        )
    if unavailable := guidelines.find_faster_unavailable(ranking):
        text += (
            f" {unavailable.candidate.title} would reach {unavailable.best_speedup:.2f}× but is not"
            f" available. {unavailable.candidate.reason}"
        )
    quantities: Quantities = {
        "highest_speedup_method": leader.candidate.config.method,
        "highest_speedup": leader.best_speedup,
        "highest_acceptance_method": highest_acceptance.candidate.config.method,
        "highest_acceptance_length": float(highest_acceptance.best.acceptance_length),
    }
    return _build_guideline(ranking, 5, text, quantities, applies=True)


def _describe_best_point(curve: Curve) -> str:
    best = curve.best
    return (
        f"an AL of {best.acceptance_length:.2f} at D = {curve.best_length},"
        f" {best.step.draft_s / best.step.decode_s:.0%} of its step spent drafting, and"
        f" {best.speedup:.2f}×"
    )


def _build_guideline(
    ranking: Ranking,
    number: int,
    text: str,
    quantities: Quantities,
    applies: bool,
    draft_length: int | None = None,
) -> Guideline:
    """Build guideline `number`, with the speedup at `draft_length` compared to the optimum."""
    speedup = None
    if draft_length is not None:
        point = guidelines.find_prediction(ranking, draft_length)
        if point:
            speedup = float(point.speedup) if isinstance(point, SpeculativePrediction) else 1.0
        text += f" {_compare_with_optimum(ranking, draft_length, point)}"
    return Guideline(
        number=number,
        name=_NAMES[number],
        applies=applies,
        draft_length=draft_length,
        speedup=speedup,
        figures=quantities,
        explanation=text,
    )


def _compare_with_optimum(ranking: Ranking, length: int, point: Prediction | None) -> str:
    """Describe how `point`, the prediction at D = `length`, differs from the chosen one."""
    chosen = ranking.chosen
    optimum = int(chosen.draft_length)
    if length == optimum:
        return f"The optimum is also D = {optimum}."
    if point is None:
        if optimum == ranking.leader.candidate.draft_lengths[-1] < length:
            return (
                f"The optimum is D = {optimum}, the longest that the drafter or the request allows."
            )
        return f"D = {length} was not priced. The optimum of those that were is D = {optimum}."
    length_change = point.acceptance_length / chosen.acceptance_length - 1
    step_change = point.step.decode_s / chosen.step.decode_s - 1
    queueing = ", and requests would queue" if chosen.fits and not point.fits else ""
    return (
        f"The optimum is D = {optimum}: going from there to D = {length} changes AL by"
        f" {length_change:+.0%} and the step's time by {step_change:+.0%}{queueing}."
    )
