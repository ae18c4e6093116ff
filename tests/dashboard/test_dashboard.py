"""The dashboard: served, mounted and as files. Nothing here listens beyond loopback."""

import os
import re
import socket
import subprocess
import sys
from dataclasses import replace

import psycopg
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support.runs import HOSTILE_SHOWN, hostile_run, make_run, make_suite, save
from support.serving import get, serving

from pytest_verdict.cli.main import main
from pytest_verdict.web.dashboard import dashboard_app, only_with


@pytest.fixture
def three_runs(settings):
    save_three_runs(settings)


def save_three_runs(settings):
    results = [("small", [0] * 8 + [1] * 2), ("large", [1] * 10), ("small", [0] + [1] * 9)]
    for day, (model, values) in enumerate(results):
        save(settings, make_run(make_suite(values, generator=model), day=day, run_id=f"r{day}"))


def walk(page, address):
    """From the trends to a run, to the list, to what changed, and to a case that moved."""
    page.goto(address)
    board = page.get_by_role("group", name="Leaderboard").inner_text()
    assert re.search(r"1\. large\s+1\.00 \(0\.\d+ to 1\.00\).*2\. small\s+0\.90", board, re.S)
    assert "the order could be chance" in page.inner_text("main")
    assert page.locator(".trend .spread").count() == 3
    page.locator(".trend a").first.click()
    page.wait_for_url("**/runs/r0.html")
    assert page.inner_text("h1") == "Failed"
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="Changes").first.click()
    page.get_by_text("0.20 → 0.90 Better").wait_for()
    page.get_by_role("link", name="c1").click()
    assert "What about c1?" in page.inner_text("verdict-case")


@pytest.mark.slow
def test_the_command_serves_it_on_loopback_behind_a_token(three_runs, browser):
    command = [sys.executable, "-c", "from pytest_verdict.cli.main import main; main()"]
    environment = {**os.environ, "EVALS_DASHBOARD_TOKEN": "s3cret"}
    options = {"env": environment, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*command, "dashboard", "--port", "0"], **options) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            assert get(address).status_code == 401
            with browser.new_page(http_credentials={"username": "", "password": "s3cret"}) as page:
                walk(page, address)
        finally:
            process.terminate()


@pytest.mark.slow
def test_it_works_under_a_prefix_and_compares_any_two_runs(three_runs, settings, page):
    with serving(Starlette(routes=[Mount("/team/evals", dashboard_app(settings))])) as address:
        walk(page, f"{address}/team/evals")
        page.get_by_role("link", name="Runs").click()
        page.select_option("[name=before]", "r0")
        page.get_by_role("button", name="Compare").click()
        page.get_by_text("0.20 → 0.90 Better, by more than chance explains.").wait_for()
    assert all(url.startswith(f"{address}/team/evals") for url in page.requested)


@pytest.mark.slow
def test_it_reads_a_shared_store_with_a_role_that_may_only_read(settings, postgres, page):
    save_three_runs(replace(settings, store=postgres))
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE ROLE viewer LOGIN IN ROLE pg_read_all_data")
    viewer = replace(settings, store=postgres.replace("tester@", "viewer@"))
    with serving(dashboard_app(viewer)) as address:
        assert get(address).status_code == 200
        walk(page, address)
    assert not settings.home.exists()


@pytest.mark.slow
def test_a_store_that_cannot_be_used_is_a_503_without_its_password(settings, postgres):
    store = postgres.replace("tester@", "tester:hunter2@") + "_absent"
    with serving(dashboard_app(replace(settings, store=store))) as address:
        reply = get(address)
    assert reply.status_code == 503
    assert "Cannot use the PostgreSQL store" in reply.text
    assert "hunter2" not in reply.text


@pytest.mark.slow
def test_the_static_site_works_from_disk(three_runs, settings, page):
    assert main(["dashboard", "--static", "site"]) == 0
    walk(page, (settings.root / "site/index.html").as_uri())


def test_the_static_site_never_writes_outside_its_folder(settings, capsys):
    save(settings, make_run(make_suite([1]), run_id="../../escaped"))
    assert main(["dashboard", "--static", "site"]) == 2
    assert "not safe as a file's name" in capsys.readouterr().err
    assert not (settings.root / "escaped.html").exists()


def test_with_no_runs_it_says_how_to_make_one_and_then_shows_it(settings):
    with serving(dashboard_app(settings)) as address:
        assert "<pre>pytest --evals</pre>" in get(address).text
        assert not settings.home.exists()
        save(settings, make_run(make_suite([1]), run_id="first"))
        assert "runs/first.html" in get(address).text


@pytest.mark.slow
def test_the_list_is_paged_and_what_is_absent_is_a_404(settings):
    save(settings, *(make_run(make_suite([1]), day=n, run_id=f"r{n}") for n in range(101)))
    with serving(dashboard_app(settings)) as address:
        assert re.findall(r"runs/(r\d+)\.html", get(f"{address}/runs-2.html").text) == ["r0"]
        assert "<code>r100</code>" in get(f"{address}/runs/latest.html").text
        absent = ["runs-3.html", "runs/<b>.html", "changes/r0.html", "compare.html?after=r1"]
        for path in [*absent, "compare.html?before=../result.json&after=r1"]:
            reply = get(f"{address}/{path}")
            assert (reply.status_code, "Nothing to show" in reply.text) == (404, True)


@pytest.mark.slow
def test_hostile_text_stays_text_on_every_page(settings, page):
    first, second = hostile_run(), hostile_run(day=1)
    save(settings, first, second)
    with serving(dashboard_app(settings)) as address:
        for path in ("index.html", "runs-1.html", f"changes/{second.run_id}.html"):
            page.goto(f"{address}/{path}")
            assert HOSTILE_SHOWN[:30] in page.inner_text("main")
            assert not set(page.content()) & set("\x1b\x00\u202e")
            assert page.locator("img").count() == 0


def test_without_a_token_only_loopback_names_are_answered(settings):
    allowed = ["localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]", "[::1]:80"]
    refused = ["evals.example", "localhost.example:80", "127.0.0.1.example", "a@localhost"]
    with serving(dashboard_app(settings)) as address:
        statuses = {
            host: get(address, headers={"Host": host}).status_code for host in allowed + refused
        }
    assert statuses == dict.fromkeys(allowed, 200) | dict.fromkeys(refused, 403)


def test_with_a_token_every_page_needs_it(three_runs, settings):
    with serving(dashboard_app(settings, only_with("s3cret"))) as address:

        def status(authorization):
            headers = {"Host": "evals.example", "Authorization": authorization}
            return get(f"{address}/runs/r0.html", headers=headers).status_code

        assert status("Bearer s3cret") == 200
        assert {
            status(wrong) for wrong in ("Bearer", "Bearer s3cre", "Basic ?", b"Basic \xe9")
        } == {401}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "evals.example"])
def test_another_address_is_refused_without_a_token(project, capsys, monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen."))
    monkeypatch.setenv("EVALS_DASHBOARD_TOKEN", " ")
    assert main(["dashboard", "--host", host]) == 2
    assert "Set EVALS_DASHBOARD_TOKEN" in capsys.readouterr().err


def test_a_port_in_use_gets_a_message(project, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["dashboard", "--port", str(taken.getsockname()[1])]) == 2
    assert "Choose another with --port" in capsys.readouterr().err
