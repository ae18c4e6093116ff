"""`verdict label`: its sample, its server, and its page in a real browser by keyboard alone."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from support import browser as support
from support.labelling import ANSWERS, JUDGE, PEOPLE, labelling, recorded_suite, sample_of, saved
from support.wire import faithful_unless

from pytest_verdict.cli.main import main

pytestmark = pytest.mark.slow
page = support.page


@pytest.fixture
def browser(wire):
    """After the scripted server, which cannot start while Playwright is up."""
    with support.chromium() as launched:
        yield launched


@pytest.fixture
def judged(project, wire):
    wire.reply = faithful_unless("maybe")
    recorded_suite(project)
    project.run(JUDGE)
    return project


def ids(sample):
    return [case.id for case in sample.cases]


def at_case(page, number):
    expect(page.locator("#place")).to_contain_text(f"Case {number} of")


def test_the_sample_is_seeded_and_grows_from_its_start(judged):
    five = ids(sample_of(judged, size=5))
    assert five == ids(sample_of(judged))[:5] != list(ANSWERS)[:5]
    assert ids(sample_of(judged, size=5, seed=1)) != five


def test_it_prefers_a_judged_metric_and_names_the_others(project, wire, capsys):
    recorded_suite(project, "{contains: ships, faithfulness: 0.7}")
    project.write("a.eval.yaml", "cases: rows.jsonl\nmetrics: {contains: ships}")
    project.write("b c.eval.yaml", "cases: rows.jsonl\nmetrics: {contains: ships}")
    project.run(JUDGE)
    sample = sample_of(project)
    assert (sample.suite.name, sample.metric) == ("bot.eval.yaml", "faithfulness")
    assert sorted(sample.others) == [
        "--metric contains",
        "--suite 'b c.eval.yaml'",
        "--suite a.eval.yaml",
    ]
    assert sample_of(project, suite="a").path.name == "a.labels.jsonl"
    assert main(["label", "--metric", "faithfullness"]) == 2
    assert "Did you mean 'faithfulness'?" in capsys.readouterr().err


def test_nothing_that_the_browser_gets_depends_on_the_verdicts_until_a_label(judged, wire):
    def sent():
        with labelling(judged) as client:
            return [client.get(path).text for path in ("/", "/label.js", "/cases", "/labels")]

    before = sent()
    wire.reply = faithful_unless("Parcel")
    judged.run(JUDGE, "--evals-cache=off")
    assert sent() == before
    with labelling(judged) as client:
        first, second, *_ = (case["answer"] for case in client.get("/cases").json()["cases"])
        client.post("/labels", json={"metric": "faithfulness", "answer": second, "note": "Hm."})
        change = {"metric": "faithfulness", "answer": first, "passed": True}
        labels = client.post("/labels", json=change).json()["labels"]
    assert labels[first]["score"]["status"] == "failed"
    assert labels[second] == {"label": None, "note": "Hm."}


def test_it_takes_writes_only_from_its_own_page(judged):
    with labelling(judged) as client:
        answer = client.get("/cases").json()["cases"][0]["answer"]
        change = {"metric": "faithfulness", "answer": answer, "passed": True}
        rebound = {"Host": "site.example", "Origin": "http://site.example"}
        for headers in ({"Origin": "http://site.example"}, {"Origin": "null"}, rebound):
            assert client.post("/labels", json=change, headers=headers).status_code == 403
        assert client.get("/cases", headers=rebound).status_code == 403
        for wrong, status in [({"answer": "0"}, 404), ({"passed": 1}, 400), ({"metric": "x"}, 409)]:
            assert client.post("/labels", json=change | wrong).status_code == status
        del client.headers["Origin"]
        assert client.post("/labels", json=change).status_code == 403
    assert not (judged.path / "bot.labels.jsonl").exists()


def test_two_servers_that_write_at_once_lose_nothing(judged):
    with labelling(judged) as one, labelling(judged) as other, ThreadPoolExecutor(8) as pool:
        answers = [case["answer"] for case in one.get("/cases").json()["cases"]]
        for answer in answers:
            for client, change in ((one, {"passed": True}), (other, {"note": "Seen."})):
                change |= {"metric": "faithfulness", "answer": answer}
                pool.submit(client.post, "/labels", json=change)
    said = {id: (line["label"], line["note"]) for id, line in saved(judged).items()}
    assert said == dict.fromkeys(ANSWERS, ("pass", "Seen."))


def test_a_whole_sample_by_keyboard_from_the_command(judged, page):
    order = ids(sample_of(judged))
    command = [sys.executable, "-c", "from pytest_verdict.cli.main import main; main()", "label"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            said = "".join(server.stdout.readline() for _ in range(3))
            assert "Labelling faithfulness in bot.eval.yaml: 12 of 12 cases" in said
            page.goto(re.search(r"http://127\.0\.0\.1:\d+/", said)[0])
            expect(page.locator("h1")).to_have_text("Does this pass on faithfulness?")
            for number, id in enumerate(order, 1):
                at_case(page, number)
                expect(page.locator("#shown")).to_contain_text(ANSWERS[id])
                assert page.locator("#shown .status, #shown mark").count() == 0
                if id == "r7":
                    page.keyboard.type("nfine, perhaps\n")
                page.keyboard.press("p" if PEOPLE[id] else "f")
            expect(page.locator("#shown h2")).to_have_text("The judge agrees with 10 of 12 labels")
            for text in ("81%", "r7: Where is r7?", "fine, perhaps", "r11: Where is r11?"):
                expect(page.locator("#shown")).to_contain_text(text)
            # To the first disagreement, where the verdict now shows, and a change of mind.
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            at_case(page, order.index("r7") + 1)
            expect(page.locator("#shown mark.fault")).to_have_text(ANSWERS["r7"])
            page.keyboard.press("f")
            expect(page.locator("#shown h2")).to_contain_text("11 of 12")
        finally:
            server.kill()
    lines = saved(judged)
    assert {id: line["label"] == "pass" for id, line in lines.items()} == PEOPLE | {"r7": False}
    assert lines["r7"]["note"] == "fine, perhaps"


def test_back_skip_a_second_tab_and_a_restart(judged, page):
    first, second, *_ = ids(sample_of(judged))
    with labelling(judged) as client:
        stale = page.context.new_page()
        for tab in (stale, page):
            tab.goto(str(client.base_url))
            at_case(tab, 1)
        for keys, number in [("nMine.\np", 2), ("s", 3), ("b", 2), ("f", 3)]:
            page.keyboard.type(keys)
            at_case(page, number)
        stale.keyboard.press("f")
        at_case(stale, 3)
    lines = saved(judged)
    assert [(lines[id]["label"], lines[id].get("note")) for id in (first, second)] == [
        ("fail", "Mine."),
        ("fail", None),
    ]
    stale.keyboard.press("p")
    expect(stale.get_by_role("alert")).to_contain_text("Not saved")
    at_case(stale, 3)
    with labelling(judged) as client:
        page.goto(str(client.base_url))
        at_case(page, 3)


def test_a_japanese_conversation_on_a_phone(project, page):
    markup = "<img src=x onerror=alert(1)>"
    turns = [{"role": "user", "content": "返品できますか。" * 20}]
    turns.append({"role": "assistant", "content": f"三十日以内なら可能です。{markup}"})
    project.rows("rows.jsonl", [{"id": "返品", "transcript": turns}])
    project.write("窓口.eval.yaml", "cases: rows.jsonl\nmetrics: {contains: 可能}")
    project.run()
    page.set_viewport_size({"width": 360, "height": 640})
    with labelling(project) as client:
        page.goto(str(client.base_url))
        expect(page.locator(".turn").last).to_contain_text(markup)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        for button in page.locator(".keys button").all():
            expect(button).to_be_in_viewport(ratio=1)
        # An input method sends these in place of N, and for the Enter that settles a word.
        page.dispatch_event("h1", "keydown", {"key": "Process", "code": "KeyN"})
        page.keyboard.insert_text("丁寧")
        page.dispatch_event("#note", "keydown", {"key": "Enter", "isComposing": True})
        page.keyboard.insert_text("です")
        page.keyboard.type("\np")
        expect(page.locator("#shown")).to_contain_text("agrees with 1 of 1 label")
    assert saved(project, "窓口.labels.jsonl")["返品"]["note"] == "丁寧です"
