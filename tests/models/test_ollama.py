"""A real Ollama server, by its native route and its OpenAI one."""

import json

import pytest
from support.gateways import say
from support.ollama import DRAWS, UNCITED

from pytest_verdict.core.errors import FatalError, JudgeError

ROUTES = ["ollama", "openai"]
CASE = {
    "input": "Returns?",
    "actual_output": "Returns take 30 days.",
    "retrieval_context": ["Returns take 30 days."],
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_suite_is_judged(project, ollama, route):
    for draw in DRAWS:
        judge = {"model": f"{route}:{ollama.model}", "params": draw}
        suite = {"cases": [CASE], "judge": judge, "metrics": {"faithfulness": 0}}
        project.write("real.eval.yaml", json.dumps(suite))
        run = project.run("--evals-timeout=300").data
        score = run["suites"][0]["cases"][0]["scores"]["faithfulness"]
        if score.get("error") != "invalid_reply" or UNCITED in score["reason"]:
            break
    assert score["status"] in ("passed", "not_applicable") or UNCITED in score["reason"]
    assert run["usage"]["input_tokens"] > 300
    assert run["usage"]["cost_usd"] == (0 if route == "ollama" else None)


@pytest.mark.parametrize("route", ROUTES)
def test_the_limit_on_output_is_obeyed(run, ollama, route):
    model, params = f"{route}:{ollama.model}", {"max_tokens": 5}
    answer, usage = run(lambda gateway: say(gateway, "Tell a long story.", model, params=params))
    assert (answer.cut_off, usage.output_tokens) == (True, 5)


@pytest.mark.parametrize("route", ROUTES)
def test_an_unknown_model_stops_the_run(run, ollama, route):
    with pytest.raises(FatalError, match="absent was not found"):
        run(lambda gateway: say(gateway, model=f"{route}:absent"))


def test_a_prompt_past_the_context_is_refused_and_not_cut(run, ollama):
    with pytest.raises(JudgeError, match=r"is too long.*num_ctx"):
        run(lambda gateway: say(gateway, "Many words. " * 5000, f"ollama:{ollama.model}"))
