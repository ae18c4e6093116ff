"""Reading a reply. Wrappings are taken off; nothing is ever repaired or guessed."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pytest_verdict.core.text import RepeatedKey, one_line, plain, unique_keys
from pytest_verdict.core.words import split_thinking
from pytest_verdict.models.provider import Reply, Tokens

_FENCED = re.compile(r"^[ \t]*```(?:json)?\s(.*?)```[ \t]*$", re.DOTALL | re.MULTILINE | re.I)
# Half of a surrogate pair, raw or escaped.
_NOT_PLAIN = re.compile(r"[\ud800-\udfff]|\\u[dD][89a-fA-F]")


def without_thinking(reply: Reply) -> Reply:
    """Move thinking that a server left in the text to where it belongs."""
    thinking, text = split_thinking(plain(reply.text))
    return replace(reply, text=text, thinking=plain(reply.thinking) or thinking)


def parse_json(text: str, schema: Mapping[str, Any] | None, *, amid_prose: bool) -> Any:
    """The JSON in `text`, alone or in its one code block. `ValueError` unless it fits `schema`."""
    if not text.lstrip().startswith("{") and len(blocks := _FENCED.findall(text)) == 1:
        if not amid_prose and _FENCED.sub("", text).strip():
            raise ValueError("it has words beside the JSON")
        text = blocks[0]
    try:
        data = _DECODER.decode(text)
        # Going through every value costs more than parsing, and is seldom needed.
        if _NOT_PLAIN.search(text):
            data = plain(data)
    except RepeatedKey:
        raise ValueError("it gives one key twice") from None
    except (json.JSONDecodeError, RecursionError):
        raise ValueError("it is not JSON" if text.strip() else "it is empty") from None
    if schema is not None:
        _check(data, schema)
    return data


def _no_constant(name: str) -> None:
    raise ValueError(f"it holds {name}")


_DECODER = json.JSONDecoder(
    object_pairs_hook=unique_keys,
    parse_constant=_no_constant,
    parse_float=lambda digits: plain(float(digits)),
)


@lru_cache
def _validator(schema: str) -> Any:
    import jsonschema_rs

    return jsonschema_rs.validator_for(json.loads(schema), offline=True)


def _check(data: Any, schema: Mapping[str, Any]) -> None:
    for error in list(_validator(json.dumps(schema)).iter_errors(data)):
        # Anthropic does not promise the letter case of an enum's values.
        options = getattr(error.kind, "options", ())
        meant = [one for one in options if str(one).lower() == str(error.instance).lower()]
        if len(meant) != 1 or not isinstance(meant[0], str) or not error.instance_path:
            place = "/".join(map(str, error.instance_path)) or "the top level"
            raise ValueError(f"at {place}, {one_line(error.message, 160)}")
        holder = data
        for step in error.instance_path[:-1]:
            holder = holder[str(step) if isinstance(holder, dict) else step]
        last = error.instance_path[-1]
        holder[str(last) if isinstance(holder, dict) else last] = meant[0]


def to_entry(reply: Reply) -> dict[str, Any]:
    """A reply as the cache and the cassette keep it."""
    entry = {
        "text": reply.text,
        "thinking": reply.thinking or None,
        "ending": None if reply.ending == "complete" else reply.ending,
        "served_by": reply.served_by or None,
        "tokens": reply.tokens and reply.tokens._asdict(),
        "cost_usd": reply.cost_usd,
        "latency": round(reply.latency, 4),
    }
    return {name: value for name, value in entry.items() if value is not None}


def from_entry(entry: Any) -> Reply:
    """Raises `ValueError` for an entry that has been damaged."""
    try:
        return Reply(
            entry["text"] + "",
            Tokens(**entry["tokens"]) if "tokens" in entry else None,
            ending=entry.get("ending", "complete"),
            thinking=entry.get("thinking", ""),
            served_by=entry.get("served_by", ""),
            cost_usd=entry.get("cost_usd"),
            latency=float(entry.get("latency", 0)),
        )
    except (LookupError, TypeError) as error:
        raise ValueError("not a stored reply") from error
