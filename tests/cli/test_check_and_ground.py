import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.judging import CHAT, runtime, score  # noqa: F401
from support.wire import faithful_unless, in_turn, material

from pytest_verdict import Judge
from pytest_verdict.cli.main import main
from pytest_verdict.datasets import web_pages

POLICY = "Items from the café shop can be returned within 30 days of delivery for a full refund. "
PAGE = f"""<html><head><title>Returns</title><script>track()</script></head><body>
<nav><a href="/">Home</a> <a href="/sale">Summer sale</a></nav>
<article><h1>Returns</h1><p>{POLICY * 4}</p>
<table><tr><th>Country</th><th>Fee</th></tr><tr><td>Canada</td><td>€9</td></tr></table></article>
<footer>Cookie settings</footer></body></html>"""
PAGES = {
    "/returns": ("text/html", PAGE.encode()),
    "/latin": ("text/html; charset=ISO-8859-1", PAGE.encode("cp1252")),
    "/notes": ("text/plain", POLICY.encode()),
    "/data": ("application/ld+json", '{"fee": "€9"}'.encode("utf-8-sig")),
    "/mislabelled": ("text/plain", POLICY.encode("latin-1")),
    "/scan": ("application/pdf", b"%PDF-1.7"),
    "/binary": ("text/html", b"\x89PNG\0\0"),
    "/app": ("text/html", b"<html><body><div id=app></div><script>go()</script></body></html>"),
    "/huge": ("text/plain", b"a" * (web_pages.MAX_PAGE_BYTES + 1)),
    "/dense": ("text/html", b"<html><body>" + b"<p>a</p>" * web_pages.MAX_PAGE_ELEMENTS),
}


@pytest.fixture(scope="module")
def site():
    done = threading.Event()

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/slow":
                done.wait()
                return
            kind, body = PAGES.get(self.path, ("text/plain", b""))
            self.send_response(302 if self.path == "/moved" else 200 if body else 404)
            self.send_header("Location", "/returns")
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            if self.path != "/huge":
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        done.set()
        server.shutdown()


@pytest.fixture
def verdict(project, wire, capsys):
    wire.reply = faithful_unless("90")

    def run(*arguments):
        status = main([*arguments, "--judge", CHAT])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("path", ["/returns", "/latin"])
def test_only_the_main_text_of_a_page_is_evidence(site, path):
    (text,) = web_pages.page_case(site + path, "Text.", None).retrieval_context
    assert all(part in text for part in ("café shop", "Canada", "€9"))
    assert not any(part in text for part in ("Summer sale", "Cookie", "track()"))


def test_data_is_used_whole(site):
    assert web_pages.page_case(f"{site}/data", "Text.", None).retrieval_context == ['{"fee": "€9"}']


@pytest.mark.slow
def test_ground_exits_by_its_verdict(verdict, site, wire):
    assert verdict("ground", f"{site}/notes", "--output", "30 days.", "--question", "When?")[0] == 0
    assert material(wire.requests[0].prompt)["question"] == "When?"
    wrong = ("ground", f"{site}/returns", "--output", "It is free. It takes 90 days.")
    status, text = verdict(*wrong)
    assert (status, 'unsupported: "It takes 90 days."' in text) == (1, True)
    assert verdict(*wrong, "--threshold", "0.5")[0] == 0


@pytest.mark.usefixtures("score")
def test_ground_from_python(site, wire):
    wire.reply = faithful_unless("90")
    assert Judge().ground(f"{site}/moved", "It is free. It takes 90 days.") == 0.5


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/gone", "404"),
        ("/scan", "not text: it is application/pdf"),
        ("/binary", "not text"),
        ("/mislabelled", "UTF-8"),
        ("/app", "JavaScript"),
        ("/huge", "5,000,000 bytes"),
        ("/dense", "elements"),
        ("/slow", "longer than"),
    ],
)
def test_a_page_that_cannot_be_used(verdict, site, wire, monkeypatch, path, message):
    if path == "/slow":
        monkeypatch.setattr(web_pages, "MAX_PAGE_SECONDS", 0.2)
    status, text = verdict("ground", site + path, "--output", "Text.")
    assert (status, message in text, wire.requests) == (2, True, [])


def test_check_chooses_the_metrics_that_fit(verdict, project, monkeypatch):
    project.write("policy.txt", POLICY)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"It takes 90 days.")))
    case = ("--question", "When?", "--output", "-", "--context-file", "policy.txt")
    status, text = verdict("check", *case, "--json")
    result = json.loads(text)
    values = {name: found["value"] for name, found in result["scores"].items()}
    assert (status, values) == (1, {"faithfulness": 0, "answer_relevancy": 1})
    assert result["usage"]["calls"] == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--output", "A refund.", "--metric", "contains=refund"], 0, "Verdict: PASSED"),
        (["--output", "a", "--metric", "contains=b", "--metric", "contains=a"], 1, 'missing: "b"'),
        (["--output", "Thanks.", "--criteria", "Be kind."], 0, "Level 5"),
        (
            ["--case", '{"retrieved_ids": [1, 2], "relevant_ids": [2]}', "--metric=mrr=0.5"],
            0,
            "mrr",
        ),
        (["--case", '[{"answer": "a"}, {"answer": "b"}]'], 2, "2 cases"),
        (["--output", "A.", "--metric", "faithfulness"], 2, "needs retrieval_context"),
        (["--output", "A.", "--metric", "bias=7"], 2, "from 0 to 1"),
        (["--output", "A."], 2, "nothing to check"),
    ],
)
def test_check(verdict, arguments, status, message):
    exit_status, text = verdict("check", *arguments)
    assert message in text
    assert exit_status == status


def test_nothing_to_judge_is_not_a_pass(verdict, wire):
    wire.reply = in_turn({"1": {"claims": [], "why_none": "It declines."}})
    status, text = verdict("check", "--output", "I don't know.", "--context", POLICY)
    assert (status, "NOT APPLICABLE" in text) == (1, True)


@pytest.mark.slow
def test_options_are_named_as_a_suite_spells_them(project, capsys):
    assert main(["metric", "list"]) == 0
    assert "Options: expected, schema, extract." in capsys.readouterr().out
    project.write("s.eval.yaml", "cases: [{answer: x}]\nmetrics: {json_match: {shema: {}}}")
    assert "Did you mean 'schema'?" in project.run().text


def test_the_list_names_fields_and_judges(project, capsys):
    project.write("metrics/calm.metric.yaml", "criteria: It is calm.\nfields: input")
    assert main(["metric", "list"]) == 0
    rows = {
        line.split()[0]: " ".join(line.split())
        for line in capsys.readouterr().out.split("\n")
        if line
    }
    assert rows["answer_relevancy"].endswith("local, chat, jev input, actual_output")
    assert rows["recall@k"].endswith("none needed retrieved_ids, relevant_ids")
    assert rows["calm"].endswith("chat, jev+chat actual_output, input")
