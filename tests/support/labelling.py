"""A small support bot, and its labelling page on a loopback port."""

import json
from contextlib import contextmanager

import httpx2

from pytest_verdict.core.settings import Settings
from pytest_verdict.reports.saving import find_run
from pytest_verdict.web.labelling import draw_sample, labelling_app
from support.serving import serving

JUDGE = "--evals-judge=anthropic:claude-sonnet-4-5"
# The scripted judge fails an answer that says "maybe". People fail those of rows 8 to 11.
ANSWERS = {f"r{n}": f"Parcel {n} {'maybe ' * (n in (7, 8, 9, 10))}ships today." for n in range(12)}
PEOPLE = {f"r{n}": n < 8 for n in range(12)}


def row(id, **fields):
    return {"id": id, "input": f"Where is {id}?", "context": ["Parcels ship today."], **fields}


def recorded_suite(project, metrics="faithfulness", answers=ANSWERS):
    project.rows("rows.jsonl", [row(id, actual_output=text) for id, text in answers.items()])
    project.write("bot.eval.yaml", f"cases: rows.jsonl\nmetrics: {metrics}\n")


def live_suite(project, metrics="faithfulness", answers=ANSWERS, more=""):
    project.rows("rows.jsonl", map(row, answers))
    project.write("answers.json", json.dumps(answers))
    bot = "import json\ndef answer(q, case): return json.load(open('answers.json'))[case.id]\n"
    project.write("bot.py", bot)
    suite = f"cases: rows.jsonl\ntarget: bot:answer\nmetrics: {metrics}\n{more}"
    project.write("bot.eval.yaml", suite)


def sample_of(project, suite=None, metric=None, size=30, seed=0):
    settings = Settings.resolve(project.path, {}, {})
    run = find_run("latest", settings)
    return draw_sample(run, settings, suite=suite, metric=metric, size=size, seed=seed)


def give_labels(project, labels=PEOPLE, notes=(), **choice):
    sample = sample_of(project, **choice)
    for case in sample.describe()["cases"]:
        if case["id"] in labels:
            sample.save(
                case["answer"], passed=labels[case["id"]], note=dict(notes).get(case["id"], "")
            )


def saved(project, name="bot.labels.jsonl"):
    lines = (project.path / name).read_text(encoding="utf-8").split("\n")[:-1]
    return {line["id"]: line for line in map(json.loads, lines)}


@contextmanager
def labelling(project, **choice):
    """A client that writes as the page does."""
    with serving(labelling_app(sample_of(project, **choice))) as address:
        headers = {"Origin": address}
        with httpx2.Client(base_url=address, headers=headers, trust_env=False, verify=False) as it:
            yield it
