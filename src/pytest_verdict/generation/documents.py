"""Markdown, text and HTML as passages, each with an id that names its file and heading."""

import glob
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.limits import MAX_DOCUMENT_BYTES
from pytest_verdict.core.sentences import split_sentences
from pytest_verdict.core.words import terms
from pytest_verdict.datasets.sources import read_bytes, read_text
from pytest_verdict.datasets.web_pages import html_as_markdown

HTML = (".html", ".htm")
SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".rst", *HTML)
# In bytes, so that a passage says about as much in any script.
_SHORTEST, _LONGEST = 30, 1500
_NOT_THE_PROJECTS = {"node_modules", "site-packages", "__pycache__", "venv"}
_FRONT_MATTER = re.compile(r"\A---\n.{0,5000}?\n---\n", re.DOTALL)
_BLOCK = re.compile(
    r"""
    ^(?P<fence>`{3,}|~{3,})[^\n]*\n.*?(?:^(?P=fence)|\Z)      # A block of code holds no heading.
    | ^\#{1,6}[ \t]+(?P<heading>[^\n]*)
    | ^(?P<underlined>\S[^\n]*)\n(?:={3,}|-{3,})[ \t]*$
    | \S[^\n]*(?:\n(?![ \t]*\n|\#{1,6}[ \t]|```|~~~)[^\n]+)*
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)


class Passage(NamedTuple):
    id: str
    file: str
    heading: str
    text: str


def files_under(folder: Path) -> Iterator[Path]:
    """The project's own files: nothing hidden, and nothing that was installed."""
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "."
            and name not in _NOT_THE_PROJECTS
            and not Path(place, name, "pyvenv.cfg").exists()
        )
        yield from (Path(place, name) for name in sorted(names) if name[0] != ".")


def find_documents(names: Iterable[str]) -> list[Path]:
    """The files that these paths, folders and patterns stand for."""
    remedy = f"Name files or folders of {', '.join(SUFFIXES)}."
    files: dict[Path, Path] = {}
    for name in names:
        matches = [name] if Path(name).exists() else sorted(glob.glob(name, recursive=True))  # noqa: PTH207
        paths = [Path(match) for match in matches]
        found = [
            file for path in paths for file in (files_under(path) if path.is_dir() else [path])
        ]
        if not (readable := [file for file in found if file.suffix.lower() in SUFFIXES]):
            problem = (
                "This holds no document that can be read." if paths else "There is no such file."
            )
            raise InputError(problem, remedy=remedy, where=name)
        files |= {file.resolve(): file for file in readable}
    if (size := sum(file.stat().st_size for file in files)) > MAX_DOCUMENT_BYTES:
        problem = f"The documents have {size:,} bytes, past the limit of {MAX_DOCUMENT_BYTES:,}."
        raise InputError(problem, remedy="Name a part of them.")
    return list(files.values())


def read_passages(file: Path, encoding: str | None = None) -> list[Passage]:
    """Each is a stretch of the document as it stands, within one section."""
    name = Path(os.path.relpath(file)).as_posix()
    if file.suffix.lower() in HTML:
        text = html_as_markdown(read_bytes(file))  # A page names its own encoding.
    else:
        text = _FRONT_MATTER.sub("", re.sub("\r\n?", "\n", read_text(file, encoding)))
    passages, seen = [], Counter[str]()
    for heading, start, end in _stretches(text):
        if len((words := text[start:end]).encode()) >= _SHORTEST:
            anchor = "-".join(re.findall(r"\w+", heading.casefold()))
            seen[anchor] += 1
            part = f"-{seen[anchor]}" if seen[anchor] > 1 else ""
            id = f"{name}#{anchor}{part}".replace("#-", "#").removesuffix("#")
            passages.append(Passage(id, name, heading, words))
    return passages


def _stretches(text: str) -> Iterator[tuple[str, int, int]]:
    """Runs of whole paragraphs, or of the sentences of a long one, with their headings."""
    heading, start, end = "", 0, 0
    for block in _BLOCK.finditer(text):
        if (title := block["heading"] or block["underlined"]) is not None:
            yield heading, start, end
            heading, start, end = title.strip("# \t"), block.end(), block.end()
            continue
        spans = [block.span()]
        if len(block[0].encode()) > _LONGEST:
            at = block.start()
            spans = [(at + each.start, at + each.end) for each in split_sentences(block[0])]
        for first, last in spans:
            if start == end or len(text[start:last].encode()) > _LONGEST:
                yield heading, start, end
                start = first
            end = last
    yield heading, start, end


class PassageIndex:
    """Finds the passages that share the most telling words with a text."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        self._holders: dict[str, list[int]] = defaultdict(list)
        for index, passage in enumerate(passages):
            for term in terms(f"{passage.heading} {passage.text}"):
                self._holders[term].append(index)

    def nearest(self, text: str, most: int) -> list[Passage]:
        scores: dict[int, float] = defaultdict(float)
        for term in sorted(terms(text)):
            holders = self._holders.get(term, [])
            # A word that is everywhere tells nothing, and would take the most time.
            if len(holders) <= max(50, len(self._passages) // 10):
                for index in holders:
                    scores[index] += math.log(1 + len(self._passages) / len(holders))
        ranked = sorted(scores, key=lambda index: (-scores[index], index))
        return [self._passages[index] for index in ranked[:most]]
