"""Reading a rubric's Markdown. docs/rubric.md describes the format."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.datasets.sources import decode, read_bytes

CONDITIONS = ("always", "with citations", "with context", "with a reference")
_USUAL_CAP = 2

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(?:\d[\d.]*\s+)?(.*)")
# Anchors and settings are read from a line without its emphasis, and with single spaces.
_EMPHASIS = re.compile(r"[*`]+|(?<!\w)_+|(?<!_)_++(?!\w)")
_ANCHOR = re.compile(r"(?:[-+] )?([1-5]) ?(?:\([^)]*\))? ?[:：—–=-] ?\S.*")
_SETTING = re.compile(
    r"(?:[-+>] )?(?:target )?(metrics|cap|applies|critical[ _-]at)(?: ?[:：=]| (?=\d\.?$))(.*)",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_SUBTITLE = re.compile(r"\s[—–-]\s.*|\s*[:(].*")


@dataclass(frozen=True)
class Criterion:
    name: str
    text: str
    applies: str = "always"
    # A score at or below this is a critical issue, whatever else the judge says.
    critical_at: int = 0


@dataclass(frozen=True)
class Layer:
    text: str
    criteria: tuple[Criterion, ...]


@dataclass(frozen=True)
class Rubric:
    name: str
    hash: str
    guidance: str
    layers: tuple[Layer, ...]
    # The highest overall score, from 1 to 5, of an answer with a critical issue.
    cap: int
    consistency: Criterion | None

    @property
    def criteria(self) -> dict[str, Criterion]:
        return {each.name: each for layer in self.layers for each in layer.criteria}


class _Setting(NamedTuple):
    value: str
    where: str


@dataclass
class _Section:
    title: str
    # Empty for the introduction.
    where: str
    # The titles of the sections that it is part of.
    above: list[str]
    lines: list[str] = field(default_factory=list)
    anchors: set[int] = field(default_factory=set)
    settings: dict[str, _Setting] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return _as_name(_SUBTITLE.sub("", self.title))

    @property
    def body(self) -> str:
        return re.sub(r"\n{3,}", "\n\n", "\n".join(self.lines)).strip().removesuffix("---").strip()

    @property
    def text(self) -> str:
        return f"## {self.title}\n{self.body}".strip()

    def add_setting(self, name: str, setting: _Setting) -> None:
        if not self.where:
            problem = "The text under the title is not read, so this line would do nothing."
            raise InputError(problem, remedy="Move it into a section.", where=setting.where)
        if self.settings.setdefault(name, setting) is not setting:
            problem = f"{self.title} has such a line already."
            raise InputError(problem, remedy="Make one line of them.", where=setting.where)

    def add_anchor(self, level: int, where: str) -> None:
        if self.where and level in self.anchors:
            problem = f"{self.title} has an anchor for {level} already."
            raise InputError(problem, remedy="Give each metric a heading.", where=where)
        self.anchors.add(level)


def read_rubric(path: Path, name: str) -> Rubric:
    text = "\n".join(decode(read_bytes(path), path).splitlines())
    sections = list(_sections(text, path))
    layers = [section for section in sections if "metrics" in section.settings]
    listed = {
        _as_name(word) for layer in layers for word in _split(layer.settings["metrics"].value)
    }
    criteria: dict[str, _Section] = {}
    guidance = []
    for section in sections:
        if "metrics" in section.settings:
            continue
        if section.anchors or (section.name in listed and section.above):
            if criteria.setdefault(section.name, section) is not section:
                problem = f"There are two metrics called {section.name}."
                raise InputError(problem, remedy="Rename one.", where=section.where)
        elif section.body and _is_guidance(section):
            guidance.append(section.text)
    for section in (each for each in sections if criteria.get(each.name) is not each):
        for setting in filter(None, map(section.settings.get, ("applies", "critical_at"))):
            problem = f"This line is for a metric, and {section.title} is not one."
            raise InputError(problem, remedy="Move it under a metric.", where=setting.where)
    consistency = criteria.pop("consistency", None)
    if not criteria:
        raise InputError(
            "This rubric has no metrics.",
            remedy="Give each a heading, and then the lines `- 1: ...`, `- 3: ...`, `- 5: ...`.",
            where=f"{path}:1",
        )
    caps = [section.settings["cap"] for section in sections if "cap" in section.settings]
    if caps[1:]:
        raise InputError("This is a second cap.", remedy="Keep one.", where=caps[1].where)
    return Rubric(
        name,
        hashlib.sha256(text.strip().encode()).hexdigest()[:12],
        "\n\n".join(guidance),
        _layers(layers, criteria),
        _level(caps[0]) if caps else _USUAL_CAP,
        _criterion(consistency) if consistency else None,
    )


def _sections(text: str, path: Path) -> Iterator[_Section]:
    """All but the title and its introduction, which are for people."""
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    titles: dict[int, str] = {}
    section, open_fence = _Section("", "", []), ""
    for number, line in enumerate(text.split("\n"), 1):
        where, bare = f"{path}:{number}", " ".join(_EMPHASIS.sub("", line).split())
        if line.lstrip().startswith(("```", "~~~")):
            open_fence = "" if open_fence else where
        if open_fence:
            section.lines.append(line)
        elif heading := _HEADING.fullmatch(line):
            depth, is_title = len(heading[1]), not titles and len(heading[1]) == 1
            titles = {level: title for level, title in titles.items() if level < depth}
            title = " ".join(heading[2].rstrip("# \t").split())
            section = _Section(title, "" if is_title else where, list(titles.values()))
            titles[depth] = "" if is_title else title
            if not is_title:
                yield section
        elif setting := _SETTING.fullmatch(bare):
            section.add_setting(_as_name(setting[1]), _Setting(setting[2].strip(" ."), where))
        else:
            section.lines.append(line)
            if anchor := _ANCHOR.fullmatch(bare):
                section.add_anchor(int(anchor[1]), where)
    if open_fence:
        raise InputError("This code fence is never closed.", remedy="Close it.", where=open_fence)


def _is_guidance(section: _Section) -> bool:
    # The form of the reply is set by its schema, which a description could only contradict.
    return not any(title.lower() == "output format" for title in (section.title, *section.above))


def _layers(layers: list[_Section], criteria: Mapping[str, _Section]) -> tuple[Layer, ...]:
    left, found = dict(criteria), []
    for layer in layers:
        setting = layer.settings["metrics"]
        names = list(_members(setting, criteria.__contains__))
        for name in names:
            if name not in criteria:
                problem = f"This layer lists {name!r}, which has no section with anchors."
                raise InputError(problem, remedy=suggest(name, criteria), where=setting.where)
            if left.pop(name, None) is None:
                problem = f"{name} is in a layer already."
                raise InputError(problem, remedy="List it once.", where=setting.where)
        if not names:
            remedy = "List them on this line, with commas, or remove the layer."
            raise InputError("This layer has no metrics.", remedy=remedy, where=setting.where)
        found.append(Layer(layer.text, tuple(_criterion(criteria[name]) for name in names)))
    for name, section in left.items():
        remedy = "Add it to the `Metrics:` line of a layer."
        raise InputError(f"The metric {name} is in no layer.", remedy=remedy, where=section.where)
    return tuple(found)


def _members(setting: _Setting, is_metric: Callable[[str], bool]) -> Iterator[str]:
    """The names in a list. A remark in brackets counts for the metrics that it mentions."""
    yield from map(_as_name, _split(setting.value))
    for remark in re.findall(r"\(([^)]*)\)", setting.value):
        yield from filter(is_metric, re.findall(r"\w+", remark.lower()))


def _split(names: str) -> list[str]:
    parts = re.split(r"[,;]|\sand\s", re.sub(r"\([^)]*\)", "", names))
    return [part for part in parts if part.strip()]


def _criterion(section: _Section) -> Criterion:
    name = section.name
    if name in ("", "overall"):
        problem = f"A metric cannot be called {section.title!r}."
        raise InputError(problem, remedy="Rename it.", where=section.where)
    for level in sorted({1, 3, 5} - section.anchors):
        raise InputError(
            f"The metric {name} has no anchor for {level}.",
            remedy=f"Add a line `- {level}: ...` that describes such an answer.",
            where=section.where,
        )
    applies = "with citations" if name == "citation_quality" else "always"
    if setting := section.settings.get("applies"):
        applies = setting.value.lower()
        if applies not in CONDITIONS:
            problem = f"{setting.value!r} is not a condition."
            raise InputError(problem, remedy=suggest(applies, CONDITIONS), where=setting.where)
    critical_at = section.settings.get("critical_at")
    text = f"### {name}\n{section.body}"
    return Criterion(name, text, applies, _level(critical_at) if critical_at else 0)


def _level(setting: _Setting) -> int:
    if setting.value not in tuple("12345"):
        remedy = "Give a whole number from 1 to 5."
        raise InputError(f"{setting.value!r} is not a score.", remedy=remedy, where=setting.where)
    return int(setting.value)


def _as_name(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.lower()))
