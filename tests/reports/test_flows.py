"""From a verdict to its cause in the report, in a real browser."""

import pytest
from support.runs import EVIDENCE, INVENTED, conversation, make_case, make_run, make_suite
from support.suites import scored_suite

from pytest_verdict.cli.main import main
from pytest_verdict.core.score import Score
from pytest_verdict.reports.html.pages import render_html

pytestmark = pytest.mark.slow


def ids(page, entries="details"):
    return page.locator(f"#list > {entries} .title .quiet bdi:first-child").all_text_contents()


def report_of(project, page, *arguments):
    project.run("--evals-html=r.html", *arguments)
    page.goto((project.path / "r.html").as_uri())
    return page


def test_the_address_holds_the_open_case_and_back_undoes_a_filter(show):
    cases = [make_case(f"c{n}", 0.5, tags=["eu" if n % 2 else "us"]) for n in range(120)]
    page = show(make_run(make_suite(cases)))
    page.select_option("[name=tag]", "eu")
    page.click("#all")
    assert len(ids(page)) == 60
    page.get_by_text("What about c117?").click()
    tab = page.context.new_page()
    tab.goto(page.url)
    assert ids(tab, "details[open]") == ["c117"]
    assert tab.input_value("[name=tag]") == "eu"

    page.locator("[name=search]").press_sequentially("c11")
    page.go_back()
    page.get_by_text("60 of 120 cases match").wait_for()
    page.go_back()
    page.get_by_text("120 cases; the first 50").wait_for()
    assert page.url.endswith("report.html")
    page.goto(f"{page.url}#tag=absent")
    page.get_by_text("0 of 120 cases match").wait_for()


def test_the_causes_of_a_failed_gate_come_first_and_are_marked(project, page):
    scored_suite(project, [0, *[1] * 9], "{threshold: 0.7, mean: 0.5}", name="lenient")
    scored_suite(project, [1, {"score": 0.6, "id": "Q&A-1"}], "{threshold: 0.7, mean: 0.9}")
    report_of(project, page).get_by_role("link", name="Cases", exact=True).click()
    assert ids(page)[:2] == ["Q&A-1", "c0"]
    assert page.locator("#list summary > .status").all_text_contents()[:2] == [
        "Fails a gate",
        "Tolerated",
    ]
    assert "A cause of the failed gate[given.mean]" in page.inner_text("verdict-case")
    page.get_by_role("link", name="See the cause").click()
    page.get_by_text("1 of 12 cases match").wait_for()


def test_a_comparison_names_its_winner_and_sets_answers_side_by_side(project, page):
    rows = [{"input": f"q{n}", "expected": "Paris", "a": "Lyon", "b": "Paris"} for n in range(8)]
    project.rows("c.jsonl", rows)
    suite = "cases: c.jsonl\ncandidates: {alpha: {column: a}, beta: {column: b}}\nmetrics: [equals]"
    project.write("s.eval.yaml", suite)
    top = report_of(project, page).inner_text(".outcome")
    assert "beta is better than alpha on equals: it won 8 and lost 0 of 8 cases." in top
    assert "1 time in 128" in top
    assert len(ids(page)) == 8
    lyon, paris = (
        page.locator(".side", has_text=name).bounding_box() for name in ("alpha", "beta")
    )
    assert (lyon["y"], lyon["x"] < paris["x"]) == (paris["y"], True)


def test_a_plain_tests_own_assertion_is_its_reason(project, page):
    project.write(
        "test_it.py",
        """
        from pytest_verdict import Case

        def test_it(judge):
            judge.check(Case(actual_output="a", expected_output="a"), equals=1)
            assert len("a") > 5, "too short to send"
        """,
    )
    reasons = report_of(project, page).inner_text(".reasons")
    assert ("too short to send" in reasons, "on equals" in reasons) == (True, False)
    assert "too short to send" in page.inner_text("verdict-case")


def test_an_error_is_given_once_with_its_layout(project, page):
    project.write("bot.py", "def answer(question):\n    return {}['absent']")
    suite = "target: bot:answer\ncases: [{input: q, expected: a}]\nmetrics: [equals, contains]"
    project.write("s.eval.yaml", suite)
    case = report_of(project, page).locator("verdict-case")
    assert case.locator(".score b").all_text_contents() == ["equals, contains"]
    assert "\n" in case.locator("pre").inner_text()
    assert "return {}" not in page.inner_text(".reasons")

    project.write("s.eval.yaml", "cases: absent.csv\nmetrics: [equals]")
    assert report_of(project, page).inner_text("main").count("could not be collected") == 1
    assert "absent.csv" in page.inner_text(".reasons")


def test_a_known_failure_says_so_below_a_new_one(project, page):
    scored_suite(project, [0, 1], "0.5")
    project.run()
    assert main(["accept"]) == 0
    scored_suite(project, [0, 0.2], "0.5")
    assert '::c0 "q0" (a known failure)' in project.run().text
    assert ids(report_of(project, page)) == ["c1", "c0"]
    page.get_by_text("q0", exact=True).click()
    page.get_by_text("Tolerated: a known failure").wait_for()


def test_a_dry_run_shows_no_passes(project, page):
    scored_suite(project, [1, 1], "0.5")
    assert "Passed" not in report_of(project, page, "--evals-dry-run").inner_text("main")


def test_the_marked_passage_is_in_view_however_deep_it_lies(show):
    filler = "Nothing of note is said here. " * 60
    case = make_case("c", 0.5, retrieval_context=[*[filler] * 9, f"{filler * 2}{EVIDENCE}"])
    page = show(make_run(make_suite([case])))
    box, mark = (page.locator(each).bounding_box() for each in (".side ol", "mark.quoted"))
    assert box["y"] <= mark["y"] < box["y"] + box["height"] - mark["height"]
    assert page.get_attribute(".side li", "value") == "10"


def test_a_near_miss_is_not_rounded_up_and_search_reads_other_columns(show):
    arabic = make_case("ar", 0, input="ما هي سياسة الإرجاع؟", scores={"m": Score(0.998)})
    other = make_case("x", 0, metadata={"ticket": {"ref": "ZX-9"}}, scores={"m": Score(0.998)})
    page = show(make_run(make_suite([arabic, other], mean=1)))
    assert page.inner_text(".average b") == page.inner_text("#list .scores b") == "0.998"
    assert page.locator("#list .title b:dir(rtl)").count() == 1
    page.fill("[name=search]", "zx-9")
    assert ids(page) == ["x"]


def test_a_moved_case_shows_both_answers_with_the_changed_words_marked(show):
    def suite(value, days, **more):
        return make_suite([make_case("Q&A-1", value, actual_output=f"Within {days} days.")], **more)

    page = show(make_run(suite(0.8, 60, baseline=make_run(suite(1, 30)))))
    moved = page.locator("article.moved")
    assert (moved.locator("del").inner_text(), moved.locator("ins").inner_text()) == ("30", "60")
    for words in ("Dropped", "Q&A-1", "What about Q&A-1?", "1.00 → 0.80"):
        assert words in moved.inner_text()
    moved.get_by_role("link").click()
    page.get_by_text("1 of 1 case match").wait_for()


def test_a_conversation_is_a_chat_with_its_fault_marked_and_its_digits_kept(show):
    run = make_run(make_suite([conversation()]))
    html = render_html(run)
    assert (html.count("card expired"), html.count("base64")) == (1, 0)
    page = show(run)
    roles = [turn.get_attribute("data-role") for turn in page.locator(".turn").all()]
    assert roles == ["user", "assistant", "assistant", "assistant"]
    assert page.locator(".turn mark.fault").all_text_contents() == ["50", "I have refunded you."]
    text = page.inner_text(".chat")
    assert ("card expired" in text, "delivered" in text) == (True, False)
    assert "Image, not read" in text
    assert '{"order":9007199254740993}' in text
    assert '"order": 9007199254740993' in text


def test_a_row_with_its_own_answer_shows_that_and_folds_its_transcript(show):
    turns = conversation().transcript
    page = show(
        make_run(make_suite([make_case("c", 0.5, transcript=turns, transcript_is_aside=True)]))
    )
    assert page.inner_text("mark.fault") == INVENTED
    page.get_by_text("The conversation").click()
    page.get_by_text("I have refunded you.").wait_for()


def test_a_long_conversation_opens_at_its_fault(show):
    page = show(make_run(make_suite([conversation(small_talk=20)])))
    assert page.locator(".turn").count() == 4
    page.get_by_text("40 more turns").click()
    page.get_by_text("Hello 0").wait_for()
