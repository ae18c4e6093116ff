"""The report, read in a real browser."""

import pytest
from support.browser import open_everything
from support.runs import (
    EVIDENCE,
    HOSTILE_SHOWN,
    INVENTED,
    hostile_run,
    make_case,
    make_run,
    make_suite,
)
from support.suites import scored_suite

from pytest_verdict.core.run import Repeat
from pytest_verdict.core.score import Claim, Score
from pytest_verdict.core.usage import Usage
from pytest_verdict.reports.html.pages import render_html
from pytest_verdict.reports.markdown import render_markdown


def listed(page):
    places = page.locator("#list .title .quiet").all_text_contents()
    return [place.partition(" · ")[0] for place in places]


@pytest.mark.slow
def test_a_real_run_gives_its_verdict_then_its_causes_then_the_worst_case(project, page):
    scored_suite(project, [1, 0.2, 0.6, "n/a", 1], "{threshold: 0.7, mean: 0.9}")
    assert project.run("--evals-html=out/report.html").ret == 1
    address = (project.path / "out/report.html").as_uri()
    page.goto(address)
    assert page.inner_text("h1") == "Failed"
    assert "mean 0.70 is below 0.9" in page.inner_text(".reasons")
    metric = page.inner_text(".metric")
    assert "2 of 4 cases reached the pass mark of 0.7. 1 had nothing to judge." in metric
    assert "0.70\nlikely 0." in metric
    assert "2 cases near 1.00" in page.get_attribute(".histogram", "aria-label")
    assert listed(page) == ["c1", "c2", "c0", "c4", "c3"]
    assert page.requested == [address]


@pytest.mark.slow
def test_an_interrupted_run_still_leaves_its_reports_marked_incomplete(project):
    scored_suite(project, [1, 1, 1], "0.5")
    project.write(
        "conftest.py",
        """
        def pytest_runtest_setup(item):
            if item.name == "c2":
                raise KeyboardInterrupt
        """,
    )
    project.run("--evals-html=r.html", "--evals-markdown=r.md", subprocess=True)
    html, markdown = ((project.path / name).read_text("utf-8") for name in ("r.html", "r.md"))
    assert "<h1>Incomplete</h1>" in html
    assert '<rect data-status="missing" x="0.00%" width="33.33%"' in html
    assert "<b>1 gave no result.</b>" in html
    assert "Evals: incomplete\n\n- The run was interrupted." in markdown


@pytest.mark.parametrize("kind", ["html", "markdown"])
def test_an_unwritable_path_is_refused_before_anything_runs(project, kind):
    scored_suite(project, [1], "0.5")
    result = project.run(f"--evals-{kind}=s.jsonl/report")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert f"--evals-{kind}: Cannot write" in result.text


@pytest.mark.slow
def test_suites_that_did_not_run_are_named_beside_the_verdict(show):
    skipped = make_suite([], name="chat", selection="skipped")
    run = make_run(make_suite([1]), skipped, deselected=["slow"], only_in_baseline=["old"])
    verdict = show(run).inner_text(".outcome")
    for words in (
        "Skipped: chat",
        "Not selected: slow",
        "but not in this run: old",
    ):
        assert words in verdict
        assert words in render_markdown(run)


@pytest.mark.slow
def test_a_run_stopped_before_any_result_counts_its_cases(show):
    page = show(make_run(make_suite([], all_items=["a", "b"])))
    assert page.inner_text(".outcomes").split()[:3] == ["2", "No", "result"]


@pytest.mark.slow
@pytest.mark.parametrize(("second", "summary"), [(1, "By tag"), (0.5, "By tag lowest: us")])
def test_a_tag_is_called_lowest_only_when_it_is(show, second, summary):
    suite = make_suite([make_case("a", 1, tags=["eu"]), make_case("b", second, tags=["us"])])
    assert show(make_run(suite)).inner_text(".metric summary") == summary


@pytest.mark.slow
def test_the_offending_sentence_is_marked_beside_its_evidence(show):
    page = show(make_run(make_suite([0.5])))
    fault, quote = page.locator("mark.fault"), page.locator("mark.quoted")
    assert fault.text_content() == INVENTED
    assert fault.get_attribute("data-verdict") == "unsupported"
    assert quote.text_content() == EVIDENCE
    assert quote.bounding_box()["x"] > fault.bounding_box()["x"] + fault.bounding_box()["width"]


@pytest.mark.slow
def test_spans_count_code_points_and_may_be_shared_or_wrong(show):
    answer, expected = "🎉🎉 Fine.\r\nBad 𝒳 one. Fine.", "Lost. Kept."
    start = answer.index("Bad")

    def fault(verdict, *span):
        return Claim("claim", verdict, span=span, faulty=True)

    shared = (fault("unsupported", start, start + 10), fault("contradicted", start, start + 10))
    scores = {
        "faithfulness": Score(0, claims=(*shared, fault("outside", 500, 600), fault("none", 4, 2))),
        "recall": Score(0, claims=(fault("unsupported", 0, 5),), subject="expected_output"),
    }
    case = make_case("c", 0, actual_output=answer, expected_output=expected, scores=scores)
    marks = show(make_run(make_suite([case]))).locator("mark.fault")
    marks.first.wait_for()
    assert marks.all_text_contents() == ["Bad 𝒳 one.", "Lost."]
    assert marks.first.get_attribute("data-verdict") == "unsupported, contradicted"
    assert marks.first.locator("..").text_content() == answer


@pytest.mark.slow
def test_a_span_in_the_passages_is_marked_in_its_own_passage(show):
    passages = ["🎉 Useful.", "Useful too. Noise."]
    start = "\n\n".join(passages).index("Noise.")
    claim = Claim("Noise.", "irrelevant", span=(start, start + 6), faulty=True)
    scores = {"relevancy": Score(0.5, claims=(claim,), subject="retrieval_context")}
    case = make_case("c", 0, retrieval_context=passages, scores=scores)
    mark = show(make_run(make_suite([case]))).locator("mark")
    assert mark.text_content() == "Noise."
    assert mark.locator("..").text_content() == passages[1]


@pytest.mark.slow
def test_search_filters_and_paging(show):
    first = [make_case(f"a{n}", 1, tags=["Billing"] if n < 3 else []) for n in range(60)]
    second = [make_case("odd", 0.1, input="Où est ma TENTE?", tags=["billing"])]
    page = show(make_run(make_suite(first), make_suite(second, name="other")))
    assert len(listed(page)) == 50
    page.click("#more")
    assert len(listed(page)) == 61
    assert page.is_hidden("#more")

    page.fill("[name=search]", "tente où")
    assert listed(page) == ["odd"]
    page.fill("[name=search]", "nowhere")
    assert page.inner_text("#found") == "0 of 61 cases match."
    page.click("#clear")
    page.select_option("[name=tag]", "billing")
    assert listed(page) == ["odd", "a0", "a1", "a2"]
    page.select_option("[name=outcome]", "passed")
    page.reload()
    assert listed(page) == ["a0", "a1", "a2"]


@pytest.mark.slow
def test_choosing_a_metric_puts_its_lowest_first(show):
    pairs = [(0.1, 0.9), (0.9, 0.3), (0.5, 0.5)]
    cases = [
        make_case(f"c{n}", 0, scores={"a": Score(a), "b": Score(b)})
        for n, (a, b) in enumerate(pairs)
    ]
    assert listed(show(make_run(make_suite(cases)), "#metric=b")) == ["c1", "c2", "c0"]


@pytest.mark.slow
def test_a_case_that_broke_since_the_baseline_is_a_link(show):
    baseline = make_run(make_suite([1] * 8 + [0]), label="main")
    page = show(make_run(make_suite([0] * 8 + [1], baseline=baseline)))
    changes = page.locator("section", has=page.locator("> h4", has_text="baseline, main"))
    for words in ("0.89 → 0.11", "Worse, by more than chance", "8 broke", "1 fixed"):
        assert words in changes.inner_text()
    changes.get_by_role("link", name="c8").click()
    page.get_by_text("1 of 9 cases match").wait_for()
    assert "What about c8?" in page.inner_text("verdict-case")


@pytest.mark.slow
def test_tags_repeats_labels_causes_thinking_and_cost_are_all_there(show):
    cases = []
    for n in range(40):
        labels = {"faithfulness": str(n % 2 == 1 or n == 0)}
        case = make_case(f"c{n}", n % 2, tags=["eu"], metric_labels=labels, thinking="Let me see.")
        case.repeats = [Repeat(actual_output=f"Take {k}", scores=case.scores) for k in (1, 2)]
        case.blame = None if n % 2 else "retriever"
        cases.append(case)
    usage = Usage(calls=1200, cost_usd=None)
    page = show(make_run(make_suite(cases, notes=["Mind the judge."]), usage=usage), "#case=c0")
    page.wait_for_selector("verdict-case")
    assert "Let me see." not in page.inner_text("main")
    open_everything(page)
    text = " ".join(page.inner_text("main").split())
    for words in (
        "eu 0.50 (",
        "50% of cases pass all 2 tries",
        "Balanced accuracy 98%",
        "Failed, but labelled good c0",
        "Retriever, in 20 cases",
        "Cost Unknown Model calls 1,200",
        "Mind the judge.",
        "Take 2",
        "Let me see.",
    ):
        assert words in text


@pytest.mark.slow
def test_hostile_text_stays_text(show):
    page = show(hostile_run())
    open_everything(page)
    text = page.inner_text("body")
    assert text.count(HOSTILE_SHOWN) > 15
    assert not set(text + page.title()) & set("\x1b\x00\u202e")
    assert page.locator("img").count() == 0
    assert len(page.requested) == 1


@pytest.mark.slow
def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, tmp_path):
    path = tmp_path / "tampered.html"
    html = render_html(make_run(make_suite([1])))
    path.write_text(html.replace("<main>", "<main><script>window.ran = 1</script>"), "utf-8")
    with browser.new_page() as page:
        page.goto(path.as_uri())
        assert page.evaluate("window.ran") is None
        assert listed(page) == ["c0"]


@pytest.mark.slow
def test_the_keyboard_reaches_and_opens_a_case(show):
    page = show(make_run(make_suite([1, 0.9])))
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.name") == "search":
            break
    page.keyboard.type("about")
    for key in ("Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "What about c1?" in page.inner_text("verdict-case")


@pytest.mark.slow
def test_a_phone_needs_no_sideways_scrolling_and_dark_is_dark(show, page):
    page.set_viewport_size({"width": 340, "height": 700})
    run = make_run(make_suite([make_case("x" * 200, 0, tags=["y" * 200])], name="z" * 200, mean=1))
    open_everything(show(run))
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    background = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)"
    assert page.evaluate(background) > 200
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) < 50


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "heading", "words"),
    [({}, "Partial", "No eval was judged."), ({"dry_run": True}, "Dry run", "an estimate")],
)
def test_a_run_without_cases_says_so(show, fields, heading, words):
    page = show(make_run(**fields))
    assert page.inner_text("h1") == heading
    assert words in page.inner_text(".lead")


def test_no_case_is_said_to_have_broken_on_a_metric_that_cannot_be_compared():
    baseline = make_run(make_suite([1, 1], judge="another"))
    page = render_html(make_run(make_suite([1, 0], baseline=baseline)))
    assert "Cannot be compared: the baseline was judged by another" in page
    assert "Broke on" not in page
