"""Parse the acceptance, timing and configuration files of SPEED-Bench's `specdec_bench`."""

from itertools import accumulate
from typing import get_args

from draftwise.core.errors import InvalidInputError
from draftwise.core.speculation.acceptance.text import Domain
from draftwise.core.values import Method
from draftwise.formats.reports.parsed_report import (
    AcceptanceMetrics,
    Document,
    MetricScope,
    ParsedReport,
    SpeculationSetup,
    SpeedMetrics,
    divide_if_positive,
    get_number,
    get_section,
    parse_number,
    resolve_methods,
)

ALGORITHMS: dict[str, tuple[Method, ...]] = {
    "draft_target": ("external",),
}
DOMAINS: tuple[Domain, ...] = get_args(Domain)
HISTOGRAM = "Acceptance_Length_Histogram"
CATEGORY_AL_NOTE = "AL by category is a mean over requests, which is above the mean over steps."


def read_acceptance(result: Document) -> ParsedReport | None:
    """Parse an entry of `acceptance_rate.json`, or `specbench_results.json`.

    Older versions write AR for AL.
    """
    if not any(key in result for key in (HISTOGRAM, "Average_AL", "Average_AR")):
        return None
    by_domain = _parse_domain_lengths(
        get_section(result, "Category_AL") or get_section(result, "Category_AR")
    )
    notes: tuple[str, ...] = (CATEGORY_AL_NOTE,) if by_domain else ()
    counts = _parse_histogram(get_section(result, HISTOGRAM))
    acceptance = None
    if steps := sum(counts):
        rates = tuple(count / steps for count in accumulate(counts[:0:-1]))[::-1]
        notes += (
            "AL and the rates by position are recomputed over steps from specdec_bench's"
            " histogram.",
        )
        acceptance = AcceptanceMetrics(
            MetricScope.RUN, 1 + sum(rates), steps, rates, by_domain, notes=notes
        )
    elif length := get_number(result, "Average_AL") or get_number(result, "Average_AR"):
        notes += (
            "specdec_bench's AL is a mean over requests, which is above the mean over steps.",
        )
        acceptance = AcceptanceMetrics(MetricScope.RUN, length, by_domain=by_domain, notes=notes)
    # A run without speculation writes this file too, with an AL of 1.
    setup = (
        SpeculationSetup(speculative=True)
        if acceptance and acceptance.length > 1.01
        else SpeculationSetup()
    )
    return ParsedReport("specdec_bench_acceptance", acceptance=acceptance, setup=setup)


def _parse_histogram(histogram: Document) -> list[float]:
    """Return step counts, indexed by the number of accepted drafts.

    The keys of `histogram` are emitted lengths, and lengths with no steps are absent.
    """
    if not all(key.isascii() and key.isdigit() and len(key) <= 3 for key in histogram):
        raise InvalidInputError(
            f'The keys of its "{HISTOGRAM}" are not lengths. Send it as specdec_bench wrote it.'
        )
    counts = {int(key): parse_number(count, HISTOGRAM) or 0.0 for key, count in histogram.items()}
    return [counts.get(length, 0.0) for length in range(1, max(counts, default=0) + 1)]


def _parse_domain_lengths(categories: Document) -> dict[Domain, float]:
    lengths = {name.lower(): value for name, value in categories.items()}
    return {
        domain: length
        for domain in DOMAINS
        if (length := parse_number(lengths.get(domain), "Category_AL"))
    }


def read_timing(timing: Document) -> ParsedReport | None:
    """Parse an entry of `timing.json`. Its step time includes TTFT, so it is not used."""
    if "Output TPS" not in timing:
        return None
    request_s, first_token_s = (
        get_number(timing, "E2E Request Time", "mean"),
        get_number(timing, "TTFT Time", "mean"),
    )
    tokens = get_number(timing, "Number of Output Tokens", "mean")
    tpot_ms = (
        divide_if_positive(1000 * (request_s - first_token_s), tokens - 1)
        if request_s and first_token_s and tokens
        else None
    )
    speed = SpeedMetrics(
        tpot_ms=tpot_ms,
        ttft_ms=1000 * first_token_s if first_token_s else None,
        output_tokens_per_s=get_number(timing, "Output TPS") or None,
        output_tokens=tokens or None,
        notes=(
            "TPOT is specdec_bench's mean request time after the first token, over the tokens"
            " after it.",
        ),
    )
    return ParsedReport("specdec_bench_timing", speed)


def read_configuration(arguments: Document) -> ParsedReport | None:
    if "speculative_algorithm" not in arguments or not (
        "model_dir" in arguments or "draft_length" in arguments
    ):
        return None
    algorithm = arguments["speculative_algorithm"]
    setup = SpeculationSetup(speculative=False)
    if algorithm and algorithm != "NONE":
        methods = resolve_methods(algorithm, ALGORITHMS)
        draft_length = _read_draft_length(arguments, methods)
        setup = SpeculationSetup(True, methods, (int(draft_length),) if draft_length else ())
    speed = SpeedMetrics(concurrency=get_number(arguments, "concurrency") or None)
    return ParsedReport("specdec_bench_configuration", speed, setup=setup)


def _read_draft_length(arguments: Document, methods: tuple[Method, ...]) -> float | None:
    """Return D. DFlash uses `block_size`, which is D in vLLM but D + 1 in SGLang."""
    block, engine = get_number(arguments, "block_size"), arguments.get("engine")
    if methods == ("dflash",):
        if engine in ("SGLANG", "sglang"):
            return block and block - 1
        return block if engine in ("VLLM", "vllm") else None
    return None if methods == ("dspark",) else get_number(arguments, "draft_length")
