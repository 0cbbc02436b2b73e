"""The registry of warning codes, against the source, the tests and the reference page."""

import ast

import pytest

from draftwise.core.values import ResponseWarning
from draftwise.core.warning_codes import SEVERITIES, WARNING_CODES, WARNINGS_BY_TOPIC
from tests.request_builders import ROOT, build_request
from tools.warning_reference import PAGE_PATH, format_page

SOURCE_PATHS = [
    path for path in (ROOT / "service").rglob("*.py") if path.name != "warning_codes.py"
]


def parse_files(paths):
    return [ast.parse(path.read_text(encoding="utf-8")) for path in paths]


def collect_strings(node):
    return {
        child.value
        for child in ast.walk(node)
        if isinstance(child, ast.Constant) and isinstance(child.value, str)
    }


def is_negation(node):
    if isinstance(node, ast.Compare):
        return isinstance(node.ops[0], ast.NotIn | ast.NotEq)
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)


def collect_expected_strings(node):
    """Return the strings under `node`, except those that it expects to be absent."""
    if is_negation(node):
        return set()
    if isinstance(node, ast.Constant):
        return collect_strings(node)
    return set().union(*map(collect_expected_strings, ast.iter_child_nodes(node)))


def collect_asserted_strings(tree):
    """Return the strings that the assertions and parametrizations of `tree` expect."""
    return {
        text
        for node in ast.walk(tree)
        if isinstance(node, ast.Assert)
        or (isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "parametrize")
        for text in collect_expected_strings(node)
    }


def test_every_code_is_expected_by_a_test():
    paths = [path for path in (ROOT / "tests").rglob("test_*.py") if str(path) != __file__]
    asserted = set().union(*map(collect_asserted_strings, parse_files(paths)))
    assert sorted(WARNING_CODES.keys() - asserted) == []


def test_negative_assertion_does_not_count_as_coverage():
    tree = ast.parse("x = 'a'\nassert 'b' not in x\nassert not f('c')\nassert 'd' in x")
    assert collect_asserted_strings(tree) == {"d"}


def test_registry_matches_codes_in_source():
    trees, constructed = parse_files(SOURCE_PATHS), set()
    for call in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if getattr(call.func, "id", None) in ("ResponseWarning", "build_warning"):
            keywords = [keyword.value for keyword in call.keywords if keyword.arg == "code"]
            constructed |= collect_strings([*call.args, *keywords][0])
    assert sorted(constructed - WARNING_CODES.keys()) == []
    assert sorted(WARNING_CODES.keys() - set().union(*map(collect_strings, trees))) == []
    assert sum(map(len, WARNINGS_BY_TOPIC.values())) == len(WARNING_CODES)


def test_reference_page_is_current():
    assert PAGE_PATH.read_text(encoding="utf-8") == format_page(), (
        "Run python -m tools.warning_reference"
    )


def test_unregistered_code_cannot_be_constructed():
    with pytest.raises(LookupError, match="future_code"):
        ResponseWarning(code="future_code", message="")


@pytest.mark.parametrize(
    ("fields", "severity"),
    [
        ({"code": "future_code", "severity": "error"}, "error"),
        ({"code": "removed_code"}, "warning"),
        ({"code": "pytorch_kernels"}, "info"),
        ({"code": "pytorch_kernels", "severity": "error"}, "error"),
    ],
)
def test_parsing_accepts_unknown_code_and_missing_severity(fields, severity):
    warning = ResponseWarning.model_validate(fields | {"message": ""})
    assert (warning.code, warning.severity) == (fields["code"], severity)
    assert ResponseWarning.model_validate_json(warning.model_dump_json()) == warning


def test_answer_sorts_warnings_by_severity(client):
    body = build_request(weight_dtype="int4", engine_version="0.1")
    severities = [
        warning["severity"] for warning in client.post("/recommend", json=body).json()["warnings"]
    ]
    assert set(severities) == set(SEVERITIES)
    assert severities == sorted(severities, key=SEVERITIES.index)
