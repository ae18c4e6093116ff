"""Files in the shapes that other tools save load as they are."""

import gzip
import json

import pytest

from pytest_verdict.core import limits
from pytest_verdict.datasets import load_cases

Q, A, P = "When does the pool open?", "It opens at seven.", "The pool opens at seven."
CALL = {"name": "hours", "args": {"place": "pool"}}
CHAT = [{"role": "user", "content": Q}, {"role": "assistant", "content": A}]
GOLD = {"input": Q, "expected_output": "seven", "actual_output": None}
RUN = {**GOLD, "actual_output": A}


def said(text):
    return {"content": [{"text": text}]}


SHAPES = {
    "ragas, old": (
        {"question": Q, "answer": A, "ground_truths": ["seven", "7 am"], "contexts": [P]},
        {**RUN, "acceptable": ["seven", "7 am"], "retrieval_context": [P]},
    ),
    "ragas, multi-turn": (
        {
            "user_input": [
                {"type": "human", "content": Q},
                {"type": "ai", "content": "", "tool_calls": [CALL]},
                {"type": "tool", "content": "7"},
                {"type": "ai", "content": A},
            ],
            "reference_tool_calls": [CALL],
        },
        {
            "input": Q,
            "actual_output": A,
            "expected_tools": [CALL],
            "tools_called": [{"name": "hours", "arguments": {"place": "pool"}, "result": "7"}],
        },
    ),
    "DeepEval, JSON Lines": (
        {
            "input": Q,
            "retrieval_context": f"Towels.|deepeval_source=a.pdf,deepeval_context={P}",
            "source_file": None,
        },
        {"retrieval_context": ["Towels.", P]},
    ),
    "DeepEval, conversation": (
        {"scenario": "Asks", "turns": CHAT, "expected_outcome": "seven"},
        {**RUN, "turns": None, "simulate": None},
    ),
    "DeepEval, joined conversation": (
        {"turns": f"user: {Q}|assistant: {A} [retrieval_context: a|b]"},
        {"input": Q, "actual_output": A},
    ),
    "DeepEval, scenario": (
        {"scenario": "Learn the hour.", "turns": None, "expected_outcome": "seven"},
        {"simulate": {"goal": "Learn the hour."}},
    ),
    "LlamaIndex": (
        {"query": Q, "reference_answer": "seven", "reference_contexts": [P]},
        {**GOLD, "context": [P]},
    ),
    "LangSmith": ({"inputs": {"question": Q}, "outputs": {"answer": "seven"}}, GOLD),
    "LangSmith, own keys": ({"inputs": {"frage": Q}, "outputs": {"antwort": "seven"}}, GOLD),
    "LangSmith, chat": (
        {"inputs": {"messages": CHAT[:1]}, "outputs": {"message": CHAT[1]}},
        {"input": {"messages": CHAT[:1]}, "expected_output": A, "actual_output": None},
    ),
    "LangSmith, table": ({"input_question": Q, "output_answer": "seven"}, GOLD),
    "LangSmith, experiment": (
        {"inputs.question": Q, "outputs.answer": A, "reference.answer": "seven"},
        RUN,
    ),
    "Langfuse": ({"input": Q, "expectedOutput": {"answer": "seven"}, "status": "ACTIVE"}, GOLD),
    "MLflow 3": (
        {
            "inputs": {"question": Q, "context": P},
            "outputs": {"response": A},
            "expectations": {"expected_response": "seven"},
            "tags": {"topic": "pool"},
        },
        {**RUN, "context": [P], "tags": ["topic:pool"]},
    ),
    "MLflow 2": ({"inputs": Q, "predictions": A, "targets": "seven"}, RUN),
    "MLflow, agents": (
        {
            "request": Q,
            "response": {"choices": [{"message": CHAT[1]}]},
            "expected_facts": ["seven"],
            "retrieved_context": [{"doc_uri": "a", "content": P}],
            "expected_retrieved_context": [{"doc_uri": "b"}],
        },
        {**RUN, "retrieval_context": [P], "retrieved_ids": ["a"], "relevant_ids": ["b"]},
    ),
    "OpenAI evals": (
        {"input": CHAT[:1], "ideal": ["seven", "7 am"]},
        {"input": CHAT[:1], "expected_output": "seven", "acceptable": ["seven", "7 am"]},
    ),
    "OpenAI platform": (
        {"item": {"input": Q, "ideal": "seven"}, "sample": {"output_text": A}},
        RUN,
    ),
    "OpenAI fine-tuning": ({"messages": CHAT}, {"input": Q, "actual_output": A}),
    "a chat to answer": ({"messages": CHAT[:1]}, {"input": {"messages": CHAT[:1]}}),
    "Azure": (
        {"query": Q, "response": CHAT[1:], "context": P, "ground_truth": "seven"},
        {**RUN, "context": [P]},
    ),
    "Azure, conversation": (
        {"conversation": {"messages": [CHAT[0], {**CHAT[1], "context": P}]}},
        {"input": Q, "actual_output": A, "retrieval_context": [P]},
    ),
    "Bedrock": (
        {
            "prompt": Q,
            "referenceResponse": "seven",
            "modelResponses": [{"response": A, "modelIdentifier": "bot"}],
        },
        RUN,
    ),
    "Bedrock, RAG": (
        {
            "conversationTurns": [
                {
                    "prompt": said(Q),
                    "referenceResponses": [said("seven")],
                    "output": {
                        "text": A,
                        "retrievedPassages": {"retrievalResults": [{"content": {"text": P}}]},
                    },
                }
            ]
        },
        {**RUN, "retrieval_context": [P], "turns": None},
    ),
    "Bedrock, two turns": (
        {"conversationTurns": [{"prompt": said("Hi")}, {"prompt": said(Q)}]},
        {"input": None, "turns": ["Hi", Q]},
    ),
    "Inspect": (
        {"input": Q, "target": ["seven", "7 am"]},
        {**GOLD, "acceptable": ["seven", "7 am"]},
    ),
    "promptfoo": (
        {"vars": {"query": Q, "context": P}, "assert": [{"type": "icontains", "value": "seven"}]},
        {**GOLD, "context": [P], "checks": {"contains": {"text": ["seven"]}}},
    ),
    "HotpotQA": (
        {"question": Q, "context": [["Pool", [P, " It is heated."]]]},
        {"context": [f"Pool: {P} It is heated."]},
    ),
    "SQuAD": (
        {"question": Q, "answers": {"text": ["seven", "at seven"], "answer_start": [3, 0]}},
        {**GOLD, "acceptable": ["seven", "at seven"]},
    ),
    "MT-Bench": (
        {"turns": ["3 + 4?", "Say why.", "Twice that?"], "reference": ["7", "", "14"]},
        {
            "input": None,
            "expected_output": "14",
            "turns": [
                {"user": "3 + 4?", "expected_output": "7"},
                "Say why.",
                {"user": "Twice that?", "expected_output": "14"},
            ],
        },
    ),
    "Japanese": (
        {"質問": Q, "回答": A, "正解": "seven", "コンテキスト": P, "タグ": "料金、返品"},
        {**RUN, "context": [P], "tags": ["料金", "返品"]},
    ),
}


@pytest.mark.parametrize("tool", SHAPES)
@pytest.mark.parametrize("name", ["set.jsonl", "set.json", "set.yaml"])
def test_a_row_loads_as_it_is(load, tool, name):
    row, wanted = SHAPES[tool]
    notes = []
    [case] = load(name, json.dumps(row), notes=notes)
    assert {field: getattr(case, field) for field in wanted} == wanted
    assert notes == []


def test_a_table_spells_out_the_same_data(load):
    [old] = load("a.csv", "question,ground_truths\nWhen?,\"['seven', '7 am']\"\n")
    assert (old.expected_output, old.acceptable) == ("seven", ["seven", "7 am"])
    [case] = load("b.csv", 'inputs,outputs\n"{""q"": ""When?""}","{""a"": ""seven""}"\n')
    assert (case.input, case.expected_output) == ("When?", "seven")


def test_a_japanese_sheet_loads_in_its_own_encoding(load, refusal):
    saved = "三月の評価\n質問,回答,critical\n何時？,七時,はい\n".encode("cp932")
    assert "encoding: cp932" in refusal("set.csv", saved)
    [case] = load("set.csv", saved, encoding="cp932")
    assert (case.input, case.actual_output, case.critical) == ("何時？", "七時", True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["set.yaml", "set.json"])
def test_what_pydantic_evals_saves_is_a_golden_set(project, name):
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Contains, IsInstance, LLMJudge

    checks = (Contains("seven", case_sensitive=False), IsInstance("str"))
    case = Case(name="hour", inputs={"question": Q}, expected_output="seven", evaluators=checks)
    Dataset(name="pool", cases=[case], evaluators=[LLMJudge("Polite")]).to_file(project.path / name)
    notes = []
    [read] = load_cases(project.path / name, notes=notes)
    assert (read.id, read.input, read.expected_output) == ("hour", Q, "seven")
    assert read.checks == {"contains": {"text": ["seven"]}}
    assert "own `evaluators` is not run" in notes[0]
    assert "not run: IsInstance" in notes[1]
    assert "actual_output" in project.run(name, "--evals-metric", "contains").text


@pytest.mark.slow
def test_parquet(tmp_path, load, refusal, monkeypatch):
    import pyarrow
    from pyarrow import parquet

    row = {"question": Q, "ground_truths": ["seven"], "contexts": [P * 50], "answer": None}
    parquet.write_table(pyarrow.Table.from_pylist([row] * 200), tmp_path / "saved")
    saved = (tmp_path / "saved").read_bytes()
    cases = load("set.parquet", saved)
    assert len(cases) == 200
    assert (cases[0].expected_output, cases[0].retrieval_context) == ("seven", [P * 50])
    assert "cannot be read as Parquet" in refusal("set.parquet", saved[:-20])
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    assert "Unpacked, the file is larger" in refusal("set.parquet", saved)


def test_gzip(load, refusal, monkeypatch):
    packed = gzip.compress(b"input,answer\n" + b"a,b\n" * 500)
    assert len(load("set.csv.gz", packed)) == 500
    assert "damaged or cut short" in refusal("set.csv.gz", packed[:-9])
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    assert "Unpacked, the file is larger than the limit" in refusal("set.csv.gz", packed)


def test_compressed_sets_and_suites_called_evals_are_collected(project):
    row = b'{"id": "a", "answer": "x", "expected": "x"}'
    (project.path / "packed.eval.jsonl.gz").write_bytes(gzip.compress(row))
    project.write("bad.evals.yaml", "cases: [{answer: x, expected: y}]\nmetrics: [equals]")
    project.run("--evals-metric", "equals").assert_outcomes(passed=1, failed=1)
