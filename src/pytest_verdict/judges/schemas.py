"""Reply schemas in the part of JSON Schema that every provider enforces."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pytest_verdict.core.errors import FatalError

Schema = dict[str, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

TEXT: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
# Keeps a schema within every provider's limits, and a reply short enough to be done with care.
BATCH_SIZE = 20


def record(**fields: Mapping[str, Any]) -> Schema:
    """An object with exactly these fields. The model writes them in this order."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def one_of(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def list_of(item: Mapping[str, Any]) -> Schema:
    return {"type": "array", "items": item}


def for_each(count: int, item: Mapping[str, Any]) -> Schema:
    """An `item` under each key from "1" to `count`, so that the judge can skip none."""
    keys = {str(number): {"$ref": "#/$defs/item"} for number in range(1, count + 1)}
    return {**record(**keys), "$defs": {"item": item}}


def numbered(texts: Iterable[str]) -> str:
    """The material for a `for_each` schema: one text a line, as `[1] ...`."""
    return "\n".join(f"[{number}] {text}" for number, text in enumerate(texts, 1))


def in_order(reply: Mapping[str, Any]) -> list[Any]:
    """The items of a reply to a `for_each` schema."""
    return [reply[str(number)] for number in range(1, len(reply) + 1)]


async def in_batches(
    items: Sequence[Item],
    ask: Callable[[Sequence[Item]], Awaitable[list[Result]]],
    size: int = BATCH_SIZE,
) -> list[Result]:
    """`ask` about `size` items at a time, all at once, and join the results in order."""
    if len(items) <= size:
        return await ask(items) if items else []
    batches = (ask(items[start : start + size]) for start in range(0, len(items), size))
    # Let all finish: a reply that was paid for reaches the cache, and a dry run counts each.
    outcomes = await asyncio.gather(*batches, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        raise next((error for error in errors if isinstance(error, FatalError)), errors[0])
    return [result for outcome in outcomes if isinstance(outcome, list) for result in outcome]
