"""Golden sets that are known by name, kept as files of the project that pytest can run.

`golden-sets/NAME.jsonl` holds the cases, and `NAME.eval.yaml` the suite that scores them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.files import make_home, write_whole
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.writing import write_cases

FOLDER = "golden-sets"
# pytest would take NAME.eval.jsonl for a suite with no metrics.
_NAME = re.compile(r"\w[\w.-]{0,63}(?<!\.eval)", re.IGNORECASE)
_HEADER = "# Written by `verdict mcp`. Delete this line, and it will never replace the file.\n"


def golden_set_names(settings: Settings) -> list[str]:
    files = (settings.root / FOLDER).glob("*.jsonl")
    return sorted(file.stem for file in files if _NAME.fullmatch(file.stem))


@dataclass(frozen=True)
class GoldenSet:
    name: str
    settings: Settings

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError(
                f"{one_line(self.name)!r} cannot be the name of a golden set.",
                remedy="Use up to 64 letters, digits, _ - and dots, and do not end in .eval.",
            )

    @property
    def suite_name(self) -> str:
        """As pytest calls the suite, so that its runs and a server's make one history."""
        return f"{FOLDER}/{self.name}.eval.yaml"

    @property
    def suite_path(self) -> Path:
        return self.settings.root / self.suite_name

    @property
    def path(self) -> Path:
        return self.suite_path.with_name(f"{self.name}.jsonl")

    @property
    def answers_path(self) -> Path:
        """The cases with newer answers than their own, when the suite scores those."""
        return self.path.parent / "answers" / self.path.name

    def read(self) -> list[Case]:
        if not self.path.exists():
            known = golden_set_names(self.settings)
            raise InputError(
                f"There is no golden set {self.name!r}.",
                remedy=suggest(self.name, known) if known else "Make one with load_golden_set.",
                reason="not_found",
            )
        return load_cases([self.path])

    def write(self, cases: Sequence[Case]) -> None:
        """If the cases change, our suite stops scoring the answers to the old ones."""
        with self._locked():
            before = self.path.read_bytes() if self.path.exists() else None
            write_cases(cases, self.path, "jsonl")
            if self.suite_path.exists() and self.suite_is_ours and self.path.read_bytes() != before:
                text = self.suite_path.read_bytes()
                write_whole(self.suite_path, text.replace(b"\ncases: answers/", b"\ncases: "))

    @property
    def suite_is_ours(self) -> bool:
        """False once someone has made the suite file their own."""
        if not self.suite_path.exists():
            return True
        return self.suite_path.read_text("utf-8", "replace").startswith(_HEADER)

    def write_suite(self, keys: Mapping[str, Any], answered: Sequence[Case] | None = None) -> None:
        """Write the suite with these `keys`, over the set itself or else over `answered`."""
        cases = self.path if answered is None else self.answers_path
        data = {"cases": cases.relative_to(self.path.parent).as_posix(), **keys}
        text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
        with self._locked():
            if answered is not None:
                write_cases(answered, cases, "jsonl")
            write_whole(self.suite_path, (_HEADER + text).encode())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with FileLock(make_home(self.settings.home) / f"{FOLDER}.lock"):
            yield
