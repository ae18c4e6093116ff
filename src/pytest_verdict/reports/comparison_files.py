"""The two files that a run config asks for: comparison-report.json and its Markdown."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from pytest_verdict.core.comparison import CONSISTENCY, OVERALL, PREFERENCE, RUBRIC, Standing
from pytest_verdict.core.files import shown_path
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.settings import Settings
from pytest_verdict.reports import markdown
from pytest_verdict.reports.comparison_tables import as_shown, comparison_line, comparison_tables

_FORMAT = 1


def write_comparison_reports(run: Run, settings: Settings) -> Iterator[str]:
    """Write each run config's report where its pipeline would, and yield a line for each file."""
    for suite in run.suites:
        config = suite.plan.comparison.run_config if suite.plan.comparison else None
        if config is None or not suite.cases:
            continue
        name = re.sub(r"[^\w.-]+", "_", config["run_id"])[:60]
        folder = Path.cwd() / "results" / f"{name}-{run.run_id}"
        # Two configs of one run may have the same id.
        while folder.exists():
            folder = folder.with_name(f"{folder.name}+")
        folder.mkdir(parents=True)
        data = json.dumps(_report(suite, config), indent=1, ensure_ascii=False)
        for suffix, text in (("json", data), ("md", "\n".join(_page(suite, config["run_id"])))):
            path = folder / f"comparison-report.{suffix}"
            path.write_text(f"{text}\n", encoding="utf-8")
            yield f"Wrote {shown_path(path)}"


def _page(suite: SuiteResult, run_id: str) -> Iterator[str]:
    plan = suite.plan
    assert plan.comparison is not None
    yield from (f"# Comparison {markdown.escape(run_id)}", "")
    facts = [f"Verdict: {suite.verdict}", f"Judge: {plan.judge}", comparison_line(plan.comparison)]
    facts += [f"gate[{gate.id}] {gate.status}: {gate.headline}" for gate in suite.gates]
    yield from (f"- {markdown.escape(fact)}" for fact in [*facts, *plan.notes])
    for title, rows in comparison_tables(suite):
        yield from ("", f"## {markdown.escape(title)}", "", *markdown.table(rows))


def _report(suite: SuiteResult, config: Mapping[str, Any]) -> dict[str, Any]:
    """The pipeline's own keys, on its scale of 1 to 5, and then all of ours under `comparison`."""
    found, plan = suite.comparison, suite.plan.comparison
    assert found is not None
    assert plan is not None
    errors = sum(case.outcome == "error" for case in suite.cases)
    agreed = [each.rate.value for each in found.judge_agreement if each.metric == PREFERENCE]
    failures = [
        {"testcase_id": each.case, "candidate_id": each.candidate, "reason": each.reason}
        for each in found.notable_failures
    ]
    return {
        "format": _FORMAT,
        **config,
        "verdict": suite.verdict,
        "rubric_hash": plan.rubric_hash,
        "judged_by": plan.judges,
        "dataset": {**config["dataset"], "testcase_count": len({c.id for c in suite.cases})},
        "summary": {
            "total_judgements": len(suite.cases) + len(suite.missing),
            "valid_judgements": len(suite.cases) - errors,
            "excluded_judgements": errors + len(suite.missing),
        },
        "results": {
            "overall": {**_block(found.candidates), "notable_failures": failures},
            "by_task": {task: _block(part) for task, part in found.by_task.items()},
            "by_bucket": {bucket: _block(part) for bucket, part in found.by_length.items()},
            "judge_agreement": {"pairwise_agreement_rate": fmean(agreed) if agreed else None},
        },
        "notes": suite.plan.notes,
        "comparison": found.model_dump(mode="json"),
    }


def _block(standings: Mapping[str, Standing]) -> dict[str, Any]:
    means: dict[str, dict[str, float]] = {}
    intervals: dict[str, dict[str, object]] = {}
    for name, standing in standings.items():
        for metric, counts in standing.metrics.items():
            if counts.mean is not None and counts.interval is not None:
                mean, low, high = (as_shown(metric, it) for it in (counts.mean, *counts.interval))
                key = metric if metric in (OVERALL, CONSISTENCY) else metric.removeprefix(RUBRIC)
                means.setdefault(key, {})[name] = mean
                interval = {"mean": mean, "lower": low, "upper": high, "n": counts.scored}
                intervals.setdefault(key.removeprefix(RUBRIC), {})[name] = interval
    rates = {
        rate: {name: getattr(each, rate) for name, each in standings.items()}
        for rate in ("win_rate", "loss_rate", "tie_rate")
    }
    return {
        **rates,
        "weighted_overall": means.pop(OVERALL, {}),
        "inference_consistency": means.pop(CONSISTENCY, {}),
        "mean_score": means,
        "confidence_intervals": intervals,
        "critical_issue_count": {name: each.critical_issues for name, each in standings.items()},
    }
