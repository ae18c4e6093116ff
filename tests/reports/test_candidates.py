"""A comparison of candidates in the reports, under a scripted judge."""

import pytest
from support.browser import chromium
from support.rubric_judge import by_level, recorded

from pytest_verdict.core.run import Run
from pytest_verdict.reports.charts import find_trends


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["absolute", "hybrid"])
def test_a_rubric_with_no_bar_says_so_and_shows_its_scale(project, wire, mode):
    wire.reply = by_level
    recorded(project, [(1, 1)] * 2, f"mode: {mode}")
    result = project.run("--evals-html=r.html", "--evals-markdown=r.md")
    html, markdown = ((project.path / name).read_text("utf-8") for name in ("r.html", "r.md"))
    for text in (result.text, html, markdown):
        assert "Nothing was gated in s.eval.yaml" in text
        assert "1.00 of 5" in text
    assert "meet the bar" not in html
    project.run("--evals-html=r.html", "--evals-gate=rubric.overall=0")
    assert "Nothing was gated" not in (project.path / "r.html").read_text("utf-8")


@pytest.mark.slow
def test_it_has_its_tables_its_pairs_side_by_side_and_a_leaderboard(project, wire):
    wire.reply = by_level
    recorded(project, [(2, 5)] * 8, "mode: hybrid\nmetrics: [rubric.accuracy]")
    result = project.run("--evals-html=r.html", "--evals-markdown=r.md")
    assert "#### Differences" in (project.path / "r.md").read_text(encoding="utf-8")
    trends = {trend.metric: trend for trend in find_trends([Run.model_validate(result.data)])}
    assert [rank.point.model for rank in trends["rubric.accuracy"].ranks] == ["new", "old"]

    # Not the fixture: the model server cannot start or stop while Playwright is up.
    with chromium() as browser:
        page = browser.new_page()
        page.goto((project.path / "r.html").as_uri() + "#case=c0/new-vs-old")
        assert "better" in page.get_by_role("group", name="Differences").inner_text()
        charts = page.locator("details", has_text="rubric.accuracy").locator(".overview")
        assert charts.locator(".average b").all_text_contents() == ["0.25", "1.00"]
        assert "8 cases near 0.25" in charts.first.locator("svg").get_attribute("aria-label")
        winner, loser = (page.locator("h5", has_text=name) for name in ("new, the winner", "old"))
        assert winner.bounding_box()["y"] == loser.bounding_box()["y"]
        assert "at level 5." in page.inner_text("verdict-case")
