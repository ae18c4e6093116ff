"""Claude, through Anthropic's SDK: on the Messages API, Amazon Bedrock and Google Vertex AI."""

import logging
import os
import re
import ssl
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.text import one_line
from pytest_verdict.core.trust import certificate_remedy, system_trust
from pytest_verdict.models.faults import Fault
from pytest_verdict.models.http import (
    CONNECT_SECONDS,
    SYSTEM_ROLES,
    JsonConnection,
    as_list,
    no_response,
    text_of,
)
from pytest_verdict.models.provider import Access, Ending, Provider, Reply, Request, Tokens

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, AsyncAnthropicBedrock, AsyncAnthropicVertex
    from httpx2 import Response

# The API answers 400 to each of these.
_REMOVED = ("temperature", "top_p", "top_k", "seed")
# The SDK takes these by name, and the rest of a body as it is.
_ARGUMENTS = ("model", "max_tokens", "messages")
_ENDINGS: dict[str, Ending] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}

_BEDROCK_URL = "https://bedrock-runtime.REGION.amazonaws.com"
_VERTEX_URL = "https://REGION-aiplatform.googleapis.com"
_VERTEX_HOSTS = {
    "global": "https://aiplatform.googleapis.com",
    "us": "https://aiplatform.us.rep.googleapis.com",
    "eu": "https://aiplatform.eu.rep.googleapis.com",
}
_NO_SUCH_MODEL = re.compile(r"model identifier is invalid|on-demand throughput|not servable")
_OWN_TRUST = (
    "The cloud's library signs in with a list of CAs of its own."
    " Name a file that holds your company's in REQUESTS_CA_BUNDLE."
)
_LONGEST_PATH = 260


class Anthropic(JsonConnection):
    """Only `_post` is the SDK's. Batches go by `url` and `headers`, as other providers' do."""

    def __init__(self, access: Access) -> None:
        import anthropic

        self.access = access
        self._params = {name: v for name, v in access.params.items() if name not in _REMOVED}
        if "stop" in self._params:
            self._params["stop_sequences"] = as_list(self._params.pop("stop"))
        if removed := [name for name in _REMOVED if name in access.params]:
            logging.getLogger("pytest_verdict").warning(
                "Not sending %s to %s: Anthropic's API has no such parameter.",
                " and ".join(removed),
                access.model,
            )
        timeout = anthropic.Timeout(None, connect=CONNECT_SECONDS)
        client = anthropic.DefaultAsyncHttpxClient(verify=self._trust)
        self._sdk = self._new_sdk(max_retries=0, timeout=timeout, http_client=client)
        # Looked up now, so that the imports behind it are no part of the first call's latency.
        self._messages = self._sdk.messages.with_streaming_response
        super().__init__(access)

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        # The SDK follows redirects, so even plain HTTP may lead to a certificate.
        return system_trust()

    def _new_sdk(
        self, **options: Any
    ) -> "AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex":
        from anthropic import AsyncAnthropic

        access = self.access
        is_token = access.key_variable == "ANTHROPIC_AUTH_TOKEN"
        return AsyncAnthropic(
            # Left without one, the SDK would look for the user's own credentials elsewhere.
            api_key=None if is_token else access.key or "none",
            auth_token=access.key if is_token else None,
            base_url=re.sub(r"/v1(/messages)?$", "", access.url),
            **options,
        )

    @property
    def url(self) -> str:
        return f"{str(self._sdk.base_url).rstrip('/')}/v1/messages"

    @property
    def headers(self) -> dict[str, str]:
        sent = {**self._sdk.default_headers, **self._sdk.auth_headers}
        return {name: value for name, value in sent.items() if isinstance(value, str)}

    def body(self, request: Request) -> dict[str, Any]:
        import anthropic

        extra = dict(self._params)
        schema = request.schema and anthropic.transform_schema(dict(request.schema))
        if schema and self._formats.takes("json_schema", schema):
            wanted = {"format": {"type": "json_schema", "schema": schema}}
            extra["output_config"] = {**extra.get("output_config", {}), **wanted}
        else:
            request = request.with_schema_shown()
        if system := [text_of(turn) for turn in request.messages if turn["role"] in SYSTEM_ROLES]:
            extra["system"] = "\n\n".join(system)
        return {
            "model": self.access.model,
            "max_tokens": request.output_limit,
            "messages": [turn for turn in request.messages if turn["role"] not in SYSTEM_ROLES],
            **extra,
        }

    async def _post(self, body: dict[str, Any]) -> "Response":
        import anthropic

        named = {name: body[name] for name in _ARGUMENTS}
        extra = {name: value for name, value in body.items() if name not in _ARGUMENTS}
        status = None
        try:
            async with self._messages.create(**named, extra_body=extra) as response:
                status = response.status_code
                await response.read()
            return cast("Response", response.http_response)
        except anthropic.APIStatusError as error:
            return error.response
        except anthropic.APIConnectionError as error:
            raise no_response(error.__cause__ or error, status) from None
        except Exception as error:
            # The SDK does not wrap what goes wrong while the body is read.
            if status is None:
                raise
            raise no_response(error, status) from None

    def read(self, data: Any, request: Request) -> Reply:
        usage, stop = data["usage"], data["stop_reason"]
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        prompt = usage["input_tokens"] + read + written

        def joined(kind: str) -> str:
            return "".join(block[kind] for block in data["content"] if block["type"] == kind)

        return Reply(
            joined("text"),
            Tokens(prompt, int(usage["output_tokens"]), read, written),
            ending=_ENDINGS.get(stop, "invalid"),
            detail=(data.get("stop_details") or {}).get("explanation") or str(stop),
            thinking=joined("thinking"),
            served_by=data.get("model") or "",
        )

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        sent = body.get("output_config", {}).get("format")
        if sent and sent is not self._params.get("output_config", {}).get("format"):
            return self._formats.adapt(fault, "json_schema", sent["schema"])
        return fault

    async def aclose(self) -> None:
        await self._sdk.close()
        await super().aclose()


class _Cloud(Anthropic):
    """It signs in with the cloud's own library, unless it was given a token."""

    name: str
    # The packages of that library, whose errors are all about signing in.
    library: tuple[str, ...]
    sign_in: str
    naming: str

    def __init__(self, access: Access) -> None:
        # An ARN need not say which model it stands for.
        if not re.search(r"claude|^arn:", access.model):
            problem = f"{self.name}: is for Claude, and {access.model} is another model."
            raise FatalError(problem, remedy=self.naming)
        super().__init__(access)

    async def _post(self, body: dict[str, Any]) -> "Response":
        # Credentials are fetched late, and renewed when they run out.
        try:
            return await super()._post(body)
        except Exception as error:
            if not type(error).__module__.startswith(self.library):
                raise
            raise Fault("key", f"at sign-in: {error}", remedy=self._remedy_for(error)) from None

    def explain(self, fault: Fault, body: dict[str, Any]) -> Fault:
        if fault.kind == "key" and not self.access.key:
            # After its first line, AWS repeats the request, with the session's token.
            return Fault("key", fault.detail.partition("\n")[0], remedy=self.sign_in)
        fault = super().explain(fault, body)
        if fault.kind == "model" or _NO_SUCH_MODEL.search(fault.detail):
            return Fault("model", fault.detail, remedy=self.naming)
        return fault

    @contextmanager
    def _signing_in(self) -> Iterator[None]:
        try:
            yield
        except ImportError:
            remedy = f"Run: pip install 'pytest-verdict[{self.name}]'"
            raise self._lacks("a library that is not installed", remedy) from None
        except Exception as error:
            if not type(error).__module__.startswith(self.library):
                raise
            what = f"credentials ({one_line(str(error), 200)})"
            raise self._lacks(what, self._remedy_for(error)) from None

    def _remedy_for(self, error: Exception) -> str:
        return _OWN_TRUST if certificate_remedy(error) else self.sign_in

    def _lacks(self, what: str, remedy: str) -> FatalError:
        return FatalError(f"{self.name}:{self.access.model} needs {what}.", remedy=remedy)

    def _region(self, found: str | None, remedy: str) -> str:
        # It becomes part of a host's name.
        if not (found and re.fullmatch(r"[a-z0-9-]+", found)):
            raise self._lacks("a region" + (f", and {found!r} is none" if found else ""), remedy)
        return found


class Bedrock(_Cloud):
    name, library = "bedrock", ("botocore.",)
    sign_in = (
        "Run `aws sso login`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,"
        " or AWS_BEARER_TOKEN_BEDROCK. They must allow bedrock:InvokeModel."
    )
    naming = "Name an inference profile of your region, such as us.anthropic.claude-sonnet-4-6."

    def _new_sdk(self, **options: Any) -> "AsyncAnthropicBedrock":
        from anthropic import AsyncAnthropicBedrock

        access, variable = self.access, self.access.variable
        region = variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
        keys = [variable(f"AWS_{n}") for n in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")]
        token, profile = variable("AWS_SESSION_TOKEN"), variable("AWS_PROFILE")
        if not access.key and any([*keys, token]) and not all(keys):
            raise self._lacks("both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "Set them.")
        given = "".join(filter(None, [*keys, token]))
        if not access.key and not (given.isascii() and given.isprintable()):
            # Or the error about a header that cannot be sent would show them.
            raise self._lacks("AWS keys and a token that are plain text on one line", "Copy them.")
        if not (access.key and region):
            with self._signing_in():
                import boto3

                session = boto3.Session(*keys, token, profile_name=profile)
                region = region or session.region_name
                if not (access.key or session.get_credentials()):
                    raise self._lacks("credentials", self.sign_in)
        region = self._region(region, "Set AWS_REGION, as in us-east-1.")
        url = access.url.replace("REGION", region) if access.url == _BEDROCK_URL else access.url
        client = AsyncAnthropicBedrock(aws_region=region, base_url=url, **options)
        # Not as arguments: the SDK would take a variable that is set but empty for a second key.
        client.api_key, client.aws_profile, client.aws_session_token = access.key, profile, token
        client.aws_access_key, client.aws_secret_key = keys
        return client

    def body(self, request: Request) -> dict[str, Any]:
        # The SDK's own version is refused for models before Claude 4.7.
        return {"anthropic_version": "bedrock-2023-05-31", **super().body(request)}


class Vertex(_Cloud):
    name, library = "vertex", ("google.auth.",)
    sign_in = (
        "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
        " or CLOUDSDK_AUTH_ACCESS_TOKEN. They must allow aiplatform.endpoints.predict."
    )
    naming = "Name a model that is enabled in your project and region, such as claude-sonnet-4-6."

    def _new_sdk(self, **options: Any) -> "AsyncAnthropicVertex":
        from anthropic import AsyncAnthropicVertex

        access, variable = self.access, self.access.variable
        region = self._region(variable("CLOUD_ML_REGION"), "Set CLOUD_ML_REGION, as in global.")
        credentials, its_project = (None, None) if access.key else self._credentials()
        project = variable("ANTHROPIC_VERTEX_PROJECT_ID") or variable("GOOGLE_CLOUD_PROJECT")
        if not (project := project or its_project):
            raise self._lacks("a project", "Set ANTHROPIC_VERTEX_PROJECT_ID.")
        url = access.url
        if url == _VERTEX_URL:
            url = _VERTEX_HOSTS.get(region) or url.replace("REGION", region)
        return AsyncAnthropicVertex(
            region=region,
            project_id=project,
            access_token=access.key,
            credentials=credentials,
            base_url=f"{url.removesuffix('/v1')}/v1",
            **options,
        )

    def _credentials(self) -> tuple[Any, str | None]:
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        with self._signing_in():
            import google.auth
            import google.auth.transport.requests

            auth: Any = google.auth
            file = self.access.variable(name := "GOOGLE_APPLICATION_CREDENTIALS")
            if file and ("{" in file or len(file) > _LONGEST_PATH) and not os.path.isfile(file):  # noqa: PTH113 (never raises)
                # Or the library's error would show the key, in JSON or base64, as a file's name.
                raise self._lacks(f"a file's path in {name}", "Save the JSON, and name its file.")
            # Google's library does not see --evals-env-file. Its warning is of strangers' files.
            if file and not os.environ.get(name):
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    credentials, project = auth.load_credentials_from_file(file, scopes=scopes)
            else:
                credentials, project = auth.default(scopes=scopes)
        return credentials, project


def _may_reason(model: str, params: Mapping[str, Any]) -> bool:
    # Thinking is on by default from the 5 family on.
    return "thinking" in params or not re.match(r"claude-(3|[a-z]+-4)", model)


def _may_reason_in_a_cloud(model: str, params: Mapping[str, Any]) -> bool:
    return _may_reason(model.rpartition("anthropic.")[2], params)


PROVIDERS = (
    Provider(
        "anthropic",
        Anthropic,
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        default_model="claude-sonnet-4-6",
        may_reason=_may_reason,
    ),
    Provider(
        "bedrock",
        Bedrock,
        url=_BEDROCK_URL,
        url_variable="ANTHROPIC_BEDROCK_BASE_URL",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        needs_key=False,
        priced_as="aws",
        may_reason=_may_reason_in_a_cloud,
    ),
    Provider(
        "vertex",
        Vertex,
        url=_VERTEX_URL,
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        key_variables=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
        needs_key=False,
        priced_as="google",
        may_reason=_may_reason_in_a_cloud,
    ),
)
