"""An HTTP endpoint as a target."""

import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic_core import to_jsonable_python

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.core.trust import certificate_remedy, trust_for
from pytest_verdict.datasets.names import field_named, fold_name, listed
from pytest_verdict.datasets.values import leaves, pick, typed
from pytest_verdict.engine.model_target import PLACEHOLDER, as_text, columns_of
from pytest_verdict.engine.runtime import Runtime
from pytest_verdict.engine.streams import join_text, refuse_failure
from pytest_verdict.engine.target_output import NOTES, TargetError
from pytest_verdict.engine.targets import (
    EndpointSpec,
    OwnTarget,
    Streamed,
    history,
    joined,
    session_id,
)

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_FILLED = re.compile(rf"{_VARIABLE.pattern}|\{{\{{ *(\w+) *\}}\}}|{PLACEHOLDER.pattern}")
_CREDENTIAL = re.compile("auth|key|token|secret|cookie|pass|signature|credential", re.IGNORECASE)
_SENDABLE = {*Case.model_fields, "messages", "session_id"} - {"origin"}
_EVENTS = "text/event-stream"
_LONGEST_REPLY = 16 * 2**20
# httpx spends time in proportion to a pool's size on every request, so pools are kept small.
_REQUESTS_PER_CLIENT = 16


class EndpointTarget(OwnTarget):
    def __init__(self, spec: EndpointSpec, runtime: Runtime, timeout: float | None) -> None:
        # Credentials and queries may hold keys, so the name that reports show has neither.
        super().__init__(re.sub(r"(?<=//)[^/]*@|[?#].*", "", spec.url), runtime, timeout)
        self._spec = spec
        self._body = _Body(typed(spec.send))
        self.takes_input = bool({"input", "messages"} & self._body.names)
        self.remembers = bool({"messages", "session_id"} & self._body.names)

    @cached_property
    def _clients(self) -> "itertools.cycle[httpx2.AsyncClient]":
        context = trust_for(_expand(self._spec.url))
        count = -(-self._runtime.concurrency // _REQUESTS_PER_CLIENT)
        clients = [httpx2.AsyncClient(timeout=None, verify=context) for _ in range(count)]
        for client in clients:
            self._runtime.on_close(client.aclose)
        return itertools.cycle(clients)

    async def _call(self, case: Case) -> object:
        url = _expand(self._spec.url)
        headers = {name: _expand(value) for name, value in self._spec.headers.items()}
        try:
            reply = await self._post(url, headers, self._body.for_case(case))
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise TargetError(
                f"Cannot reach {self.name} ({type(error).__name__}: {self._quoted(str(error))}).",
                remedy=certificate_remedy(error)
                or "Start the server, in a session-scoped autouse fixture if need be.",
            ) from None
        if not reply.is_success:
            problem = f"{self.name} answered {reply.status_code}: {self._quoted(reply.text)}"
            raise TargetError(problem)
        try:
            return _content_of(reply)
        except ValueError:
            shown = self._quoted(reply.text)
            problem = f"{self.name} did not answer with JSON, events or plain text: {shown}"
            raise TargetError(problem, remedy="Check the address.") from None

    async def _post(self, url: str, headers: dict[str, str], body: object) -> httpx2.Response:
        content = bytearray()
        async with next(self._clients).stream("POST", url, json=body, headers=headers) as response:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > _LONGEST_REPLY:
                    raise TargetError(f"{self.name} sent more than {_LONGEST_REPLY >> 20} MiB.")
        kind = {"content-type": response.headers.get("content-type", "")}
        return httpx2.Response(response.status_code, content=bytes(content), headers=kind)

    def _read(self, returned: Any, case: Case) -> Mapping[str, Any]:
        hide = _hider(self._secrets(shortest=6))
        shown = hide(returned)
        # Once more when it is whole, since a stream may have sent a secret in two pieces.
        whole = self._received(shown)
        fields = super()._read(hidden := hide(whole), case)
        if shown == returned and hidden == whole:
            return fields
        note = "Warning: the endpoint sent back a secret of its request, which was judged as ***."
        return {**fields, NOTES: [note]}

    def _received(self, data: object) -> object:
        if (paths := self._spec.receive) is None:
            return joined(data)
        return {field: _at(path, data) for field, path in paths.items()}

    def _secrets(self, *, shortest: int) -> Iterator[str]:
        """A short value, or one that is not named as a credential, may well be a mere word."""
        spec = self._spec
        for place, text in [("", spec.url), ("", as_text(self._body.given)), *spec.headers.items()]:
            for name in _VARIABLE.findall(text):
                value = os.environ.get(name, "").strip()
                is_credential = _CREDENTIAL.search(f"{place} {name}") or not shortest
                is_long_header = place and len(value) > 11
                if (is_credential and len(value) >= shortest) or is_long_header:
                    yield value
        for name, text in spec.headers.items():
            words = _expand(text).split() or [""]
            if len(words[-1]) > 7 and (_CREDENTIAL.search(name) or not shortest):
                yield words[-1]

    def _quoted(self, text: str) -> str:
        return one_line(_hider(self._secrets(shortest=0))(text), 300)


def _expand(text: str) -> str:
    return _VARIABLE.sub(lambda found: _variable(found[1]), text)


def _variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise TargetError(f"The target needs {name}, which is not set.", remedy="Set it.")
    return value


def _hider(secrets: Iterator[str]) -> Callable[[Any], Any]:
    spellings = {form for s in secrets if s for form in (s, quote(s, ""), json.dumps(s)[1:-1])}
    pattern = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))))

    def hide(data: Any) -> Any:
        if isinstance(data, dict):
            return {hide(key): hide(value) for key, value in data.items()}
        if isinstance(data, Streamed):
            return Streamed(hide(data.pieces))
        if isinstance(data, list):
            return list(map(hide, data))
        return pattern.sub("***", data) if isinstance(data, str) else data

    return hide if spellings else lambda data: data


class _Body:
    """What `send:` describes. Text is a field's name, or a constant that may hold `{column}`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = given
        texts: list[str] = []
        _each_text(given, texts.append)
        found = (each[2] or each[3] for text in texts for each in _FILLED.finditer(text))
        self.names = (_SENDABLE & set(texts)) | set(filter(None, found))
        self._asks = bool(self.names - _SENDABLE or self.names & {"input", "messages"})
        # A misspelt field would be sent as a constant, and its answer judged all the same.
        for text in texts:
            if self._asks and text == "message":  # As in `type: message`.
                continue
            meant = get_close_matches(text.lower(), _SENDABLE, 1, 0.85 if self._asks else 0.75)
            if not self._asks and (field_named(text) == "input" or not self.names):
                meant = meant or ["input"]
            if meant and text not in _SENDABLE and not _FILLED.search(text):
                raise InputError(
                    f"A case has no field {text!r} to send.",
                    remedy=f"Did you mean {meant[0]!r}? For those very words: {{const: {text}}}.",
                )

    def for_case(self, case: Case) -> object:
        fields = {**vars(case), "messages": history(case), "session_id": session_id.get()}
        columns = columns_of(case)

        def value(found: re.Match[str]) -> object:
            if found[1]:
                return _variable(found[1])
            if (name := found[2] or found[3]) in _SENDABLE:
                return to_jsonable_python(fields[name])
            if fold_name(name) not in columns:
                remedy = f"Add it. For those very words: {{const: '{found[0]}'}}."
                raise TargetError(f"`send:` needs {name!r}, which this case lacks.", remedy=remedy)
            return columns[fold_name(name)]

        def filled(text: str) -> object:
            if text in _SENDABLE:
                return to_jsonable_python(fields[text])
            if not self._asks and fold_name(text) in columns:
                problem = f"`send:` has the column {text!r} as a constant."
                raise TargetError(problem, remedy=f"Write '{{{text}}}' for its value.")
            if whole := _FILLED.fullmatch(text):
                return value(whole)
            return _FILLED.sub(lambda found: as_text(value(found)), text)

        return _each_text(self.given, filled)


def _each_text(data: object, change: Callable[[str], object]) -> object:
    if isinstance(data, Mapping):
        if data.keys() == {"const"}:
            return data["const"]
        return {key: _each_text(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [_each_text(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def _content_of(reply: httpx2.Response) -> object:
    """Events, JSON, lines of JSON or plain text. Raises `ValueError` for anything else."""
    kind = reply.headers["content-type"].partition(";")[0].strip().lower()
    text = reply.text.removeprefix("\ufeff")
    if kind == _EVENTS or re.match(r"\s*(event:.*\s+)?data:.*\r?\n\r?\n", text):
        return Streamed(list(_events(text)))
    with suppress(ValueError, RecursionError):
        data = reply.json()
        # As plain text, `1.10` is not 1.1.
        return text if kind.startswith("text/") and isinstance(data, int | float) else data
    with suppress(ValueError, RecursionError):
        lines = [json.loads(line) for line in text.split("\n") if line.strip()]
        if lines and all(isinstance(line, dict) for line in lines):
            return Streamed(lines)
    # Flask calls any text HTML. A page, such as a proxy's login, is not an answer.
    page_start = r"\s*<" if kind == "text/html" else r"\s*<(!doctype|html|\?xml)"
    is_text = kind.startswith("text/") or (not kind and not text.lstrip().startswith(("{", "[")))
    if not is_text or re.match(page_start, text, re.IGNORECASE):
        raise ValueError("neither data nor text")
    return text


def _events(text: str) -> Iterator[object]:
    """What each server-sent event holds. One with a name of its own has that as its `type`."""
    # Some servers name another type, or leave the last event open.
    stream = httpx2.Response(200, text=f"{text}\n\n", headers={"content-type": _EVENTS})
    stream.request = httpx2.Request("POST", "")
    for event in httpx2.EventSource(stream, max_event_size=None):
        name = event.event.strip()
        data: object = event.data
        if event.data.strip() == "[DONE]" or not (data or name == "error"):
            continue
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(event.data), dict | list | str):
                data = parsed
        if name == "message":
            yield data
        elif isinstance(data, dict):
            yield {"type": name, **data}
        elif name not in ("done", "end", "close", "start", "open"):
            yield {"type": name, "data": data}


def _at(path: str, data: object) -> object:
    """In a stream, the text at `path` in all events is joined, and so are lists."""
    events, found = data.pieces if isinstance(data, Streamed) else [data], []
    for event in events:
        if isinstance(data, Streamed):
            refuse_failure(event)
        with suppress(LookupError):
            found.append(pick(event, path))
    if not found:
        known = dict.fromkeys(name for event in events[:50] for name, _ in leaves(event) if name)
        has = f"It has: {listed(known)}." if known else "It is plain text, which needs none."
        raise InputError(f"sent nothing at {path!r}.", remedy=f"Check `receive:`. {has}")
    given: list[Any] = [value for value in found if value is not None] or [None]
    if given[1:] and all(isinstance(value, str) for value in given):
        return join_text(given)
    if given[1:] and all(isinstance(value, list) for value in given):
        return [item for value in given for item in value]
    return given[-1]
