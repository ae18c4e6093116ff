"""What the providers share: posting JSON, reading the response, and choosing a reply's format."""

import json
import re
import ssl
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.trust import certificate_remedy, trust_for
from pytest_verdict.models.faults import Billed, Fault, http_fault
from pytest_verdict.models.provider import Access, Connection, Reply, Request, without_secrets

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

CONNECT_SECONDS = 5.0
SYSTEM_ROLES = ("system", "developer")
# What is raised by code that reads JSON of another shape than it expects.
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError)

# Too large or too complex; or new, when the server has compiled its fill for this minute.
_ABOUT_THIS_SCHEMA = re.compile(
    r"grammar|invalid.(json.)?schema|format\.schema|compilations per"
    r"|schema.{0,80}(too (complex|large|many|deep)|exceed|maximum (allowed )?nesting)",
    re.IGNORECASE,
)
_ABOUT_THE_FORMAT = re.compile(
    r"(response|text|output).format|output.config|json.?(schema|object|mode)|structured.output"
    r"|response.?mime|requested parameters",
    re.IGNORECASE,
)
# The kinds of fault by which a server may be saying that it wants to be asked another way.
REFUSALS = ("rejected", "parameter", "model", "server")


class JsonConnection(Connection):
    """A subclass says where to post, what to post, and how to read what comes back."""

    def __init__(self, access: Access) -> None:
        super().__init__(access)
        # A client for each request in flight: a shared one searches its whole pool at every step.
        # The first is made now, so that a bad proxy or certificate setting stops the run.
        self._idle = [self._new_client()]

    @property
    @abstractmethod
    def url(self) -> str: ...

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.access.key}"} if self.access.key else {}

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, data: Any, request: Request) -> Reply: ...

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        """The fault to raise for an error response. A chance to ask differently next time."""
        return fault

    async def send(self, request: Request) -> Reply:
        body = self.body(request)
        return reply_in(await self._post(body), self, request, body)

    async def _post(self, body: dict[str, Any]) -> "Response":
        return await exchange(self, "POST", self.url, json=body)

    def _new_client(self) -> "AsyncClient":
        import httpx2

        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        return httpx2.AsyncClient(headers=self.headers, timeout=timeout, verify=self._trust)

    @cached_property
    def _formats(self) -> "Formats":
        return Formats()

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return trust_for(self.url)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


async def exchange(connection: JsonConnection, method: str, url: str, **content: Any) -> "Response":
    """The whole response, of any status. Raises `Fault` when there is none."""
    import httpx2

    client = connection._idle.pop() if connection._idle else connection._new_client()
    status = None
    try:
        async with client.stream(method, url, **content) as response:
            status = response.status_code
            await response.aread()
        return response
    except httpx2.RequestError as error:
        raise no_response(error, status) from None
    finally:
        connection._idle.append(client)


def no_response(error: BaseException, status: int | None) -> Fault:
    """For an error of the HTTP client. `status` is that of the response, if one had begun."""
    import httpx2

    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return Fault("unreachable", str(error) or "no answer", remedy=certificate_remedy(error))
    billed: Billed = "unknown" if status is None else "yes" if status < 300 else "no"
    return Fault("dropped", str(error) or "the connection was closed", billed=billed)


def reply_in(
    response: "Response", connection: JsonConnection, request: Request, body: dict[str, Any]
) -> Reply:
    """What the server said to `body`. Raises `Fault` for an error."""
    try:
        if not response.is_success:
            raise fault_in(response)
        return connection.read(response.json(), request)
    except Fault as fault:
        raise connection.explain(fault, body) from None
    except MISSHAPEN:
        return Reply(_text(response), ending="invalid", detail="not a reply of this API")


def fault_in(response: "Response") -> Fault:
    return http_fault(response.status_code, response.headers, _text(response))


def _text(response: "Response") -> str:
    """Without any token that a cloud's library fetched, which the gateway never saw."""
    sent = response.request.headers
    bearer = sent.get("authorization", "").removeprefix("Bearer ")
    return without_secrets(response.text, bearer, sent.get("x-amz-security-token"))


def text_of(turn: Mapping[str, Any]) -> str:
    """The content of a turn, whether it is text or a list of text parts."""
    content = turn.get("content") or ""
    if not isinstance(content, list):
        return str(content)
    if not all(isinstance(part, dict) and "text" in part for part in content):
        raise Fault("rejected", "only text can be sent to this provider")
    return "\n".join(part["text"] for part in content)


def as_list(stop: object) -> object:
    """OpenAI takes a lone `stop` sequence as it is, and so users write it that way."""
    return [stop] if isinstance(stop, str) else stop


class Formats:
    """The formats, and the single schemas, that one server has refused in this run.

    The schema is then shown in the prompt. The reply is checked against it either way.
    """

    def __init__(self) -> None:
        self._formats: set[str] = set()
        self._schemas: set[str] = set()

    def takes(self, kind: str, schema: object = None) -> bool:
        if kind in self._formats:
            return False
        return not (self._schemas and json.dumps(schema) in self._schemas)

    def adapt(self, fault: Fault, kind: str, schema: object = None) -> Fault:
        """The fault to raise for a request that had a format of this `kind`, with `schema`."""
        if fault.kind not in (*REFUSALS, "rate_limit"):
            return fault
        if schema is not None and _ABOUT_THIS_SCHEMA.search(fault.detail):
            self._schemas.add(json.dumps(schema))
        elif fault.kind in REFUSALS and _ABOUT_THE_FORMAT.search(fault.detail):
            self._formats.add(kind)
        else:
            return fault
        return Fault("adapted", fault.detail)
