"""The summary for a pull request, rendered by GitHub's own parser."""

import html
import re

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given
from hypothesis import strategies as st
from support.runs import EVIDENCE, INVENTED, TRUE, hostile_run, make_case, make_run, make_suite
from support.suites import scored_suite

from pytest_verdict.core.score import Claim, Difference, Score
from pytest_verdict.core.text import one_line
from pytest_verdict.reports.markdown import escape, render_markdown, table

GITHUB_LIMIT = 65_536
PIECES = [*"\\`*_[]()<>!&|~$#@:.-+=1a \n", "www.", "http://", "a.org", "amp;", "    ", "[^1]"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


def rendered(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)


def tags(page):
    return re.findall(r"<([^/\s>]+)", page)


def text_of(page):
    return html.unescape(re.sub("<[^>]*>", "", page)).replace("\u200b", "").strip()


def test_a_real_run_gives_the_verdict_its_cause_and_the_tables(project):
    scored_suite(project, [1, {"score": 0.2, "tags": "eu"}], "{threshold: 0.7, mean: 0.9}")
    project.run("--evals-markdown=summary.md", "--evals-label=pr-7")
    markdown = (project.path / "summary.md").read_text(encoding="utf-8")
    assert markdown.startswith("## ❌ Evals: failed\n\n- s.eval.yaml: given mean 0.60 is below 0.9")
    assert tags(rendered(markdown)).count("table") == 2
    for words in ("(pr-7)", "given.mean\n❌ failed", "↳ eu\n0.20", "(fails gate[given.mean])"):
        assert words in text_of(rendered(markdown))


def test_it_shows_the_offending_sentence_and_what_changed():
    baseline = make_run(make_suite([1, 0]), label="main")
    text = text_of(rendered(render_markdown(make_run(make_suite([0, 1], baseline=baseline)))))
    assert f"Unsupported: “{INVENTED}”" in text
    assert f"Evidence: {EVIDENCE}" in text
    assert text.index("c0 broke: faithfulness 1.00 → 0.00") < text.index("c1 fixed")
    assert f"Question: What about c0?\nBefore: {TRUE}\nNow: {TRUE} {INVENTED}" in text


@given(TEXTS, TEXTS)
def test_any_two_answers_come_out_as_written_with_only_their_changes_marked(old, new):
    baseline = make_run(make_suite([make_case("c", 1, actual_output=f"It is {old} so")]))
    suite = make_suite([make_case("c", 0, actual_output=f"It is {new} now")], baseline=baseline)
    line = re.search("<li>Now: (.*)</li>", rendered(render_markdown(make_run(suite))))[1]
    assert text_of(line) == one_line(f"It is {new} now", 450)
    assert set(tags(line)) == {"ins", "b"}


@given(TEXTS)
@example("![x](http://a.org/x.png) <img src=x> me@a.org www.a.org")
@example("1. snake_case __bold__")
def test_any_text_comes_out_as_the_same_text(text):
    page = rendered(f"- {escape(text)}")
    assert (tags(page), text_of(page)) == (["ul", "li"], one_line(text, 300))
    cell = re.search(
        "<td>(.*)</td>\n<td>end", rendered("\n".join(table([["a", "b"], [text, "end"]])))
    )
    assert (tags(cell[1]), text_of(cell[1])) == ([], one_line(text, 300))


@pytest.mark.parametrize(
    "text", ["@octocat", "@org/team", "#12", "GH-12", ":tada:", "https://a.org"]
)
def test_what_github_links_after_parsing_is_broken_up(text):
    page = html.unescape(rendered(escape(f"see {text} now")))
    assert text not in page
    assert text in text_of(page)


def test_hostile_text_stays_text():
    markdown = render_markdown(hostile_run())
    ours = {"h2", "h3", "p", "ul", "li", "strong", "blockquote"}
    assert set(tags(rendered(markdown))) <= ours | {"table", "thead", "tbody", "tr", "th", "td"}
    assert not set(markdown) & set("\x1b\x00\u202e")


def test_many_failures_are_counted_and_only_the_worst_shown():
    markdown = render_markdown(make_run(make_suite([0.5] * 300 + [0.1])))
    assert "### The worst 20 of 301 cases that fell short\n\n**c300**" in markdown
    assert "was cut" not in markdown


def test_a_pass_is_brief_and_a_suite_in_trouble_comes_first():
    tolerant = make_suite([0.5] * 9, name="fine", mean=0.4)
    assert render_markdown(make_run(tolerant)).count("(tolerated)") == 3
    markdown = render_markdown(make_run(tolerant, make_suite([0], name="broken")))
    assert markdown.index("### ❌ broken") < markdown.index("### ✅ fine")


def test_a_summary_that_is_too_long_keeps_the_verdict_and_says_it_was_cut():
    case = make_case("語" * 90, 0, input="@" * 300)
    markdown = render_markdown(make_run(*(make_suite([case], name=f"s{n}") for n in range(400))))
    assert GITHUB_LIMIT * 0.9 < len(markdown.encode()) < GITHUB_LIMIT
    assert markdown.startswith("## ❌ Evals: failed")
    assert rendered(markdown).splitlines()[-1].startswith("<p><strong>This summary was cut")


def test_a_fault_in_a_conversation_names_its_turn_and_its_argument():
    differences = (Difference("order", expected="17", actual="71"),)
    claim = Claim("refund", "wrong_arguments", faulty=True, turn=2, differences=differences)
    case = make_case("c", 0, scores={"tool_calls": Score(0, claims=(claim,))})
    text = text_of(rendered(render_markdown(make_run(make_suite([case])))))
    assert "Wrong arguments in turn 3" in text
    assert "Argument: order is 71, expected 17" in text
