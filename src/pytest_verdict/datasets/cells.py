"""One reader for each kind of field: from what a cell or key holds to the value that it needs."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.messages import holds_messages, read_transcript
from pytest_verdict.core.text import one_line, plain
from pytest_verdict.core.transcript import Turn
from pytest_verdict.datasets.names import field_named
from pytest_verdict.datasets.values import data_in, parse_literal, typed, within_limit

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
_ROLES = ("user", "assistant")
# Older releases of DeepEval save a conversation as one line.
_JOINED_TURN = re.compile(r"(?:^|\|)(user|assistant): ")
_JOINED_PASSAGES = re.compile(r" \[retrieval_context: (.*)\]$", re.DOTALL)


def spreadsheet_safe(text: str) -> str:
    """`text`, with an apostrophe before it if a spreadsheet could take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def guarded(text: str) -> str:
    """A cell that loads back as `text`. Blank text is marked too, as an empty cell is missing."""
    return f"'{text}" if _BLANK.fullmatch(text) else spreadsheet_safe(text)


def unguarded(cell: str) -> str:
    is_guarded = cell[:1] == "'" and (_FORMULA.match(cell, 1) or _BLANK.fullmatch(cell))
    return cell[1:] if is_guarded else cell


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
    data = data_in(question)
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


def passages(value: Any, separator: str | None = None) -> list[str]:
    if _are_plain(value):
        return list(value)
    if isinstance(value, dict) and value.keys() == {"title", "sentences"}:
        # HotpotQA, as Hugging Face stores it.
        value = list(zip(value["title"], value["sentences"], strict=False))
    items = _items(value)
    if items is None:
        items = _split(value, separator) if isinstance(value, str) else [value]
    return items if _are_plain(items) else list(map(_passage, items))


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
        return list(map(text, items))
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


def tags(value: Any, separator: str | None = None) -> list[str]:
    if _are_plain(value):
        return list(value)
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
    found = data_in(value)
    items = found if isinstance(found, list | tuple) else [found]
    if all(isinstance(each, Mapping) for each in items):
        found = typed(found)
    return read_transcript(found) if holds_messages(found) else None


def conversation(value: object, *, needs_reply: bool) -> list[Turn] | None:
    """A transcript, which a file may also hold as one line, or as pairs of user and assistant."""
    if isinstance(value, str) and needs_reply and _JOINED_TURN.match(value):
        value = _joined_messages(value)
    items = data_in(value)
    if isinstance(items, list) and all(map(_is_exchange, items)):
        value = [{"role": role, "content": item[role]} for item in items for role in _ROLES]
    turns = transcript(value)
    has_reply = any(turn.role == "assistant" for turn in turns or ())
    return turns if has_reply or not needs_reply else None


def _is_exchange(item: object) -> bool:
    return isinstance(item, Mapping) and all(role in item for role in _ROLES)


def _joined_messages(line: str) -> list[dict[str, Any]]:
    _, *parts = _JOINED_TURN.split(line)
    messages = []
    for role, said in zip(parts[::2], parts[1::2], strict=True):
        content, *passages = _JOINED_PASSAGES.split(said)
        messages.append({"role": role, "content": content, "passages": passages[:1]})
    return messages


def script(value: object) -> list[Any] | None:
    """Each of the user's turns: text, or `{user, expected_output, checks}`."""
    items = data_in(value)
    if not isinstance(items, list | tuple) or not items:
        return None
    steps = [_step(item) for item in items]
    return None if None in steps else steps


def _step(item: object) -> object:
    if isinstance(item, str):
        return text(item)
    if not isinstance(item, Mapping):
        return None
    if item.get("role") == "user" and isinstance(item.get("content"), str):
        return text(item["content"])
    step = {}
    for key, value in item.items():
        name = {"input": "user"}.get(field := field_named(str(key)) or key, field)
        if value is not None:
            step[name] = text(value) if name in ("user", "expected_output") else value
    if "user" not in step or "actual_output" in step:
        return None
    return step if len(step) > 1 else step["user"]


def scenario(value: object) -> object:
    found = data_in(value)
    return typed(found) if isinstance(found, Mapping) and "goal" in found else None


def checks(value: object) -> object:
    """Scalars in them stay as typed, since each metric knows whether it wants text."""
    found = data_in(value)
    return found if found and isinstance(found, dict | list) else None


def metadata(value: object) -> dict[str, Any]:
    data = parse_literal(value) if isinstance(value, str) else value
    if not isinstance(data, Mapping):
        return {"metadata": typed(value)}
    return {
        key: tags(item) if key == "tags" and item is not None else typed(item)
        for key, item in data.items()
    }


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


def _are_plain(value: object) -> bool:
    """Whether it is a list of texts to keep as it is. Nearly all are, so this is asked first."""
    if type(value) is not list:
        return False
    for item in value:
        is_text = type(item) is str and len(item) <= limits.MAX_CELL_CHARS
        if not is_text or item.startswith("deepeval_source="):
            return False
    return True


def _items(value: object) -> list[Any] | None:
    """The items of a list, of an array, or of a cell that spells out a list."""
    if isinstance(value, str):
        value = parse_literal(within_limit(value))
    elif hasattr(value, "tolist"):
        value = value.tolist()
    elif isinstance(value, (set, frozenset)):
        value = sorted(value, key=str)
    if not isinstance(value, (list, tuple)):
        return None
    if any(map(is_missing, value)):
        raise InputError("The list has an item with no value.", remedy="Remove it or fill it in.")
    return list(value)


def _split(cell: str, separator: str | None) -> list[str]:
    parts = [part.strip() for part in cell.split(separator)] if separator else [cell]
    return [part for part in parts if part.strip()]


def _passage(item: object) -> str:
    """Retrievers return documents, whose ids and scores are not evidence."""
    if isinstance(item, str):
        marked = _DEEPEVAL_SOURCE.match(passage := within_limit(str(item)))
        return passage[marked.end() :] if marked else passage
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], list):
        title, sentences = item  # As in HotpotQA.
        return f"{text(title)}: {' '.join(text(each).strip() for each in sentences)}"
    if isinstance(item, list) and item and all(isinstance(each, str) for each in item):
        return " ".join(text(each).strip() for each in item)
    for key in _PASSAGE_KEYS:
        body = item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
        if isinstance(body, str):
            return text(body)
    return text(item)


def _tool(item: object) -> object:
    if hasattr(item, "model_dump"):  # A call as a provider's SDK returns it.
        item = item.model_dump()
    return typed(item) if isinstance(item, Mapping) else text(item)


def _unreadable(value: object, wanted: str, remedy: str) -> InputError:
    return InputError(f"{one_line(text(value), 60)!r} cannot be read as {wanted}.", remedy=remedy)
