"""Parse SGLang's speculation arguments, as its benchmark and its log record them."""

from draftwise.core.values import Method
from draftwise.formats.reports.parsed_report import (
    Document,
    SpeculationSetup,
    get_number,
    resolve_methods,
)

ALGORITHMS: dict[str, tuple[Method, ...]] = {
    "standalone": ("external",),
    "eagle": ("mtp", "eagle3", "eagle"),
    "nextn": ("mtp",),
    "frozen_kv_mtp": ("mtp",),
}
ARGUMENT_NAMES = (
    "speculative_algorithm",
    "speculative_num_steps",
    "speculative_eagle_topk",
    "speculative_num_draft_tokens",
    "speculative_dspark_block_size",
    "speculative_adaptive",
)


def read_setup(arguments: Document) -> SpeculationSetup:
    if "speculative_algorithm" not in arguments:
        return SpeculationSetup()
    algorithm = arguments["speculative_algorithm"]
    if not algorithm or algorithm == "NONE":
        return SpeculationSetup(speculative=False)
    methods = resolve_methods(algorithm, ALGORITHMS)
    if arguments.get("speculative_adaptive") in (True, "True"):
        return SpeculationSetup(
            True,
            methods,
            notes=("SGLang adapted D during the run, so AL is a mean over several D.",),
        )
    # num_draft_tokens includes the target's bonus token.
    draft_length = (get_number(arguments, "speculative_num_draft_tokens") or 1) - 1
    depth = get_number(arguments, "speculative_num_steps")
    if methods == ("dspark",):
        draft_length = get_number(arguments, "speculative_dspark_block_size") or draft_length
    elif (
        methods != ("ngram",)
        and depth
        and (get_number(arguments, "speculative_eagle_topk") or 1) > 1
    ):
        note = (
            f"SGLang drafted a tree of {draft_length:.0f} tokens, {depth:.0f} deep. A "
            "chain that deep has a lower AL."
        )
        return SpeculationSetup(
            True, methods, tuple(sorted({int(depth), int(draft_length)} - {0})), notes=(note,)
        )
    elif methods != ("dflash",):
        draft_length = draft_length or depth or 0
    return SpeculationSetup(True, methods, (int(draft_length),) if draft_length >= 1 else ())
