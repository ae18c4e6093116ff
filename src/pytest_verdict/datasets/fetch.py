"""Downloading one URL within a size and a time."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, NamedTuple

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line

if TYPE_CHECKING:
    import httpx


# Each unpacks a network read to at most about a thousand times its size, so the limit is checked
# in time. Brotli, Zstandard and one encoding on top of another have no such bound.
_ENCODINGS = ("", "identity", "gzip", "deflate")

# Makes the transport of every download. A server sets it, to keep clients off private networks.
transport: ContextVar[Callable[[], "httpx.AsyncBaseTransport | None"]] = ContextVar(
    "verdict_transport", default=lambda: None
)


class Fetched(NamedTuple):
    url: str  # After redirects, without a user name or password.
    content_type: str  # The header as it was sent, with any charset; "" if there was none.
    content: bytes


def public_url(url: str) -> str:
    """`url` without the parts that can hold a secret: user, password, query and fragment."""
    scheme, slashes, rest = url.partition("://")
    host, slash, path = (rest or scheme).split("#")[0].split("?")[0].partition("/")
    return f"{scheme if slashes else ''}{slashes}{host.rpartition('@')[2]}{slash}{path}"


def fetch(
    url: str, *, max_bytes: int, seconds: float, allow: Callable[[str], None] | None = None
) -> Fetched:
    """GET `url`. `allow` sees the URL of every request before it is sent, and raises to stop it."""
    import asyncio
    from concurrent.futures import Future
    from threading import Thread

    outcome: Future[Fetched] = Future()

    def work() -> None:
        try:
            outcome.set_result(asyncio.run(_fetch(url, max_bytes, seconds, allow)))
        except BaseException as error:
            outcome.set_exception(error)

    # Only cancellation can hold a server that drips its headers to a deadline, so the work is
    # asynchronous. It gets a thread because the caller's may already be running a loop, and
    # a daemon so that Ctrl-C does not wait for it.
    Thread(target=copy_context().run, args=[work], name="verdict-fetch", daemon=True).start()
    return outcome.result()


async def _fetch(
    url: str, max_bytes: int, seconds: float, allow: Callable[[str], None] | None
) -> Fetched:
    import asyncio

    import httpx

    from pytest_verdict.core.trust import certificate_remedy, system_trust

    where, remedy = public_url(url), "Check the address and the network."
    try:
        async with (
            asyncio.timeout(seconds),
            httpx.AsyncClient(
                timeout=None,
                headers={"Accept-Encoding": "gzip"},
                transport=transport.get()(),
                verify=system_trust(),
            ) as client,
        ):
            request = client.build_request("GET", url)
            for _ in range(limits.MAX_REDIRECTS + 1):
                _check_address(request.url, where)
                if allow:
                    allow(str(request.url))
                response = await client.send(request, stream=True)
                try:
                    if response.next_request is None:
                        return await _read(response, max_bytes, where)
                    request = response.next_request
                finally:
                    await response.aclose()
    except TimeoutError:
        problem = f"The download took longer than {seconds:g} seconds."
    except (httpx.InvalidURL, UnicodeError):
        # Neither the URL nor the library's message is shown: there is no telling what is secret.
        raise InputError(
            "The URL is not valid.", remedy="Write any / ? # or @ in a password as a %-escape."
        ) from None
    except httpx.HTTPError as error:
        remedy = certificate_remedy(error) or remedy
        problem = f"The download failed: {one_line(str(error)).rstrip('.') or 'no reply'}."
    else:
        problem = f"There were more than {limits.MAX_REDIRECTS} redirects."
    raise InputError(problem, remedy=remedy, where=where)


def _check_address(url: "httpx.URL", where: str) -> None:
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise InputError(
            f"{one_line(public_url(str(url)))} is not a valid http or https address.", where=where
        )


async def _read(response: "httpx.Response", max_bytes: int, where: str) -> Fetched:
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
