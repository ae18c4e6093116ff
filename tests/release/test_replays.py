"""A release's cassettes and caches replay with no call, and its runs still serve as baselines."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).with_name("replays").iterdir())


def scores(run):
    return {
        (suite["name"], case["id"], case["candidate"], name): (score["value"], score["status"])
        for suite in run["suites"]
        for case in suite["cases"]
        for name, score in case["scores"].items()
    }


def identities(run):
    return {s["name"]: (s["plan"]["hash"], s["plan"]["metrics"]) for s in run["suites"]}


@pytest.mark.slow
@pytest.mark.parametrize("store", ["cassette", "cache"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_every_metric_replays(project, monkeypatch, release, store):
    shutil.copytree(release, project.path, dirs_exist_ok=True)
    arguments = ["--evals-offline", "--evals-baseline=result.json"]
    if store == "cassette":
        arguments.append("--evals-cassette=cassette.json")
    else:
        Path(".evals").mkdir()
        with closing(sqlite3.connect(".evals/cache.db")) as database:
            database.executescript(Path("cache.sql").read_text(encoding="utf-8"))
        for name, url in json.loads(Path("urls.json").read_bytes()).items():
            monkeypatch.setenv(name, url)

    result = project.run(*arguments)

    then = json.loads(Path("result.json").read_bytes())
    assert (result.ret, result.data["usage"]["calls"]) == (0, 0), result.text
    assert scores(result.data) == scores(then)
    for name, (suite_hash, metrics) in identities(then).items():
        hash_now, metrics_now = identities(result.data)[name]
        assert hash_now == suite_hash
        assert all(metrics_now[metric].items() >= plan.items() for metric, plan in metrics.items())
