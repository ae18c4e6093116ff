"""The one YAML reader, for golden sets and suite files.

It builds values from the parser's events. PyYAML's own constructor would read `no` as False and
`010` as 8, let a repeated key win in silence, forget the lines, and follow aliases without bound.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets.scalars import Lined, Unquoted, too_deep, too_many, typed
from pytest_verdict.datasets.text_files import decode, read_bytes

__all__ = ["Lined", "parse_yaml", "read_yaml", "typed"]

_NULLS = ("", "~", "null")
_STANDARD = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_STANDARD}str")
_DATA_TAGS = {
    _STANDARD + name for name in ("bool", "float", "int", "map", "null", "seq", "timestamp")
}
_MERGE = Unquoted("<<")


def read_yaml(path: Path | str) -> Any:
    """The data in a UTF-8 file; see `parse_yaml`."""
    return parse_yaml(decode(read_bytes(Path(path)), path), path)


def parse_yaml(text: str, where: object) -> Any:
    """Lists, `Lined` mappings, None and text. Pass a value to `typed` for numbers and booleans."""
    import yaml

    builder = _Builder(where)
    # By name: where pytester has imported yaml twice, the C parser yields the first classes.
    handlers = {
        "ScalarEvent": builder.scalar,
        "AliasEvent": builder.alias,
        "MappingStartEvent": builder.open_mapping,
        "SequenceStartEvent": builder.open_list,
        "MappingEndEvent": builder.close,
        "SequenceEndEvent": builder.close,
    }
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if handle := handlers.get(type(event).__name__):
                handle(event)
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
    return builder.document


@dataclass(slots=True)
class _Node:
    """A value, with the size and depth that it has once its aliases are spelt out."""

    value: Any
    line: int
    size: int = 1
    depth: int = 0
    anchor: str | None = None
    key: "_Node | None" = None  # In a mapping: the key that waits for its value.
    merged: "list[Lined] | None" = None


class _Builder:
    def __init__(self, where: object) -> None:
        self.document: Any = None
        self._where = where
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0

    def scalar(self, event: Any) -> None:
        value = event.value
        line = self._line(event)
        if not event.style and event.tag not in _TEXT_TAGS:
            value = None if value in _NULLS else _MERGE if value == _MERGE else Unquoted(value)
        self._add(_Node(value, line, 1 + len(event.value) // 100, anchor=event.anchor))

    def alias(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if (node := self._anchors.get(event.anchor)) is None:
            raise self._error(
                line,
                f"The alias *{event.anchor} has no finished &{event.anchor} above it.",
                "Define the anchor first, or put quotes around text that starts with *.",
            )
        self._aliased += node.size
        if self._aliased > limits.MAX_YAML_ALIAS_VALUES:
            raise self._error(
                line,
                f"Aliases expand past the limit of {limits.MAX_YAML_ALIAS_VALUES:,} values.",
                "Use fewer aliases inside aliased values, or split the file.",
            )
        self._check_depth(node.depth, line)
        self._add(_Node(node.value, line, node.size, node.depth))

    def open_mapping(self, event: Any) -> None:
        self._start(event, Lined(event.start_mark.line + 1))

    def open_list(self, event: Any) -> None:
        self._start(event, [])

    def close(self, _event: Any) -> None:
        node = self._open.pop()
        for source in node.merged or ():
            for key in source:
                if key not in node.value:
                    node.value[key] = source[key]
                    node.value.key_lines[key] = source.key_lines[key]
        self._add(node)

    def _start(self, event: Any, value: object) -> None:
        line = self._line(event)
        self._check_depth(1, line)
        self._open.append(_Node(value, line, depth=1, anchor=event.anchor))

    def _add(self, node: _Node) -> None:
        if node.anchor:
            self._anchors[node.anchor] = node
        if not self._open:
            self._finish(node)
            return
        parent = self._open[-1]
        parent.size += node.size
        if node.depth >= parent.depth:
            parent.depth = node.depth + 1
        if isinstance(parent.value, list):
            parent.value.append(node.value)
            if len(parent.value) > limits.MAX_CASES and isinstance(node.value, Lined):
                raise too_many(f"{self._where}:{node.line}")
        elif parent.key is None:
            parent.key = node
        else:
            self._set(parent, parent.key, node.value)
            parent.key = None

    def _set(self, parent: _Node, key: _Node, value: object) -> None:
        if key.value is _MERGE:
            sources = value if isinstance(value, list) else [value]
            if not all(isinstance(source, Lined) for source in sources):
                raise self._error(key.line, "Only mappings can be merged.", "Write `<<: *name`.")
            parent.merged = [*(parent.merged or ()), *sources]
            return
        if not isinstance(key.value, str):
            raise self._error(
                key.line, "A key must be text.", "Put quotes around text that starts with { or [."
            )
        name, lines = str(key.value), parent.value.key_lines
        if name in lines:
            raise self._error(
                key.line,
                f"The key {name!r} is given twice, here and on line {lines[name]}.",
                "Remove one. If a new list item starts here, put `- ` before it.",
            )
        parent.value[name] = value
        lines[name] = key.line

    def _finish(self, node: _Node) -> None:
        if self.document is None:
            self.document = node.value
        elif node.value is not None:
            raise self._error(
                node.line, "A second YAML document starts here.", "Remove the `---`: use one list."
            )

    def _line(self, event: Any) -> int:
        """The line of a value whose tag, if it has one, is one that plain data can have."""
        line: int = event.start_mark.line + 1
        if event.tag and event.tag not in _TEXT_TAGS and event.tag not in _DATA_TAGS:
            raise self._error(
                line,
                f"The YAML tag {event.tag!r} is not supported.",
                "Write plain data, and put quotes around text that starts with !.",
            )
        return line

    def _check_depth(self, depth: int, line: int) -> None:
        if len(self._open) + depth > limits.MAX_NESTING:
            raise too_deep(f"{self._where}:{line}")

    def _error(self, line: int, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy=remedy, where=f"{self._where}:{line}")
