import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from mcp.types import ElicitResult
from support.mcp_servers import JUDGE, TOKEN, draft, http_agent, http_server, jsonl, rag_rows

from pytest_verdict.mcp.config import MAX_REQUEST_BYTES, Auth
from pytest_verdict.mcp.over_http import verifier_for

SECRET = "a-shared-secret-that-is-long-enough-0123456789"
JSON = {"Content-Type": "application/json"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed(key=SECRET, algorithm="HS256", kid=None, **claims):
    claims = {"sub": "ann", "aud": "evals", "exp": time.time() + 600} | claims
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(given, key, algorithm, {"kid": kid} if kid else None)


@pytest.mark.slow
def test_all_but_the_health_check_needs_the_token(web_server):
    with httpx2.Client(base_url=web_server.url) as web:
        assert web.get("/healthz").json() == {"status": "ok"}
        for headers in ({}, bearer("wrong"), bearer(TOKEN[:-1]), {"Authorization": b"Basic \xff"}):
            for path in ("/mcp", "/mcp/", "/"):
                assert web.post(path, json={}, headers=headers).status_code == 401
            for page in ("/", "/runs/latest.html", "/compare.html", "/mcp/", "/healthz/.."):
                assert web.get(page, headers=headers).status_code == 401
        assert web.get("/", headers=bearer(TOKEN)).status_code == 200
        assert web.get("/", auth=("anyone", TOKEN)).status_code == 200
        # A browser sends a password unasked, so one must not open the tools.
        assert web.post("/mcp", json={}, auth=("anyone", TOKEN)).status_code == 401
        foreign = bearer(TOKEN) | {"Origin": "https://elsewhere.example"}
        assert web.post("/mcp", json={}, headers=foreign).status_code == 403
    assert TOKEN not in web_server.log.read_text("utf-8")


def test_an_oversized_body_is_refused(web_server):
    body = b" " * (MAX_REQUEST_BYTES + 1)
    for content in (body, iter([body])):
        response = httpx2.post(
            f"{web_server.url}/mcp", content=content, headers=JSON | bearer(TOKEN)
        )
        assert response.status_code == 413


@pytest.mark.slow
def test_logs_are_json_lines(web_agent):
    web_agent.refused("evals_get_record", id="ev_0000000000")
    event = [event for event in web_agent.server.events if "tool" in event][-1]
    expected = {"level": "info", "tool": "evals_get_record", "outcome": "not_found"}
    assert event.items() >= expected.items()


def test_a_shared_secret(portal):
    verifier = verifier_for(Auth("jwt", SECRET, audience="evals"))
    verify = partial(portal.call, verifier.verify_token)
    assert verify(signed()).subject == "ann"
    for token in (
        signed(exp=time.time() - 1),
        signed(exp=None),
        signed(nbf=time.time() + 60),
        signed(aud="another"),
        signed(aud=None),
        signed(SECRET[::-1]),
        signed(None, "none"),
        "not.a.token",
        "é",
    ):
        assert verify(token) is None


def test_a_shared_secret_with_an_expected_issuer_and_no_audience(portal):
    verify = partial(portal.call, verifier_for(Auth("jwt", SECRET, issuer="us")).verify_token)
    assert verify(signed(iss="us", aud=None))
    for token in (signed(aud=None), signed(iss="them", aud=None), signed(iss="us")):
        assert verify(token) is None


@pytest.mark.slow
def test_oauth_against_an_issuer(portal, site, tmp_path):
    issuer, other = f"{site.url}/realm", ec.generate_private_key(ec.SECP256R1())
    keys = {
        "RS256": rsa.generate_private_key(65537, 2048),
        "ES256": ec.generate_private_key(ec.SECP256R1()),
    }
    published = [
        jwt.get_algorithm_by_name(kid).to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
        for kid, key in keys.items()
    ]
    metadata = {"issuer": issuer, "jwks_uri": f"{issuer}/keys"}
    site.pages["/.well-known/oauth-authorization-server/realm"] = (200, JSON, json.dumps(metadata))
    site.pages["/realm/keys"] = (200, JSON, json.dumps({"keys": published}))
    issued = partial(signed, keys["ES256"], "ES256", "ES256", iss=issuer)
    variables = {"MCP_AUTH_MODE": "oauth", "OAUTH_ISSUER_URL": issuer, "OAUTH_AUDIENCE": "evals"}

    with http_server(tmp_path / "project", **variables) as server, httpx2.Client() as web:
        challenge = web.post(f"{server.url}/mcp").headers["WWW-Authenticate"]
        found = web.get(challenge.split('resource_metadata="')[1].split('"')[0]).json()
        assert (found["resource"], found["authorization_servers"]) == (
            f"{server.url}/mcp",
            [issuer],
        )
        for token in (issued(), signed(keys["RS256"], "RS256", "RS256", iss=issuer)):
            with http_agent(portal, server, token) as agent:
                assert agent.call("get_budget")["spent_usd"] == 0
            assert web.get(server.url, headers=bearer(token)).status_code == 200
        for token in (
            issued(aud="another"),
            issued(aud=None),
            issued(exp=time.time() - 1),
            issued(exp=None),
            issued(iss=site.url),
            signed(other, "ES256", "ES256", iss=issuer),
            signed(other, "ES256", "RS256", iss=issuer),
            signed(other, "ES256", "unknown", iss=issuer),
            signed(SECRET, "HS256", "RS256", iss=issuer),
        ):
            assert web.post(f"{server.url}/mcp", headers=bearer(token)).status_code == 401
            assert web.get(server.url, headers=bearer(token)).status_code == 401
    assert [path for path, *_ in site.requests].count("/realm/keys") <= 2


def test_an_issuer_that_cannot_be_read_admits_nobody(portal, site):
    verifier = verifier_for(Auth("oauth", issuer=f"{site.url}/nobody", audience="evals"))
    assert portal.call(verifier.verify_token, signed()) is None


@pytest.mark.slow
def test_replicas_twenty_clients_and_a_restart(portal, judge, tmp_path):
    folder, cap = tmp_path / "project", 0.02
    variables = judge.environment | {
        "EVALS_TOTAL_BUDGET": str(cap),
        "MCP_REQUEST_STATE_KEY": SECRET,
    }
    authenticated = variables | {"MCP_AUTH_MODE": "jwt", "MCP_AUTH_SECRET_KEY": SECRET}
    judge.latency = 0.05

    def work(number):
        mode = "legacy" if number % 4 > 1 else "auto"
        token = signed(sub=f"user{number}", aud=None)
        with http_agent(portal, replicas[number % 2], token, mode=mode) as agent:
            id = agent.call("evals_create_draft", **draft(f"c{number}"))["draft_id"]
            agent.call("evals_submit_draft", draft_id=id, confirm=True)
            agent.call("load_golden_set", name=f"s{number}", source=jsonl(rag_rows(f"C{number}")))
            return agent.call("run_eval", golden_set=f"s{number}", metrics="faithfulness")

    def submit(agent, id, **answer):
        arguments = {"draft_id": id, "confirm": True}
        call = partial(agent.client.session.call_tool, "evals_submit_draft", arguments, **answer)
        return portal.call(partial(call, allow_input_required=True))

    with ExitStack() as stack:
        replicas = [stack.enter_context(http_server(folder, *JUDGE, **authenticated)) for _ in "ab"]
        # First, so that they also race to load whatever the servers load lazily.
        with ThreadPoolExecutor(20) as clients:
            runs = list(clients.map(work, range(20)))

        here, there, stranger = (
            stack.enter_context(http_agent(portal, replica, signed(sub=user, aud=None)))
            for replica, user in zip([*replicas, replicas[1]], ("ann", "ann", "bob"), strict=True)
        )
        id = here.call("evals_create_draft", **draft("replica"))["draft_id"]
        asked = submit(here, id)
        yes = ElicitResult(action="accept", content={"confirm": True})
        answer = {"input_responses": dict.fromkeys(asked.input_requests, yes)}
        stolen = submit(stranger, id, **answer, request_state=asked.request_state)
        assert stolen.structured_content["error"]["data"]["reason"] == "submit_declined"
        submitted = submit(there, id, **answer, request_state=asked.request_state)
        assert submitted.structured_content["frozen"]

        here.call("author_metric", name="warm", criteria="Is warm.", steps=["Is it warm?"])
    billed = (judge.stats.input_tokens + judge.stats.output_tokens) / 1e6
    assert cap / 2 < billed <= cap
    assert "incomplete" in {run["verdict"] for run in runs}

    with http_server(folder, *JUDGE, **variables) as server, http_agent(portal, server) as agent:
        assert agent.call("evals_list_records", status="submitted")["totalCount"] == 21
        assert len(agent.call("list_golden_sets")["golden_sets"]) == 20
        assert len(agent.call("list_runs", last_n=100)["runs"]) == 20
        assert agent.call("list_metrics")["metrics"][-1]["name"] == "warm"
        assert agent.call("get_budget")["spent_usd"] == pytest.approx(billed)
        (case,) = agent.call("run_eval", cases=rag_rows("Later", 1), metrics="faithfulness")[
            "cases"
        ]
        assert case["scores"]["faithfulness"]["error"] == "budget_exceeded"

        # With no token to ask for, a page that points its own name here must be told apart.
        rebound = {"Host": "elsewhere.example"}
        assert httpx2.get(server.url).status_code == 200
        assert httpx2.get(server.url, headers=rebound).status_code == 421
        assert httpx2.post(f"{server.url}/mcp", json={}, headers=rebound).status_code == 421
