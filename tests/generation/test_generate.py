"""`verdict generate`, with a scripted model unless the test says otherwise."""

import json
from pathlib import Path

import pytest
from support.generating import scripted

from pytest_verdict import load_cases
from pytest_verdict.cli.main import main
from pytest_verdict.generation.documents import read_passages

MODEL = "--model=openai:gpt-4.1"


@pytest.fixture(autouse=True)
def _documents(project, wire):
    wire.reply = scripted()
    for n in range(10):
        sections = (
            f"## Part {k}\n\nRule {n}{k} of the shop says that {k} items cost ${n}.\n"
            for k in range(5)
        )
        project.write(f"docs/page{n}.md", f"# Page {n}\n\n" + "\n".join(sections))


def test_rows_are_spread_mixed_and_traceable(wire, capsys):
    assert main(["generate", "docs", "-n", "42", MODEL]) == 0
    rows = load_cases("cases.jsonl")
    assert len({row.id for row in rows}) == 42
    assert sum(row.unanswerable for row in rows) == sum(len(row.context) == 2 for row in rows) == 6
    assert len({id.partition("#")[0] for row in rows for id in row.relevant_ids}) == 10
    for row in rows:
        assert "generated" in row.tags
        for id, passage in zip(row.relevant_ids, row.context, strict=False):
            file, _, heading = id.partition("#")
            assert f"## {heading.replace('part-', 'Part ')}\n\n{passage}\n" in Path(file).read_text(
                "utf-8"
            )
    assert len(wire.requests) == 22
    assert main(["generate", "docs", "-n", "42", "-o", "again.jsonl", MODEL]) == 0
    assert len(wire.requests) == 22
    assert Path("again.jsonl").read_bytes() == Path("cases.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"stands_alone": "no"}, "did not stand alone"), ({"reference": "wrong"}, "does not support")],
)
def test_faulty_rows_are_dropped_counted_and_made_up_for(wire, capsys, fault, cause):
    wire.reply = scripted(lambda question, said: said | fault if question[0] in "012" else said)
    assert main(["generate", "docs", "-n", "20", MODEL]) == 0
    assert [row.input[0] in "012" for row in load_cases("cases.jsonl")] == [False] * 20
    assert cause in capsys.readouterr().out


def test_duplicates_are_dropped(wire, capsys):
    wire.reply = scripted(same_question=True)
    assert main(["generate", "docs", "-n", "8", MODEL]) == 0
    assert len(load_cases("cases.jsonl")) == 1
    assert "repeated another" in capsys.readouterr().out


def test_with_no_survivor_nothing_is_written(wire, capsys):
    wire.reply = scripted(lambda question, said: said | {"stands_alone": "no"})
    assert main(["generate", "docs", "-n", "8", MODEL]) == 2
    assert "Dropped 8" in capsys.readouterr().err
    assert not Path("cases.jsonl").exists()


def test_the_dry_run_and_the_cap_spend_nothing(wire, capsys):
    assert main(["generate", "docs", MODEL, "--dry-run"]) == 0
    assert "20 calls" in capsys.readouterr().out
    assert main(["generate", "docs", MODEL, "--budget=0.0001"]) == 2
    assert "budget" in capsys.readouterr().err
    assert (wire.requests, Path("cases.jsonl").exists()) == ([], False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["docs"], "takes a chat model"),
        (["nowhere", MODEL], "no such file"),
        (["pytest.ini", MODEL], "no document that can be read"),
        (["docs", MODEL, "-o", "mine.jsonl"], "exists already"),
        (["docs", MODEL, "-o", "cases.pdf"], ".jsonl or .csv"),
    ],
)
def test_mistakes_are_refused_before_any_call(project, wire, capsys, arguments, message):
    project.write("mine.jsonl", "{}")
    assert main(["generate", *arguments]) == 2
    assert (message in capsys.readouterr().err, wire.requests) == (True, [])


RULE = "返品は商品の到着から30日以内に限り、全額を返金します。"
CODE = "```sh\n# not a heading\n\npip install something-or-other\n```"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.md", f"---\ntitle: x\n---\n# 返品\r\n{RULE}\r\n", {"a.md#返品": RULE}),
        ("a.md", f"Set up\n======\n\n{CODE}\n", {"a.md#set-up": CODE}),
        ("a.txt", f"{RULE}\n\n{RULE}", {"a.txt": f"{RULE}\n\n{RULE}"}),
        ("a.txt", RULE * 30, {"a.txt": RULE * 18, "a.txt#2": RULE * 12}),
        (
            "a.html",
            f"<nav>Home, and many other places to go</nav><h2>The <i>rule</i></h2><p>{RULE}</p>",
            {"a.html#the-rule": RULE},
        ),
    ],
)
def test_passages_are_verbatim_and_named(name, text, expected):
    Path(name).write_bytes(text.encode())
    assert {passage.id: passage.text for passage in read_passages(Path(name))} == expected


@pytest.mark.slow
def test_a_real_model_is_held_to_the_same_checks(ollama, capsys):
    status = main(["generate", "docs", "-n", "1", "--model=ollama:smollm2"])
    said = "".join(capsys.readouterr())
    # So small a model may well write nothing worth keeping, and that must then be said.
    if status == 0:
        assert json.loads(Path("cases.jsonl").read_bytes())["context"][0].startswith("Rule")
    else:
        assert "No case was kept, so nothing was written. Dropped 1" in said


def test_a_dry_run_advises_no_flag_that_the_command_lacks(capsys):
    assert main(["generate", "docs", "--dry-run", "--model=anthropic"]) == 0
    assert "--evals-batch" not in capsys.readouterr().out


def test_documents_may_have_another_encoding_and_any_line_ending():
    text = "プールは毎日七時に開きます。タオルは二百円です。"
    Path("ja.md").write_bytes(f"# 時間\r\r{text}\r".encode("cp932"))
    assert main(["generate", "ja.md", "-n", "1", MODEL]) != 0
    assert main(["generate", "ja.md", "-n", "1", "--encoding", "cp932", MODEL]) == 0
    [row] = load_cases("cases.jsonl")
    assert (row.context, row.relevant_ids) == ([text], ["ja.md#時間"])
