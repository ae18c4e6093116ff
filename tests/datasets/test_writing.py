import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.cells import spreadsheet_safe
from pytest_verdict.datasets.writing import write_cases

AWKWARD = [
    *("", " ", "'", "''", "=1+1", "'=1", "-5", "- item", "\t", "a\r\nb", "\r", "007", "null"),
    *('["a"]', '[{"role": "user"}]', "a, b; c|d", "input", "metadata", "Total", "sep=;", "\ufeff"),
]
TEXT = st.sampled_from(AWKWARD) | st.text(max_size=8)
NAME = TEXT.map(str.strip).filter(bool)
TEXTS = st.lists(TEXT, max_size=3)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
MAPPING = st.dictionaries(TEXT, DATA, max_size=2)
FIELDS = {
    "input": TEXT | MAPPING | st.lists(DATA, max_size=2),
    **dict.fromkeys(("actual_output", "expected_output", "label"), TEXT),
    **dict.fromkeys(("context", "retrieval_context", "tags", "choices", "relevant_ids"), TEXTS),
    **dict.fromkeys(("grader", "constraints", "metadata"), MAPPING),
    "critical": st.booleans(),
    "metric_labels": st.dictionaries(st.sampled_from(["bias", "rubric.accuracy"]), TEXT),
    "tools_called": st.lists(TEXT | MAPPING, max_size=2),
    "latency": st.floats(0, 1e6),
}
ROWS = st.lists(
    st.fixed_dictionaries({"id": NAME}, optional=FIELDS),
    min_size=1,
    max_size=3,
    unique_by=lambda row: row["id"],
)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["jsonl", "csv"])
@given(rows=ROWS)
def test_written_cases_load_back_the_same(tmp_path_factory, format, rows):
    path = tmp_path_factory.getbasetemp() / f"written.{format}"
    cases = [Case(**row) for row in rows]
    write_cases(cases, path, format)
    assert [case.replace(origin=None) for case in load_cases(path)] == cases


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_survives_csv(tmp_path, text):
    case = Case(id="a", input=text, actual_output=text, tags=[text], metadata={"note": text})
    write_cases([case], tmp_path / "set.csv", "csv")
    assert load_cases(tmp_path / "set.csv")[0].replace(origin=None) == case


def test_a_csv_is_readable_and_inert_in_a_spreadsheet(tmp_path):
    case = Case(
        id="a", input="é", actual_output="=1+1", tags=["x", "y"], metadata={"by": "@me", "=k": 1}
    )
    path = tmp_path / "new" / "set.csv"
    write_cases([case], path, "csv")
    with path.open(encoding="utf-8", newline="") as file:
        assert file.read(1) == "\ufeff"
        assert list(csv.reader(file)) == [
            ["id", "input", "actual_output", "tags", "by", "metadata"],
            ["a", "é", "'=1+1", "x, y", "'@me", '{"=k": 1}'],
        ]
    assert list(path.parent.iterdir()) == [path]


def test_spreadsheet_safe_marks_formulas_and_nothing_else():
    for text in ("=A1", "+A1", "-1+1", "@SUM(1)", " =A1", "\tx", "\rx", "＝A1"):
        assert spreadsheet_safe(text) == f"'{text}"
    for text in ("", "a=b", "-5", "+1.5", "'tis"):
        assert spreadsheet_safe(text) == text


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "set.csv").mkdir()
    with pytest.raises(InputError, match="cannot be written"):
        write_cases([Case(id="a")], tmp_path / "set.csv", "csv")
    assert [path.name for path in tmp_path.iterdir()] == ["set.csv"]
