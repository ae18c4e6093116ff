"""`verdict report` and `verdict plot`."""

import pytest
from support.runs import make_run, make_suite

from pytest_verdict.cli.main import main
from pytest_verdict.core.run import Run
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.history import History


@pytest.fixture
def folder(project):
    with History(Settings(root=project.path)) as history:
        history.save(make_run(make_suite([1], generator="old"), label="main"))
        history.save(make_run(make_suite([0], generator="new"), day=1))
    return project.path


def test_report_writes_the_latest_run_and_leaves_the_inis_paths_alone(project, folder):
    project.write("pytest.ini", "[pytest]\nevals_json = ci.json\n")
    assert main(["report"]) == 0
    assert "<h1>Failed</h1>" in (folder / "report.html").read_text(encoding="utf-8")
    assert not (folder / "ci.json").exists()


def test_report_takes_a_label_or_a_result_file(folder):
    assert main(["report", "main", "--json", "main.json"]) == 0
    assert Run.read(folder / "main.json").label == "main"
    assert main(["report", "main.json", "--markdown", "out/main.md"]) == 0
    assert "Evals: passed" in (folder / "out/main.md").read_text(encoding="utf-8")
    assert not (folder / "report.html").exists()


@pytest.mark.slow
def test_plot_draws_a_run_or_a_trend(folder):
    assert main(["plot"]) == 0
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plot", "--trend", "faithfulness", "--label", "main", "-o", "out/t.SVG"]) == 0
    image = (folder / "out/t.SVG").read_text(encoding="utf-8")
    assert ">old</text>" in image
    assert ">new</text>" not in image


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report nope", "There is no run or label 'nope'"),
        ("report --html pytest.ini/r.html", "Cannot write"),
        ("report --html r --markdown ./r", "would both be written to"),
        ("show latest --page 2", "The last is page 1"),
        ("plot -o plot.docx", "End it in .png, .svg or .pdf"),
        ("plot -o pytest.ini/plot.png", "Cannot write"),
        ("plot --label main", "--label with --trend"),
        ("dashboard --static pytest.ini/site", "Cannot write the site"),
        ("dashboard --port 70000", "Ports go up to 65535"),
    ],
)
def test_bad_arguments_get_a_message(folder, capsys, arguments, message):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
