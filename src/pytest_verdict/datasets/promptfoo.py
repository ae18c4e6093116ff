"""A promptfoo config as a suite whose rows have `checks`."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.text import one_line
from pytest_verdict.core.transcript import field
from pytest_verdict.datasets import cells
from pytest_verdict.datasets.assertions import VARIABLE, Assertion, as_checks, read_assertions
from pytest_verdict.datasets.columns import Columns
from pytest_verdict.datasets.importer import entries
from pytest_verdict.datasets.sources import read_bytes, read_text, source_files
from pytest_verdict.datasets.values import data_in, too_many, typed
from pytest_verdict.datasets.yaml import read_yaml

_MODEL = re.compile(
    r"(openai|anthropic|ollama|groq|openrouter|google):(?:(?:chat|messages|responses|completion):)?(.+)"
)
_TEST_FILES = re.compile(r"(?!http).*\.(csv|jsonl?|ya?ml|xlsx)")
_FILE = "file://"
_LARGEST_JSON_CONFIG = 1_000_000


def read_config(path: Path) -> "Config | None":
    suffix = path.suffix.lower()
    is_json = suffix == ".json" and path.is_file() and path.stat().st_size < _LARGEST_JSON_CONFIG
    if suffix in (".yaml", ".yml"):
        data = read_yaml(path)
    else:
        data = data_in(read_bytes(path).decode("utf-8-sig", "replace")) if is_json else None
    is_config = (
        isinstance(data, dict)
        and "tests" in data
        and data.keys() & {"prompts", "providers", "defaultTest"}
    )
    return Config(path, data) if is_config else None


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


class Config:
    """`left` gathers all that is not carried over."""

    def __init__(self, path: Path, data: Any) -> None:
        self.left: list[str] = []
        self._path, self._data = path, data
        self._shared = self._mapping(data.get("defaultTest"))
        self._prompt = self._first_prompt()
        self._asked = [n for n in dict.fromkeys(VARIABLE.findall(self._prompt)) if n != "context"]
        self.left += [f"`{key}`" for key in ("scenarios", "extensions") if data.get(key)]

    def _first_prompt(self) -> str:
        first, *others = _listed(self._data.get("prompts")) or [""]
        self.left += [f"The prompt {one_line(cells.text(each), 60)!r}" for each in others]
        text = first.get("raw") or first.get("id") if isinstance(first, Mapping) else first
        text = str(text)
        if text.endswith((".txt", ".md")):
            text = self._file_text(text).split("\n---\n")[0]
        if text.startswith((_FILE, "[")) or re.search(r"\{[{%]", VARIABLE.sub("", text)):
            self.left.append(f"The prompt {one_line(text, 60)!r}, which is not plain text")
            return ""
        return text

    def _file_text(self, name: str) -> str:
        return read_text(self._path.parent / name.removeprefix(_FILE)).strip()

    def _mapping(self, given: object) -> dict[str, Any]:
        """A mapping that is written in place, or in the file that is named there."""
        if given and isinstance(given, str):
            given = read_yaml(self._path.parent / given.removeprefix(_FILE))
        return dict(given) if isinstance(given, Mapping) else {}

    def rows(self) -> Iterator[tuple[dict[str, Any], str]]:
        """The fields of each test, and its place."""
        defaults = self._variables(self._shared)
        for test, place in self._tests():
            variables = defaults | self._variables(test)
            # promptfoo makes a test of each item of a list.
            lists = {name: value for name, value in variables.items() if _is_texts(value)}
            if prod(map(len, lists.values())) > limits.MAX_CASES:
                raise too_many(place)
            for values in product(*lists.values()):
                chosen = dict(zip(lists, values, strict=True))
                yield self._fields(test, variables | chosen, place), place

    def _tests(self) -> Iterator[tuple[Mapping[str, Any], str]]:
        for number, test in enumerate(_listed(self._data["tests"]), 1):
            if isinstance(test, Mapping) and "path" not in test:
                line = getattr(test, "line", None)
                yield test, f"{self._path}:{line}" if line else f"{self._path} (test {number})"
            elif _TEST_FILES.fullmatch(str(test)):
                yield from self._tests_in(str(test).removeprefix(_FILE))
            else:
                self.left.append(f"The tests of {one_line(cells.text(test), 80)}")

    def _tests_in(self, pattern: str) -> Iterator[tuple[Mapping[str, Any], str]]:
        # A table's columns may have any names, so its assertions mark the header.
        columns = Columns({"label": "__expected1", "tags": "__description"})
        for path in source_files(pattern, self._path.parent):
            for place, test, in_table in entries(path, columns, None):
                if isinstance(test, Mapping):
                    yield _from_table(test) if in_table else test, place
                else:
                    self.left.append(f"{place}: a test that cannot be read")

    def _variables(self, test: Mapping[str, Any]) -> dict[str, Any]:
        found = self._mapping(test.get("vars"))
        for name, value in found.items():
            if isinstance(value, str) and value.startswith(_FILE):
                if value.endswith((".txt", ".md")):
                    found[name] = self._file_text(value)
                else:
                    self.left.append(f"The variable {name}, which comes from {one_line(value)}")
        return found

    def _fields(
        self, test: Mapping[str, Any], variables: dict[str, Any], place: str
    ) -> dict[str, Any]:
        assertions = [
            it for each in (self._shared, test) for it in read_assertions(each.get("assert"))
        ]
        if any(field(each.get("options"), "transform") for each in (self._shared, test)):
            assertions = [each._replace(transformed=True) for each in assertions]
        converted = as_checks(assertions, variables, judged=True)
        self.left += [f"{place}: {each}" for each in converted.left]
        if test.get("threshold") is not None:
            self.left.append(f"{place}: the test's threshold (every check must now pass)")
        if not converted.checks:
            self.left.append(f"{place}: this test is left with no check, so give it one")
        metadata = test.get("metadata") or {}
        fields = {
            "id": test.get("description") and cells.name(test["description"]),
            "input": self._input(variables),
            "actual_output": test.get("providerOutput"),
            "expected_output": converted.reference,
            "checks": converted.checks or None,
            "metadata": typed(
                metadata if isinstance(metadata, Mapping) else {"metadata": metadata}
            ),
        }
        if (context := variables.get("context")) is not None:
            fields["retrieval_context"] = cells.passages(context)
        return fields

    def _input(self, variables: Mapping[str, Any]) -> object:
        if len(self._asked) > 1:
            return VARIABLE.sub(lambda name: cells.text(variables.get(name[1], "")), self._prompt)
        # Other variables may be there only for the assertions, so they could hold the gold.
        names = self._asked or [name for name in variables if name != "context"]
        asked = {name: variables.get(name, "") for name in names}
        return cells.prompt(asked[names[0]] if len(names) == 1 else asked or self._prompt)

    def suite(self, cases: str) -> str:
        """The text of the suite file, whose `cases` key has this value."""
        providers = _listed(self._data.get("providers")) or [""]
        name, *others = (
            str(each.get("id") if isinstance(each, Mapping) else each) for each in providers
        )
        lines = [f"# From {one_line(self._path.name)}. Each row has its own checks."]
        lines.append(f"cases: {cases}")
        if model := _MODEL.fullmatch(name):
            provider = model[1].replace("google", "gemini")
            lines += ["target:", f"  model: {json.dumps(f'{provider}:{model[2]}')}"]
            prompt = "{input}"
            if len(self._asked) == 1:
                words = {"context": "{context}"}
                prompt = VARIABLE.sub(lambda found: words.get(found[1], "{input}"), self._prompt)
            lines.append(f"  prompt: {json.dumps(prompt, ensure_ascii=False)}")
            if field(providers[0], "config"):
                self.left.append(f"The config of {name}: put what you need under target.params")
        else:
            lines += [
                "# Name your system: module:function, a URL or PROVIDER:MODEL.",
                "# target: app:answer",
            ]
            self.left.append(f"The provider {one_line(name)!r}: set `target:` in the suite")
        self.left += [f"The provider {one_line(each)!r}" for each in others]
        return "\n".join(lines) + "\n"


def _from_table(row: Mapping[str, Any]) -> dict[str, Any]:
    written = [cell for name, cell in row.items() if name.startswith("__expected") and cell]
    return {
        "description": row.get("__description"),
        "vars": {name: cell or "" for name, cell in row.items() if not name.startswith("__")},
        "assert": [
            it for cell in written for it in read_assertions(cell) or [Assertion("equals", cell)]
        ],
    }
