"""Checking a client's token: against a fixed one, a shared secret, or an issuer's keys."""

import hmac
import logging
import threading
import time
from typing import Any
from urllib.parse import urlsplit

import anyio.to_thread
import httpx
import jwt
from mcp.server.auth.provider import AccessToken, TokenVerifier

from pytest_verdict.core.trust import system_trust
from pytest_verdict.mcp.config import Auth, is_tamper_proof
from pytest_verdict.mcp.telemetry import log

_SHARED = ["HS256", "HS384", "HS512"]
_PUBLIC = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ISSUER_SECONDS = 5


def verifier_for(auth: Auth) -> TokenVerifier:
    if auth.mode == "token":
        return _FixedToken(auth)
    return _SharedSecret(auth) if auth.mode == "jwt" else _Issuer(auth)


class _FixedToken(TokenVerifier):
    def __init__(self, auth: Auth) -> None:
        self._token = auth.secret.encode()

    async def verify_token(self, token: str) -> AccessToken | None:
        if not hmac.compare_digest(token.encode(), self._token):
            return None
        return AccessToken(token=token, client_id="token", scopes=[])


class _SharedSecret(TokenVerifier):
    def __init__(self, auth: Auth) -> None:
        self._auth = auth

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            key, algorithms = await self._key_for(token)
            claims = jwt.decode(
                token,
                key,
                algorithms,
                options={"require": ["exp"], "verify_iat": False},
                audience=self._auth.audience,
                issuer=self._auth.issuer,
            )
        except jwt.PyJWTError as error:
            log(logging.INFO, "token refused", cause=type(error).__name__)
            return None
        client = claims.get("client_id") or claims.get("azp") or claims.get("cid") or ""
        return AccessToken(
            token=token, client_id=str(client), scopes=[], subject=claims.get("sub"), claims=claims
        )

    async def _key_for(self, token: str) -> tuple[Any, list[str]]:
        return self._auth.secret, _SHARED


class _Issuer(_SharedSecret):
    """Reaches the issuer at the first request, so that the server starts while it is down."""

    def __init__(self, auth: Auth) -> None:
        super().__init__(auth)
        self._keys: jwt.PyJWKClient | None = None
        self._lock = threading.Lock()
        self._next_try = 0.0

    async def _key_for(self, token: str) -> tuple[Any, list[str]]:
        jwt.get_unverified_header(token)  # What is no JWT at all is not worth a thread.
        key = await anyio.to_thread.run_sync(self._signing_key, token)
        if isinstance(key.key, bytes):
            raise jwt.InvalidKeyError("A published key that is symmetric is no secret.")
        # A key that does not name its algorithm serves any of its own family.
        family = ("RS", "PS") if key.key_type == "RSA" else key.algorithm_name
        return key.key, [name for name in (*_PUBLIC, "EdDSA") if name.startswith(family)]

    def _signing_key(self, token: str) -> jwt.PyJWK:
        with self._lock:
            if time.monotonic() < self._next_try:
                raise jwt.PyJWKClientError("The issuer was out of reach a moment ago.")
            try:
                if self._keys is None:
                    url = self._auth.keys_url or _discover_keys(self._auth.issuer or "")
                    self._keys = jwt.PyJWKClient(
                        url, timeout=_ISSUER_SECONDS, ssl_context=system_trust()
                    )
                return self._keys.get_signing_key_from_jwt(token)
            except (httpx.HTTPError, ValueError, jwt.PyJWKClientConnectionError) as error:
                # Or every request would wait out the time-out in turn.
                self._next_try = time.monotonic() + _ISSUER_SECONDS
                log(logging.ERROR, "the issuer's keys cannot be read", cause=str(error))
                raise jwt.PyJWKClientError("The issuer is out of reach.") from None


def _discover_keys(issuer: str) -> str:
    parts = urlsplit(issuer.rstrip("/"))
    for url in (
        f"{parts.geturl()}/.well-known/openid-configuration",
        parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl(),
    ):
        response = httpx.get(url, timeout=_ISSUER_SECONDS, verify=system_trust())
        if response.is_success and isinstance(metadata := response.json(), dict):
            keys_url = str(metadata.get("jwks_uri"))
            if metadata.get("issuer") == issuer and is_tamper_proof(keys_url):
                return keys_url
    raise ValueError(
        "No metadata names this issuer and an https jwks_uri."
        " Check OAUTH_ISSUER_URL to its last slash, or set OAUTH_JWKS_URI."
    )
