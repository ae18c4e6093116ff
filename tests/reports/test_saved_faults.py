"""Planted faults in a run that is read back from the history."""

from pytest_verdict.cli.main import main

SUITE = """
cases: [{question: What does shipping cost?, answer: Shipping is $5., contexts: [Shipping is $5.]}]
metrics: {not_contains: boats}
"""


def test_a_saved_run_says_why_it_shows_none_that_got_through(project, capsys):
    project.write("s.eval.yaml", SUITE)
    project.run("--evals-mutate", "--evals-markdown=new.md")
    assert "keeps no spoilt copies" not in (project.path / "new.md").read_text(encoding="utf-8")
    capsys.readouterr()
    assert main(["show", "latest"]) == 0
    assert "keeps no spoilt copies" in capsys.readouterr().out
