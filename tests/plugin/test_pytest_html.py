"""The page that `--html` writes, read in a real browser."""

import pytest
from support import browser as support
from support.runs import HOSTILE, HOSTILE_SHOWN

browser, page = support.browser, support.page

METRIC = """
from pytest_verdict.core.score import Claim, Score

def sober(case):
    answer = case.actual_output
    if (start := answer.find("Free beer.")) < 0:
        return 1.0
    claim = Claim(answer, "unsupported", span=(start, start + 10), evidence=answer, faulty=True)
    return Score(0.25, answer, claims=(claim,))
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-n2"]], ids=["one process", "xdist"])
def test_rows_have_scores_and_marked_answers_and_the_summary_the_verdict(project, page, flags):
    rows = [
        {"id": "good", "input": "Beer?", "answer": "No."},
        {"id": HOSTILE, "input": HOSTILE, "answer": f"🎉 Free beer. {HOSTILE}", "tags": [HOSTILE]},
    ]
    project.rows("s.jsonl", rows)
    project.write("checks.py", METRIC)
    project.write("s.eval.yaml", "cases: s.jsonl\nmetrics:\n  checks:sober: {mean: 0.9}\n")
    project.write("test_other.py", "def test_no_eval(): pass")
    assert project.run("--html=page.html", "--self-contained-html", *flags).ret == 1
    page.goto((project.path / "page.html").as_uri())

    summary = page.inner_text("#verdict-summary")
    assert "Evals: Failed" in summary
    assert "sober mean 0.62 is below 0.9" in summary
    assert page.locator("mark.fault").all_text_contents() == ["Free beer."]
    assert page.locator("mark.fault").is_visible()
    assert HOSTILE_SHOWN in page.locator("verdict-case", has_text="Free beer.").inner_text()
    assert page.locator("#results-table img[onerror]").count() == 0

    logs = "".join(page.locator(".log").all_text_contents())
    assert "tolerated, gate[sober.mean] decides" in logs
    assert "('s.eval.yaml'," not in logs

    page.get_by_text("Lowest score").click()
    assert page.locator(".col-lowest").all_text_contents() == ["0.25", "1.00", *"\N{EN DASH}" * 2]
    scores = page.locator("td.verdict").all_text_contents()
    assert {"sober 0.25", "sober 1.00", "sober mean 0.62 is below 0.9 (over 2 cases)"} < set(scores)
    assert page.locator("mark.fault").count() == 1


@pytest.mark.slow
def test_the_id_of_a_plain_eval_test_stays_text(project, page):
    project.write(
        "test_plain.py",
        """
        import pytest

        @pytest.mark.evals
        @pytest.mark.parametrize("question", ["<img src=x onerror=alert(1)>"])
        def test_it(question): pass
        """,
    )
    project.run("--html=page.html", "--self-contained-html")
    page.goto((project.path / "page.html").as_uri())
    assert page.inner_text(".col-testId").endswith("[<img src=x onerror=alert(1)>]")


def test_without_evals_the_page_is_left_alone(project):
    project.write("test_other.py", "def test_no_eval(): pass")
    assert project.pytester.runpytest("--html=page.html", "-p", "no:asyncio").ret == 0
    assert "Lowest score" not in (project.path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.eval.yaml", "cases: absent.csv\nmetrics: [equals]", "absent.csv"),
        ("test_broken.py", "import absent_module", "absent_module"),
    ],
)
def test_a_collection_error_keeps_its_message(project, name, text, message):
    project.write(name, text)
    project.write("test_skipped.py", "import pytest\npytest.skip('no', allow_module_level=True)")
    result = project.run("--html=page.html")
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert message in result.text
    assert message in (project.path / "page.html").read_text(encoding="utf-8")
