import pytest

from draftwise.advisor.text.speedup import format_speedup
from draftwise.core.errors import InvalidValueError
from draftwise.web.form.numbers import parse_count, parse_number, split_counts, split_sizes


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_count, "16,384", 16384),
        (parse_count, "16 384", 16384),
        (parse_count, "1.048.576", 1048576),
        (parse_count, "512.5", 512.5),
        (parse_number, "0,5", 0.5),
        (parse_number, "0,900", 0.9),
        (parse_number, "2.345", 2.345),
        (split_counts, "64,128", ["64", "128"]),
        (split_counts, "2, 4,096", ["2", "4096"]),
        (split_sizes, "16,384", ["16384"]),
        (split_sizes, "16,384,32,768", ["16384", "32768"]),
        (split_sizes, "8000,16000; 32.000", ["8000", "16000", "32000"]),
    ],
)
def test_number_separators_are_parsed(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text", "suggestions"),
    [
        (parse_count, "32k", ["32768", "32000"]),
        (parse_count, "32.000", ["32000", "32"]),
        (parse_number, "2,345", ["2.345", "2345"]),
        (split_sizes, "8000, 32K", ["8000, 32768", "8000, 32000"]),
    ],
)
def test_ambiguous_number_raises_with_suggestions(parse, text, suggestions):
    with pytest.raises(InvalidValueError) as error:
        parse(text)
    assert error.value.suggestions == suggestions


def test_speedup_is_not_rounded_up_to_threshold():
    formatted = [format_speedup(speedup) for speedup in (1.024, 1.026, 1.02999, 1.03)]
    assert formatted == ["1.02×", "1.026×", "1.029×", "1.03×"]
