"""The real tools, which .ci/exports installs, run the exports offline with scripted models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.programs import missing
from support.records import RUBRIC, submitted

CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("VERDICT_TEST_EXPORTS") or CACHES / "pytest-verdict-tests/exports")
AWKWARD = '{{ 7*7 }} {prompt} """ \u2028 !function os.getcwd'
# By a part of the prompt: a right reply and a wrong one.
REPLIES = {
    "bag holds": ("5/8 times 4/7.\n\nSo it is \\boxed{\\frac{5}{14}}.", "The answer is 25/64."),
    "nanometres": ("2.5e-7 m", "0.00025"),
    "Iceland": ("The answer is **Reykjavík**.", "Akureyri"),
    "prime numbers": ("7, 5, 3, 2", "2, 3, 5"),
    "B. Nitrogen": ("Not A. The answer is B.", "A"),
    "ISO date": ("2024-03-01", "01/03/2024"),
    "sku": ('```json\n{"quantity": 3, "sku": "A-17"}\n```', '{"sku": "A-17"}'),
    AWKWARD: ("$(x+1)^2$", ""),
}
SCRIPT = """
import json, sys
from pathlib import Path

folder, replies = Path(sys.argv[1]), json.loads(sys.argv[2])
def reply(prompt, which):
    [found] = [pair[which] for part, pair in replies.items() if part in prompt]
    return found
{body}
Path("scores.json").write_text(json.dumps([scores(0), scores(1)]), "utf-8")
"""
INSPECT = """
import inspect_ai
from inspect_ai.model import ModelOutput, ModelUsage, get_model

def scores(which):
    def scripted(messages, *_):
        output = ModelOutput.from_content("scripted", reply(messages[-1].text, which))
        output.usage = ModelUsage()
        return output

    model = get_model("mockllm/model", custom_outputs=scripted, memoize=False)
    [log] = inspect_ai.eval(str(folder / "task.py"), model=model, display="none")
    assert log.status == "success", log.error
    return [sample.scores["record_grader"].value for sample in log.samples]
"""
LM_EVAL = """
import lm_eval
from lm_eval.models.dummy import DummyLM
from lm_eval.tasks import TaskManager

def scores(which):
    class Scripted(DummyLM):
        def generate_until(self, requests, **_):
            assert all(request.args[1]["until"] == [] for request in requests)
            return [reply(request.args[0], which) for request in requests]

    tasks = TaskManager(include_path=str(folder), include_defaults=False)
    run = lm_eval.simple_evaluate(Scripted(), tasks=["verdict_records"], task_manager=tasks)
    assert run["results"]["verdict_records"]["grader_error,none"] == 0
    return [sample["acc"] for sample in run["samples"]["verdict_records"]]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "tool", "body"),
    [("inspect", "inspect-ai", INSPECT), ("lm-eval", "lm-eval", LM_EVAL)],
    ids=["inspect", "lm-eval"],
)
def test_right_replies_score_one_and_wrong_ones_zero(foreign, tmp_path, format, tool, body):
    if not (TOOLS / tool / "ready").exists():
        missing(f"{tool} is not installed: run .ci/exports")
    formula = {"gold": "x^2+2x+1", "grader": {"kind": "symbolic", "target": "x^2+2x+1"}}
    submitted(
        foreign, task_type="symbolic", prompt=AWKWARD, discrimination={"negative": ["x"]}, **formula
    )
    done = foreign.export(format)
    assert (done.record_count, [one.id for one in done.left_out]) == (8, [RUBRIC])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    moved = Path(done.path).rename(tmp_path / "moved task")
    command = [TOOLS / tool / "bin/python", "-I", "-c", SCRIPT.format(body=body)]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    run = subprocess.run(
        [*command, os.path.relpath(moved, elsewhere), json.dumps(REPLIES)],
        cwd=elsewhere,
        env=os.environ | offline,
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stderr[-3000:]
    assert json.loads((elsewhere / "scores.json").read_bytes()) == [[1] * 8, [0] * 8]


@pytest.mark.slow
def test_the_copy_grades_without_a_tool_or_this_package(foreign):
    folder = foreign.export("inspect").path
    script = """
import json, sys
sys.modules["pytest_verdict"] = sys.modules["inspect_ai"] = None
from verdict_grading import grade_reply
[row] = [row for row in map(json.loads, open("data.jsonl", "rb")) if "bag holds" in row["input"]]
print([grade_reply(reply, row["metadata"]).passed for reply in json.loads(sys.argv[1])])
"""
    replies = ["It is 5/14.", "答えは14分の5です。", "Die Antwort ist nicht 5/14.", "Antwort: 0,25"]
    command = [sys.executable, "-c", script, json.dumps(replies)]
    run = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert run.stdout.strip() == "[True, True, False, False]", run.stderr[-3000:]
