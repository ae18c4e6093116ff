"""What is not plain text is read rightly or named, and older files keep their meaning."""

import json
import re

import pytest

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.values import typed
from pytest_verdict.datasets.writing import write_cases
from pytest_verdict.datasets.yaml import parse_yaml


def read(*rows, **options):
    notes = []
    return *load_cases(rows, notes=notes, **options), " ".join(notes)


def pasted(message):
    return parse_yaml(re.search(r"`(columns: .*?)`", message)[1], "message")["columns"]


def test_paths_and_lists_of_columns():
    row = {"t": {"Q": "Which?", "docs": [{"body": "p"}], "n": 1}, "x": "red", "y": "green"}
    columns = {"input": "t.Q", "context": "t.docs[*].body", "expected": "t.n"}
    case, _ = read(row, columns=columns | {"choices": ["x", "y"], "answer": "t.docs.0.body"})
    assert (case.input, case.context, case.actual_output) == ("Which?", ["p"], "p")
    assert (case.choices, case.expected_output) == (["red", "green"], "green")


def test_a_path_goes_into_a_cell_but_a_column_of_that_name_wins(load):
    text = 'blob,a.b\n"{""q"": ""When?""}",flat\n'
    [case] = load("set.csv", text, columns={"input": "blob.q", "answer": "a.b"})
    assert (case.input, case.actual_output) == ("When?", "flat")


def test_a_path_that_leads_nowhere_lists_those_that_do(refusal):
    message = refusal("set.jsonl", '{"t": {"q": "a"}}', columns={"input": "t.question"})
    assert "takes input from 't.question'" in message
    assert "The paths are: t.q." in message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("set.jsonl", '{"k": "a1", "t": [{"said": "When is it?"}], "g": {"solution": "At 7"}}'),
        ("set.csv", "Nr,Lösung,Die Frage\n1,At 7,When is it?\n"),
    ],
)
def test_an_unknown_shape_gives_a_line_that_works(load, refusal, name, text):
    [case] = load(name, text, columns=pasted(refusal(name, text)))
    assert (case.input, case.expected_output) == ("When is it?", "At 7")


@pytest.mark.parametrize(
    ("row", "field", "value"),
    [
        ({"input": "q", "expected": ["a", "b"]}, "acceptable", ["a", "b"]),
        ({"input": "q", "expected": {"hour": "7"}}, "expected_output", "7"),
        ({"input": "q", "output": {"spoken": "a", "n": 1}}, "actual_output", "a"),
        ({"input": "q", "contexts": [{"n": 1, "body": "long"}]}, "retrieval_context", ["long"]),
    ],
)
def test_data_in_a_text_field_gets_a_remedy_that_works(row, field, value):
    case, notes = read(row, columns=pasted(read(row)[1]))
    assert getattr(case, field) == value
    assert notes == "" or field == "acceptable"


def test_joined_passages_get_a_hint_and_tables_do_not():
    assert 'list_separator: "|"' in read({"contexts": "One.|Two."})[1]
    table = "|a|b|\n|---|---|\n|1|2|"
    case, notes = read({"contexts": table, "source_file": "a"})
    assert (case.retrieval_context, notes) == ([table], "")


@pytest.mark.parametrize("output", ["NaN", "[]", "{}", '{"error": "500", "code": 5}'])
def test_the_trace_of_a_failed_call_is_no_output(load, output):
    [line] = load("set.jsonl", f'{{"input": "q", "answer": {output}}}')
    cell = output.replace('"', '""')
    [row] = load("set.csv", f'input,answer\nq,"{cell}"\n')
    assert line.actual_output is row.actual_output is None


def test_structured_answers_stay_whole_for_what_reads_data(load):
    row = {"answer": {"answer": "a"}, "expected": {"answer": "a"}}
    for case, notes in (read(row, as_data=True), read({**row, "grader": {"kind": "json_match"}})):
        assert json.loads(case.actual_output) == json.loads(case.expected_output) == row["answer"]
        assert notes == ""
    assert read({"answer": [], "expected": []})[0].actual_output == "[]"
    assert load("set.csv", "answer,expected\nNaN,NaN\n")[0].actual_output == "NaN"


def test_an_assertion_is_never_the_expected_text(load):
    text = "input,__expected,__expected2\na,icontains:seven,not-contains:x\nb,python:f(),\nc,7,\n"
    notes = []
    checked, unknown, plain = load("set.csv", text, notes=notes)
    assert (checked.expected_output, *checked.checks) == ("seven", "contains", "not_contains")
    assert (unknown.expected_output, plain.expected_output) == (None, "7")
    assert notes == ["set.csv:3: This assertion is not run: python: f() (it has no equivalent)."]
    assert read({"expected": "icontains:seven"})[0].expected_output == "seven"
    assert read({"expected": "python:3.12"})[0].expected_output == "python:3.12"


@pytest.mark.parametrize(
    ("row", "columns", "given"),
    [
        ({"item": {"q": "Q", "ideal": "7"}}, {"input": "item"}, {"q": "Q"}),
        ({"item": {"q": "Q", "y": 7}}, {"input": "item", "expected": "item.y"}, {"q": "Q"}),
        ({"inputs": {"q": "Q", "n": 1, "ground_truth": "7"}}, None, {"q": "Q", "n": 1}),
        ({"input": {"q": "Q", "target": "de"}, "gold": "7"}, None, {"q": "Q", "target": "de"}),
        (
            {"m": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "7"}]},
            {"input": "m", "expected": "m[-1].content"},
            [{"role": "user", "content": "Q"}],
        ),
    ],
)
def test_the_gold_is_taken_out_of_the_input(row, columns, given):
    case, _ = read(row, columns=columns)
    assert (case.input, case.expected_output) == (given, "7")


@pytest.mark.parametrize(
    ("choices", "golds", "wanted", "doubt"),
    [
        ({"choice0": "a", "choice1": "b", "choice2": "c"}, [1], "b", False),
        ({"option1": "a", "option2": "b", "option3": "c"}, [1], "a", False),
        ({"choice1": "a", "choice2": "b"}, [1, 0], "ba", False),
        ({"choices": ["a", "b", "c"]}, [1, 3], "ac", False),
        ({"choices": ["a", "b", "c"]}, [1], "b", True),
        ({"choices": ["4", "2", "1"]}, [1, 2], "12", False),
        ({"choices": ["4", "2", "1"]}, [1, 0], "24", False),
    ],
)
def test_a_gold_may_be_a_position(choices, golds, wanted, doubt):
    *cases, notes = read(*({"input": "q", "gold": gold, **choices} for gold in golds))
    assert "".join(case.expected_output for case in cases) == wanted
    assert ("counted from 0" in notes) == doubt


@pytest.mark.parametrize(
    "value", [3, "some", "yes", ["a", None, {"b": 1}], {"by": "Ann"}, [[1]], [None]]
)
@pytest.mark.parametrize(
    "column", ["transcript", "turns", "simulate", "acceptable", "messages", "ideal", "質問"]
)
def test_a_value_of_another_shape_stays_metadata(column, value):
    row = {"input": "q", "answer": "a", "expected": "e"}
    (old, _), (case, _) = read(row), read({**row, column: value})
    assert case.replace(origin=None) == old.replace(origin=None, metadata={column: value})


def test_new_columns_never_clash_or_fail():
    row = {"input": "q", "Turns": 1, "turns": ["a", "b"], "unanswerable": "partly"}
    case, notes = read({**row, "transcript": [{"role": "user", "content": "a"}, {"x": 1}]})
    assert (case.turns, case.unanswerable, case.transcript) == (None, False, None)
    assert "The transcript is not read" in notes


def test_a_chosen_column_must_have_its_fields_shape():
    with pytest.raises(InputError, match="a mapping with a goal"):
        read({"aim": "Get a refund."}, columns={"simulate": "aim"})


def test_ids_are_those_of_the_first_release():
    rows = [
        {"query": "q", "reference_answer": "a"},
        {"question": "r", "target": ["a", "b"]},
        {"input": {"q": "q", "ideal": "a"}},
        {"question": "s", "choices": ["a", "b"], "gold": 0},
        {"inputs": {"q": "q"}, "expected_output": "a"},
    ]
    assert [case.id for case in load_cases(rows)] == [
        "40aefa5197",
        "55a48ea5a9",
        "e850f16aec",
        "71c6aca615",
        "35223d91b2",
    ]


def test_conversations_have_ids_of_their_own():
    rows = [{"turns": ["a"]}, {"turns": ["b"]}, {"simulate": {"goal": "a"}}]
    ids = [case.id for case in load_cases(rows)]
    assert len(set(ids)) == 3
    assert ids == [case.id for case in load_cases(rows[::-1])][::-1]
    assert read({"turns": [{"user": "a", "checks": ["bias"]}]})[0].id == ids[0]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_the_new_fields_load_back(load, tmp_path, format):
    cases = load(
        "set.yaml",
        """
        - turns: [Hi, {user: 007, expected: no, checks: {contains: 1.10}}]
        - simulate: {goal: Get a refund., max_turns: 8}
        - {input: q, acceptable: [7, seven], unanswerable: yes, checks: {contains: 1.10, bias: 1}}
        - transcript: [{role: user, content: Hi}, {role: assistant, content: Hello}]
        - {input: r, ideal: [a, b]}
        """,
    )
    assert cases[0].turns[1] == {
        "user": "007",
        "expected_output": "no",
        "checks": {"contains": "1.10"},
    }
    assert cases[1].metadata == {"simulate": {"goal": "Get a refund.", "max_turns": 8}}
    cases.append(Case(id="own", input="Hi", turns=["Hi"], metadata={"ideal": "a", "turns": 1}))
    write_cases(cases, tmp_path / f"out.{format}", format)
    loaded = load_cases(tmp_path / f"out.{format}")
    bare = {"origin": None, "metadata": {}}
    assert [case.replace(**bare) for case in loaded] == [case.replace(**bare) for case in cases]
    assert typed(loaded[2].checks["bias"]) == 1


def test_a_suite_shows_notes_and_keeps_data_for_json_match(project):
    row = {"answer": '{"answer": "a"}', "expected": {"answer": "a"}, "contexts": "One.|Two."}
    project.rows("set.jsonl", [row])
    project.write("a.eval.yaml", "cases: set.jsonl\nmetrics: [json_match]")
    result = project.run()
    result.assert_outcomes(passed=1)
    assert "list_separator" in result.text


def test_json_in_a_tables_input_loses_its_gold_and_nothing_else(load):
    rows = ['"{""q"":""When?"",""answer"":""7 am""}","""7 am"""', '"{""q"":1}",x', '"""Why?""",x']
    cases = load("langfuse.csv", "\n".join(["input,expectedOutput", *rows]))
    assert [case.input for case in cases] == ['{"q": "When?"}', '{"q":1}', "Why?"]
    assert cases[0].expected_output == "7 am"


def test_an_instruction_is_the_input_or_else_gets_a_note(load):
    notes = []
    assert load("a.jsonl", '{"instruction": "Count.", "response": "1"}')[0].input == "Count."
    load("b.jsonl", '{"instruction": "Translate.", "input": "cat"}', notes=notes)
    assert "columns: {input: instruction}" in notes[0]


def test_squad_2_marks_a_question_with_no_answer(load):
    [case] = load("a.jsonl", '{"question": "Why?", "answers": {"text": [], "answer_start": []}}')
    assert case.unanswerable


def test_llamaindex_retrieval_tables_are_joined(load):
    text = '{"queries": {"q": "When?"}, "corpus": {"n": "At 7."}, "relevant_docs": {"q": ["n"]}}'
    [case] = load("a.json", text)
    assert (case.input, case.context, case.relevant_ids) == ("When?", ["At 7."], ["n"])


def test_columns_are_guessed_in_other_languages(refusal):
    said = refusal("a.csv", "Frage;Antwort;Erwartete Antwort\nWann?;Um sieben.;sieben\n")
    assert 'actual_output: Antwort, expected_output: "Erwartete Antwort"' in said


def test_rows_between_two_stray_quotes_get_a_note(load):
    notes = []
    load("a.csv", 'question,answer\n"Two\nlines, here",ok\n', notes=notes)
    assert notes == []
    load("b.csv", 'id,question,answer\na,"5 inch?,ok\nb,q,BAD\nc,6 inch",ok\n', notes=notes)
    assert notes[0].startswith("b.csv:2: 3 lines that each look like a row")
