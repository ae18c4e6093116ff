"""`verdict show --calls` for a plain test."""

import pytest

from pytest_verdict.cli.main import main

TEST = """
from pytest_verdict import Case

def test_both(judge):
    for text in ("Parcels ship today.", "Returns are free."):
        judge.score("faithfulness", Case(input="Well?", actual_output=text, context=[text]))
"""


@pytest.mark.slow
def test_each_case_of_a_plain_test_keeps_its_own_calls(project, wire, capsys):
    project.write("test_own.py", TEST)
    project.run("--evals-judge=openai:gpt-6-luna")
    capsys.readouterr()
    assert main(["show", "latest", "--case", "test_both (2)", "--calls"]) == 0
    calls = capsys.readouterr().out.partition("=== Call 1 of 1")[2]
    assert "Returns are free." in calls
    assert "Parcels ship today." not in calls
