"""A scripted stand-in, on loopback, for every provider's API. It tests plumbing, not judgement.

    def test_something(wire):              # the fixture points every provider's variables at it
        wire.reply = lambda prompt, schema: {"verdict": "no"} if "Paris" in prompt else None
        ...
        assert len(wire.requests) == 1

`reply` returns `None` for a placeholder that fits the schema (the first of each enum), text, JSON
data, a `Say`, a `Respond`, `DROP`, or `HALF` for a 200 that is billed and breaks off.
It may be async. Any attribute can be changed at any time.
"""

import asyncio
import hashlib
import inspect
import json
import random
import re
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

import pytest

from support.wire_apis import ROUTES, Call, Respond, Say
from support.wire_batches import Batches
from support.wire_schemas import instance

KEY = "scripted-key-0123456789"
DROP = object()
_CLOUD_PLACES = {
    "AWS_REGION": "us-east-1",
    "CLOUD_ML_REGION": "global",
    "ANTHROPIC_VERTEX_PROJECT_ID": "scripted",
}
HALF = Say("Half of this reply arrives.")


def material(prompt):
    """The fenced parts of a judge's prompt, by heading."""
    found = re.findall(r"<([^<>\n]+) ([0-9a-f]{12})>\n(.*?)\n</\1 \2>", prompt, re.DOTALL)
    return {heading: text for heading, _, text in found}


def in_turn(*replies):
    """A `reply` that gives these one after another, and placeholders from then on."""
    left = list(replies)
    return lambda prompt, schema: left.pop(0) if left else None


def faithful_unless(*words, verdict="unsupported"):
    """A `reply` for the claim metrics: a sentence that holds any of `words` gets `verdict`."""

    def reply(prompt, schema):
        if "why_none" not in json.dumps(schema) or "context" not in material(prompt):
            return None
        answers = {}
        for number, text in re.findall(r"(?m)^\[(\d+)\] (.*)", material(prompt)["sentences"]):
            said = verdict if any(word in text for word in words) else "supported"
            claim = {"claim": text, "why": "Scripted.", "evidence": [1], "verdict": said}
            answers[number] = {"claims": [claim], "why_none": ""}
        return answers

    return reply


@dataclass
class Stats:
    # Good replies. Garbage is counted under faults, but its tokens are billed.
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    peak_in_flight: int = 0
    connections: int = 0
    faults: Counter = field(default_factory=Counter)
    first_request: float | None = None
    last_reply: float | None = None


@dataclass
class Wire:
    reply: Callable | None = None
    latency: float = 0.0
    # The share of 429s, 500s and dropped connections; and of prose and cut-off replies.
    fail_rate: float = 0.0
    garbage_rate: float = 0.0
    # Above this many at once, answer 429.
    max_in_flight: int | None = None
    retry_after: float = 0.05
    seed: int = 0
    text: str = "This is a plain reply."
    # Reject what the real API would. When `key` is set, reject any other.
    strict: bool = True
    key: str | None = None
    # Serve HTTPS with this.
    tls: ssl.SSLContext | None = None

    url: str = ""
    in_flight: int = 0
    requests: list[Call] = field(default_factory=list)
    stats: Stats = field(default_factory=Stats)
    batches: Batches = field(default_factory=lambda: Batches(Stats()))
    _attempts: Counter = field(default_factory=Counter)
    _script_errors: list = field(default_factory=list)

    @property
    def urls(self):
        """The variables that point every provider here."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "AZURE_OPENAI_ENDPOINT": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GROQ_BASE_URL": f"{self.url}/openai/v1",
            "LMSTUDIO_BASE_URL": f"{self.url}/v1",
            "OLLAMA_HOST": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENROUTER_BASE_URL": f"{self.url}/api/v1",
            "TYPESAFE_BASE_URL": self.url,
        }

    @property
    def environment(self):
        """`urls`, and a key for each provider that needs one."""
        names = ("ANTHROPIC", "AZURE_OPENAI", "GEMINI", "GROQ", "OPENAI", "OPENROUTER", "TYPESAFE")
        keys = [f"{name}_API_KEY" for name in names]
        keys += ["AWS_BEARER_TOKEN_BEDROCK", "CLOUDSDK_AUTH_ACCESS_TOKEN"]
        return self.urls | _CLOUD_PLACES | dict.fromkeys(keys, KEY)

    def reset(self):
        self.requests, self.stats, self._attempts = [], Stats(), Counter()
        self.batches.requests, self.batches.stats = [], Stats()

    def _fault(self, raw):
        """Drawn from the seed, the body and its attempt number, so order of arrival has no say."""
        if self.max_in_flight is not None and self.in_flight >= self.max_in_flight:
            return "over_limit"
        if not (self.fail_rate or self.garbage_rate):
            return None
        digest = hashlib.sha256(raw).hexdigest()
        self._attempts[digest] += 1
        draw = random.Random(f"{self.seed}:{digest}:{self._attempts[digest]}")
        if draw.random() < self.fail_rate:
            return draw.choice(("429", "500", "dropped"))
        return draw.choice(("prose", "cut_off")) if draw.random() < self.garbage_rate else None

    async def _say(self, call):
        said = None
        try:
            said = self.reply and self.reply(call.prompt, call.schema)
            said = await said if inspect.isawaitable(said) else said
        except Exception as error:
            self._script_errors.append(error)
        if said is None:
            tag = hashlib.sha256(call.prompt.encode()).hexdigest()[:10]
            said = instance(call.schema, tag) if call.schema else self.text
        if isinstance(said, dict | list):
            said = json.dumps(said)
        return Say(said) if isinstance(said, str) else said

    async def _answer(self, target, headers, raw, *, batched=False):
        path, _, query = target.partition("?")
        api = next((api for route, api in ROUTES.items() if re.fullmatch(route, path)), None)
        if api is None:
            return Respond(404, f"No route for {path}.")
        key = headers.get("authorization", "").removeprefix("Bearer ") or None
        call = Call(api.__name__.lower(), path, headers, json.loads(raw), key=key, query=query)
        self.stats.first_request = self.stats.first_request or time.time()
        (self.batches if batched else self).requests.append(call)
        try:
            api.read(call)
            if self.strict:
                api.check(call)
        except Respond as rejection:
            return rejection
        except (LookupError, TypeError, AttributeError) as error:
            return Respond(400, f"Malformed request: {error!r}")
        if self.key is not None and call.key != self.key:
            return Respond(401, f"Incorrect API key provided: {call.key}.")
        if fault := self._fault(raw):
            self.stats.faults[fault] += 1
        if fault in ("429", "over_limit"):
            return Respond(429, "Too many requests.", {"Retry-After": self.retry_after})
        if fault in ("500", "dropped"):
            return Respond(500) if fault == "500" else DROP
        stats = self.batches.stats if batched else self.stats
        self.in_flight += 1
        stats.peak_in_flight = max(stats.peak_in_flight, self.in_flight)
        try:
            if not isinstance(say := await self._say(call), Say):
                return say
            headers = {"Content-Length": 10**6, "Connection": "close"} if say is HALF else {}
            if fault == "prose":
                say = Say("Sorry, I am unable to assess that.")
            elif fault == "cut_off":
                say = Say(say.text[: len(say.text) // 2], "cut_off")
            if say.output_tokens is None:
                tokens = len(say.text) // 4
                say = replace(say, output_tokens=min(tokens, call.output_limit or tokens))
            stats.calls += fault is None
            stats.input_tokens += call.input_tokens
            stats.output_tokens += say.output_tokens + say.reasoning_tokens
            await asyncio.sleep(0 if batched else self.latency)
            stats.last_reply = time.time()
            return Respond(200, api.write(call, say), headers)
        finally:
            self.in_flight -= 1

    async def _converse(self, reader, writer):
        self.stats.connections += 1
        with closing(writer), suppress(EOFError, OSError, asyncio.CancelledError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                pairs = (line.partition(":") for line in lines)
                headers = {name.lower(): value.strip() for name, _, value in pairs}
                raw = await reader.readexactly(int(headers.get("content-length", 0)))
                method, target, _ = first.split()
                response = await self.batches.answer(self, method, target, headers, raw)
                response = response or await self._answer(target, headers, raw)
                if response is DROP:
                    return
                writer.write(_encoded(response))
                await writer.drain()
                if response.headers.get("Connection") == "close":
                    return


def _encoded(response):
    body = response.body
    if isinstance(body, str):
        body = {"type": "error", "error": {"type": "scripted_error", "message": body}}
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", "Content-Length": len(data), **response.headers}
    lines = [f"HTTP/1.1 {response.status} Scripted", *(f"{n}: {v}" for n, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + data


@contextmanager
def serve(reply=None, **options):
    """Run a `Wire` on a thread. An error in its `reply` is raised on the way out."""
    wire = Wire(reply, **options)
    loop = asyncio.new_event_loop()
    listening = asyncio.start_server(wire._converse, "127.0.0.1", 0, backlog=4096, ssl=wire.tls)
    server = loop.run_until_complete(listening)
    scheme = "https" if wire.tls else "http"
    wire.url = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever, name="wire", daemon=True)
    thread.start()

    async def shut_down():
        server.close()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            # Lets a connection that was only just accepted start, and so be closed.
            await asyncio.sleep(0.001)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    try:
        yield wire
    finally:
        asyncio.run_coroutine_threadsafe(shut_down(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    if wire._script_errors:
        raise wire._script_errors[0]


@pytest.fixture
def wire(monkeypatch, _clean_environment):
    with serve() as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running
