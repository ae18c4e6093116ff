"""What the providers share: posting JSON to a server, and reading chat turns."""

import ssl
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pytest_verdict.core.trust import certificate_remedy
from pytest_verdict.core.trust import trust_for as trust_for
from pytest_verdict.models.faults import Fault, http_fault, lost_reply
from pytest_verdict.models.provider import Access, Connection, Reply, Request

if TYPE_CHECKING:
    import httpx


CONNECT_SECONDS = 5.0

SYSTEM_ROLES = ("system", "developer")


class JsonConnection(Connection):
    """A subclass says where to post, what to post, and how to read what comes back."""

    def __init__(self, access: Access) -> None:
        super().__init__(access)
        # A client for each request in flight: a shared one searches its whole pool at every step,
        # which costs seven times the CPU at 256 connections that it does at 32.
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
        response = await self._post(body)
        if not response.is_success:
            fault = http_fault(response.status_code, response.headers, response.text)
            raise self.explain(fault, body)
        try:
            return self.read(response.json(), request)
        except Fault as fault:
            raise self.explain(fault, body) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            return Reply(response.text, ending="invalid", detail="not a reply of this API")

    async def _post(self, body: dict[str, Any]) -> "httpx.Response":
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            return await exchange(client, "POST", self.url, json=body)
        finally:
            self._idle.append(client)

    def _new_client(self) -> "httpx.AsyncClient":
        return new_client(self.headers, self._trust)

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return trust_for(self.url)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


def new_client(headers: Mapping[str, str], trust: ssl.SSLContext) -> "httpx.AsyncClient":
    import httpx

    timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
    return httpx.AsyncClient(headers=headers, timeout=timeout, verify=trust)


async def exchange(
    client: "httpx.AsyncClient", method: str, url: str, **content: Any
) -> "httpx.Response":
    """The whole response, of any status. Raises `Fault` when there is none."""
    import httpx

    status = None
    try:
        async with client.stream(method, url, **content) as response:
            status = response.status_code
            await response.aread()
        return response
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        remedy = certificate_remedy(error)
        raise Fault("unreachable", str(error) or "no answer", remedy=remedy) from None
    except httpx.RequestError as error:
        raise lost_reply(status, str(error)) from None


def text_of(turn: Mapping[str, Any]) -> str:
    """The content of a turn, whether it is text or a list of text parts."""
    content = turn.get("content") or ""
    if not isinstance(content, list):
        return str(content)
    if not all(isinstance(part, dict) and "text" in part for part in content):
        raise Fault("rejected", "only text can be sent to this provider")
    return "\n".join(part["text"] for part in content)
