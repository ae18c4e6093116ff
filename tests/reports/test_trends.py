from support.runs import make_case, make_run, make_suite

from pytest_verdict.core.errors import JudgeError
from pytest_verdict.core.score import Score
from pytest_verdict.reports.charts import find_trends


def trend_of(*suites):
    runs = [make_run(suite, day=day) for day, suite in enumerate(suites)]
    (trend,) = find_trends(reversed(runs))
    return trend


def ranking(trend):
    return [(point.model, point.mean) for _, point, _ in trend.ranks]


def test_the_leaderboard_takes_each_models_latest_run_and_not_its_best():
    results = [("a", 1), ("b", 0.5), ("a", 0.25)]
    trend = trend_of(*(make_suite([value], generator=model) for model, value in results))
    assert ranking(trend) == [("b", 0.5), ("a", 0.25)]


def test_other_cases_judges_and_versions_are_not_ranked_together():
    older = make_suite([1], generator="version")
    older.plan.metrics["faithfulness"].version = "0"
    trend = trend_of(
        older,
        make_suite([1], generator="cases", hash="other"),
        make_suite([1], generator="judge", judge="other"),
        make_suite([0.5], generator="now"),
    )
    assert ranking(trend) == [("now", 0.5)]
    assert [point.model for point in trend.unranked] == ["cases", "judge", "version"]


def test_only_whole_results_count():
    error = make_case("c1", 1, scores={"faithfulness": Score.from_error(JudgeError("No."))})
    unrelated = make_run(make_suite([1], name="another"))
    trend = trend_of(
        make_suite([0.5, 0.5], generator="whole"),
        make_suite([0.75, 0.75], generator="without a baseline", baseline=unrelated),
        make_suite([1], generator="partial", selection="partial"),
        make_suite([1], generator="shard", selection="shard"),
        make_suite([1], generator="lost one", all_items=["c0", "c1"]),
        make_suite([1, error], generator="an error"),
    )
    assert [point.model for point in trend.points] == ["whole", "without a baseline"]


def test_a_line_breaks_where_the_cases_changed():
    trend = trend_of(*(make_suite([1], generator="a", hash=hash) for hash in "xxyy"))
    assert [mark.joined and mark.joined.step for mark in trend.series["a"]] == [None, 0, None, 2]


def test_a_chart_keeps_the_newest_runs_and_models_and_the_leaderboard_all():
    trend = trend_of(*(make_suite([1], generator=f"m{n % 8}") for n in range(160)))
    assert sorted(trend.series) == ["m2", "m3", "m4", "m5", "m6", "m7"]
    assert len(trend.runs) == 60
    assert trend.runs[-1] is trend.points[-1].run
    assert len(trend.ranks) == 8
