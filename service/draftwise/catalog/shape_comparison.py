"""Decide whether a model can be the one that a name, a base model or a draft head implies."""

from math import isclose

from draftwise.core.model.architecture import Architecture, count_layer_parameters

# Catalog shapes are often a sibling checkpoint's, and copies pad their vocabulary.
LAYER_PARAMETER_TOLERANCE = 0.05
VOCAB_SIZE_TOLERANCE = 0.02


def describe_shape_difference(
    expected: Architecture, actual: Architecture, *, ignore_vocab_size: bool = False
) -> str | None:
    """Return how `expected` differs from `actual`, as the object of "has", or None if they fit."""
    if expected is actual:
        return None
    if expected.hidden_size != actual.hidden_size:
        return f"a hidden size of {expected.hidden_size:,}, not {actual.hidden_size:,}"
    expected_count = count_layer_parameters(expected.layers, expected.hidden_size)
    actual_count = count_layer_parameters(actual.layers, actual.hidden_size)
    if not isclose(expected_count, actual_count, rel_tol=LAYER_PARAMETER_TOLERANCE):
        return (
            f"{expected.total_parameters / 1e9:,.1f} billion parameters, not"
            f" {actual.total_parameters / 1e9:,.1f}"
        )
    if ignore_vocab_size or isclose(
        expected.vocab_size, actual.vocab_size, rel_tol=VOCAB_SIZE_TOLERANCE
    ):
        return None
    return f"a vocabulary of {expected.vocab_size:,} tokens, not {actual.vocab_size:,}"
