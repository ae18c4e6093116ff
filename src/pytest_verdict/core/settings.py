"""The settings of a run. Each field is a flag, an environment variable and an ini key.

Every pytest run imports this module, so it uses the standard library alone.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pytest_verdict.core.errors import InputError


def _number(kind: type[float], least: float, wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (number := kind(text.removeprefix("$"))) < math.inf:
                return number
        except ValueError:
            pass
        raise ValueError(wanted)

    return parse


def _one_of(choices: Mapping[str, object]) -> Callable[[str], object]:
    def parse(text: str) -> object:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choices[text.lower()]

    return parse


def _price(text: str) -> tuple[str, float, float]:
    model, _, amounts = text.rpartition("=")
    try:
        dollars_in, dollars_out = map(_dollars, amounts.split(","))
    except ValueError:
        raise ValueError("[MODEL=]IN,OUT in dollars per million tokens, such as 3,15") from None
    return model, dollars_in, dollars_out


def _shard(text: str) -> tuple[int, int]:
    index, _, total = text.partition("/")
    if index.isdecimal() and total.isdecimal() and 1 <= int(index) <= int(total):
        return int(index), int(total)
    raise ValueError("I/N with I from 1 to N, such as 2/4")


def _label(text: str) -> str:
    if text == "latest":
        raise ValueError("another label, since `latest` stands for the last saved run")
    return text


def _store(text: str) -> str:
    if text.lower() == "none" or text.startswith(("postgresql://", "postgres://")):
        return "none" if text.lower() == "none" else text
    raise ValueError("a postgresql:// URL, or none")


_dollars = _number(float, 0, "an amount of dollars, 0 or more")
_seconds = _number(float, 1e-3, "a number of seconds above 0")
_wait = _number(float, 0, "a number of seconds, 0 or more")
_positive = _number(int, 1, "a whole number, 1 or more")
_whole = _number(int, 0, "a whole number, 0 or more")
_cache_mode = _one_of({mode: mode for mode in ("use", "refresh", "off")})
_switch = _one_of({"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False})


class Option(NamedTuple):
    """How a setting is written. One with no `metavar` is a switch."""

    name: str
    metavar: str
    help: str
    parse: Callable[[str], object]
    repeatable: bool

    @property
    def flag(self) -> str:
        return "--evals-" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "EVALS_" + self.name.upper()

    @property
    def ini_key(self) -> str:
        return "evals_" + self.name


def _option(default: Any, metavar: str, help: str, parse: Callable[[str], object] = str) -> Any:
    return field(default=default, metadata={"option": (metavar, help, parse, default == ())})


@dataclass(frozen=True)
class Settings:
    judge: str = _option("local", "SPEC", "local, jev or PROVIDER:MODEL (default: local)")
    decomposer: str | None = _option(None, "SPEC", "the chat model that splits claims for jev")
    prompts: Path | None = _option(None, "FOLDER", "prompt files that replace the built-in", Path)
    env_file: Path | None = _option(None, "PATH", "read keys from this .env file", Path)
    concurrency: int = _option(16, "N", "requests in flight for the run (default: 16)", _positive)
    timeout: float = _option(120.0, "SECONDS", "time for one call (default: 120)", _seconds)
    budget: float | None = _option(None, "USD", "cap on this run's spend", _dollars)
    total_budget: float | None = _option(None, "USD", "cap on all runs since a reset", _dollars)
    price: tuple[tuple[str, float, float], ...] = _option(
        (), "[MODEL=]IN,OUT", "dollars per million tokens; repeatable", _price
    )
    dry_run: bool = _option(False, "", "estimate calls and cost, and spend nothing", _switch)
    batch: bool = _option(False, "", "judge through the batch API, at half the price", _switch)
    batch_wait: float | None = _option(
        None, "SECONDS", "leave batches for a later run after this long; 0 only submits", _wait
    )
    cache: Literal["use", "refresh", "off"] = _option(
        "use", "MODE", "use, refresh or off (default: use)", _cache_mode
    )
    cassette: Path | None = _option(None, "FILE", "record and replay replies in this file", Path)
    offline: bool = _option(False, "", "call no model; a reply not on file is an error", _switch)
    json: Path | None = _option(None, "PATH", "write the result file", Path)
    html: Path | None = _option(None, "PATH", "write the report as one HTML page", Path)
    markdown: Path | None = _option(None, "PATH", "write a summary for a pull request", Path)
    export: str | None = _option(None, "FORMAT", "export the records, or cases with their outputs")
    label: str | None = _option(None, "TEXT", "name this run in the history", _label)
    baseline: str | None = _option(None, "RUN", "fail on a drop from this run, label or file")
    accept_baseline: bool = _option(
        False, "", "let this run be a baseline even if it fails", _switch
    )
    store: str | None = _option(
        None, "URL", "postgresql://... to share the history, or none", _store
    )
    shard: tuple[int, int] | None = _option(None, "I/N", "run one stable slice of N", _shard)
    mutate: bool = _option(False, "", "plant faults, to see which the metrics catch", _switch)
    mutate_faults: int = _option(120, "N", "most faults for a suite (default: 120)", _positive)
    mutate_seed: int = _option(0, "N", "which faults are planted (default: 0)", _whole)

    root: Path = field(default_factory=Path.cwd)
    # For each setting that was given, its flag, variable or ini key.
    origins: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def options(cls) -> Iterator[Option]:
        for setting in fields(cls):
            if "option" in setting.metadata:
                yield Option(setting.name, *setting.metadata["option"])

    @classmethod
    def resolve(
        cls,
        root: Path,
        flags: Mapping[str, Any],
        ini: Mapping[str, Any] | None = None,
        environment: Mapping[str, str] = os.environ,
    ) -> Self:
        """Flag beats environment beats ini. Values are text, or lists of it, by setting name."""
        values: dict[str, Any] = {}
        origins = {}
        for option in cls.options():
            places = (
                (option.flag, flags.get(option.name), Path.cwd()),
                (option.variable, environment.get(option.variable), Path.cwd()),
                (option.ini_key, (ini or {}).get(option.name), root),
            )
            # As from an unset variable in CI, which must not lift a cap or a gate in silence.
            if flags.get(option.name) == "":
                problem, remedy = "The value is empty.", "Give one, or leave the flag out."
                raise InputError(problem, remedy=remedy, where=option.flag)
            for origin, given, folder in places:
                if given not in (None, "", []):
                    values[option.name] = _parse(option, given, origin, folder)
                    origins[option.name] = origin
                    break
        return cls(root=root, origins=origins, **values)

    @property
    def home(self) -> Path:
        """The folder for state. Nothing creates it until there is something to keep."""
        return self.root / Path(os.environ.get("EVALS_HOME") or ".evals").expanduser()

    def describe(self, name: str) -> str:
        """A setting and its value, for a reader. A store's URL may hold a password."""
        value = getattr(self, name)
        if name == "store" and "://" in str(value):
            value = str(value).partition("://")[0]
        elif isinstance(value, Path):
            value = value.name
        elif name == "shard":
            value = "{}/{}".format(*value)
        elif name == "price":
            value = " ".join(f"{model}={a:g},{b:g}".removeprefix("=") for model, a, b in value)
        return name.replace("_", " ") + ("" if value is True else f" {value}")

    def beats_suite(self, name: str) -> bool:
        """Whether a flag or variable gave this setting. Those beat a suite file; ini does not."""
        return not self.origins.get(name, "evals_").startswith("evals_")


def _parse(option: Option, given: Any, origin: str, folder: Path) -> object:
    try:
        if option.repeatable:
            return tuple(map(option.parse, given.split() if isinstance(given, str) else given))
        value = option.parse(str(given).strip())
    except ValueError as wanted:
        # A URL may hold a password.
        problem = "This URL is not valid." if "://" in str(given) else f"{given!r} is not valid."
        raise InputError(problem, remedy=f"Give {wanted}.", where=origin) from None
    return folder / value.expanduser() if isinstance(value, Path) else value
