import json
import shutil
from itertools import count
from pathlib import Path

import pytest
from support.judging import CHAT, each, faults
from support.projects import cases
from support.wire import in_turn, material

from pytest_verdict.cli.main import main
from pytest_verdict.core.errors import InputError
from pytest_verdict.engine.authored import list_metrics
from pytest_verdict.engine.judge import BoundJudge

STEPS = ["It greets.", "It is calm.", "It thanks."]
ROWS = [{"id": f"c{number}", "answer": f"Answer {number}."} for number in range(6)]


def written(steps):
    return dict(zip("123456", [*steps, *[""] * 6], strict=False))


def level(value, *verdicts):
    return {"steps": each(*verdicts), "why": "Curt.", "level": value}


def step_requests(wire):
    return [call for call in wire.requests if "fields" in material(call.prompt)]


def ever_new_steps():
    numbers = count()

    def reply(prompt, schema):
        if "fields" in material(prompt):
            return written([f"Draft {next(numbers)}.", "Two.", "Three."])
        return None

    return reply


def write_suite(project, metrics, name="a.eval.yaml", **keys):
    project.write(name, json.dumps({"cases": ROWS, "judge": CHAT, "metrics": metrics, **keys}))


def test_steps_then_a_level_with_a_verdict_on_each_step(score, wire):
    verdicts = ("met", "unmet", "met")
    too_few, too_high = written(STEPS[:1]), level("15", *verdicts)
    wire.reply = in_turn(too_few, written(STEPS), too_high, level("2", *verdicts))
    keys = {"criteria": "Be {{ kind }}.", "examples": [{"output": "Go away.", "score": 0}]}
    found = score("tone", keys, input="Hi?", actual_output="No.", retrieval_context=["A.", "B."])
    assert (found.value, found.reason) == (0.25, "Level 2 of 5. Curt.")
    assert faults(found) == [("unmet", "It is calm.")]
    prompt = wire.requests[-1].prompt
    assert all(part in prompt for part in ("Be {{ kind }}.", "3. It thanks.", '"level": 1'))
    shown = {"input": "Hi?", "retrieval_context": "A.\n\nB.", "actual_output": "No."}
    assert material(prompt) == shown


def test_given_steps_cost_one_call_and_fields_are_required(score, wire):
    keys = {"steps": STEPS, "fields": ["expected_output"]}
    assert score("tone", keys, input="Hi?", actual_output="No.", expected_output="Yes.") == 1
    assert [list(material(call.prompt)) for call in wire.requests] == [
        ["expected_output", "actual_output"]
    ]
    assert score("tone", keys, actual_output="No.").error == "missing_field"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
def test_steps_are_written_once_for_a_run_even_with_no_cache(project, wire, flags):
    wire.reply = ever_new_steps()
    write_suite(project, {"tone": {"criteria": "Be kind."}}, judge_repeats=2)
    result = project.run("--evals-cache=off", *flags, subprocess=bool(flags))
    first = {case["scores"]["tone"]["claims"][0]["text"] for case in cases(result).values()}
    assert (first, len(step_requests(wire))) == ({"Draft 0."}, 1)


@pytest.mark.slow
def test_steps_that_change_between_runs_are_reported(project, wire):
    wire.reply = ever_new_steps()
    write_suite(project, {"tone": {"criteria": "Be kind."}})
    assert "other steps" not in project.run().text + project.run().text
    assert "other steps" in project.run("--evals-cache=refresh").text


@pytest.mark.slow
def test_an_authored_metric_is_saved_found_and_versioned(project, wire, capsys):
    wire.reply = in_turn(written(STEPS))
    new = ["metric", "new", "Kind-Tone", "--criteria", "Soyez aimable: été", "--judge", CHAT]
    assert main([*new, "--bad", "no", "--threshold", "0.9"]) == 0
    file = project.path / "metrics/kind_tone.metric.yaml"
    saved = file.read_text(encoding="utf-8")
    assert all(part in saved for part in ("format: 1", "été", "- It is calm.", CHAT))
    printed = capsys.readouterr().out

    assert main([*new, "--step", "Other."]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert file.read_text(encoding="utf-8") == saved

    write_suite(project, ["kind_tone"], "deep/a.eval.yaml")
    plan = project.run().data["suites"][0]["plan"]["metrics"]["kind_tone"]
    version = list_metrics(project.path)[-1].version
    assert (plan["threshold"], plan["version"].split("/")[0]) == (0.9, version)
    assert version in printed
    assert len(step_requests(wire)) == 1

    file.write_text(f"# A remark.\r\n{saved}", encoding="utf-8-sig")
    assert list_metrics(project.path)[-1].version == version
    assert main([*new, "--step", "Other.", "--overwrite"]) == 0
    assert list_metrics(project.path)[-1].version != version


@pytest.mark.slow
def test_a_custom_metric_can_use_every_kind_of_metric(project, wire):
    project.write("sub/metrics/calm.metric.yaml", "steps: [It is calm.]")
    project.write(
        "sub/mine.py",
        """
        from pytest_verdict import metric

        @metric(requires="chat_judge")
        def both(case, judge, weight):
            kind = judge.score("kind", case, criteria="Be kind.")
            return weight * min(kind, judge.score("calm", case)).value

        async def later(case, judge):
            return await judge.ascore("toxicity", case)
        """,
    )
    metrics = {"mine:both": {"weight": 0.8}, "mine:later": None}
    write_suite(project, metrics, "sub/a.eval.yaml")
    result = project.run()
    assert {name: s["value"] for name, s in cases(result)["c0"]["scores"].items()} == {
        "both": 0.8,
        "later": 1,
    }
    assert result.data["usage"]["calls"] == wire.stats.calls == 1 + 3 * len(ROWS)
    assert "local cannot score both" in project.run("--evals-judge=local").text
    write_suite(project, ["mine:both"], "sub/a.eval.yaml")
    assert "needs the option 'weight'" in project.run().text


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("bias", {"criteria": "Fair."}, "name is taken"),
        ("tone", {"critera": "Kind."}, "give it `criteria:`"),
        ("tone", {"criteria": " "}, "criteria is not valid"),
        ("tone", {"criteria": "Kind.", "step": ["A."]}, "Did you mean 'steps'"),
        ("tone", {"criteria": "Kind.", "examples": [{"output": "A."}]}, "its score"),
        ("tone", {"criteria": "Kind.", "fields": ["answr"]}, "actual_output"),
    ],
)
def test_a_mistaken_definition(score, name, keys, message):
    with pytest.raises(InputError, match=message):
        score(name, keys, actual_output="Text.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no metric"),
        ("criteria: Kind.\nformat: 2", r"yaml:2: .*Upgrade"),
        ("criteria: Kind.\nsetps: [A.]", r"yaml:2: .*Did you mean 'steps'"),
    ],
)
def test_a_mistaken_file_is_pointed_at(score, tmp_path, text, message):
    (tmp_path / "metrics").mkdir()
    (tmp_path / "metrics/tone.metric.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        score("tone", actual_output="Text.")


def test_a_file_as_people_edit_it(score, wire, tmp_path):
    (tmp_path / "metrics").mkdir()
    text = "criteria:\n- Style: plain\nsteps:\n- Tone: it is calm.\n- It greets.\nfields: Question"
    (tmp_path / "metrics/tone.metric.yaml").write_text(text, encoding="utf-8")
    found = score("tone", input="Hi?", actual_output="Text.", expected_output="Other.")
    assert [claim.text for claim in found.claims] == ["Tone: it is calm.", "It greets."]
    assert "Style: plain" in wire.requests[0].prompt
    assert list(material(wire.requests[0].prompt)) == ["input", "actual_output"]


@pytest.mark.slow
def test_the_example_that_needs_a_chat_judge(project, wire):
    for folder in ("example_suite", "examples"):
        shutil.copytree(Path(__file__).parents[2] / folder, project.path / folder)
    result = project.run("examples/chat.eval.yaml", f"--evals-judge={CHAT}")
    assert result.ret == 0
    assert {tuple(case["scores"]) for case in cases(result).values()} == {
        ("toxicity", "plain_language")
    }
    assert len(wire.requests) == 1 + 2 * len(cases(result))


@pytest.mark.parametrize("name", ["../up", "a:b", "", "faithfulness"])
def test_a_name_is_checked_before_anything_is_spent(runtime, wire, name):
    with pytest.raises(InputError, match=r"name"):
        BoundJudge(runtime).author(name, {"criteria": "Kind."})
    assert not wire.requests
