"""Graders: hold a model's final answer against a reference, with no judge unless one is needed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from pytest_verdict.core.errors import suggest
from pytest_verdict.core.hooks import registered
from pytest_verdict.core.validation import keys_of, violations
from pytest_verdict.core.words import suite_language
from pytest_verdict.graders.grader import (
    Attempt,
    Grade,
    Grader,
    JudgedGrader,
    NoAnswer,
    unexecutable,
)

if TYPE_CHECKING:
    from pytest_verdict.judges.backend import Backend


__all__ = [
    "Attempt",
    "Grade",
    "Grader",
    "NoAnswer",
    "grade",
    "grade_with",
    "grader_kinds",
    "needs_chat_judge",
    "parse_grader",
]

Spec = Mapping[str, Any] | str | Grader


def grade(
    grader: Spec,
    output: object,
    *,
    gold: object = None,
    choices: Sequence[str] | None = None,
    extract: bool = True,
    language: str | None = None,
) -> Grade:
    """Grade `output`. The result is true when it passed, and its repr says why.

    `grader` is a spec such as `{"kind": "numeric", "target": "5/14"}`, or the name of a kind. One
    with no reference of its own takes `gold`. The final answer is first extracted from `output`,
    unless `extract` is off. `language`, such as `de`, settles a figure like `70.000` where the
    words do not; in a suite it is the suite's. A grader that cannot run raises `InputError`.
    """
    __tracebackhide__ = True
    language = language or suite_language.get()
    attempt = Attempt(output, gold, tuple(choices or ()), extract, language=language)
    return parse_grader(grader, gold=gold, choices=choices).grade(attempt)


async def grade_with(
    judge: "Backend",
    grader: Spec,
    output: object,
    *,
    prompt: str = "",
    gold: object = None,
    choices: Sequence[str] | None = None,
    extract: bool = True,
) -> Grade:
    """`grade` for every kind, those that need a judge too. It never blocks the event loop."""
    import asyncio

    parsed = parse_grader(grader, gold=gold, choices=choices)
    attempt = Attempt(output, gold, tuple(choices or ()), extract, prompt, suite_language.get())
    if isinstance(parsed, JudgedGrader):
        return await parsed.ask(judge, attempt)
    return await asyncio.to_thread(parsed.grade, attempt)


def grader_kinds() -> dict[str, type[Grader]]:
    """Every kind of grader, built in or installed, by name."""
    return registered("verdict_graders", "pytest_verdict.graders.kinds")


def needs_chat_judge(grader: Spec) -> bool:
    """Whether this spec is of a kind that only a chat judge can grade. It checks nothing else."""
    kind = grader_kinds().get(str(_as_options(grader).get("kind")))
    return kind is not None and issubclass(kind, JudgedGrader)


def parse_grader(
    spec: Spec, *, gold: object = None, choices: Sequence[str] | None = None
) -> Grader:
    """`spec` as a checked grader. If it has no reference of its own, it takes `gold`."""
    if isinstance(spec, Grader):
        return spec
    options = _as_options(spec)
    kinds = grader_kinds()
    name = options.get("kind")
    if not isinstance(name, str) or name not in kinds:
        problem = "The grader has no `kind`." if name is None else f"Unknown grader kind {name!r}."
        raise unexecutable(problem, suggest(str(name or ""), kinds))
    kind = kinds[name]
    if gold is not None and kind.reference and not kind.has_reference(options):
        options[kind.reference] = kind.from_gold(gold, tuple(choices or ()))
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise unexecutable(*_explain(kind, error)) from None


def _as_options(spec: Spec) -> dict[str, Any]:
    if isinstance(spec, Mapping):
        return dict(spec)
    return {"kind": spec.kind if isinstance(spec, Grader) else spec}


def _explain(kind: type[Grader], error: ValidationError) -> tuple[str, str]:
    wrong = violations(error)[0]
    option = wrong.dotted()
    if wrong.is_unknown_key:
        remedy = "Remove it." if wrong.path[1:] else suggest(option, keys_of(kind))
        return f"The {kind.name} grader has no option {option!r}.", remedy
    if wrong.is_missing:
        also = " Outside a record, an expected output fills it." if option == kind.reference else ""
        return f"The {kind.name} grader needs `{option}`.", f"Add it.{also}"
    subject = f"`{option}` of the" if option else "The"
    return f"{subject} {kind.name} grader is not valid: {wrong.message}.", ""
