"""How long the summary and the report take with many cases, and the dashboard with many runs.

    python tests/benchmarks/reports.py [--cases 10000] [--runs 1000] [--peer]

`--peer` also times pytest-html's page for the same cases, with each one's text as its output.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.browser import chromium
from support.runs import make_case, make_run, make_suite

from pytest_verdict.analysis.summaries import summarise_suite
from pytest_verdict.core.score import Score
from pytest_verdict.core.settings import Settings
from pytest_verdict.reports.html.pages import collector_paused
from pytest_verdict.reports.saving import write_reports
from pytest_verdict.reports.terminal import summary_lines
from pytest_verdict.storage.history import History
from pytest_verdict.web.dashboard import Site

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnop", k=RANDOM.randint(2, 8))) for _ in range(3000)]
PEER = """
import json, pathlib, pytest

TEXTS = json.loads(pathlib.Path("texts.json").read_bytes())

@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_case(text):
    print(text)
"""


def case(number):
    """Three metrics, and three passages of 60 words."""
    passages = [" ".join(RANDOM.choices(WORDS, k=60)) for _ in range(3)]
    value = RANDOM.choice([1, 1, 1, 0.5])
    made = make_case(f"case-{number}", value, retrieval_context=passages, tags=[f"t{number % 9}"])
    made.scores |= {name: Score(RANDOM.betavariate(8, 1)) for name in ("recall", "relevancy")}
    return made


def timed(title, action, *, times=5):
    seconds, busy = [], time.process_time()
    for _ in range(times):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    busy = (time.process_time() - busy) / times
    figures = f"median {median(seconds):.2f} s, first {seconds[0]:.2f} s"
    print(f"{title}: {figures}; this process's CPU {busy:.2f} s", flush=True)
    return median(seconds)


def opening(browser, title, path, ready, *, times=3):
    """Each time in a new page, whose start is not counted."""
    pages = [browser.new_page() for _ in range(times)]
    unused = iter(pages)
    probe = pages[-1].context.new_cdp_session(pages[-1])
    probe.send("Performance.enable", {"timeDomain": "threadTicks"})

    def action():
        page = next(unused)
        page.goto(path.as_uri(), timeout=600_000)
        page.wait_for_selector(ready, timeout=600_000)

    seconds = timed(title, action, times=times)
    metrics = {m["name"]: m["value"] for m in probe.send("Performance.getMetrics")["metrics"]}
    print(
        f"  the page's CPU {metrics['ProcessTime']:.2f} s, script {metrics['ScriptDuration']:.2f} s"
    )
    for page in pages:
        page.close()
    return seconds


def summary(size):
    earlier = make_run(make_suite([case(number) for number in range(size)]))
    suite = make_suite([case(number) for number in range(size)], mean=0.9)

    def summarise(baseline=None):
        return summary_lines(make_run(summarise_suite(suite.plan, suite.cases, baseline)))

    timed(f"summarise {size:,} results", summarise)
    timed("the same, against a baseline", lambda: summarise(earlier))


def report(browser, folder, size, *, peer):
    run = make_run(make_suite([case(number) for number in range(size)], mean=0.9))
    settings = Settings(root=folder, html=folder / "report.html")
    timed(f"write {size:,} cases", lambda: list(write_reports(run, settings)))
    print(f"size: {settings.html.stat().st_size / 1e6:.1f} MB")
    ours = opening(browser, "open, to the first case", settings.html, ".score")
    with browser.new_page() as page:
        page.goto(settings.html.as_uri())
        words = iter(WORDS)
        timed("search", lambda: page.fill("[name=search]", next(words)))
    if peer:
        texts = ",".join(case.model_dump_json(exclude_none=True) for case in run.suites[0].cases)
        (folder / "texts.json").write_text(f"[{texts}]", encoding="utf-8")
        (folder / "test_peer.py").write_text(PEER, encoding="utf-8")
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-pno:randomly",
            "--html=peer.html",
            "--self-contained-html",
        ]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        theirs = opening(browser, "pytest-html", folder / "peer.html", ".col-result", times=1)
        print(f"pytest-html takes {theirs / ours:.1f} times as long to open")


def dashboard(browser, folder, size):
    suites = [
        make_suite([case(n) for n in range(20)], name=f"s{k % 2}", generator=f"m{k // 2}", mean=0.8)
        for k in range(8)
    ]
    with History(Settings(root=folder)) as history:
        for day in range(size):
            history.save(make_run(*suites[day % 4 * 2 :][:2], day=day, run_id=f"r{day}"))
        as_served = collector_paused()(lambda: Site(history, is_served=True).overview())
        timed("draw the trends", as_served)
    command = [sys.executable, "-c", "from pytest_verdict.cli.main import main; main()"]
    options = {"cwd": folder, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*command, "dashboard", "--port", "0"], **options) as server:
        try:
            address = re.search(r"http\S+", server.stdout.readline())[0]
            with browser.new_page() as page:
                timed(f"trends of {size:,} runs", lambda: page.goto(address))
                timed("list of runs", lambda: page.goto(f"{address}runs-1.html"))
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    summary(arguments.cases)
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        report(browser, Path(scratch), arguments.cases, peer=arguments.peer)
        dashboard(browser, Path(scratch), arguments.runs)
