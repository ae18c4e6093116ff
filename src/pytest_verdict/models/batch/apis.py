"""Anthropic's and OpenAI's batch routes. The requests in a batch are those of a direct call."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypedDict
from urllib.parse import quote, urlsplit

from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import MISSHAPEN, JsonConnection, exchange, fault_in
from pytest_verdict.storage.batches import Batch

# The service's clock may be this far behind ours.
_SKEW_SECONDS = 900
# A batch of 200 MB takes this long over a slow line.
_TRANSFER_SECONDS = 1800


class Outcome(TypedDict):
    """The HTTP status and body that a request got; or else why it got none, and some words.

    The last three are ours: it is still in a batch, a cap refused it, or it is to be asked again.
    """

    status: int | Literal["failed", "cancelled", "waiting", "over_budget", "gone"]
    body: Any


class Status(NamedTuple):
    ended: bool
    # For a reader, where the service tells: "120 done".
    progress: str = ""


class Search(NamedTuple):
    """Of a batch whose sender never heard back. Neither is set if it did not arrive."""

    remote_id: str | None = None
    undecided: bool = False


class BatchApi(ABC):
    """Its methods make one attempt, and raise `Fault`."""

    most_requests: int
    most_bytes: int

    def __init__(self, connection: JsonConnection, seconds: float) -> None:
        self._connection, self._seconds = connection, seconds
        self._url = urlsplit(connection.url)

    @abstractmethod
    async def create(self, batch: Batch, bodies: Mapping[str, str]) -> str:
        """Submit the JSON `bodies` under their keys, and return the service's id."""

    @abstractmethod
    async def search(self, batch: Batch) -> Search: ...

    @abstractmethod
    async def status(self, remote_id: str) -> Status: ...

    @abstractmethod
    async def outcomes(self, batch: Batch, remote_id: str) -> dict[str, Outcome]:
        """Of a batch that has ended, by key. Under "" is that of any request which is left out."""

    @abstractmethod
    def _route(self, *parts: str) -> str: ...

    async def cancel(self, remote_id: str) -> None:
        await self._call("POST", self._route(remote_id, "cancel"))

    async def tidy(self, remote_id: str) -> None:  # noqa: B027
        """Remove from the service what it would otherwise keep for ever."""

    async def _call(self, method: str, url: str, *, large: bool = False, **content: Any) -> bytes:
        seconds = max(self._seconds, _TRANSFER_SECONDS * large)
        try:
            async with asyncio.timeout(seconds):
                response = await exchange(self._connection, method, url, **content)
        except TimeoutError:
            raise Fault("timeout", f"no reply within {seconds:g} s") from None
        if not response.is_success:
            raise fault_in(response)
        return response.content

    async def _recent(self, batch: Batch, cursor: str) -> AsyncIterator[Any]:
        """The service's batches, newest first, back to before `batch` was entered."""
        query: dict[str, Any] = {"limit": 100}
        while True:
            page = json.loads(await self._call("GET", self._route(), params=query))
            for listed in page["data"]:
                made = listed["created_at"]
                made = datetime.fromisoformat(made).timestamp() if isinstance(made, str) else made
                if made < batch.created_at - _SKEW_SECONDS:
                    return
                yield listed
            if not (page.get("has_more") and page["data"]):
                return
            query[cursor] = page["data"][-1]["id"]

    def _beside(self, path: str, *parts: str) -> str:
        whole = "/".join([path, *(quote(part, safe="") for part in parts)])
        return self._url._replace(path=whole).geturl()


@contextmanager
def understood() -> Iterator[None]:
    """Around the use of a `BatchApi`: what is not in its shape, a proxy's page say, is a fault."""
    try:
        yield
    except MISSHAPEN:
        raise Fault("server", "not a reply of this API", billed="unknown") from None


def _custom_id(batch: Batch, key: str) -> str:
    return f"{batch.id}-{key}"


def _lines(batch: Batch, content: bytes) -> Iterator[tuple[str, Any]]:
    """The results that belong to `batch`, by key."""
    for line in filter(bytes.strip, content.split(b"\n")):
        result = json.loads(line)
        name, _, key = result["custom_id"].partition("-")
        if name == batch.id:
            yield key, result


class AnthropicBatches(BatchApi):
    most_requests, most_bytes = 100_000, 250_000_000
    _STATUSES: Mapping[str, int] = {
        "invalid_request_error": 400,
        "authentication_error": 401,
        "billing_error": 402,
        "permission_error": 403,
        "not_found_error": 404,
        "request_too_large": 413,
        "rate_limit_error": 429,
        "overloaded_error": 529,
    }

    def _route(self, *parts: str) -> str:
        return self._beside(self._url.path, "batches", *parts)

    async def create(self, batch: Batch, bodies: Mapping[str, str]) -> str:
        requests = ",".join(
            f'{{"custom_id":"{_custom_id(batch, key)}","params":{body}}}'
            for key, body in bodies.items()
        )
        content = f'{{"requests":[{requests}]}}'.encode()
        made = await self._call("POST", self._route(), content=content, large=True)
        return str(json.loads(made)["id"])

    async def search(self, batch: Batch) -> Search:
        """A batch carries no label, so only its results can show whose it is."""
        undecided = False
        async for listed in self._recent(batch, "after_id"):
            if sum(listed["request_counts"].values()) != batch.size:
                continue
            if not (await self.status(listed["id"])).ended:
                undecided = True
            elif await self.outcomes(batch, listed["id"]):
                return Search(listed["id"])
        return Search(undecided=undecided)

    async def status(self, remote_id: str) -> Status:
        found = json.loads(await self._call("GET", self._route(remote_id)))
        return Status(found["processing_status"] == "ended")

    async def outcomes(self, batch: Batch, remote_id: str) -> dict[str, Outcome]:
        # Not by its `results_url`, which would take the key past a proxy that the user has chosen.
        content = await self._call("GET", self._route(remote_id, "results"), large=True)
        return {key: self._outcome(line["result"]) for key, line in _lines(batch, content)}

    def _outcome(self, result: Any) -> Outcome:
        match result:
            case {"type": "succeeded", "message": message}:
                return Outcome(status=200, body=message)
            case {"type": "errored", "error": error}:
                kind = error.get("error", error).get("type")
                return Outcome(status=self._STATUSES.get(kind, 500), body=error)
            case {"type": "canceled"}:
                return Outcome(status="cancelled", body="")
        return Outcome(status="failed", body=f"it {result['type']} in its batch")


class OpenAIBatches(BatchApi):
    most_requests, most_bytes = 50_000, 195_000_000
    _ENDED = ("completed", "failed", "expired", "cancelled")

    @property
    def _endpoint(self) -> str:
        is_responses = self._url.path.endswith("/responses")
        return "/responses" if is_responses else "/chat/completions"

    def _route(self, *parts: str, kind: str = "batches") -> str:
        return self._beside(self._url.path.removesuffix(self._endpoint), kind, *parts)

    async def create(self, batch: Batch, bodies: Mapping[str, str]) -> str:
        endpoint = f"/v1{self._endpoint}"
        lines = "".join(
            f'{{"custom_id":"{_custom_id(batch, key)}","method":"POST","url":"{endpoint}",'
            f'"body":{body}}}\n'
            for key, body in bodies.items()
        )
        file = {"file": (f"pytest-verdict-{batch.id}.jsonl", lines.encode(), "application/jsonl")}
        form: dict[str, Any] = {"data": {"purpose": "batch"}, "files": file}
        uploaded = await self._call("POST", self._route(kind="files"), **form, large=True)
        wanted = {
            "input_file_id": json.loads(uploaded)["id"],
            "endpoint": endpoint,
            "completion_window": "24h",
            "metadata": {"pytest_verdict": batch.id},
        }
        return str(json.loads(await self._call("POST", self._route(), json=wanted))["id"])

    async def search(self, batch: Batch) -> Search:
        async for listed in self._recent(batch, "after"):
            if (listed.get("metadata") or {}).get("pytest_verdict") == batch.id:
                return Search(listed["id"])
        return Search()

    async def _retrieve(self, remote_id: str) -> Any:
        return json.loads(await self._call("GET", self._route(remote_id)))

    async def status(self, remote_id: str) -> Status:
        found = await self._retrieve(remote_id)
        done = (found.get("request_counts") or {}).get("completed")
        return Status(found["status"] in self._ENDED, f"{int(done):,} done" if done else "")

    async def outcomes(self, batch: Batch, remote_id: str) -> dict[str, Outcome]:
        found = await self._retrieve(remote_id)
        causes = [each.get("message") for each in (found.get("errors") or {}).get("data") or ()]
        outcomes = {"": Outcome(status="failed", body=f"its batch {found['status']} without it")}
        if found["status"] == "cancelled":
            outcomes[""]["status"] = "cancelled"
        elif causes:
            outcomes[""]["body"] = f"its batch failed: {causes[0]}"
        for file in filter(None, map(found.get, ("output_file_id", "error_file_id"))):
            url = self._route(file, "content", kind="files")
            for key, line in _lines(batch, await self._call("GET", url, large=True)):
                outcomes[key] = self._outcome(line)
        return outcomes

    def _outcome(self, line: Any) -> Outcome:
        match line:
            case {"response": {"status_code": int(status), "body": body}}:
                return Outcome(status=status, body=body)
            case {"error": {"code": "batch_cancelled"}}:
                return Outcome(status="cancelled", body="")
            case {"error": {"code": "batch_expired"}}:
                return Outcome(status="failed", body="it expired in its batch")
        return Outcome(status="failed", body=(line.get("error") or {}).get("message") or "no reply")

    async def tidy(self, remote_id: str) -> None:
        with suppress(Fault), understood():
            uploaded = (await self._retrieve(remote_id))["input_file_id"]
            await self._call("DELETE", self._route(uploaded, kind="files"))


BATCH_APIS: dict[str, type[BatchApi]] = {"anthropic": AnthropicBatches, "openai": OpenAIBatches}
