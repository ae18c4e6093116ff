"""From what a cell or key holds to the value that its field needs."""

import ast
import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, read_transcript
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.transcript import Turn
from pytest_verdict.datasets.scalars import Unquoted, too_deep, typed, within_limit

_FORMULA = re.compile(r"['\s]*[=+\-@＝＋－＠]|'*[\t\r]")
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_BLANK = re.compile(r"['\s]*")

_PASSAGE_KEYS = ("text", "content", "page_content", "pageContent", "paragraph_text", "chunk_text")
_DEEPEVAL_SOURCE = re.compile(r"deepeval_source=.*?,deepeval_context=")
_NAME_SEPARATOR = re.compile(r"[,;\n、，；]")
# A comma before exactly three digits may separate thousands, so that one is refused.
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(?!\d{3}$)\d+")
# With the words that spreadsheets in other languages save for TRUE and FALSE.
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "x", "✓", "✔", "critical"), True),
    **dict.fromkeys(("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "-", ""), False),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar", "ложь"), False),
    **dict.fromkeys(("はい", "真", "○", "〇", "◯", "１"), True),
    **dict.fromkeys(("いいえ", "偽", "０"), False),
}


def spreadsheet_safe(text: str) -> str:
    """`text`, with an apostrophe before it if a spreadsheet could take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def guarded(text: str) -> str:
    """A cell that loads back as `text`. Blank text is marked too, as an empty cell is missing."""
    return f"'{text}" if _BLANK.fullmatch(text) else spreadsheet_safe(text)


def unguarded(cell: str) -> str:
    is_guarded = cell.startswith("'") and (_FORMULA.match(cell, 1) or _BLANK.fullmatch(cell))
    return cell[1:] if is_guarded else cell


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"The key {key!r} is given twice in one object.", remedy="Remove one.")
    return mapping


# Numbers stay as typed. NaN is how pandas writes a missing value.
JSON = json.JSONDecoder(
    object_pairs_hook=_unique_keys,
    parse_float=Unquoted,
    parse_int=Unquoted,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)

_ITEM = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|\.\.\."""
_ITEMS = re.compile(_ITEM, re.DOTALL)
_QUOTED_LIST = re.compile(
    rf"(?:array\()?\[\s*+((?:(?:{_ITEM})\s*+,?\s*+)*+)\](?:,\s*dtype=[^()]*\)|\))?", re.DOTALL
)
# Python's parser takes some hundred bytes of memory for each character.
_LONGEST_PYTHON_LITERAL = 1_000_000


def parse_literal(cell: str) -> list[Any] | dict[str, Any] | None:
    """The list or mapping that a cell spells out, or None when it is just text."""
    text = cell.strip()
    if not (text.startswith(("[", "{", "array([")) and text.endswith(("]", "}", ")"))):
        return None
    try:
        value = JSON.decode(text)
    except json.JSONDecodeError:
        value = _python_literal(text)
    except RecursionError:
        raise too_deep() from None
    return value if isinstance(value, list | dict) else None


def _python_literal(text: str) -> object:
    try:
        # NumPy prints no commas, and Python would join `['a' 'b']` into one string.
        if quoted := _QUOTED_LIST.fullmatch(text):
            items = _ITEMS.findall(quoted[1])
            if "..." in items and len(items) > 1:
                raise InputError(
                    "The list was cut short with '...' when it was saved.",
                    remedy="Export it again as JSON, or call .tolist() on the array first.",
                )
            return None if "..." in items else [_python_string(item) for item in items]
        return _evaluate(text) if len(text) <= _LONGEST_PYTHON_LITERAL else None
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None


def _python_string(literal: str) -> object:
    return _evaluate(literal.replace("\n", "\\n")) if "\\" in literal else literal[1:-1]


def _evaluate(literal: str) -> object:
    # A backslash that escapes nothing, as in C:\docs, is a warning and stays in the text.
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(literal)


def is_missing(value: object) -> bool:
    """None, or the NaN that stands for it in a data frame."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def text(value: object) -> str:
    if isinstance(value, str):
        return within_limit(str(value))
    data = plain(typed(value))
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def name(value: object) -> str | None:
    return text(value).strip() or None


def prompt(value: object) -> object:
    """Text, or data as it stands."""
    return typed(value) if isinstance(value, list | tuple | Mapping) else text(value)


def prompt_cell(cell: object) -> object:
    """A table has no other way to hold a chat. Any other JSON in it may well be the question."""
    if "role" not in (question := text(cell)):
        return question
    try:
        data = parse_literal(question)
    except InputError:
        return question
    turns = data.get("messages") if isinstance(data, dict) else data
    is_chat = isinstance(turns, list) and all(isinstance(t, dict) and "role" in t for t in turns)
    return typed(data) if turns and is_chat else question


def prompt_json(value: object) -> object:
    if not isinstance(value, str):
        return prompt(value)
    if (wrapped := parse_literal(f"[{value}]")) is None or len(wrapped) != 1:
        raise _unreadable(value, "JSON", "Put plain text in a column named input.")
    [data] = wrapped
    return prompt(data)


def passages(value: object, separator: str | None = None) -> list[str]:
    if type(value) is list and all(map(_is_plain_passage, value)):
        return value.copy()  # As nearly all are, so they skip the questions below.
    if isinstance(value, dict) and value.keys() == {"title", "sentences"}:
        # HotpotQA, as Hugging Face stores it.
        value = list(zip(value["title"], value["sentences"], strict=False))
    items = _items(value)
    if items is None:
        items = _split(value, separator) if isinstance(value, str) else [value]
    return [_passage(item) for item in items]


def _is_plain_passage(item: object) -> bool:
    is_text = type(item) is str and len(item) <= limits.MAX_CELL_CHARS
    return is_text and not item.startswith("deepeval_source=")  # type: ignore[attr-defined]


def choices(value: object, separator: str | None = None) -> list[str]:
    if isinstance(value, Mapping) and isinstance(value.get("text"), list):
        value = value["text"]  # With their letters beside them, as in ARC.
    if isinstance(value, Mapping):
        raise _unreadable(value, "a list", 'Write the options in order, as in ["red", "green"].')
    return passages(value, separator)


def names(value: object, separator: str | None = None) -> list[str]:
    """Tags or document ids, which a cell lists with commas, semicolons or line breaks."""
    items = _items(value)
    if items is not None:
        return [text(item) for item in items]
    if isinstance(value, Mapping):
        raise _unreadable(value, "a list", "Separate the names with commas.")
    cell = text(value).strip()
    if cell.startswith("[") and cell.endswith("]"):
        cell = cell[1:-1]
        if re.fullmatch(r"[\d\s]+", cell):  # NumPy's [1 2 3]
            return cell.split()
    parts = (
        cell.split(separator) if separator and separator in cell else _NAME_SEPARATOR.split(cell)
    )
    return [part.strip() for part in parts if part.strip()]


def tags(value: object, separator: str | None = None) -> list[str]:
    if isinstance(value, Mapping):  # MLflow's tags have values.
        return [f"{key}:{text(item)}" for key, item in value.items()]
    return names(value, separator)


def tools(value: object, separator: str | None = None) -> list[Any]:
    data = parse_literal(value) if isinstance(value, str) else value
    items = [data] if isinstance(data, Mapping) else _items(data)
    if items is not None:
        return [_tool(item) for item in items]
    if any(mark in text(value) for mark in "{(\"'"):
        raise _unreadable(
            value, "a list of tools", 'Write names, or JSON: [{"name": ..., "arguments": {...}}].'
        )
    return names(value, separator)


def transcript(value: object) -> list[Turn] | None:
    """`None` for what is not messages at all, such as the text of a recorded phone call."""
    found = data(value)
    items = found if isinstance(found, list | tuple) else [found]
    if all(isinstance(each, Mapping) for each in items):
        found = typed(found)
    return read_transcript(found) if holds_messages(found) else None


def data(value: object) -> object:
    """The list or mapping that a cell spells out, if it does. Scalars in it stay as typed."""
    if not isinstance(value, str):
        return value
    try:
        return parse_literal(within_limit(value))
    except InputError:
        return None


def mapping(value: object) -> dict[str, Any] | None:
    if value == "":
        return None
    data = parse_literal(value) if isinstance(value, str) else value
    if not isinstance(data, Mapping):
        raise _unreadable(value, "a mapping", 'Write a JSON object, as in {"key": "value"}.')
    converted: dict[str, Any] = typed(data)
    return converted


def is_flag(value: object) -> bool:
    return text(value).strip().casefold() in _FLAGS


def flag(value: object) -> bool:
    meaning = _FLAGS.get(text(value).strip().casefold())
    if meaning is None:
        raise _unreadable(value, "yes or no", "Write true or false, or leave it empty.")
    return meaning


def seconds(value: object) -> float | None:
    if not (cell := text(value).strip()):
        return None
    try:
        number = float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise _unreadable(value, "seconds", "Write a number such as 1.25, or rename the column.")
    return number


def _items(value: object) -> list[Any] | None:
    """The items of a list, of an array, or of a cell that spells out a list."""
    if isinstance(value, str):
        value = parse_literal(within_limit(value))
    elif hasattr(value, "tolist"):
        value = value.tolist()
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if not isinstance(value, list | tuple):
        return None
    if any(map(is_missing, value)):
        raise InputError("The list has an item with no value.", remedy="Remove it or fill it in.")
    return list(value)


def _split(cell: str, separator: str | None) -> list[str]:
    parts = [part.strip() for part in cell.split(separator)] if separator else [cell]
    return [part for part in parts if part.strip()]


def _passage(item: object) -> str:
    """Retrievers return documents, whose ids and scores are not evidence."""
    if _is_plain_passage(item):
        return str(item)
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], list):
        title, sentences = item  # As in HotpotQA.
        return f"{text(title)}: {' '.join(text(each).strip() for each in sentences)}"
    if isinstance(item, list) and item and all(isinstance(each, str) for each in item):
        return " ".join(text(each).strip() for each in item)
    if not isinstance(item, str):
        for key in _PASSAGE_KEYS:
            body = item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
            if isinstance(body, str):
                return text(body)
    passage = text(item)
    marked = _DEEPEVAL_SOURCE.match(passage)
    return passage[marked.end() :] if marked else passage


def _tool(item: object) -> object:
    if hasattr(item, "model_dump"):  # A call as a provider's SDK returns it.
        item = item.model_dump()
    return typed(item) if isinstance(item, Mapping) else text(item)


def _unreadable(value: object, wanted: str, remedy: str) -> InputError:
    return InputError(f"{one_line(text(value), 60)!r} cannot be read as {wanted}.", remedy=remedy)
