"""A user's project in a temporary folder, run through pytest."""

import json
import textwrap

import pytest


class Project:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def rows(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def run(self, *arguments, subprocess=False):
        """`pytest --evals`. The outcome also has `.data`, the result file, and `.text`."""
        report = self.path / "result-of-test.json"
        report.unlink(missing_ok=True)
        run = self.pytester.runpytest_subprocess if subprocess else self.pytester.runpytest
        # Rewriting the asserts of every installed plugin costs more than the run itself.
        plugins = ["-p", "verdict", "-p", "xdist", "-p", "html", "-p", "html_fixtures"]
        plugins += ["-p", "metadata", "--disable-plugin-autoload"]
        result = run("--evals", *plugins, f"--evals-json={report}", *map(str, arguments))
        result.data = json.loads(report.read_bytes()) if report.exists() else None
        result.text = f"{result.stdout}\n{result.stderr}"
        return result


@pytest.fixture
def project(pytester, monkeypatch):
    # A run that loads every installed plugin would be shuffled.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:randomly -p no:langsmith_plugin")
    return Project(pytester)


def gates(result, suite=0):
    return {gate["id"]: gate["status"] for gate in result.data["suites"][suite]["gates"]}


def cases(result, suite=0):
    return {case["id"]: case for case in result.data["suites"][suite]["cases"]}
