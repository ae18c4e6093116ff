"""Anthropic's and OpenAI's batch routes, on the scripted server.

A batch's requests go through the same checks and script as direct ones, when the batch ends. They
are counted in `wire.batches.requests` and `.stats`, apart from the direct ones.
"""

import email
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from support.wire_apis import Respond

_ERROR_TYPES = {400: "invalid_request_error", 404: "not_found_error", 429: "rate_limit_error"}


@dataclass
class Batch:
    id: str
    path: str
    headers: dict
    # Each request's body, by its custom_id.
    bodies: dict
    fields: dict
    created: float = field(default_factory=time.time)
    cancelled: bool = False
    is_ending: bool = False
    # Once it has ended: a `Respond`, "expired" or "canceled" for each custom_id.
    results: dict | None = None


@dataclass
class Batches:
    stats: object
    # While it is set, only a batch that is cancelled ends.
    hold: bool = False
    # Given a request's body, whether it expires unanswered.
    expires: Callable = lambda body: False
    # Called once a batch is made. What it returns or awaits is sent in place of the usual answer.
    after_create: Callable | None = None
    # How many requests of a cancelled batch had been answered.
    done_before_cancel: int = 0
    most_requests: int = 50_000
    made: list[Batch] = field(default_factory=list)
    requests: list = field(default_factory=list)
    files: dict = field(default_factory=dict)

    @property
    def submitted(self):
        """Every request's body, whether or not it was answered."""
        return [json.dumps(body) for batch in self.made for body in batch.bodies.values()]

    async def answer(self, wire, method, target, headers, raw):
        """`None` for a route that is not one of these."""
        path, _, query = target.partition("?")
        route = r"/v1/(messages/batches|batches|files)(?:/([\w-]+))?(?:/(\w+))?"
        if not (found := re.fullmatch(route, path)):
            return None
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if not key or wire.key not in (None, key):
            return Respond(401, f"Incorrect API key provided: {key}.")
        kind, name, action = found.groups()
        try:
            if kind == "files":
                return self._file(method, name, headers, raw)
            describe = _openai if kind == "batches" else _anthropic
            made = [batch for batch in self.made if _is_openai(batch) == (kind == "batches")]
            if name is None and method == "GET":
                return _page([describe(batch, wire) for batch in made], dict(parse_qsl(query)))
            if name is None:
                batch = self._create(kind, headers, json.loads(raw))
                instead = self.after_create and await self.after_create()
                return instead or Respond(200, describe(batch, wire))
            (batch,) = [batch for batch in made if batch.id == name] or [None]
            if batch is None or (action == "results" and batch.results is None):
                return Respond(404, f"No batch {name}.")
        except (LookupError, TypeError, ValueError) as error:
            return Respond(400, f"Malformed request: {error!r}")
        if action == "results":
            return Respond(200, _lines(map(_anthropic_line, batch.results.items())))
        if action == "cancel":
            batch.cancelled = batch.results is None
        elif not batch.is_ending and (batch.cancelled or not self.hold):
            await self._end(wire, batch)
        return Respond(200, describe(batch, wire))

    def _file(self, method, name, headers, raw):
        if name is None:
            head = f"Content-Type: {headers['content-type']}\r\n\r\n".encode()
            form = {
                part.get_param("name", header="content-disposition"): part
                for part in email.message_from_bytes(head + raw).get_payload()
            }
            filename, content = form["file"].get_filename(), form["file"].get_payload(decode=True)
            if form["purpose"].get_payload() != "batch" or not filename.endswith(".jsonl"):
                return Respond(400, "Invalid file format for Batch API. Must be .jsonl")
            name = f"file-{time.time_ns()}"
            self.files[name] = content
            facts = {"bytes": len(content), "created_at": int(time.time()), "filename": filename}
            usual = {"object": "file", "purpose": "batch", "status": "processed"}
            return Respond(200, {"id": name, **facts, **usual})
        if name not in self.files:
            return Respond(404, f"No such File object: {name}")
        if method == "DELETE":
            del self.files[name]
            return Respond(200, {"id": name, "object": "file", "deleted": True})
        return Respond(200, self.files[name])

    def _create(self, kind, headers, given):
        if kind == "batches":
            lines = [json.loads(line) for line in self.files[given["input_file_id"]].splitlines()]
            path, body, prefix = given["endpoint"], "body", "batch"
            routes = {(line["method"], line["url"]) for line in lines}
            if routes != {("POST", path)} or given["completion_window"] != "24h":
                raise ValueError("a line does not match the batch's endpoint or window")
        else:
            lines, path, body, prefix = given.pop("requests"), "/v1/messages", "params", "msgbatch"
        bodies = {line["custom_id"]: line[body] for line in lines}
        if not 0 < len(bodies) == len(lines) <= self.most_requests:
            raise ValueError("too many requests, none, or a custom_id that is not unique")
        if not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in bodies):
            raise ValueError("a custom_id is not valid")
        self.made.append(Batch(f"{prefix}_{len(self.made) + 1}", path, headers, bodies, given))
        return self.made[-1]

    async def _end(self, wire, batch):
        batch.is_ending, results = True, {}
        for number, (name, body) in enumerate(batch.bodies.items()):
            if batch.cancelled and number >= self.done_before_cancel:
                results[name] = "canceled"
            elif self.expires(body):
                results[name] = "expired"
            else:
                raw = json.dumps(body).encode()
                response = await wire._answer(batch.path, batch.headers, raw, batched=True)
                results[name] = response if isinstance(response, Respond) else Respond(500)
        # The services promise no order.
        batch.results = dict(reversed(results.items()))
        for good in (True, False) if _is_openai(batch) else ():
            if chosen := [pair for pair in batch.results.items() if _succeeded(pair[1]) == good]:
                name = batch.fields["output_file_id" if good else "error_file_id"] = (
                    f"file-{batch.id}-{good}"
                )
                self.files[name] = _lines(map(_openai_line, chosen))


def _is_openai(batch):
    return "input_file_id" in batch.fields


def _succeeded(result):
    return isinstance(result, Respond) and result.status == 200


def _lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def _page(batches, query):
    batches = batches[::-1]
    if after := query.get("after") or query.get("after_id"):
        batches = batches[[batch["id"] for batch in batches].index(after) + 1 :]
    page = batches[: int(query.get("limit", 20))]
    ends = {"first_id": page[0]["id"], "last_id": page[-1]["id"]} if page else {}
    return Respond(200, {"object": "list", "data": page, "has_more": page != batches, **ends})


def _error(response):
    if not isinstance(response.body, str):
        return response.body
    kind = _ERROR_TYPES.get(response.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": response.body}}


def _anthropic_line(pair):
    name, result = pair
    if isinstance(result, str):
        return {"custom_id": name, "result": {"type": result}}
    if result.status != 200:
        return {"custom_id": name, "result": {"type": "errored", "error": _error(result)}}
    return {"custom_id": name, "result": {"type": "succeeded", "message": result.body}}


def _openai_line(pair):
    name, result = pair
    if isinstance(result, str):
        code = "batch_expired" if result == "expired" else "batch_cancelled"
        return {"custom_id": name, "response": None, "error": {"code": code, "message": code}}
    response = {"status_code": result.status, "body": _error(result)}
    return {"custom_id": name, "response": response, "error": None}


def _anthropic(batch, wire):
    def at(seconds):
        return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")

    ended = batch.results is not None
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    counts["processing"] = 0 if ended else len(batch.bodies)
    for pair in (batch.results or {}).items():
        counts[_anthropic_line(pair)["result"]["type"]] += 1
    status = "ended" if ended else "canceling" if batch.cancelled else "in_progress"
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": status,
        "request_counts": counts,
        "created_at": at(batch.created),
        "expires_at": at(batch.created + 86400),
        "results_url": f"{wire.url}/v1/messages/batches/{batch.id}/results" if ended else None,
    }


def _openai(batch, wire):
    results = list((batch.results or {}).values())
    if batch.results is None:
        status = "cancelling" if batch.cancelled else "in_progress"
    else:
        status = (
            "cancelled" if batch.cancelled else "expired" if "expired" in results else "completed"
        )
    good = sum(map(_succeeded, results))
    counts = {"total": len(batch.bodies), "completed": good, "failed": len(results) - good}
    head = {"id": batch.id, "object": "batch", "status": status, "created_at": int(batch.created)}
    return {**batch.fields, **head, "request_counts": counts}
