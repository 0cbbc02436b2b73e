"""`draftwise codesign`."""

from tests.cli.runner import QWEN, get_error_line, get_json_answer, run_cli

COMMAND = f"codesign {QWEN} --design-space kv-heads=2,8 --hold-constant total-parameters"


def test_table_has_score_of_every_design():
    rows = [line.split() for line in run_cli(COMMAND).stdout.splitlines()]
    designs = get_json_answer(COMMAND)["designs"]
    assert len(designs) > 1
    for design in designs:
        (row,) = (row for row in rows if row[:1] == [str(design["parameters"]["kv_heads"])])
        assert row[5] == f"{design['score']['tokens_per_s_per_gpu']:,.0f}"


def test_unmet_limit_exits_with_1():
    assert run_cli(f"{COMMAND} --tpot-limit-ms 0.01").exit_code == 1


def test_unused_parameter_error_names_flag():
    assert "--design-space experts" in get_error_line(2, f"{COMMAND} --design-space experts=8")
