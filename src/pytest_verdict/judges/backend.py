"""The questions that metrics may put to a judge."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.score import Claim
from pytest_verdict.core.transcript import Turn
from pytest_verdict.judges.conversation import check_each_turn

Ability = Literal["claims", "relevancy", "chat"]
T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    """A question for a chat judge.

    `prompt` names a file of instructions, which a user may override, and `variables` fill that
    template with what the suite's author wrote. `material` is the text under judgement, by heading;
    it is fenced off so that it cannot give orders. `schema` is the reply's JSON Schema.
    """

    prompt: str
    material: Mapping[str, str]
    schema: Mapping[str, Any]
    output_tokens: int
    variables: Mapping[str, Any] = field(default_factory=dict)


class Relevancy(NamedTuple):
    """Each statement as `relevant` or `irrelevant`, or a `rating` of the whole from 0 to 1."""

    statements: list[Claim]
    rating: float | None = None


class Backend(ABC):
    """A judging model. Any question may raise `JudgeError`, `BudgetExceeded` or `FatalError`.

    Constructing one is cheap: it loads no model and needs no key until a reply is not in the cache.
    """

    name: str
    # Changes whenever the same model could be led to other verdicts, as by a new prompt.
    version: str
    abilities: frozenset[Ability]
    # What a reader of this judge's scores should know; printed with the summary.
    caveat = ""
    # The same for its verdicts on what tools returned; added to each such score's reason.
    caveat_on_tools = ""
    # Whether it can be shown examples of how people judged.
    takes_examples = False
    # What to do about a metric that needs an ability which this judge lacks.
    remedy = "Choose a chat judge with --evals-judge PROVIDER:MODEL, such as anthropic."

    @abstractmethod
    async def check_claims(
        self, text: str, passages: Sequence[str], *, question: str, contradictions: bool
    ) -> list[Claim]:
        """Each claim of `text` as `supported`, `contradicted` or `unsupported` by `passages`.

        The list is empty when the text claims nothing. Unless `contradictions` is set, a judge that
        would need more work to find them may call them unsupported.
        """

    async def check_turns(
        self, turns: Sequence[Turn], passages: Sequence[str], *, contradictions: bool
    ) -> list[Claim]:
        """`check_claims` for every reply, against `passages` and what came before that reply."""
        return await check_each_turn(self.check_claims, turns, passages, contradictions)

    @abstractmethod
    async def check_relevancy(self, text: str, *, question: str) -> Relevancy:
        """Whether the statements of `text` address `question`."""

    async def ask(self, question: Question, read: Callable[[Any], T]) -> T:
        """Put any question to a chat judge.

        `read` gets JSON that fits the schema. If it raises `ValueError`, the judge is asked again.
        """
        raise JudgeError(
            f"The judge {self.name} cannot answer free-form questions.",
            remedy=self.remedy,
        )

    def close(self) -> None:  # noqa: B027
        """Release what the judge has opened."""


class _Closable(Protocol):
    def close(self) -> None: ...


M = TypeVar("M", bound=_Closable)


class LoadedModels:
    """Models that live in this process and are slow to load. Several runtimes may share them."""

    def __init__(self) -> None:
        self._models: dict[str, Any] = {}
        self._lock = threading.Lock()

    def get(self, name: str, make: Callable[[], M]) -> M:
        with self._lock:
            if name not in self._models:
                self._models[name] = make()
            model: M = self._models[name]
            return model

    def forget(self, model: object) -> None:
        """For one that could not be loaded, so that the next judge to be opened tries afresh."""
        with self._lock:
            self._models = {name: kept for name, kept in self._models.items() if kept is not model}

    def close(self) -> None:
        for model in list(self._models.values()):
            model.close()
