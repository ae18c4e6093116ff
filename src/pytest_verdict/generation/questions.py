"""Having a chat model write questions on passages, and then check each before it is kept."""

import random
import uuid
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, zip_longest
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple, TypeVar

from pytest_verdict.core.case import Case
from pytest_verdict.core.concurrency import ask_each
from pytest_verdict.core.errors import BudgetExceeded, FatalError, VerdictError
from pytest_verdict.core.usage import charging
from pytest_verdict.core.words import terms
from pytest_verdict.generation.documents import Passage, PassageIndex
from pytest_verdict.judges.prompting import TEXT, for_each, in_order, messages, one_of, record
from pytest_verdict.models.gateway import Gateway
from pytest_verdict.models.provider import Request
from pytest_verdict.models.spec import ModelSpec

T = TypeVar("T")
Kind = Literal["one_passage", "two_passages", "unanswerable"]

# Of every seven rows.
_MIX: tuple[Kind, ...] = (
    *("one_passage", "one_passage", "two_passages", "unanswerable"),
    *("one_passage", "one_passage", "one_passage"),
)
# Rows in one call: enough to share its instructions, and few enough to be done with care.
_BATCH = 4
# Dropped rows are made up for from other passages, this many times.
_MORE_ROUNDS = 3
_SEARCHED = 3
_ALIKE = 0.85

_WRITE = """\
You write test questions for an assistant that answers from a set of documents. For each numbered \
task, write one question and its reference answer, both in the language of that task's passage.

Ask as a real user would who has not seen the documents: briefly, in everyday words, and about \
something that matters to them. Name the subject, so that the question stands alone. Never mention \
a passage, document or section, and do not copy a sentence. Differ from any "already asked".

- one_passage: the passage answers it. The reference is a sentence or two, from it alone.
- two_passages: a full answer needs a fact from each of the two passages.
- unanswerable: it is on the passage's subject, and asks for a fact that such documents might give \
but this one does not. The reference says in one sentence that the documents do not tell."""
_CHECK = """\
You check test questions before they are used. For each numbered task, going by its passages alone:

- stands_alone: yes if a reader who has not seen the passages can tell what is asked. It is no if \
the question mentions "the passage" or "this document", or has an "it" or "this" that names nothing.
- answered_by: which passages it takes to answer the question in full: first, second, both, other \
(a later one), or none if they do not answer it.
- reference: supported if it answers the question and the passages back all of it; declines if it \
says that there is no answer; otherwise wrong."""
_WRITTEN = record(question=TEXT, reference=TEXT)
_CHECKED = record(
    why=TEXT,
    stands_alone=one_of("yes", "no"),
    answered_by=one_of("first", "second", "both", "other", "none"),
    reference=one_of("supported", "declines", "wrong"),
)


class _Task(NamedTuple):
    kind: Kind
    passages: tuple[Passage, ...]
    question: str = ""
    reference: str = ""


@dataclass
class Generated:
    cases: list[Case] = field(default_factory=list)
    # How many were dropped, by cause.
    dropped: Counter[str] = field(default_factory=Counter)
    # The last error of a call, and the one that ended the work early, if any.
    last_error: VerdictError | None = None
    stopped_by: VerdictError | None = None


class QuestionWriter:
    def __init__(
        self, passages: Sequence[Passage], model: ModelSpec, gateway: Gateway, *, seed: int = 0
    ) -> None:
        self._model, self._gateway = model, gateway
        self._index = PassageIndex(passages)
        self._next_passage = _spread(passages, random.Random(seed))
        self._asked: dict[str, list[str]] = defaultdict(list)
        self._kept: list[_Task] = []
        self._kept_terms: list[set[str]] = []
        self._made = Generated()

    async def write(self, size: int) -> Generated:
        wanted = Counter(kind for kind, _ in zip(cycle(_MIX), range(size)))
        for round in range(1 + _MORE_ROUNDS):
            lacking = wanted - Counter(task.kind for task in self._kept)
            if round > 1:
                # Some documents give no question of the harder kinds.
                lacking = Counter({_MIX[0]: size})
            kinds = _interleaved(lacking)[: size - len(self._kept)]
            before = len(self._kept)
            with charging(repeat=round):
                await self._round([self._task(kind) for kind in kinds])
            is_futile = len(self._kept) == before and (round > 1 or not self._kept)
            if len(self._kept) == size or self._made.stopped_by or is_futile:
                break
        numbers = Counter[str]()
        for task in self._kept:
            numbers[stem := PurePosixPath(task.passages[0].file).stem] += 1
            self._made.cases.append(_as_case(task, f"{stem}-{numbers[stem]}"))
        return self._made

    def _task(self, kind: Kind) -> _Task:
        passage = next(self._next_passage)
        if kind != "two_passages":
            return _Task(kind, (passage,))
        near = [each for each in self._index.nearest(passage.text, 3) if each.text != passage.text]
        return _Task(kind, (passage, near[0])) if near else _Task("one_passage", (passage,))

    async def _round(self, tasks: Sequence[_Task]) -> None:
        fresh, seen = [], list(self._kept_terms)
        for task in await self._in_batches(tasks, self._draft):
            self._asked[task.passages[0].id].append(task.question)
            words = terms(task.question)
            if not (words and task.reference):
                self._made.dropped["came back empty"] += 1
            elif any(len(words & other) >= _ALIKE * len(words | other) for other in seen):
                self._made.dropped["repeated another"] += 1
            else:
                fresh.append(task)
                seen.append(words)
        for checked in await self._in_batches(fresh, self._check):
            if isinstance(checked, str):
                self._made.dropped[checked] += 1
            else:
                self._kept.append(checked)
                self._kept_terms.append(terms(checked.question))

    async def _in_batches(
        self, tasks: Sequence[_Task], work: Callable[[Sequence[_Task]], Awaitable[list[T]]]
    ) -> list[T]:
        """A call that fails costs only its own rows."""

        async def attempt(batch: Sequence[_Task]) -> list[T]:
            try:
                return await work(batch)
            except (FatalError, BudgetExceeded) as error:
                self._made.stopped_by = error
            except VerdictError as error:
                self._made.last_error = error
                self._made.dropped["got no usable reply"] += len(batch)
            return []

        batches = [tasks[start : start + _BATCH] for start in range(0, len(tasks), _BATCH)]
        return [result for results in await ask_each(batches, attempt) for result in results]

    async def _draft(self, tasks: Sequence[_Task]) -> list[_Task]:
        def shown(task: _Task) -> dict[str, str]:
            asked = "\n".join(self._asked[task.passages[0].id][-10:])
            return {"kind": task.kind, **_shown(task.passages), "already asked": asked}

        def usual(task: _Task) -> dict[str, str]:
            # Unlike any other, or it would be dropped as a duplicate.
            return {"question": f"What of {uuid.uuid4()}?", "reference": "A usual answer. " * 6}

        said = await self._ask(_WRITE, tasks, shown, _WRITTEN, usual)
        return [
            task._replace(question=each["question"].strip(), reference=each["reference"].strip())
            for task, each in zip(tasks, said, strict=True)
        ]

    async def _check(self, tasks: Sequence[_Task]) -> list[_Task | str]:
        def shown(task: _Task) -> dict[str, str]:
            passages = list(task.passages)
            if task.kind == "unanswerable":
                # Another document may well have the answer.
                passages += self._index.nearest(task.question, _SEARCHED)
            words = {"question": task.question, "reference": task.reference}
            return _shown(list(dict.fromkeys(passages))) | words

        def usual(task: _Task) -> dict[str, str]:
            by = {"one_passage": "first", "two_passages": "both"}.get(task.kind, "none")
            reference = "declines" if by == "none" else "supported"
            return {"stands_alone": "yes", "answered_by": by, "reference": reference}

        said = await self._ask(_CHECK, tasks, shown, _CHECKED, usual)
        return [_judged(task, each) for task, each in zip(tasks, said, strict=True)]

    async def _ask(
        self,
        instructions: str,
        tasks: Sequence[_Task],
        shown: Callable[[_Task], Mapping[str, str]],
        item: Mapping[str, Any],
        usual: Callable[[_Task], Mapping[str, str]],
    ) -> list[Any]:
        """`usual` stands in for a reply in a dry run, which must count the calls that follow."""
        material = {
            f"task {number} {heading}": text
            for number, task in enumerate(tasks, 1)
            for heading, text in shown(task).items()
            if text
        }
        chat = messages(instructions, material)
        request = Request(chat, 100 + 200 * len(tasks), for_each(len(tasks), item))
        try:
            return await self._gateway.ask(self._model, request, in_order)
        except VerdictError as error:
            if error.reason != "dry_run":
                raise
            return list(map(usual, tasks))


def _spread(passages: Sequence[Passage], generator: random.Random) -> Iterator[Passage]:
    """One from each document in turn, so that a long one does not crowd out the others."""
    by_file = defaultdict(list)
    for passage in generator.sample(passages, len(passages)):
        by_file[passage.file].append(passage)
    return cycle([each for row in zip_longest(*by_file.values()) for each in row if each])


def _interleaved(counts: Counter[Kind]) -> list[Kind]:
    places = [(n / number, kind) for kind, number in counts.items() for n in range(number)]
    return [kind for _, kind in sorted(places)]


def _shown(passages: Sequence[Passage]) -> dict[str, str]:
    return {
        f"passage {number}": f"({passage.file}: {passage.heading})\n{passage.text}"
        for number, passage in enumerate(passages, 1)
    }


def _judged(task: _Task, said: Mapping[str, str]) -> _Task | str:
    """The task as it is to be kept, or why it is dropped."""
    by = said["answered_by"]
    if said["stands_alone"] != "yes":
        return "did not stand alone"
    if task.kind == "unanswerable":
        is_sound = by == "none" and said["reference"] == "declines"
        return task if is_sound else "turned out not to be unanswerable"
    if by in ("none", "other") or said["reference"] != "supported":
        return "had a reference that the passage does not support"
    if task.kind == "two_passages" and by != "both":
        return task._replace(kind="one_passage", passages=(task.passages[by == "second"],))
    return task


def _as_case(task: _Task, id: str) -> Case:
    unanswerable = task.kind == "unanswerable"
    return Case(
        id=id,
        input=task.question,
        expected_output=task.reference,
        context=[passage.text for passage in task.passages],
        relevant_ids=[] if unanswerable else [passage.id for passage in task.passages],
        tags=["generated", *([] if task.kind == "one_passage" else [task.kind.replace("_", "-")])],
        unanswerable=unanswerable,
    )
