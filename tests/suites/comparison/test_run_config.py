"""Run configs of the llm-as-a-judge pipeline, and models as candidates."""

import itertools
import json

import pytest
from support.ollama import DRAWS
from support.rubric_judge import by_level, comparison, items
from support.wire_apis import Say

CONFIG = """
run_id: trial/1
dataset: {testcases_path: data/testcases.jsonl, dataset_version: v3}
candidates:
  - candidate_id: small
    vendor: gemini
    model_id: gemini-2.5-flash
    generation_params: {temperature: 0, max_tokens: 1024}
  - {candidate_id: large, vendor: VENDOR, model_id: gpt-4o, prompt_version: p2}
judges:
  - {judge_id: main, vendor: openai, model_id: gpt-4o, rubric_version: v1}
protocol:
  evaluation_mode: hybrid
  blinding: {enabled: true, random_seed: 42}
  repeats: {inference_repeats: 1, judge_repeats: 1}
  metrics: [format_compliance, accuracy, citation_quality]
  parallelism: {inference_max_concurrency: 1, judge_max_concurrency: 2}
  aggregation: {method: majority_vote, weights: {}}
"""
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
TESTCASES = [
    {
        "testcase_id": "chat",
        "task_type": "qa",
        "input": {"messages": CHAT},
        "metadata": {"difficulty": 1, "input_length_bucket": "S", "tags": ["easy"]},
    },
    {
        "testcase_id": "form",
        "task_type": "extraction",
        "input": {"text": "The order ships on Monday."},
        "constraints": {
            "required_points": ["name the weekday"],
            "output_format": {"type": "json", "json_schema_ref": "schemas/day.json"},
        },
        "generation_params": {"max_tokens": 2000},
    },
]


@pytest.fixture
def configured(project, wire):
    def write(vendor="azure-openai", **changes):
        text = CONFIG.replace("VENDOR", vendor)
        for key, value in changes.items():
            text = text.replace(f"{key}: 1", f"{key}: {value}")
        project.write("configs/run-config.yaml", text)

    numbers = itertools.count()
    wire.reply = lambda p, schema: by_level(p, schema) if schema else f"{next(numbers)}, level 4"
    project.rows("data/testcases.jsonl", TESTCASES)
    project.write("schemas/day.json", '{"type": "object", "required": ["day"]}')
    return write


@pytest.mark.slow
def test_a_run_config_runs_as_it_stands_and_writes_its_report(project, wire, configured):
    configured()
    wire.latency = 0.02
    result = project.run("configs/run-config.yaml")
    assert (result.ret, len(items(result))) == (0, 6)
    assert wire.stats.peak_in_flight <= 3
    [path] = project.path.glob("results/trial_1-*/comparison-report.json")
    report = json.loads(path.read_bytes())
    overall = report["results"]["overall"]
    assert overall["mean_score"]["accuracy"] == {"small": 4, "large": 4}
    assert overall["mean_score"]["output_format"] == {"small": 0, "large": 0}
    assert overall["critical_issue_count"] == {"small": 1, "large": 1}
    assert "citation_quality" not in overall["mean_score"]
    assert (list(report["results"]["by_task"]), report["dataset"]["testcase_count"]) == (
        ["extraction", "qa"],
        2,
    )
    assert "cannot tell" in path.with_suffix(".md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_candidates_are_told_the_task_and_format_but_not_the_points(project, wire, configured):
    configured()
    project.run("configs/run-config.yaml")
    chat, form = (
        next(r for r in wire.requests if not r.schema and "gemini" in r.path and word in r.prompt)
        for word in ("Why?", "Monday")
    )
    assert (chat.output_limit, form.output_limit) == (1024, 2000)
    assert "Task: extraction" in form.prompt
    assert '"required": ["day"]' in form.prompt
    assert "weekday" not in form.prompt


@pytest.mark.slow
def test_a_spreadsheet_gives_task_length_and_parameters_too(project, wire):
    wire.reply = by_level
    header = "Input,Task Type,Input Length Bucket,Generation Params\n"
    project.write("rows.csv", header + 'Why?,qa,S,"{""max_tokens"": 60}"\n')
    project.write("s.eval.yaml", "cases: rows.csv\ncandidates: [openai:gpt-4.1]\njudge: openai:o3")
    found = comparison(project.run())
    assert (list(found["by_task"]), list(found["by_length"])) == (["qa"], ["S"])
    assert wire.requests[0].output_limit == 60
    project.write("rows.csv", header + "Why?,qa,S,short\n")
    assert "rows.csv:2: In generation_params" in project.run().text


@pytest.mark.slow
def test_a_cached_answer_keeps_its_cost_and_latency(project, configured):
    configured()
    first, again = (project.run("configs/run-config.yaml") for _ in range(2))
    assert again.data["usage"]["calls"] == 0
    fresh, reused = (comparison(run)["candidates"]["small"] for run in (first, again))
    assert reused["mean_latency"] == pytest.approx(fresh["mean_latency"], abs=0.001)
    assert reused["usage"] == fresh["usage"]
    assert reused["usage"]["cost_usd"] > 0


@pytest.mark.slow
def test_repeats_give_a_consistency_score(project, configured):
    configured(inference_repeats=2)
    standing = comparison(project.run("configs/run-config.yaml"))["candidates"]["large"]
    assert standing["metrics"]["rubric.consistency"]["mean"] == 0.25


@pytest.mark.slow
def test_a_judge_that_is_a_candidate_is_warned_of_and_the_flag_replaces_it(project, configured):
    configured("openai")
    warning = "the judge openai:gpt-4o is also the candidate large"
    assert warning in project.run("configs/run-config.yaml").text
    result = project.run("configs/run-config.yaml", "--evals-judge=openai:gpt-4.1")
    assert result.data["suites"][0]["plan"]["judge"] == "openai:gpt-4.1"
    assert warning not in result.text


@pytest.mark.slow
def test_what_would_skew_the_comparison_unseen_is_warned_of(project, wire):
    def reply(prompt, schema):
        ending = "cut_off" if "Brief" in prompt else "complete"
        return by_level(prompt, schema) if schema else Say("Because", ending)

    wire.reply = reply
    short = {"model": "openai:gpt-4o-mini", "system": "Brief.", "params": {"max_tokens": 5}}
    suite = {
        "cases": [{"input": "Why?"}],
        "candidates": {"one": short, "twin": short, "routed": "openrouter:openai/gpt-4o"},
        "judge": "openai:gpt-4o",
    }
    project.write("s.eval.yaml", json.dumps(suite))
    text = project.run().text
    assert "one and twin are the same model" in text
    assert "max_tokens cut off one in 1 case" in text
    assert "cut off routed" not in text
    assert "the judge openai:gpt-4o is also the candidate routed" in text


@pytest.mark.slow
def test_structured_output_is_accepted_with_a_note_that_it_is_not_used(project, configured):
    configured("openai, structured_output: true")
    result = project.run("configs/run-config.yaml")
    assert (result.ret, "structured_output is not used: large" in result.text) == (0, True)


@pytest.mark.slow
def test_another_vendor_has_its_own_address_and_key(project, wire, configured, monkeypatch):
    configured("my-lab")
    assert "run-config.yaml:8: The vendor my-lab" in project.run("configs/run-config.yaml").text
    monkeypatch.setenv("MY_LAB_ENDPOINT", f"{wire.url}/v1")
    monkeypatch.setenv("MY_LAB_API_KEY", "key-of-the-lab")
    assert project.run("configs/run-config.yaml").ret == 0
    assert sum(request.key == "key-of-the-lab" for request in wire.requests) == 2


def test_a_spent_budget_leaves_the_comparison_incomplete(project, wire, configured):
    configured("openai")
    result = project.run("configs/run-config.yaml", "--evals-budget=0")
    assert (result.data["verdict"], wire.requests) == ("incomplete", [])


@pytest.mark.slow
def test_a_comparison_runs_on_a_real_ollama(project, ollama):
    model = f"ollama:{ollama.model}"
    anchors = "- 1: Wrong.\n- 3: Partly right.\n- 5: Right."
    project.write("short.md", f"# Short\n## Content\nMetrics: accuracy\n## accuracy\n{anchors}")
    short = {"temperature": 0, "max_tokens": 12}
    suite = {
        "cases": [{"id": "capital", "input": "What is the capital of France?"}],
        "candidates": {
            "bare": {"model": model, "params": short},
            "terse": {"model": model, "params": short, "system": "Answer in one word."},
        },
        "mode": "pairwise",
        "both_orders": False,
        "rubric": "short.md",
    }
    for draw in DRAWS:
        suite["judge"] = {"model": model, "params": draw | {"repeat_penalty": 1.3}}
        project.write("real.eval.yaml", json.dumps(suite))
        result = project.run("--evals-timeout=300", "--evals-cache=off")
        if result.ret == 0:
            break
    assert result.ret == 0
    assert len(items(result)["capital/terse-vs-bare"]["pair"]["votes"]) == 1
    assert comparison(result)["candidates"]["bare"]["usage"]["output_tokens"] > 0
