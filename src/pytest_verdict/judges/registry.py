"""The kinds of judge that can be named, and opening one. Any other name is a chat model's."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.hooks import hookimpl, registered
from pytest_verdict.core.settings import Settings
from pytest_verdict.judges.backend import Ability, Backend, LoadedModels
from pytest_verdict.models.spec import ModelSpec

if TYPE_CHECKING:
    from pytest_verdict.judges.chat import ChatJudge
    from pytest_verdict.models.gateway import Gateway


@dataclass(frozen=True)
class JudgeSetup:
    """All that a judge is opened with. `spec.name` is what the user wrote after the colon."""

    spec: ModelSpec
    settings: Settings
    # A function, since a suite that asks no judge should not wait for the gateway's imports.
    gateway: Callable[[], "Gateway"]
    models: LoadedModels
    # How many processes share this machine.
    workers: int = 1
    decomposer: ModelSpec | None = None
    prompts: Path | None = None
    # Whether any cap on spending applies, for which a model's price must be known.
    capped: bool = False
    # The folder of the suite that names the judge, if one does.
    folder: Path | None = None


@dataclass(frozen=True)
class JudgeKind:
    """The word before the colon in a judge's name. Return these from `verdict_judges`.

    `open` must be cheap: it is called for every suite, before anything is asked.
    """

    name: str
    open: Callable[[JudgeSetup], Backend]
    _: KW_ONLY
    # What it can do by itself, for `verdict metric list`.
    abilities: frozenset[Ability] = frozenset({"claims", "relevancy"})
    # Whether a chat model, the `decomposer`, gives it the other abilities.
    takes_decomposer: bool = False


def _open_chat(setup: JudgeSetup) -> "ChatJudge":
    from pytest_verdict.judges.chat import ChatJudge

    setup.gateway().check(setup.spec, capped=setup.capped)
    return ChatJudge(setup.spec, setup.gateway(), setup.prompts)


def _open_jev(setup: JudgeSetup) -> Backend:
    from pytest_verdict.judges.jev import JevJudge

    setup.gateway().check(setup.spec, capped=setup.capped)
    splitter = _open_chat(replace(setup, spec=setup.decomposer)) if setup.decomposer else None
    return JevJudge(setup.spec, setup.gateway(), splitter)


def _open_embedded(setup: JudgeSetup) -> Backend:
    from pytest_verdict.judges.local.embedded import LocalJudge

    model = setup.spec.name
    if model and setup.folder and (setup.folder / model).is_dir():
        model = os.path.relpath(setup.folder / model, setup.settings.root)
    return LocalJudge(model, setup.settings, setup.gateway, setup.models, workers=setup.workers)


CHAT = JudgeKind("chat", _open_chat, abilities=frozenset({"claims", "relevancy", "chat"}))


@hookimpl
def verdict_judges() -> list[JudgeKind]:
    return [
        JudgeKind("local", _open_embedded),
        JudgeKind("jev", _open_jev, abilities=frozenset({"relevancy"}), takes_decomposer=True),
    ]


def judge_kinds() -> dict[str, JudgeKind]:
    return registered("verdict_judges", __name__)


def judge_kind(spec: ModelSpec | str) -> JudgeKind:
    """Raises `InputError` if `spec` names neither a kind of judge nor a provider."""
    spec = ModelSpec.model_validate(spec)
    if kind := judge_kinds().get(spec.provider):
        return kind
    from pytest_verdict.models.spec import provider_names

    if spec.provider in provider_names():
        return CHAT
    remedy = f"Write PROVIDER:MODEL. {suggest(spec.provider, {*provider_names(), *judge_kinds()})}"
    raise InputError(f"{spec.model!r} names no provider that is known.", remedy=remedy)


def kinds_able_to(ability: Ability | None) -> tuple[str, ...]:
    """For a reader. `jev+chat` is Jev with a decomposer."""
    kinds = sorted([*judge_kinds().values(), CHAT], key=lambda kind: kind.takes_decomposer)
    return tuple(
        kind.name if ability in kind.abilities else f"{kind.name}+chat"
        for kind in kinds
        if ability and (ability in kind.abilities or kind.takes_decomposer)
    )
