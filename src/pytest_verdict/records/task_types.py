"""The task types, as an author needs to know them."""

from typing import Any, NamedTuple

from pytest_verdict.core.errors import InputError, suggest


class TaskType(NamedTuple):
    summary: str
    gold_shape: str
    notes: str
    # The fields of a small draft that depend on the type.
    example: dict[str, Any]


def _example(prompt: str, gold: Any, right: Any, wrong: Any, **grader: Any) -> dict[str, Any]:
    discrimination = {"positive": [right], "negative": [wrong]}
    return {"prompt": prompt, "gold": gold, "grader": grader, "discrimination": discrimination}


TASK_TYPES = {
    "numeric": TaskType(
        "The answer is one real number.",
        "A number, or an expression as text, such as 5/14.",
        "target is a number or an expression: ^, 5!, combinations(5,2), log10, e, pi. An answer"
        " passes within rel_tol or abs_tol, or within 1e-9 when neither is given. units is a note.",
        _example("What is 3/4 of 10?", 7.5, "15/2", 7, kind="numeric", target="3/4*10"),
    ),
    "exact_answer": TaskType(
        "The answer is one short text.",
        "Text.",
        "The answer must equal gold after the normalize steps, in order: trim, lowercase,"
        " strip_punct, strip_latex.",
        _example(
            "Which planet is nearest the Sun?",
            "Mercury",
            "mercury",
            "Venus",
            kind="exact_match",
            normalize=["trim", "lowercase"],
        ),
    ),
    "set_answer": TaskType(
        "The answer is several items.",
        "A list of texts.",
        "The answer must hold the expected items and no others, in any order unless"
        " order_sensitive is set. Text is split at commas and line breaks.",
        _example(
            "List the divisors of 9.",
            ["1", "3", "9"],
            "9, 3, 1",
            "1, 3",
            kind="set_match",
            expected=["1", "3", "9"],
        ),
    ),
    "mcq": TaskType(
        "The answer is one of the choices.",
        "The text of the correct choice.",
        "correct is the text of one of choices. Give the choices without letters: they are"
        " lettered when the task is put to a model.",
        _example("Which is a metal?", "Tin", " Tin", "Neon", kind="mcq", correct="Tin")
        | {"choices": ["Neon", "Tin", "Sulphur"]},
    ),
    "regex_answer": TaskType(
        "The answer has a form that a pattern describes.",
        "A text that the pattern is found in.",
        "pattern is a JavaScript regular expression, found anywhere unless it has ^ and $.",
        _example(
            "Write 255 in hexadecimal.",
            "FF",
            "0xff",
            "FFF",
            kind="regex",
            pattern="^(0x)?ff$",
            flags="i",
        ),
    ),
    "json_answer": TaskType(
        "The answer is structured data.",
        "Any JSON value.",
        "Give expected, a JSON Schema as schema, or both. Write the positive and negative cases"
        " as data, not as text that holds JSON.",
        _example(
            "Give the point (2, 5) as JSON with x and y.",
            {"x": 2, "y": 5},
            {"y": 5, "x": 2},
            {"x": 5, "y": 2},
            kind="json_match",
            expected={"x": 2, "y": 5},
        ),
    ),
    "free_response": TaskType(
        "The answer is prose, which a chat judge holds to a rubric.",
        "One good answer, as text.",
        "criteria is a list of {description, weight}. With no chat judge the rubric is not run,"
        " and the record rests on its verification.",
        _example(
            "Why does ice float?",
            "It is less dense than liquid water.",
            "Water expands as it freezes, so ice has the lower density.",
            "It is colder than the water.",
            kind="llm_rubric",
            criteria=[{"description": "Says that ice is less dense than liquid water"}],
            judge_prompt="Judge the physics, not the style.",
            pass_threshold=1,
        ),
    ),
    "symbolic": TaskType(
        "The answer is a formula, an equation, a tuple, an interval, a set or a matrix.",
        "Text, in LaTeX or plain notation.",
        "Any form that is equivalent to target passes. evals-mcp-server cannot run this type.",
        _example(
            "Differentiate x^2 + x.", "2x + 1", "1 + 2x", "2x", kind="symbolic", target="2x + 1"
        ),
    ),
}


def task_type_named(name: object) -> TaskType:
    if not isinstance(name, str) or name not in TASK_TYPES:
        raise InputError(f"Unknown task type {name!r}.", remedy=suggest(str(name), TASK_TYPES))
    return TASK_TYPES[name]
