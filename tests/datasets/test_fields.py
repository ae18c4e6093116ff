from types import SimpleNamespace

import numpy as np
import pytest

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.columns import Columns, fields_from


def test_a_targets_reply_becomes_fields_and_metadata():
    assert fields_from({"Answer": "a", "contexts": ["p"], "tokens": 7, "gold": None}) == {
        "actual_output": "a",
        "retrieval_context": ["p"],
        "metadata": {"tokens": 7},
    }


def test_a_fields_own_name_beats_its_aliases():
    found = fields_from({"question": "a", "query": "b", "Input": "c"})
    assert found == {"input": "c", "metadata": {"question": "a", "query": "b"}}


def test_chosen_columns_override_aliases_and_own_names():
    row = {"Answer": "a", "expected_output": "b", "name": "Ann", "docs": "p", "OK": "yes"}
    columns = {"expected_output": "answer", "id": None, "label.Bias": "ok"}
    columns |= {"context": "docs", "retrieval_context": "docs"}
    assert Columns(columns).layout(tuple(row), False).fields(row) == {
        "expected_output": "a",
        "context": ["p"],
        "retrieval_context": ["p"],
        "metric_labels": {"bias": "yes"},
        "metadata": {"expected_output": "b", "name": "Ann"},
    }


def test_chosen_columns_find_a_header_with_no_known_name(load):
    [case] = load("set.csv", "Titel\nFrage;Text\na;b\n", columns={"input": "frage"})
    assert (case.input, case.metadata) == ("a", {"Text": "b"})


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"imput": "q"}, "Did you mean 'input'?"),
        ({"q": "input"}, "The field comes first: `input: q`."),
        ({"input": "frage"}, "there is no such column. The columns are: q, answer."),
    ],
)
def test_a_mistake_in_columns_is_refused(refusal, columns, message):
    assert message in refusal("set.csv", "q,answer\na,b\n", columns=columns)


def test_labels_stay_as_typed():
    found = fields_from({"label": "Pass", "Label.Answer_Relevancy": "0.50", "label.recall@5": 1})
    assert found == {
        "label": "Pass",
        "metric_labels": {"answer_relevancy": "0.50", "recall@5": "1"},
    }


@pytest.mark.parametrize(
    ("value", "passages"),
    [
        ('["a", "b"]', ["a", "b"]),
        (r"""['a\n', "it's", 'C:\docs']""", ["a\n", "it's", r"C:\docs"]),
        ("['a' 'b'\n 'c']", ["a", "b", "c"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ("[{'page_content': 'a', 'score': None}]", ["a"]),
        ("[]", []),
        ("", []),
        ("| a | b |", ["| a | b |"]),
        ("[1] Smith [2]", ["[1] Smith [2]"]),
        ("[...]", ["[...]"]),
        ("[print('a')]", ["[print('a')]"]),
        ([{"text": "a", "id": 1}, {"content": "b"}, {"k": "é"}], ["a", "b", '{"k": "é"}']),
        ([SimpleNamespace(page_content="a")], ["a"]),
        ({"text": "a"}, ["a"]),
        (np.array(["a", "b"]), ["a", "b"]),
    ],
)
def test_passages(value, passages):
    assert fields_from({"contexts": value}) == {"retrieval_context": passages}


def test_passages_split_only_at_a_separator_that_is_named():
    rows = [{"context": "a|b | c", "contexts": '["a|b"]', "tags": "x|y"}]
    [case] = load_cases(rows, list_separator="|")
    assert (case.context, case.retrieval_context) == (["a", "b", "c"], ["a|b"])
    assert case.tags == ["x", "y"]


@pytest.mark.parametrize("cell", ["1, 2;3,", "1\n2\n3", "[1, 2, 3]", "[1 2 3]", "['1' '2' '3']"])
@pytest.mark.parametrize("field", ["tags", "retrieved_ids", "relevant_ids"])
def test_names_in_a_cell(field, cell):
    assert fields_from({field: cell}) == {field: ["1", "2", "3"]}


@pytest.mark.parametrize(
    ("value", "tools"),
    [
        ("search, pay", ["search", "pay"]),
        ('{"name": "pay", "arguments": {"n": 5}}', [{"name": "pay", "arguments": {"n": 5}}]),
        ("[{'name': 'pay', 'ok': True}, 'search']", [{"name": "pay", "ok": True}, "search"]),
    ],
)
def test_tools_in_a_cell(value, tools):
    assert fields_from({"tools_called": value}) == {"tools_called": tools}


def test_critical():
    for word in (True, 1, 1.0, "TRUE", " Yes", "X", "y", "WAHR"):
        assert fields_from({"critical": word})["critical"] is True
    for word in (False, 0, "False", "NO", "-", ""):
        assert fields_from({"critical": word})["critical"] is False


def test_latency_takes_a_decimal_comma():
    assert fields_from({"latency": "1,5"}) == {"latency": 1.5}


def test_metadata_merges_and_gives_its_tags():
    found = fields_from({"tags": "a, b", "by": "x", "metadata": '{"tags": "b, c", "n": 1}'})
    assert found == {"tags": ["a", "b", "c"], "metadata": {"by": "x", "n": 1}}
    assert fields_from({"metadata": "a note"}) == {"metadata": {"metadata": "a note"}}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"answer": "a", "output": "b"}, "Both 'answer' and 'output' could be the actual_output"),
        ({"critical": 2}, "cannot be read as yes or no"),
        ({"grader": '{"kind": '}, "In 'grader': .* cannot be read as a mapping"),
        ({"choices": {"A": "red"}}, "cannot be read as a list"),
        ({"tools_called": '[{"name": '}, "cannot be read as a list of tools"),
        ({"contexts": "['a' ... 'z']"}, "cut short"),
        ({"contexts": ["a", None]}, "item with no value"),
        ({"latency": "1,234"}, "cannot be read as seconds"),
        ({"latency": -1}, "cannot be read as seconds"),
        ({"by": "x", "metadata": {"by": "y"}}, "'by' has one value in its own column"),
    ],
)
def test_a_value_that_cannot_be_read_is_refused(row, message):
    with pytest.raises(InputError, match=message):
        fields_from(row)
