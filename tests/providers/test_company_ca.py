"""Every client trusts a CA in the system's store, and says what to do about one that is not."""

import json
import ssl
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address, ip_network

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.gateways import say
from support.wire import serve

from pytest_verdict.core.errors import FatalError, InputError
from pytest_verdict.datasets.fetch import fetch, public_only

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only here is the store a file"),
]

ADVICE = "add the CA to the system's store"
PEM = serialization.Encoding.PEM
ROW = json.dumps({"input": "When?", "actual_output": "At seven."}).encode()


def certificate(name, key, signer, *extensions):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now, day = datetime.now(UTC), timedelta(days=1)
    draft = x509.CertificateBuilder(
        named("Test CA"),
        named(name),
        key.public_key(),
        x509.random_serial_number(),
        now - day,
        now + day,
    )
    own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    signers = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    for extension in (own, signers, *extensions):
        draft = draft.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return draft.sign(signer, hashes.SHA256()).public_bytes(PEM)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's side of TLS, for 127.0.0.1, signed by the CA in ca.pem."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    ca, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
    is_ca = x509.BasicConstraints(ca=True, path_length=None)
    (tmp_path / "ca.pem").write_bytes(certificate("Test CA", ca, ca, is_ca, signs))
    here = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server.pem").write_bytes(certificate("Server", key, ca, here) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    return context


@pytest.fixture
def install_ca(tmp_path, monkeypatch):
    """Has OpenSSL name our CA's file as the system's store. The real store is left alone."""
    file = str(tmp_path / "ca.pem")
    paths = ssl.get_default_verify_paths()._replace(cafile=file, openssl_cafile=file)
    return lambda: monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)


@pytest.fixture
def site(tls):
    """An HTTPS server that answers anything with one case, as the model hub would with a file."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            about = {"Content-Length": len(ROW), "ETag": '"1"', "X-Repo-Commit": "a" * 40}
            for name, value in about.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(ROW)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("model", ["openai:gpt-6-luna", "gemini:gemini-3.8-flash", "anthropic"])
def test_a_provider(run, tls, install_ca, model):
    with serve(tls=tls) as wire:
        with pytest.raises(FatalError, match=f"CERTIFICATE_VERIFY_FAILED.*{ADVICE}"):
            run(lambda gateway: say(gateway, model=model, endpoint=wire.url))
        install_ca()
        answer, _ = run(lambda gateway: say(gateway, model=model, endpoint=wire.url))
    assert answer.text == wire.text


def test_the_variable_that_the_advice_names_works_too(run, tls, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with serve(tls=tls) as wire:
        assert run(lambda gateway: say(gateway, endpoint=wire.url))[0].text == wire.text


def test_an_http_target(project, site, install_ca):
    target = {
        "url": site,
        "send": {"question": "input"},
        "receive": {"actual_output": "actual_output"},
    }
    suite = {"cases": [{"input": "When?"}], "target": target, "metrics": {"contains": "seven"}}
    project.write("s.eval.yaml", json.dumps(suite))
    assert ADVICE in " ".join(project.run().text.split())
    install_ca()
    project.run().assert_outcomes(passed=1)


def test_a_golden_set_by_url(site, install_ca):
    def download():
        return fetch(f"{site}/cases.jsonl", max_bytes=1000, seconds=60).content

    with pytest.raises(InputError, match=ADVICE):
        download()
    install_ca()
    assert download() == ROW
    with public_only(also=[ip_network("127.0.0.1")]):
        assert download() == ROW


def test_a_model_download(site, install_ca, tmp_path, monkeypatch):
    from huggingface_hub import close_session, constants

    from pytest_verdict.core.trust import certificate_remedy
    from pytest_verdict.judges.local.download import download

    address = site + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", site)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for name, value in {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_TELEMETRY": True}.items():
        monkeypatch.setattr(constants, name, value)
    try:
        close_session()
        with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED") as caught:
            download("scripted/model", ["config.json"])
        assert ADVICE in certificate_remedy(caught.value)
        install_ca()
        close_session()
        assert (download("scripted/model", ["config.json"]) / "config.json").read_bytes() == ROW
    finally:
        close_session()


@pytest.mark.parametrize("model", ["openai:gpt-6-luna", "anthropic"])
def test_a_machine_with_no_store_trusts_certifis(run, tls, tmp_path, monkeypatch, model):
    none = str(tmp_path / "none")
    paths = ssl.DefaultVerifyPaths(None, None, "SSL_CERT_FILE", none, "SSL_CERT_DIR", none)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setattr("httpcore2._ssl.CA_FILE_CANDIDATES", [])
    monkeypatch.setattr("certifi.where", lambda: str(tmp_path / "ca.pem"))
    with serve(tls=tls) as wire:
        answer, _ = run(lambda gateway: say(gateway, model=model, endpoint=wire.url))
        assert answer.text == wire.text
        # A store that the user named is all that is trusted.
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        with pytest.raises(FatalError, match="CERTIFICATE_VERIFY_FAILED"):
            run(lambda gateway: say(gateway, "Again?", model, endpoint=wire.url))
