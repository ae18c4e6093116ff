"""The judges that the operator has set up. A client can choose among them, and name no other."""

from collections.abc import Iterable

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.models.environment import Environment
from pytest_verdict.models.model import Model
from pytest_verdict.models.spec import ModelSpec


class Judges:
    """`offered` are `[NAME=]SPEC`. `llm`, `jev` and `local` name the first judge of their kind."""

    def __init__(self, settings: Settings, offered: Iterable[str]) -> None:
        self.default = settings.judge
        self.by_name = {self.default: self.default}
        for entry in offered:
            name, _, spec = entry.partition("=")
            self.by_name[name] = spec or name
            if not name or entry.endswith("="):
                remedy = "Write [NAME=]PROVIDER:MODEL."
                raise InputError(f"{entry!r} is not a judge to offer.", remedy=remedy)
        for spec in filter(None, [*self.by_name.values(), settings.decomposer]):
            if (provider := ModelSpec(model=spec).provider) != "local":
                # The operator's mistake, so it is told now and not to some client later.
                Model.resolve(ModelSpec(model=spec), Environment(settings.env_file))
            self.by_name.setdefault(provider if provider in ("jev", "local") else "llm", spec)

    def choose(self, name: str | None) -> str:
        """The spec of the judge called `name`, or of the default one."""
        if not name:
            return self.default
        for known, spec in self.by_name.items():
            if name.strip().lower() in (known.lower(), spec.lower()):
                return spec
        raise InputError(
            f"This server has no judge {one_line(name)!r}.",
            remedy=self.choices,
            reason="judge_not_offered",
        )

    @property
    def for_chat(self) -> str:
        """For work that only a chat model can do, if there is one."""
        return self.by_name.get("llm", self.default)

    @property
    def choices(self) -> str:
        return (
            f"Give `judge` one of: {', '.join(self.by_name)}."
            " The operator can add others with --offer-judge PROVIDER:MODEL."
        )
