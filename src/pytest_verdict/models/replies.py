"""Getting a reply that can be used. Wrappings are taken off; nothing is repaired or guessed."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

from pytest_verdict.core.errors import FatalError, JudgeError
from pytest_verdict.core.text import RepeatedKey, one_line, plain, unique_keys
from pytest_verdict.core.words import split_thinking
from pytest_verdict.models.provider import Reply, Request, Tokens
from pytest_verdict.models.sender import ATTEMPTS, GatewayState, ModelSender
from pytest_verdict.models.spec import MOST_OUTPUT_TOKENS
from pytest_verdict.storage.cache import cache_key

T = TypeVar("T")

_INVALID_FOR_A_REQUEST, _INVALID_FOR_A_RUN = 6, 20
_FENCED = re.compile(r"^[ \t]*```(?:json)?\s(.*?)```[ \t]*$", re.DOTALL | re.MULTILINE | re.I)
# Half of a surrogate pair, raw or escaped.
_NOT_PLAIN = re.compile(r"[\ud800-\udfff]|\\u[dD][89a-fA-F]")


@dataclass(frozen=True)
class Job(Generic[T]):
    """`read` makes the result, or raises `ValueError` for a reply that cannot be used."""

    sender: ModelSender
    request: Request
    read: Callable[[Reply], T]
    answer_tokens: int
    # The cassette's key. It leaves out a base URL from the environment, which a fork may not have.
    key: str

    @cached_property
    def cache_key(self) -> str:
        return cache_key(self.key, self.sender.model.url)

    @property
    def is_answer(self) -> bool:
        return self.request.schema is None and self.request.questions is None

    @property
    def role(self) -> str:
        """That a model answers well as a target says nothing of it as a judge."""
        return f"{self.sender.model.name} as {'a target' if self.is_answer else 'a judge'}"


class Validator:
    """Asks again while replies cannot be used, and gives up on a model whose never can."""

    def __init__(self, state: GatewayState) -> None:
        self._state = state
        self._validated: set[str] = set()

    async def usable_reply(self, job: Job[T]) -> tuple[Request, Reply, T]:
        """Ask until a reply can be used, saying each time what was wrong with the last."""
        sender, request, attempts = job.sender, job.request, Counter[str]()
        name, fixed_limit, is_answer = sender.model.name, sender.model.output_limit, job.is_answer
        while True:
            try:
                reply = _without_thinking(await sender.deliver(request, attempts))
            except JudgeError as error:
                if error.reason == "rejected":
                    await self._note_invalid(job.role, error.problem)
                raise
            limit = request.output_limit
            if reply.ending == "refused" and not (is_answer and reply.detail == reply.text):
                detail = sender.quote(reply.detail)
                raise JudgeError(f"{name} refused to answer ({detail}).", reason="refused")
            if reply.ending == "cut_off" and not (is_answer and fixed_limit and reply.text):
                flaw = f"it was cut off at {limit:,} tokens"
                more = fixed_limit or max(limit, min(2 * limit, MOST_OUTPUT_TOKENS))
                if more == limit and reply.tokens and reply.tokens.output > limit / 2:
                    attempts["invalid"] = _INVALID_FOR_A_REQUEST
                limit = more
            elif reply.ending == "invalid":
                flaw = sender.quote(reply.detail)
            else:
                try:
                    return request, reply, job.read(reply)
                except ValueError as error:
                    flaw = sender.quote(str(error))
            if request.schema is not None:
                # Without this, a model at temperature 0 would only repeat itself.
                note = f"Your last reply could not be used: {flaw}. Reply briefly, in JSON alone."
                request = job.request.with_note(note)
            request = replace(request, output_limit=limit)
            attempts["invalid"] += 1
            problem = f"{name} gave no usable reply: {flaw}. It said: {sender.quote(reply.text)!r}."
            await self._note_invalid(job.role, problem)
            if attempts["invalid"] >= _INVALID_FOR_A_REQUEST or attempts.total() >= ATTEMPTS:
                remedy = "Raise max_tokens in its `params`." if reply.ending == "cut_off" else ""
                raise JudgeError(problem, remedy=remedy, reason="invalid_reply")
            sender.note_retry(f"unusable reply: {flaw}")

    async def note_valid(self, role: str) -> None:
        if role not in self._validated:
            self._validated.add(role)
            await self._state.coordinator.tally(role, True)

    async def _note_invalid(self, role: str, problem: str) -> None:
        """Stop paying a model that has never yet given a reply that could be used."""
        if (
            role not in self._validated
            and await self._state.coordinator.tally(role, False) >= _INVALID_FOR_A_RUN
        ):
            error = FatalError(
                f"Stopped after {_INVALID_FOR_A_RUN} invalid replies and no valid one. {problem}",
                remedy="Check the endpoint, or choose a model that can follow a JSON Schema.",
            )
            raise self._state.stop(error)


def _without_thinking(reply: Reply) -> Reply:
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
def _compiled(schema: str) -> Any:
    import jsonschema_rs

    return jsonschema_rs.validator_for(json.loads(schema), offline=True)


def _check(data: Any, schema: Mapping[str, Any]) -> None:
    for error in list(_compiled(json.dumps(schema)).iter_errors(data)):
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
