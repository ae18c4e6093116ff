"""What the dashboard says has changed, how it ranks models, and where its addresses lead."""

import functools
import re
import sqlite3
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.runs import make_case, make_run, make_suite, save
from support.serving import get, serving
from support.suites import scored_suite

from pytest_verdict.cli.main import main
from pytest_verdict.core.score import Score
from pytest_verdict.web.dashboard import dashboard_app


def suite(right, model="model-a", size=40, **fields):
    return make_suite([1] * right + [0] * (size - right), generator=model, mean=0.5, **fields)


def save_in_turn(settings, *runs):
    """Each is a list of suites. Their ids are r1, r2 and so on."""
    save(settings, *(make_run(*own, day=n, run_id=f"r{n}") for n, own in enumerate(runs, 1)))


@pytest.fixture
def fifteen_runs(settings):
    results = [(38, "model-a") if n % 2 else (30, "model-b") for n in range(1, 16)]
    results[12] = (28, "model-a")
    save_in_turn(
        settings, *([suite(*result), suite(40, result[1], name="faq")] for result in results)
    )


def read(settings, path=""):
    with serving(dashboard_app(settings)) as address:
        html = get(f"{address}/{path}").text.partition("<main>")[2]
    return " ".join(re.sub("<[^>]*>", "", html.replace("</t", " </t")).split())


@contextmanager
def web_server(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def proxy_to(upstream, prefix):
    """It strips the prefix and tells the dashboard nothing, as a plain proxy_pass does."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                self.send_error(502)
                return
            reply = get(upstream + self.path.removeprefix(prefix))
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers["content-type"])
            self.end_headers()
            self.wfile.write(reply.content)

    return web_server(Proxy)


@pytest.mark.slow
def test_a_models_fall_is_marked_and_leads_to_its_cases_behind_a_proxy(
    fifteen_runs, settings, page
):
    with serving(dashboard_app(settings)) as inner, proxy_to(inner, "/team/evals") as address:
        page.goto(f"{address}/team/evals/")
        marked = page.locator(".runs tr", has_text="Dropped")
        assert re.search(r"r13.*model-a.*0\.70\s+-0\.25", marked.inner_text(), re.S)
        marked.get_by_role("link").first.click()
        page.get_by_role("link", name="Changes").click()
        page.get_by_text("0.95 → 0.70 Worse, by more than chance").wait_for()
        assert "model-b" not in page.inner_text("main")
        assert page.locator("article.moved").count() == 10
        page.goto(f"{address}/team/evals/changes/r12")
        assert page.get_by_text("No change in the average.").count() == 2

        page.goto(f"{address}/team/evals/runs/")
        assert "14 Mar 2026, 09:30 UTC · r13 · model-a" in page.inner_text("[name=before]")
        page.get_by_role("button", name="Compare").click()
        page.get_by_text("p = 0.0039 for a gain").wait_for()


@pytest.mark.slow
def test_on_a_phone_nothing_is_off_to_the_right_or_too_small_to_tap(fifteen_runs, settings, page):
    page.set_viewport_size({"width": 360, "height": 700})
    with serving(dashboard_app(settings)) as address:
        for path in ("", "runs", "changes/r13"):
            page.goto(f"{address}/{path}")
            boxes = page.locator("a:not(svg a), td, select").evaluate_all(
                "all => all.map(e => [e.tagName, e.getBoundingClientRect().toJSON()])"
            )
            assert max(box["right"] for _, box in boxes) <= 360
            assert min(min(b["height"], b["width"]) for tag, b in boxes if tag == "A") >= 44


@pytest.mark.slow
def test_each_suite_is_held_against_its_own_last_whole_run(settings):
    error = make_case("c0", 1, scores={"faithfulness": Score(None, "Down.", error="late")})
    every = [f"c{n}" for n in range(10)]
    save_in_turn(
        settings,
        [suite(10, size=10)],
        [suite(9, size=10, name="faq")],
        [make_suite([error, *[1] * 9], generator="model-a")],
        [suite(1, size=2, all_items=every)],
        [suite(8, size=10), suite(10, size=10, name="faq")],
    )
    text = read(settings, "changes/latest.html")
    assert re.search(r"r1 .*1\.00 → 0\.80.*faq.*r2 .*0\.90 → 1\.00", text)
    assert "Partial: this run has only 2 of 10 cases." in (stopped := read(settings, "changes/r4"))
    assert "Cannot be compared" not in text + stopped


@pytest.mark.slow
def test_each_candidate_has_its_line_and_the_leaderboard_agrees_with_the_run(project, settings):
    candidates = "candidates: {alpha: {column: a}, beta: {column: b}}"
    project.write("s.eval.yaml", f"cases: c.jsonl\n{candidates}\nmetrics: [equals]")
    for alpha, beta in ((28, 25), (29, 40)):
        answers = [{"a": "ny"[n < alpha], "b": "ny"[n < beta]} for n in range(40)]
        rows = [{"input": f"q{n}", "expected": "y", **both} for n, both in enumerate(answers)]
        project.rows("c.jsonl", rows)
        project.run("--tb=no")
    text = read(settings, "changes/latest")
    assert "equals of alpha 0.70 → 0.72 Higher, but that could be chance." in text
    assert "equals of beta 0.62 → 1.00 Better" in text
    assert "beta is better than alpha on equals" in (front := read(settings))
    assert "could be chance" not in front


def test_the_leaderboard_says_whose_run_was_not_whole_and_silence_does_not_win(settings):
    def scored(score, count):
        return [make_case(f"c{n}", 1, scores={"faithfulness": score}) for n in range(count)]

    error, silent = Score(None, "Down.", error="late"), Score.not_applicable("No claim.")
    save_in_turn(
        settings,
        [suite(8, "steady", 10)],
        [make_suite([*scored(silent, 9), 1], generator="shy")],
        [make_suite([*scored(error, 1), *[1] * 9], generator="broken")],
        [suite(1, "steady", 1, selection="partial")],
    )
    board = read(settings).partition("Leaderboard")[2]
    assert re.search(
        r"1\. steady 0\.80.*An older run, as its latest run was partial.*2\. shy", board
    )
    assert "Left out: broken, as its latest run had errors." in board


@pytest.mark.slow
def test_another_metric_leaves_the_ranks_and_each_models_colour_alone(project, settings):
    scored_suite(project, [1], "0.5", extra="generator: a")
    project.run()
    scored_suite(project, [0.6], "0.5", extra="  not_contains: zzz\ngenerator: b")
    project.run()
    assert re.search(r"1\. a 1\.00.*2\. b 0\.60", read(settings))
    with serving(dashboard_app(settings)) as address:
        styles = re.findall(r'data-series="(\d)">(.)</span> <bdi>b<', get(address).text)
    assert styles == [("1", "■")] * 2


@pytest.mark.slow
def test_typed_addresses_lead_to_their_page_or_to_help(settings):
    save(settings, make_run(suite(1), run_id="r1"))
    save(settings, make_run(suite(2), day=1, run_id="r2", label="feature/tone"))
    pages = {
        "runs": "Runs",
        "compare": "Runs",
        "runs/r1": "Failed",
        "runs/feature/tone.html": "Failed",
        "runs/feature%2Ftone": "Failed",
        "changes/latest.html": "What changed",
        "changes/feature/tone": "What changed",
        "compare?before=r1&after=feature/tone": "What changed",
        "a/b/c": "Nothing to show",
    }
    with serving(dashboard_app(settings)) as address:
        for path, heading in pages.items():
            reply = get(f"{address}/{path}")
            assert f"<h1>{heading}</h1>" in reply.text
            assert reply.status_code == (404 if path == "a/b/c" else 200)
            link = re.search('href="([^"]*)">Runs<', reply.text)[1]
            assert reply.url.join(link).path == "/runs-1.html"


@pytest.mark.slow
def test_the_static_site_has_the_latest_and_a_page_for_wrong_addresses(settings, browser):
    save_in_turn(settings, [suite(1)], [suite(2)])
    assert main(["dashboard", "--static", "site/evals"]) == 0

    class Host(SimpleHTTPRequestHandler):
        error_message_format = (
            (settings.root / "site/evals/404.html").read_text("utf-8").replace("%", "%%")
        )

    host = functools.partial(Host, directory=settings.root / "site")
    with web_server(host) as address, browser.new_page() as page:
        page.goto(f"{address}/evals/changes/latest.html")
        assert page.inner_text("h1") == "What changed"
        page.goto(f"{address}/evals/runs/absent.html")
        page.get_by_role("link", name="See the saved runs").click()
        page.wait_for_url(f"{address}/evals/runs-1.html")


def test_it_says_where_it_looked_and_which_run_or_file_it_cannot_read(settings):
    database = settings.home / "history.db"
    assert re.search("No runs yet in .*history.db", read(settings))
    save_in_turn(settings, [suite(1)], [suite(2)])
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("""UPDATE runs SET outline = '{"format": 99}' WHERE id = 'r2'""")
    text = read(settings)
    assert "run r2: This run is in format 99" in text
    assert "1. model-a" in text
    database.write_bytes(b"not a database" * 100)
    assert "history.db" in read(settings)
