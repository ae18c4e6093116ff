"""The one YAML reader, for golden sets and suite files.

It builds values from the parser's events. PyYAML's own constructor would read `no` as False and
`010` as 8, let a repeated key win in silence, forget the lines, and follow aliases without bound.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.sources import read_text
from pytest_verdict.datasets.values import Lined, Unquoted, too_deep, too_many

_NULLS = ("", "~", "null")
_STANDARD = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_STANDARD}str")
_DATA_TAGS = {
    _STANDARD + name for name in ("bool", "float", "int", "map", "null", "seq", "timestamp")
}
_MERGE = Unquoted("<<")


def read_yaml(path: Path | str) -> Any:
    """The data in a UTF-8 file; see `parse_yaml`."""
    return parse_yaml(read_text(Path(path)), path)


def parse_yaml(text: str, where: object) -> Any:
    """Lists, `Lined` mappings, None and text. Pass a value to `typed` for numbers and booleans."""
    import yaml

    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return _Builder(events, where).document()
    except yaml.MarkedYAMLError as error:
        start, mark = error.context_mark, error.problem_mark
        where = f"{where}:{mark.line + 1}" if mark else where
        if "nesting depth" in str(error.problem):  # The scanner reads ahead of the events.
            raise too_deep(where) from None
        context = f" ({error.context} from line {start.line + 1})" if start else ""
        remedy = "Indent with spaces, not tabs. Quote text that holds ': ' or starts with a symbol."
        if ":\xa0" in text:
            remedy = "A colon is followed by a no-break space: type an ordinary space there."
        raise InputError(
            f"This is not valid YAML: {error.problem}{context}.",
            remedy=remedy,
            where=where,
        ) from None
    except (yaml.reader.ReaderError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise InputError(
            "YAML does not allow control characters.",
            remedy="Remove it, or write it as an escape inside double quotes.",
            where=f"{where}:{line}",
        ) from None


class _Anchored(NamedTuple):
    """A value, with the size and depth that it has once its own aliases are spelt out."""

    value: Any
    size: int
    depth: int


class _Builder:
    def __init__(self, events: Iterator[Any], where: object) -> None:
        self._events, self._where = events, where
        self._anchors: dict[str, _Anchored] = {}
        self._size = 0  # Of all values so far, those that aliases stand for included.
        self._aliased = 0  # Of the latter alone.
        self._deepest = 0

    def document(self) -> Any:
        document = None
        for event in self._events:
            if _kind(event) != "DocumentStartEvent":
                continue
            value = self._value(start := next(self._events), 0)
            if document is None:
                document = value
            elif value is not None:
                problem = "A second YAML document starts here."
                raise self._error(start, problem, "Remove the `---`: use one list.")
        return document

    def _value(self, event: Any, depth: int) -> Any:
        """The value that starts with `event`, inside `depth` lists and mappings."""
        if (kind := _kind(event)) == "AliasEvent":
            return self._alias(event, depth)
        if not event.anchor:
            return self._written(event, kind, depth)
        size, deepest = self._size, self._deepest
        self._deepest = depth
        value = self._written(event, kind, depth)
        self._anchors[event.anchor] = _Anchored(value, self._size - size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _written(self, event: Any, kind: str, depth: int) -> Any:
        if event.tag and event.tag not in _TEXT_TAGS and event.tag not in _DATA_TAGS:
            raise self._error(
                event,
                f"The YAML tag {event.tag!r} is not supported.",
                "Write plain data, and put quotes around text that starts with !.",
            )
        if kind == "ScalarEvent":
            self._size += 1 + len(text := event.value) // 100
            if event.style or event.tag in _TEXT_TAGS:
                return text
            return None if text in _NULLS else _MERGE if text == _MERGE else Unquoted(text)
        self._size += 1
        self._reach(depth + 1, event)
        if kind == "SequenceStartEvent":
            return self._list(depth + 1)
        return self._mapping(event, depth + 1)

    def _list(self, depth: int) -> list[Any]:
        items = []
        while _kind(event := next(self._events)) != "SequenceEndEvent":
            items.append(self._value(event, depth))
            if len(items) > limits.MAX_CASES and isinstance(items[-1], Lined):
                raise too_many(self._place(event))
        return items

    def _mapping(self, start: Any, depth: int) -> Lined:
        mapping, merged = Lined(start.start_mark.line + 1), []
        while _kind(event := next(self._events)) != "MappingEndEvent":
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if key is _MERGE:
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(source, Lined) for source in sources):
                    raise self._error(event, "Only mappings can be merged.", "Write `<<: *name`.")
                merged += sources
            elif not isinstance(key, str):
                remedy = "Put quotes around text that starts with { or [."
                raise self._error(event, "A key must be text.", remedy)
            elif (name := str(key)) in mapping:
                raise self._error(
                    event,
                    f"The key {name!r} is given twice, here and on line {mapping.key_lines[name]}.",
                    "Remove one. If a new list item starts here, put `- ` before it.",
                )
            else:
                mapping[name], mapping.key_lines[name] = value, event.start_mark.line + 1
        for source in merged:
            for name in source:
                if name not in mapping:
                    mapping[name], mapping.key_lines[name] = source[name], source.key_lines[name]
        return mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if (anchored := self._anchors.get(event.anchor)) is None:
            raise self._error(
                event,
                f"The alias *{event.anchor} has no finished &{event.anchor} above it.",
                "Define the anchor first, or put quotes around text that starts with *.",
            )
        self._size += anchored.size
        self._aliased += anchored.size
        if self._aliased > limits.MAX_YAML_ALIAS_VALUES:
            raise self._error(
                event,
                f"Aliases expand past the limit of {limits.MAX_YAML_ALIAS_VALUES:,} values.",
                "Use fewer aliases inside aliased values, or split the file.",
            )
        self._reach(depth + anchored.depth, event)
        return anchored.value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > limits.MAX_NESTING:
            raise too_deep(self._place(event))
        self._deepest = max(self._deepest, depth)

    def _place(self, event: Any) -> str:
        return f"{self._where}:{event.start_mark.line + 1}"

    def _error(self, event: Any, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy=remedy, where=self._place(event))


def _kind(event: object) -> str:
    # By name: where pytester has imported yaml twice, the C parser yields the first classes.
    return type(event).__name__
