import json
import tracemalloc
from pathlib import Path

import pytest

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases, web_pages
from pytest_verdict.graders import grader
from pytest_verdict.mcp import config
from pytest_verdict.records import encoding


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = [line for line in manual.splitlines() if line.startswith("|")]
    for module in (limits, grader, encoding, web_pages, config):
        for name, value in vars(module).items():
            if name.startswith("MAX_"):
                assert any(f"| {value:,} " in line for line in stated), name


def test_a_file_past_the_limit_is_refused(refusal, load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 8)
    assert load("set.csv", "input\nab")
    assert "larger than the limit of 8 bytes" in refusal("set.csv", "input\nabc")


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("set.csv", "input\n%s"),
        ("set.jsonl", '\n{"input": "%s"}'),
        ("set.jsonl", '\n{"contexts": ["%s"]}'),
        ("set.yaml", "-\n  input: a\n  note: [%s]"),
    ],
)
def test_a_value_past_the_limit_is_refused(refusal, name, form):
    message = refusal(name, form % ("x" * (limits.MAX_CELL_CHARS + 1)))
    assert message.startswith(f"{name}:2: ")
    assert "longer than the limit" in message


@pytest.mark.parametrize("depth", [limits.MAX_NESTING + 1, 100_000])
@pytest.mark.parametrize("name", ["set.json", "set.jsonl", "set.yaml"])
def test_deep_nesting_is_refused(refusal, name, depth):
    assert "nested deeper" in refusal(name, f'{{"input": {"[" * depth}{"]" * depth}}}')


def test_nesting_through_aliases_or_a_cycle_is_refused(refusal):
    chain = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    assert "nested deeper" in refusal("set.yaml", chain)
    cycle = []
    cycle.append(cycle)
    with pytest.raises(InputError, match="nested deeper"):
        load_cases([{"input": cycle}])


def test_a_cell_that_overwhelms_the_python_parser_is_one_passage():
    cell = "[" + "1+" * 100_000 + "1]"
    assert load_cases([{"context": cell}])[0].context == [cell]


def test_aliases_that_multiply_are_refused(refusal):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert "Aliases expand past the limit" in refusal("set.yaml", "a0: &a0 x\n" + levels)


def test_cells_that_short_rows_leave_off_count_too(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 8)
    message = refusal("set.csv", "input,a,b,c\nq\nr\ns\n")
    assert message.startswith("set.csv:4: With 4 columns, the table passes the limit of 8 cells")


def test_cases_are_counted_over_all_sources(load, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CASES", 2)
    assert len(load("set.csv", "input\na\nb\n")) == 2
    endless = iter(lambda: {"input": "a"}, None)
    for source in (["set.csv", {"input": "c"}], endless):
        with pytest.raises(InputError, match="more cases than the limit of 2"):
            load_cases(source, base=tmp_path)


@pytest.mark.parametrize("start", ["", "cases:\n"])
def test_yaml_is_not_read_beyond_the_last_case_allowed(load, refusal, monkeypatch, start):
    monkeypatch.setattr(limits, "MAX_CASES", 2)
    assert len(load("set.yaml", start + "- {input: a, tags: [x, y, z]}\n" * 2)) == 2
    message = refusal("set.yaml", start + "- input: a\n" * 4 + "- !unread x")
    assert "more cases than the limit of 2" in message


def test_too_many_cases_in_json_are_never_all_held(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CASES", 2)
    text = json.dumps({"cases": [{"input": "a question"}] * 20_000})
    tracemalloc.start()
    try:
        assert "more cases" in refusal("set.json", text)
        assert tracemalloc.get_traced_memory()[1] < 5 * len(text)
    finally:
        tracemalloc.stop()
