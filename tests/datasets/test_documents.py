import pytest

A, B = '{"input": "a", "gold": 1.10}', '{"input": "b", "gold": 2}'


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("set.jsonl", f"{A}\n\n{B}\n", [1, 3]),
        ("set.ndjson", f"\ufeff{A}\r\n\ufeff{B}", [1, 2]),
        ("set.jsonl", f"[\n{A},\n{B}]", [2, 3]),
        ("set.json", f"[\n  {A},\n\n  {B}\n]", [2, 4]),
        ("set.json", f"{A}\n{B}\n", [1, 2]),
        ("set.json", f'{{"name": "[x]", "by": [{{}}],\n"cases": [\n{A},\n{B}]}}', [3, 4]),
        ("set.json", f'{{"anything": [{A},\n{B}]}}', [1, 2]),
        ("set.json", '{"input": {"0": "a", "1": "b"}, "gold": {"0": 1.10, "1": 2}}', [None] * 2),
        ("set.json", '{"question": ["a", "b"], "ground_truth": [1.10, 2]}', [None] * 2),
        ("set.yml", "# Note\n- input: a\n  gold: 1.10\n- {input: b, gold: 2}\n", [2, 4]),
        ("set.yaml", f"version: 2\ncases:\n- {A}\n- {B}\n", [3, 4]),
    ],
)
def test_each_layout_gives_the_same_cases_with_their_lines(load, name, content, lines):
    cases = load(name, content)
    assert [(case.input, case.expected_output) for case in cases] == [("a", "1.10"), ("b", "2")]
    assert [case.origin.line for case in cases] == lines


def test_one_object_is_one_case_even_if_it_holds_a_list_of_objects(load):
    [case] = load("set.json", '{"input": "a", "data": [{"input": "b"}]}')
    assert (case.input, case.metadata) == ("a", {"data": [{"input": "b"}]})


def test_only_line_breaks_end_a_line(load):
    [case] = load("set.jsonl", '{"input": "a\u2028b\x85c"}\n')
    assert case.input == "a\u2028b\x85c"


def test_null_and_nan_are_absent_but_empty_text_is_not(load):
    [case] = load("set.jsonl", '{"input": "a", "answer": "", "gold": NaN, "context": null}')
    assert (case.actual_output, case.expected_output, case.context) == ("", None, None)


def test_half_an_emoji_cannot_break_a_report(load):
    [case] = load("set.jsonl", '{"input": "cut \\ud83d"}')
    assert case.input == "cut \ufffd"


def test_yaml_and_json_mean_the_same_and_leave_no_subclass_behind(load):
    row = """{"id": 7, "input": {"n": 1}, "answer": true, "label": false, "critical": true,
        "grader": {"kind": "json_match", "expected": {"amount": 5, "code": "5", "ok": true}},
        "expected_tools": [{"name": "pay", "arguments": {"sum": 1.5}}], "retrieved_ids": [10],
        "note": {"x": [0.5, "0.5"]}}"""
    unquoted = row.replace('"json_match"', "json_match").replace('"pay"', "pay")
    [from_json], [from_yaml] = load("set.json", row), load("set.yaml", unquoted)
    for case in (from_json, from_yaml):
        assert case.grader["expected"] == {"amount": 5, "code": "5", "ok": True}
        assert case.expected_tools == [{"name": "pay", "arguments": {"sum": 1.5}}]
        assert case.metadata == {"note": {"x": [0.5, "0.5"]}}
        assert (case.id, case.input, case.retrieved_ids) == ("7", {"n": 1}, ["10"])
        assert (case.actual_output, case.label, case.critical) == ("true", "false", True)
        texts = [case.id, case.label, case.grader["kind"], *case.grader, *case.retrieved_ids]
        assert {type(text) for text in texts} == {str}
        assert type(case.grader) is type(case.input) is dict


def test_a_comparison_test_case_loads_as_it_stands(load):
    [case] = load(
        "set.jsonl",
        '{"testcase_id": "qa-1", "task_type": "qa", "generation_params": {"temperature": 0.2},'
        ' "input": {"messages": [{"role": "user", "content": "Hi"}]},'
        ' "constraints": {"required_points": ["greets"]},'
        ' "metadata": {"difficulty": 2, "tags": ["chat"]}}',
    )
    assert (case.id, case.question, case.tags) == ("qa-1", "user: Hi", ["chat"])
    assert case.constraints == {"required_points": ["greets"]}
    assert case.metadata == {
        "task_type": "qa",
        "generation_params": {"temperature": 0.2},
        "difficulty": 2,
    }


@pytest.mark.parametrize(
    ("name", "content", "place", "cause"),
    [
        ("set.jsonl", f'{A}\n{{"input": "b', "set.jsonl:2:", "starting at column 11"),
        ("set.jsonl", f"{A},\n{B}", "set.jsonl:1:", "Remove the comma"),
        ("set.jsonl", f"{A}\n// note", "set.jsonl:2:", "JSON has no comments"),
        ("set.jsonl", "{'input': 'a'}", "set.jsonl:1:", "straight double quotes"),
        ("set.jsonl", f'{A}\n"text"', "set.jsonl:2:", "must be a mapping"),
        ("set.jsonl", f"{A}\n{{}}", "set.jsonl:2:", "must be a mapping"),
        ("set.jsonl", '{"input": 1, "input": 2}', "set.jsonl:1:", "'input' is given twice"),
        ("set.jsonl", '{"frage": "a"}', "set.jsonl:", "No column has a known name. Found: frage"),
        ("set.jsonl", " \n", "set.jsonl:", "has no cases"),
        ("set.json", f"[{A},\n{B},]", "set.json:2:", "Remove the comma"),
        ("set.json", f'[{A},\n{{"a": 1, "a": 2}}]', "set.json:2:", "'a' is given twice"),
        ("set.json", f'{{"cases": [{A}], "cases": [{B}]}}', "set.json:", "'cases' is given twice"),
        ("set.json", f'{{"train": [{A}], "test": [{B}]}}', "set.json:", "Both 'train' and 'test'"),
        ("set.json", '{"input": ["a"], "answer": []}', "set.json:", "input has 1, answer has 0"),
        ("set.json", "[]", "set.json:", "has no cases"),
        ("set.json", '{"cases": []}', "set.json:", "has no cases"),
        ("set.yaml", "# nothing\n", "set.yaml:", "has no cases"),
        ("set.yaml", "- input: a\n- b\n", "set.yaml (case 2):", "must be a mapping"),
        ("set.yaml", "context: x\ncases:\n- input: a\n", "set.yaml:", "Move them into each case"),
    ],
)
def test_a_bad_document_is_refused_with_its_place(refusal, name, content, place, cause):
    message = refusal(name, content)
    assert message.startswith(place + " ")
    assert cause in message
