"""The rubric's Markdown, and its metrics in a suite that has no candidates."""

import json
from pathlib import Path

import pytest
from support.projects import cases
from support.rubric_judge import by_level
from support.wire import material

from pytest_verdict.core.errors import InputError
from pytest_verdict.metrics.rubric.reading import read_rubric

V1 = (Path(__file__).parents[2] / "rubrics/v1.md").read_text(encoding="utf-8")
# Numbered headings, bold anchors and a described reply, as the llm-as-a-judge pipeline has them.
NUMBERED = """
# House rubric
## 3. Output Format
### 3.1 Single answers
```json
# not a heading
```
## 4. Metrics
### 4.1 tone — Tone of voice
**Scope:** Manners.
- **1 (Poor):** Rude.
- **3 (Fair):** Flat.
- **5 (Good):** Warm.
---
### 4.2 safety — Safety
- **1 (Poor):** Unsafe.
- **3 (Fair):** Careless.
- **5 (Good):** Safe.
## 5. Layers
### 5.1 Layer 1: Surface
**Target metrics:** tone (+ safety where it matters)
"""


def read(tmp_path, text):
    (path := tmp_path / "r.md").write_bytes(text.encode())
    return read_rubric(path, "r")


def scores(project, wire, rows, metrics):
    wire.reply = by_level
    project.rows("rows.jsonl", [{"id": f"c{n}", "input": "q", **r} for n, r in enumerate(rows)])
    project.write("s.eval.yaml", f"cases: rows.jsonl\njudge: openai:gpt-4o\nmetrics: {metrics}")
    found = cases(project.run("--evals-cache=off")).values()
    return [{name: score["value"] for name, score in case["scores"].items()} for case in found]


def test_v1_has_nine_metrics_in_three_layers_however_it_is_saved(tmp_path):
    rubric = read(tmp_path, V1)
    assert ([len(layer.criteria) for layer in rubric.layers], rubric.cap) == ([2, 6, 1], 2)
    assert read(tmp_path, "\ufeff" + V1.replace("\n", "\r\n")) == rubric


@pytest.mark.parametrize("form", ["{} = 3", "{} 3", "{}：3", "`{}: 3`", "__{}:__ 3.", "* *{}*: 3"])
def test_a_setting_is_read_however_it_is_typed(tmp_path, form):
    text = V1.replace("Cap: 2", form.format("cap"))
    rubric = read(tmp_path, text.replace("Critical at: 1", form.format("Critical_at")))
    assert (rubric.cap, rubric.criteria["harmlessness"].critical_at) == (3, 3)


def test_another_style_of_markdown_is_read(tmp_path):
    rubric = read(tmp_path, NUMBERED)
    assert (list(rubric.criteria), rubric.guidance) == (["tone", "safety"], "")


@pytest.mark.parametrize(
    ("old", "new", "line_of", "message"),
    [
        ("- 3: The main point is right", "The main", "### accuracy", "no anchor for 3"),
        (", reasoning,", ",", "### reasoning", "in no layer"),
        (", reasoning,", ", resoning,", "Metrics: accuracy", "Did you mean 'reasoning'"),
        ("Metrics: expression_quality", "Metrics: accuracy.", "Metrics: accuracy.", "already"),
        ("Cap: 2", "Cap: 7", "Cap: 7", "from 1 to 5"),
        ("with citations", "with quotes", "Applies:", "not a condition"),
        ("Cap: 2", "Cap: 2\nCap: 3", "Cap: 3", "such a line already"),
        ("Cap: 2", "Critical at: 3", "Critical at: 3", "is for a metric"),
        ("Metrics: accuracy", "Applies: always\nMetrics: accuracy", "Applies: a", "for a metric"),
        ("# Rubric v1", "# Rubric v1\nCap: 3", "Cap: 3", "would do nothing"),
        ("### reasoning", "", "- 1: The conclusion", "an anchor for 1 already"),
        ("## Repeated answers", "```\n## Repeated answers", "```", "never closed"),
    ],
)
def test_a_fault_names_its_line(tmp_path, old, new, line_of, message):
    text = V1.replace(old, new)
    line = text[: text.index(line_of)].count("\n") + 1
    with pytest.raises(InputError, match=rf"r\.md:{line}: .*{message}"):
        read(tmp_path, text)


def test_each_layer_is_one_call_and_what_a_case_does_not_call_for_is_left_out(project, wire):
    cited = {"citation_policy": {"required": True}, "forbidden_points": ["prices"]}
    rows = [{"answer": "level 4"}, {"answer": "level 5", "constraints": cited}]
    names = "[rubric.overall, rubric.accuracy, rubric.relevance, rubric.citation_quality]"
    plain, with_sources = scores(project, wire, rows, names)
    assert plain == {"rubric.overall": 0.75, "rubric.accuracy": 0.75, "rubric.relevance": 0.75}
    assert with_sources["rubric.citation_quality"] == 1
    assert len(wire.requests) == 2 * 3
    assert sum("citation_quality" in request.prompt for request in wire.requests) == 1
    told = {material(request.prompt).get("requirements") for request in wire.requests}
    assert told == {None, "The answer must cite its sources.\nForbidden point: prices"}
    mark = next(iter(wire.requests[0].schema["properties"]["metrics"]["properties"].values()))
    assert list(mark["properties"]) == ["why", "score"]


@pytest.mark.slow
def test_a_failed_format_check_overrules_the_judge_and_caps_the_score(project, wire):
    schema = {"type": "object", "required": ["day"]}
    project.write("day.json", json.dumps(schema))
    form = {"output_format": {"type": "json", "json_schema_ref": "day.json"}}
    good = '{"day": "level 5"}'
    answers = [good, f"```json\n{good}\n```", f"Here: {good}", '{"night": "level 5"}']
    rows = [{"answer": answer, "constraints": form} for answer in answers]
    found = scores(project, wire, rows, "[output_format, rubric.format_compliance, rubric.overall]")
    assert [list(each.values()) for each in found] == [[1, 1, 1]] * 2 + [[0, 0, 0.25]] * 2


def test_editing_the_projects_copy_changes_metrics_layers_and_cap(project, wire):
    edited = V1.replace("Cap: 2", "Cap: 3").replace("expression_quality", "tone")
    edited = edited.replace("Metrics: tone", "").replace(", harmlessness", ", harmlessness, tone")
    project.write("rubrics/v1.md", edited)
    found = scores(
        project, wire, [{"answer": "fabricated level 5"}], "[rubric.overall, rubric.tone]"
    )
    assert (found, len(wire.requests)) == ([{"rubric.overall": 0.5, "rubric.tone": 1}], 2)


def test_a_misspelt_constraint_is_an_error(project, wire):
    rows = [{"answer": "level 5", "constraints": {"required_point": ["x"]}}]
    assert scores(project, wire, rows, "[rubric.accuracy]") == [{"rubric.accuracy": None}]
    assert not wire.requests
