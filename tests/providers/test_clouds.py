"""Claude on Bedrock and Vertex. All credentials are made up, and nothing leaves this machine."""

import socket
import ssl
import sys

import pytest
from support.gateways import ask, outcomes, say
from support.wire import KEY, Respond, Say, in_turn

from pytest_verdict.core.errors import FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.models.prices import Price
from pytest_verdict.models.provider import Tokens
from pytest_verdict.models.spec import Environment, Model, ModelSpec

pytestmark = pytest.mark.slow

BEDROCK, VERTEX = "bedrock:us.anthropic.claude-sonnet-4-6", "vertex:claude-sonnet-4-6"
AWS_KEYS = (
    "AWS_ACCESS_KEY_ID=AKIAMADEUP\nAWS_SECRET_ACCESS_KEY=made-up\nAWS_SESSION_TOKEN=for-now\n"
)


@pytest.fixture(autouse=True)
def _nothing_to_find(wire, monkeypatch, tmp_path):
    """No credentials of the developer's are found, and no metadata server is asked for any."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    # Google's library reads that variable only when it is first imported.
    monkeypatch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", True)
    for name in (
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "BOTO_CONFIG",
        "CLOUDSDK_CONFIG",
    ):
        monkeypatch.setenv(name, str(tmp_path / name))
    connect = socket.socket.connect

    def only_to_the_wire(self, address):
        if f"http://{address[0]}:{address[1]}" != wire.url:
            pytest.fail(f"A connection to {address} was tried.")
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", only_to_the_wire)


@pytest.fixture
def no_tokens(monkeypatch):
    # As CI leaves a secret that is not defined.
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "")
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "")


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        (BEDROCK, 3.3 + 16.5),
        ("bedrock:global.anthropic.claude-sonnet-4-6", 3 + 15),
        (
            "bedrock:arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-6",
            19.8,
        ),
        ("vertex:claude-haiku-4-5@20251001", 1 + 5),
    ],
)
def test_each_cloud_has_its_names_and_prices(run, wire, monkeypatch, model, usd):
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    wire.reply = in_turn(Say("Yes.", output_tokens=1000))
    _, usage = run(lambda gateway: say(gateway, "four" * 1000, model))
    assert usage.cost_usd == pytest.approx(usd / 1000)
    assert (wire.requests[0].model, wire.requests[0].output_limit) == (model.split(":", 1)[1], 2048)


def test_bedrock_signs_with_keys_from_the_env_file(run, wire, tmp_path, no_tokens):
    (file := tmp_path / "keys.env").write_text(AWS_KEYS)
    run(lambda gateway: ask(gateway, model=BEDROCK), env_file=file)
    headers = wire.requests[0].headers
    assert headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIAMADEUP/")
    assert headers["x-amz-security-token"] == "for-now"


def test_bedrock_takes_keys_and_region_from_a_profile(run, wire, tmp_path, monkeypatch, no_tokens):
    profile = f"[profile evals]\nregion=eu-west-3\n{AWS_KEYS.replace('AWS_', 'aws_')}"
    (tmp_path / "AWS_CONFIG_FILE").write_text(profile)
    monkeypatch.setenv("AWS_PROFILE", "evals")
    monkeypatch.delenv("AWS_REGION")
    run(lambda gateway: ask(gateway, model=BEDROCK))
    assert "/eu-west-3/bedrock/aws4_request" in wire.requests[0].headers["authorization"]


def test_a_signature_that_aws_refuses_does_not_show_the_token(run, wire, tmp_path, no_tokens):
    (file := tmp_path / "keys.env").write_text(AWS_KEYS)
    said = "The signature does not match.\n\nIt should have been x-amz-security-token:for-now"
    wire.reply = in_turn(Respond(403, {"message": said}))
    with pytest.raises(FatalError, match=r"refused the credentials .*aws sso login") as caught:
        run(lambda gateway: ask(gateway, model=BEDROCK), env_file=file)
    assert "for-now" not in str(caught.value)


@pytest.mark.parametrize("is_revoked", [False, True])
def test_vertex_uses_googles_default_credentials(run, wire, monkeypatch, no_tokens, is_revoked):
    from google.auth import credentials, exceptions

    class Scripted(credentials.Credentials):
        def refresh(self, request):
            if is_revoked:
                raise exceptions.RefreshError("Reauthentication is needed.")
            self.token = KEY

    monkeypatch.setattr("google.auth.default", lambda scopes: (Scripted(), "its-own"))
    monkeypatch.delenv("ANTHROPIC_VERTEX_PROJECT_ID")
    (result,), usage = run(lambda gateway: outcomes([ask(gateway, model=VERTEX)]))
    if is_revoked:
        assert isinstance(result, FatalError)
        assert "Reauthentication is needed.). Run `gcloud auth" in str(result)
        assert usage.cost_usd == 0
    else:
        assert (wire.requests[0].key, wire.requests[0].path.split("/")[3]) == (KEY, "its-own")


@pytest.mark.parametrize(
    ("model", "variables", "message"),
    [
        (BEDROCK, "", "needs credentials. Run `aws sso login`"),
        (BEDROCK, "AWS_PROFILE=typo", r"needs credentials \(.*typo"),
        (BEDROCK, "AWS_ACCESS_KEY_ID=AKIAMADEUP", "needs both"),
        (
            VERTEX,
            'GOOGLE_APPLICATION_CREDENTIALS={"private_key": "x"}',
            "^[^{]*a file's path[^{]*$",
        ),
        (VERTEX, f"GOOGLE_APPLICATION_CREDENTIALS={'eyJ0' * 99}", "^[^J]*a file's path"),
        (BEDROCK, AWS_KEYS.replace("for-now", '"for\\nnow"'), "on one line"),
        (VERTEX, "", r"needs credentials .* Run `gcloud auth application-default login`"),
        (VERTEX, "GOOGLE_APPLICATION_CREDENTIALS=gone.json", "gone.json was not found"),
    ],
)
def test_missing_credentials_stop_the_run(
    run, wire, tmp_path, no_tokens, model, variables, message
):
    (file := tmp_path / "keys.env").write_text(variables)
    errors, _ = run(
        lambda gateway: outcomes(say(gateway, text, model) for text in "abc"), env_file=file
    )
    assert (len(set(errors)), wire.requests) == (1, [])
    with pytest.raises(FatalError, match=message):
        raise errors[0]


@pytest.mark.parametrize(("model", "library"), [(BEDROCK, "boto3"), (VERTEX, "google.auth")])
def test_a_missing_extra_is_named(run, monkeypatch, no_tokens, model, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(FatalError, match=rf"pip install 'pytest-verdict\[{model.split(':')[0]}\]'"):
        run(lambda gateway: say(gateway, model=model))


@pytest.mark.parametrize(
    ("model", "variable"),
    [(BEDROCK, "AWS_REGION"), (VERTEX, "CLOUD_ML_REGION"), (VERTEX, "ANTHROPIC_VERTEX_PROJECT_ID")],
)
def test_a_missing_region_or_project_is_named(run, monkeypatch, model, variable):
    monkeypatch.delenv(variable)
    with pytest.raises(FatalError, match=f"Set {variable}"):
        run(lambda gateway: say(gateway, model=model))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("bedrock:anthropic.claude-sonnet-4-6", "Name an inference profile"),
        ("vertex:gemini-3.8-flash", "is for Claude"),
    ],
)
def test_a_name_that_the_cloud_does_not_serve_stops_the_run(run, wire, model, message):
    said = "Invocation of this model ID with on-demand throughput isn’t supported."
    wire.reply = in_turn(Respond(400, {"message": said}))
    with pytest.raises(FatalError, match=message):
        run(lambda gateway: say(gateway, model=model))


@pytest.mark.parametrize(
    ("model", "region", "host"),
    [
        (BEDROCK, "eu-west-3", "bedrock-runtime.eu-west-3.amazonaws.com"),
        (VERTEX, "global", "aiplatform.googleapis.com"),
        (VERTEX, "eu", "aiplatform.eu.rep.googleapis.com"),
        (VERTEX, "us-east5", "us-east5-aiplatform.googleapis.com"),
    ],
)
def test_the_region_names_the_host(monkeypatch, model, region, host):
    for name in ("AWS_REGION", "CLOUD_ML_REGION"):
        monkeypatch.setenv(name, region)
    for name in ("ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"):
        monkeypatch.setenv(name, "")
    resolved = Model.resolve(ModelSpec(model=model), Environment(None))
    assert resolved.provider.connect(resolved.access()).url.startswith(f"https://{host}/")


@pytest.mark.parametrize("model", [BEDROCK, VERTEX])
def test_a_batch_is_refused_at_the_start(project, wire, model):
    project.rows("cases.jsonl", [{"input": "Why?", "actual_output": "So it is."}])
    flags = ["--evals-metric=answer_relevancy", f"--evals-judge={model}", "--evals-batch"]
    result = project.run("cases.jsonl", *flags)
    assert result.ret != 0
    assert "has no batch API" in result.text
    assert wire.requests == []


@pytest.mark.parametrize(
    ("model", "region", "params", "usd"),
    [
        (VERTEX, "global", {}, 3),
        (VERTEX, "us-east5", {}, 3.3),
        (VERTEX, "eu", {}, 3.3),
        ("vertex:claude-sonnet-4@20250514", "us-east5", {}, 3),
        ("anthropic", "eu", {}, 3),
        ("anthropic", "", {"inference_geo": "us"}, 3.3),
        ("bedrock:us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", "", {}, 3.6),
    ],
)
def test_a_region_costs_more(monkeypatch, model, region, params, usd):
    monkeypatch.setenv("CLOUD_ML_REGION", region)
    resolved = Model.resolve(ModelSpec(model=model, params=params), Environment(None))
    assert Price(resolved, Settings()).of(Tokens(1000, 0)) == pytest.approx(usd / 1000)


@pytest.mark.parametrize("status", [200, 400, 403])
def test_a_sessions_token_that_a_server_repeats_is_hidden(run, wire, tmp_path, no_tokens, status):
    (file := tmp_path / "keys.env").write_text(AWS_KEYS.replace("for-now", "made/up/for-now"))
    wire.reply = lambda *_: Respond(status, {"message": "You sent made/up/for-now"})
    (error,), _ = run(lambda gateway: outcomes([ask(gateway, model=BEDROCK)]), env_file=file)
    assert isinstance(error, Exception)
    assert "for-now" not in str(error)


def test_a_company_ca_at_sign_in_gets_its_own_advice(run, monkeypatch, no_tokens):
    from google.auth import credentials, exceptions

    class Scripted(credentials.Credentials):
        def refresh(self, request):
            raise exceptions.TransportError("no TLS") from ssl.SSLCertVerificationError()

    monkeypatch.setattr("google.auth.default", lambda scopes: (Scripted(), "its-own"))
    with pytest.raises(FatalError, match="REQUESTS_CA_BUNDLE"):
        run(lambda gateway: say(gateway, model=VERTEX))


@pytest.mark.parametrize("model", ["anthropic", "bedrock:global.anthropic.claude-sonnet-4-6"])
@pytest.mark.parametrize(("ttl", "usd"), [("5m", 3.75), ("1h", 6)])
def test_a_prompt_cached_for_an_hour_costs_more(model, ttl, usd):
    spec = ModelSpec(model=model, params={"cache_control": {"type": "ephemeral", "ttl": ttl}})
    price = Price(Model.resolve(spec, Environment(None)), Settings())
    assert price.of(Tokens(1000, 0, cache_write=1000)) == pytest.approx(usd / 1000)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["openai:gpt-4.1", "gemini:gemini-2.5-pro", "anthropic"])
@pytest.mark.parametrize(
    "tokens", [Tokens(9000, 17, 4001, 333), Tokens(200_000, 5, 7), Tokens(200_001, 5, 7)]
)
def test_a_cost_is_the_tables_on_both_sides_of_a_tier(tmp_path, model, tokens):
    from genai_prices import Usage, calc_price

    resolved = Model.resolve(ModelSpec(model=model), Environment(None))
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    listed = calc_price(Usage(**dict(zip(names, tokens, strict=True))), resolved.id)
    assert Price(resolved, Settings(root=tmp_path)).of(tokens) == float(listed.total_price)
