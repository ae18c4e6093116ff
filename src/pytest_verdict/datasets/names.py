"""The names and paths under which files keep each field of a `Case`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets.values import leaves, quoted, steps

# Inputs that are data, which a table could not tell from text that looks like JSON.
INPUT_JSON = "input.json"
LABEL_PREFIX = "label."

ALIASES: dict[str, tuple[str, ...]] = {
    "id": ("name", "testcase_id", "case_id"),
    "input": ("question", "query", "prompt", "user_input", INPUT_JSON),
    "actual_output": ("answer", "response", "output", "prediction"),
    "expected_output": ("expected", "ground_truth", "reference", "gold", "gold_answer", "target"),
    "context": ("reference_contexts",),
    "retrieval_context": ("contexts", "retrieved", "retrieved_contexts", "passages"),
    "tags": (),
    "critical": (),
    "label": (),
    "grader": (),
    "choices": (),
    "constraints": (),
    "tools_called": (),
    "expected_tools": (),
    "retrieved_ids": ("retrieved_context_ids",),
    "relevant_ids": ("reference_context_ids",),
    "latency": (),
    "transcript": (),
    "turns": (),
    "simulate": (),
    "checks": (),
    "acceptable": (),
    "unanswerable": (),
}
# Files used these names for their own ends before they were fields, so they are read only as
# places are. With each, what it must hold.
ADDED = {
    "transcript": "a list of messages",
    "turns": "a list of the user's turns",
    "simulate": "a mapping with a goal",
    "checks": "a mapping or list of metrics",
    "acceptable": "a list of answers",
    "unanswerable": "true or false",
}
CONVERSATIONS = ("transcript", "turns", "simulate")

_BEDROCK = "conversationTurns[-1]"
_ASKED = "{question,query,prompt,user_input,input}"
_ANSWERED = "{answer,response,output,output_text,result,text}"
_GOLD = (
    "{ideal,expected,expected_output,expected_answer,expected_response,ground_truth,ground_truths,"
    "reference,reference_answer,correct_answer,gold_answer}"
)
# Other tools' places for each field, best first. They gained their meaning after `ALIASES`, so they
# fill only what those leave empty, stay in the metadata, and are passed over when they hold a value
# of another shape. `{a,b}.c` stands for `a.c` and `b.c`. A path also matches the column that a
# table makes of it, such as `inputs.question` or `input_question`.
_PLACES = {
    "input": f"""
        質問 質問文 入力 プロンプト inputs request vars instruction item.{_ASKED} input.{_ASKED}
        inputs.{_ASKED} {_BEDROCK}.prompt.content[0].text""",
    "actual_output": f"""
        回答 応答 出力 predictions predicted_answer generated_answer modelResponses
        {{item,inputs}}.{{response,actual_output}} sample.output_text {_BEDROCK}.output.text
        outputs.{_ANSWERED} output.{_ANSWERED} outputs""",
    "expected_output": f"""
        正解 正答 模範解答 模範回答 期待する回答 期待される回答 想定回答 期待値
        {_GOLD} referenceResponse
        reference_answers golden_answers answers answerKey targets expected_outcome __expected1
        {{item,vars,inputs,expectations,outputs}}.{_GOLD} item.{{answer,correct_label}}
        {{reference,reference_outputs,expectations}}.{_ANSWERED} reference_outputs
        {_BEDROCK}.referenceResponses[*].content[0].text
        expected_facts expectations.expected_facts""",
    "context": f"""
        コンテキスト コンテクスト 文脈 {{item,vars,inputs,input}}.context
        expected_retrieved_context[*].content expectations.expected_retrieved_context[*].content
        {_BEDROCK}.referenceContexts[*].content[0].text""",
    "retrieval_context": f"""
        検索結果 retrieved_context {{item,inputs,outputs}}.{{contexts,retrieved_contexts}}
        outputs.context conversation.messages[-1].context
        {_BEDROCK}.output.retrievedPassages.retrievalResults[*].content.text
        {_BEDROCK}.output.retrievedResults.retrievalResults[*].content.text""",
    "retrieved_ids": "retrieved_context[*].doc_uri",
    "relevant_ids": """
        expected_retrieved_context[*].doc_uri expectations.expected_retrieved_context[*].doc_uri""",
    "tags": "タグ",
    "choices": "選択肢 options endings item.choices",
    "expected_tools": "reference_tool_calls expected_tool_calls reference_trajectory",
    "tools_called": "tool_calls predicted_trajectory",
    "transcript": "transcript turns messages conversation conversations",
    "turns": "turns conversationTurns[*].prompt.content[0].text",
    "simulate": "simulate",
    "checks": "checks",
    "acceptable": "acceptable",
    "unanswerable": "unanswerable is_impossible",
}
# Parts of a column's name, in a few languages. They only ever go into a suggestion.
_WORDS = {
    "expected_output": "gold|expect|truth|ideal|correct|reference|solution|right|正|期待|模範|想定"
    "|erwart|richtig|attendu|esperad",
    "retrieval_context": "[ck]ontext|passage|chunk|do[ck]ument|evidence|source|quelle|根拠|資料",
    "input": "question|query|prompt|input|ask|user|request|instruction|problem|問|frage|pregunta",
    "actual_output": "answer|response|reply|output|said|completion|bot|assistant|答|antwort|réponse"
    "|respuesta",
}
_METRIC_LABEL = re.compile(r"\s*label\s*\.\s*(\S.*?)\s*", re.IGNORECASE)
_ALTERNATIVES = re.compile(r"\{(.*?)\}")
_SPACING = re.compile(r"[\s_\-\u200b\ufeff]+")
CHOICE_COLUMN = re.compile(r"(?:choice|option|ending|選択肢)(\d{1,2}|[a-j])|([a-j])")

Route = tuple[Any, ...]  # A column, and the steps from there.


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    """The same for every way to write a column's name."""
    return _SPACING.sub("", name).casefold()


def _spelt_out(pattern: str) -> Iterator[str]:
    if found := _ALTERNATIVES.search(pattern):
        for name in found[1].split(","):
            yield from _spelt_out(pattern.replace(found[0], name, 1))
    else:
        yield pattern


def _flat(name: str) -> str:
    return fold_name(name).replace(".", "")


_FIELDS = {fold_name(name): field for field, others in ALIASES.items() for name in (field, *others)}
_PATHS = [
    (field, _flat(path), steps(path))
    for field, patterns in _PLACES.items()
    for pattern in patterns.split()
    for path in _spelt_out(pattern)
]
_COLUMNS = {name for _, whole, route in _PATHS for name in (whole, _flat(route[0]))}
_GOLD_COLUMNS = {whole for field, whole, _ in _PATHS if field == "expected_output"}
GOLD_NAMES = frozenset(map(fold_name, _spelt_out(_GOLD))) - {"reference"}
ANSWER_NAMES = tuple(map(fold_name, _spelt_out(_ANSWERED)))


def field_named(column: str) -> str | None:
    """The field that a column of this name fills, unless `columns:` says otherwise."""
    if label := _METRIC_LABEL.fullmatch(column):
        return LABEL_PREFIX + label[1].lower()
    folded = fold_name(column)
    return "metadata" if folded == "metadata" else _FIELDS.get(folded)


def is_listed(column: str) -> bool:
    return _flat(column) in _COLUMNS


def names_a_gold(column: str) -> bool:
    return _flat(column) in _GOLD_COLUMNS


def routes_among(columns: tuple[Any, ...]) -> dict[str, list[Route]]:
    """For each field, the places where rows with these columns may have it."""
    named = {_flat(str(column)): column for column in reversed(columns)}
    found: dict[str, list[Route]] = {}
    for field, whole, (first, *rest) in _PATHS if named.keys() & _COLUMNS else ():
        if whole in named:
            found.setdefault(field, []).append((named[whole],))
        elif _flat(first) in named:
            found.setdefault(field, []).append((named[_flat(first)], *rest))
    return found


def choice_columns(columns: tuple[Any, ...]) -> list[Any]:
    """Those such as `choice0`, `option_1` or `A` that count up from the start, in that order."""
    marks = {
        found[1] or found[2]: column
        for column in columns
        if (found := CHOICE_COLUMN.fullmatch(fold_name(str(column))))
    }
    for series in (range(100), range(1, 100), "abcdefghij"):
        wanted = [str(mark) for mark in series[: len(marks)]]
        # Columns called only a and b are more likely two systems, or two operands.
        fewest = 3 if all(len(str(column)) == 1 for column in marks.values()) else 2
        if len(marks) >= fewest and marks.keys() == set(wanted):
            return [marks[mark] for mark in wanted]
    return []


def listed(names: Iterable[str]) -> str:
    return one_line(", ".join(names), 300)


def no_known_column(row: Mapping[Any, Any], where: object) -> InputError:
    return InputError(
        f"No column has a known name. Found: {listed(path for path, _ in leaves(row))}.",
        remedy=f"Name yours in a suite, mending any wrong guess: `{columns_line(row)}`.",
        where=where,
    )


def columns_line(row: Mapping[Any, Any]) -> str:
    """A `columns:` line to paste for rows like this."""
    pairs = (f"{field}: {quoted(path)}" for field, path in guess_columns(row).items())
    return f"columns: {{{', '.join(pairs) or 'input: YOUR_COLUMN'}}}"


def guess_columns(row: Mapping[Any, Any]) -> dict[str, str]:
    """A path for each main field, going by the words in the paths and by their order."""
    texts = {path: value for path, value in leaves(row) if isinstance(value, str | list | None)}
    # Ids, dates and categories have no spaces, and come first in many files.
    left = sorted(texts, key=lambda path: not re.search(r"\s|[^\x00-\x7f]", str(texts[path])))
    asked = [path for path in left if str(texts[path]).endswith(("?", "？"))]
    guess = {"input": left.pop(left.index(asked[0]))} if asked else {}
    for field, words in _WORDS.items():
        named = [path for path in left if re.search(words, path, re.IGNORECASE)]
        if named and field not in guess:
            guess[field] = left.pop(left.index(named[0]))
    if left and "input" not in guess:
        guess["input"] = left.pop(0)
    if left and not guess.keys() & {"expected_output", "actual_output"}:
        guess["expected_output"] = left[0]
    return {field: guess[field] for field in ALIASES if field in guess}
