import asyncio
import base64
import gzip
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_verdict.core.errors import InputError
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.fetch import fetch

CSV = b"input\na\n"
REPLIES = {
    "/set.csv": (200, {"Content-Type": "text/plain"}, CSV),
    "/export": (200, {"Content-Type": "text/csv; charset=utf-8"}, CSV),
    "/unnamed": (200, {}, CSV),
    "/packed.csv": (200, {"Content-Encoding": "gzip"}, gzip.compress(CSV)),
    "/moved": (302, {"Location": "/set.csv"}, b""),
    "/loop": (302, {"Location": "/loop"}, b""),
    "/to-ftp": (302, {"Location": "ftp://127.0.0.1/set.csv"}, b""),
    "/login.csv": (200, {}, b"\n<!DOCTYPE html><p>Sign in"),
    "/private": (403, {}, b""),
    "/large": (200, {}, b"x" * 2000),
    "/declared": (200, {"Content-Length": "2000"}, b""),
    "/cut": (200, {"Content-Length": "500"}, CSV),
    "/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 100_000)),
    "/twice": (200, {"Content-Encoding": "gzip, gzip"}, gzip.compress(gzip.compress(CSV))),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        with suppress(OSError):
            if self.path == "/drip":
                for byte in b"HTTP/1.0 200 OK\r\nSlow: " + b"x" * 200:
                    self.wfile.write(bytes([byte]))
                    time.sleep(0.02)
                return
            status, headers, body = REPLIES.get(self.path.partition("?")[0], (404, {}, b""))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["/set.csv", "/export", "/packed.csv", "/moved"])
def test_a_golden_set_loads_from_a_url(server, path):
    [case] = load_cases(server.url + path)
    assert (case.input, str(case.origin)) == ("a", f"{server.url}{path}:2")


def test_secrets_in_a_url_are_sent_but_never_shown(server):
    url = server.url.replace("//", "//me:secret@")
    [case] = load_cases(f"{url}/set.csv?token=secret")
    assert server.seen == [
        ("/set.csv?token=secret", "Basic " + base64.b64encode(b"me:secret").decode())
    ]
    assert case.origin.path == f"{server.url}/set.csv"
    for bad in (f"{url}/gone.csv?token=secret", url.replace("secret", "secret/x")):
        with pytest.raises(InputError) as caught:
            load_cases(bad)
        assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "message"), [("/login.csv", "gives a web page"), ("/unnamed", "set `format`")]
)
def test_a_download_that_is_no_golden_set_is_refused(server, path, message):
    with pytest.raises(InputError, match=message):
        load_cases(server.url + path)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/gone", "answered 404 Not Found"),
        ("/private", "needs no sign-in"),
        ("/loop", "more than 10 redirects"),
        ("/to-ftp", "not a valid http or https address"),
        ("/large", "larger than the limit of 1,000 bytes"),
        ("/declared", "larger than the limit"),
        ("/bomb", "larger than the limit"),
        ("/twice", "compressed its reply as 'gzip, gzip'"),
        ("/cut", "The download failed"),
    ],
)
def test_a_bad_download_is_refused(server, path, message):
    with pytest.raises(InputError, match=message):
        fetch(server.url + path, max_bytes=1000, seconds=30)


@pytest.mark.slow
def test_the_deadline_holds_for_a_server_that_never_quite_stops(server):
    with pytest.raises(InputError, match=r"longer than 0\.5 seconds"):
        fetch(server.url + "/drip", max_bytes=1000, seconds=0.5)


def test_fetch_works_inside_a_running_loop(server):
    async def download():
        return fetch(server.url + "/moved", max_bytes=len(CSV), seconds=30)

    assert asyncio.run(download()) == (server.url + "/set.csv", "text/plain", CSV)
