"""A guard against SSRF: refuse private addresses in a URL that a client chose."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import httpx

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.core.trust import system_trust
from pytest_verdict.datasets import fetch

Address = IPv4Address | IPv6Address
Networks = Sequence[IPv4Network | IPv6Network]

_PUBLIC_V6 = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# In public space, but every Azure machine finds its host there.
_AZURE_HOST = IPv4Address("168.63.129.16")


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address != _AZURE_HOST
    translated = IPv4Address(int(address) % 2**32) if address in _NAT64 else None
    if carried := address.ipv4_mapped or address.sixtofour or translated:
        return is_public(carried)
    return address.is_global and address in _PUBLIC_V6


@contextmanager
def public_only(also: Networks = ()) -> Iterator[None]:
    """Inside, every download and redirect goes to a public address or to one in `also`."""
    token = fetch.transport.set(lambda: _CheckedTransport(also))
    try:
        yield
    finally:
        fetch.transport.reset(token)


class _CheckedTransport(httpx.AsyncHTTPTransport):
    """Connects to the very address that it checked, so a name cannot change its meaning between.

    It goes past any proxy, which would look the name up again.
    """

    def __init__(self, also: Networks) -> None:
        # A kept connection could be reused for another name than its certificate was checked for.
        super().__init__(verify=system_trust(), limits=httpx.Limits(max_keepalive_connections=0))
        self._also = also

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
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
            with suppress(httpx.ConnectError):
                return await super().handle_async_request(_pinned(request, name, address))
        return await super().handle_async_request(_pinned(request, name, addresses[-1]))


async def _resolve(name: str) -> list[Address]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise httpx.ConnectError(str(error.strerror)) from None
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def _pinned(request: httpx.Request, name: str, address: Address) -> httpx.Request:
    """The Host header, and the name that the certificate must bear, stay as they were."""
    return httpx.Request(
        request.method,
        request.url.copy_with(host=str(address)),
        headers=request.headers,
        extensions={**request.extensions, "sni_hostname": name},
    )
