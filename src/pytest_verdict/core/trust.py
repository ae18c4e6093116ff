"""Whom TLS trusts: the system's store, which is where a company puts its own CA."""

import os
import ssl

_REMEDY = (
    "If your company's CA signed the server's certificate, add the CA to the system's store,"
    " or name its file in SSL_CERT_FILE."
)


def system_trust() -> ssl.SSLContext:
    """As Anthropic's and Hugging Face's clients have it. SSL_CERT_FILE or SSL_CERT_DIR beats it."""
    # This is truststore on Windows and macOS. On Linux it reads the store once, where truststore
    # would read it again at each handshake.
    from httpx2 import create_ssl_context

    context = create_ssl_context()
    is_named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    if not is_named and type(context) is ssl.SSLContext and not context.cert_store_stats()["x509"]:
        import certifi

        # A slim container may have no store at all.
        context.load_verify_locations(certifi.where())
    return context


def trust_for(url: str) -> ssl.SSLContext:
    """For a client that follows no redirect."""
    # Loading the root certificates takes longer than many requests, so plain HTTP gets none.
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.startswith("http://") else system_trust()


def certificate_remedy(error: BaseException | None) -> str:
    """What to do if a certificate that is not trusted lies behind `error`; otherwise empty."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, ssl.SSLCertVerificationError):
            return _REMEDY
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return ""
