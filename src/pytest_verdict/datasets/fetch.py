"""Downloading one URL within a size and a time, and for a server, only from public addresses."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from threading import Thread
from typing import NamedTuple

import httpx2

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.core.trust import certificate_remedy, system_trust

Address = IPv4Address | IPv6Address
Networks = Sequence[IPv4Network | IPv6Network]

_PUBLIC_V6 = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# In public space, but every Azure machine finds its host there.
_AZURE_HOST = IPv4Address("168.63.129.16")
# Each unpacks a network read to at most about a thousand times its size, so the limit is checked
# in time. Brotli, Zstandard and one encoding on top of another have no such bound.
_ENCODINGS = ("", "identity", "gzip", "deflate")
# The private networks that downloads may reach. `None` is all, as for a user's own run.
_allowed: ContextVar[Networks | None] = ContextVar("verdict_networks", default=None)


class Fetched(NamedTuple):
    url: str  # After redirects, without a user name or password.
    content_type: str  # The header as it was sent, with any charset; "" if there was none.
    content: bytes


def public_url(url: str) -> str:
    """`url` without the parts that can hold a secret: user, password, query and fragment."""
    scheme, slashes, rest = url.partition("://")
    host, slash, path = (rest or scheme).split("#")[0].split("?")[0].partition("/")
    return f"{scheme if slashes else ''}{slashes}{host.rpartition('@')[2]}{slash}{path}"


def fetch(url: str, *, max_bytes: int, seconds: float) -> Fetched:
    outcome: Future[Fetched] = Future()

    def work() -> None:
        try:
            outcome.set_result(asyncio.run(_fetch(url, max_bytes, seconds)))
        except BaseException as error:
            outcome.set_exception(error)

    # Only cancellation can hold a server that drips its headers to a deadline, so the work is
    # asynchronous. It gets a thread because the caller's may already be running a loop, and
    # a daemon so that Ctrl-C does not wait for it.
    Thread(target=copy_context().run, args=[work], name="verdict-fetch", daemon=True).start()
    return outcome.result()


async def _fetch(url: str, max_bytes: int, seconds: float) -> Fetched:
    where, remedy = public_url(url), "Check the address and the network."
    transport = None if (also := _allowed.get()) is None else _CheckedTransport(also)
    headers = {"Accept-Encoding": "gzip"}
    try:
        async with (
            asyncio.timeout(seconds),
            httpx2.AsyncClient(
                timeout=None, headers=headers, transport=transport, verify=system_trust()
            ) as client,
        ):
            request = client.build_request("GET", url)
            for _ in range(limits.MAX_REDIRECTS + 1):
                _check_address(request.url, where)
                response = await client.send(request, stream=True)
                try:
                    if response.next_request is None:
                        return await _read(response, max_bytes, where)
                    request = response.next_request
                finally:
                    await response.aclose()
    except TimeoutError:
        problem = f"The download took longer than {seconds:g} seconds."
    except (httpx2.InvalidURL, UnicodeError):
        # Neither the URL nor the library's message is shown: there is no telling what is secret.
        raise InputError(
            "The URL is not valid.", remedy="Write any / ? # or @ in a password as a %-escape."
        ) from None
    except httpx2.HTTPError as error:
        remedy = certificate_remedy(error) or remedy
        problem = f"The download failed: {one_line(str(error)).rstrip('.') or 'no reply'}."
    else:
        problem = f"There were more than {limits.MAX_REDIRECTS} redirects."
    raise InputError(problem, remedy=remedy, where=where)


def _check_address(url: httpx2.URL, where: str) -> None:
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise InputError(
            f"{one_line(public_url(str(url)))} is not a valid http or https address.", where=where
        )


async def _read(response: httpx2.Response, max_bytes: int, where: str) -> Fetched:
    if not response.is_success:
        private = response.status_code in (401, 403)
        raise InputError(
            f"The server answered {response.status_code} {one_line(response.reason_phrase)}.",
            remedy="Use a link that needs no sign-in." if private else "Check the address.",
            where=where,
        )
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in _ENCODINGS:
        raise InputError(
            f"The server compressed its reply as {one_line(encoding)!r}, not as gzip.",
            where=where,
        )
    too_large = InputError(
        f"The download is larger than the limit of {max_bytes:,} bytes.", where=where
    )
    declared = response.headers.get("Content-Length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    content = bytearray()
    async for chunk in response.aiter_bytes():
        if len(content) + len(chunk) > max_bytes:
            raise too_large
        content += chunk
    url = response.url.copy_with(userinfo=b"")
    return Fetched(str(url), response.headers.get("Content-Type", ""), bytes(content))


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address != _AZURE_HOST
    translated = IPv4Address(int(address) % 2**32) if address in _NAT64 else None
    if carried := address.ipv4_mapped or address.sixtofour or translated:
        return is_public(carried)
    return address.is_global and address in _PUBLIC_V6


@contextmanager
def public_only(also: Networks = ()) -> Iterator[None]:
    """A guard against SSRF: downloads and redirects go only to public addresses, or to `also`."""
    token = _allowed.set(also)
    try:
        yield
    finally:
        _allowed.reset(token)


class _CheckedTransport(httpx2.AsyncHTTPTransport):
    """Connects to the very address that it checked, so a name cannot change its meaning between.

    It goes past any proxy, which would look the name up again.
    """

    def __init__(self, also: Networks) -> None:
        # A kept connection could be reused for another name than its certificate was checked for.
        super().__init__(verify=system_trust(), limits=httpx2.Limits(max_keepalive_connections=0))
        self._also = also

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        name = request.url.raw_host.decode("ascii")
        addresses = await _resolve(name)
        for address in addresses:
            if not is_public(address) and not any(address in network for network in self._also):
                raise InputError(
                    f"{one_line(name)} is not a public address, so it is not fetched.",
                    remedy="Give a public URL, or the content itself.",
                    reason="address_refused",
                )
        for address in addresses[:-1]:
            with suppress(httpx2.ConnectError):
                return await super().handle_async_request(_pinned(request, name, address))
        return await super().handle_async_request(_pinned(request, name, addresses[-1]))


async def _resolve(name: str) -> list[Address]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise httpx2.ConnectError(str(error.strerror)) from None
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def _pinned(request: httpx2.Request, name: str, address: Address) -> httpx2.Request:
    """The Host header, and the name that the certificate must bear, stay as they were."""
    return httpx2.Request(
        request.method,
        request.url.copy_with(host=str(address)),
        headers=request.headers,
        extensions={**request.extensions, "sni_hostname": name},
    )
