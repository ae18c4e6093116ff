"""Reuse: the cache, requests in flight, the cassette and the dry run."""

import asyncio
import json

import pytest
from support.gateways import ask, outcomes, say
from support.wire import in_turn, serve

from pytest_verdict.core.errors import BudgetExceeded, InputError, JudgeError
from pytest_verdict.core.usage import Cap, Usage, charging


def test_a_reused_answer_keeps_what_it_first_took(run, wire, monkeypatch):
    wire.latency = 0.05
    first, paid = run(say)
    monkeypatch.delenv("OPENAI_API_KEY")
    again, usage = run(say)
    assert usage == Usage(cached=1)
    assert (again.text, again.usage) == (first.text, paid)
    assert again.latency == pytest.approx(first.latency, abs=1e-3)
    assert again.latency >= 0.05


def test_all_that_shapes_a_reply_is_in_its_key(run, wire, monkeypatch):
    async def variants(gateway):
        await say(gateway)
        await say(gateway, "Other words")
        await say(gateway, model="openai:gpt-4.1-mini")
        await say(gateway, params={"temperature": 1})
        await say(gateway, params={"max_tokens": 99})
        await ask(gateway, "Hello")
        with charging(repeat=1):
            await say(gateway)

    assert run(variants)[1].calls == 7
    assert run(variants, timeout=5, concurrency=1, budget=0)[1].cached == 7
    with serve() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert run(say)[1].calls == 1


def test_refresh_replaces_and_off_leaves_alone(run, wire):
    wire.reply = in_turn("first", "second", "third")
    modes = ("use", "refresh", "off", "use")
    texts = [run(say, cache=mode)[0].text for mode in modes]
    assert texts == ["first", "second", "third", "second"]


def test_a_free_run_without_the_cache_writes_nothing(run, wire, tmp_path):
    _, usage = run(lambda gateway: say(gateway, model="ollama:m"), cache="off", total_budget=0)
    assert (usage.calls, usage.cost_usd) == (1, 0)
    assert not list(tmp_path.iterdir())


def test_identical_requests_in_flight_are_sent_once(run, wire):
    async def three_less_the_first(gateway):
        calls = [asyncio.create_task(say(gateway)) for _ in range(3)]
        while not wire.requests:
            await asyncio.sleep(0.005)
        calls[0].cancel()
        return [answer.text for answer in await asyncio.gather(*calls[1:])]

    wire.latency = 0.2
    texts, usage = run(three_less_the_first, cache="off")
    assert texts == [wire.text] * 2
    assert (len(wire.requests), usage.calls, usage.cached) == (1, 1, 2)


def test_one_callers_cap_does_not_stop_another_with_the_same_request(run, wire):
    async def capped(gateway):
        with charging(caps=(Cap("a test", 0),)):
            return await say(gateway)

    (refused, answer), _ = run(lambda gateway: outcomes([capped(gateway), say(gateway)]))
    assert isinstance(refused, BudgetExceeded)
    assert answer.text == wire.text


def test_a_cassette_is_sorted_stable_and_keeps_what_a_run_did_not_touch(run, wire, tmp_path):
    file = tmp_path / "new" / "replies.json"
    wire.reply = lambda prompt, schema: f"Ответ {prompt}"
    run(lambda gateway: say(gateway, "cached before"))
    for texts in (["a", "b", "cached before"], ["c"]):
        run(lambda gateway, texts=texts: outcomes(say(gateway, t) for t in texts), cassette=file)
    recorded = file.read_text(encoding="utf-8")
    replies = json.loads(recorded)["replies"]
    assert list(replies) == sorted(replies)
    assert (len(replies), len(wire.requests), recorded.count("Ответ")) == (4, 4, 4)
    run(lambda gateway: say(gateway, "a"), cassette=file, cache="off")
    assert (file.read_text(encoding="utf-8"), len(wire.requests)) == (recorded, 4)


def test_an_offline_miss_names_its_own_case(run, wire):
    async def case(gateway, name):
        with charging(purpose=name):
            await say(gateway)

    errors, _ = run(
        lambda gateway: outcomes(case(gateway, n) for n in ("one", "two")), offline=True
    )
    assert [type(error) for error in errors] == [JudgeError] * 2
    assert ("for one is" in str(errors[0]), "for two is" in str(errors[1])) == (True, True)
    assert not wire.requests


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<<<<<<< HEAD\n{}", "merge conflict"),
        ('{"format": 2, "replies": {}}', "Upgrade"),
        ('{"format": 1, "suites": []}', "not a cassette"),
        ("[]", "not a cassette"),
    ],
)
def test_a_file_that_is_no_cassette_is_refused_and_left_alone(
    run, wire, tmp_path, content, message
):
    file = tmp_path / "replies.json"
    file.write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        run(say, cassette=file)
    assert (file.read_text(encoding="utf-8"), wire.requests) == (content, [])


def test_an_unwritable_cassette_is_refused_before_any_call(run, wire, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        run(say, cassette=tmp_path / "file" / "replies.json")
    assert not wire.requests


@pytest.mark.parametrize("damage", [{"text": "{}"}, {"text": 5}, {"tokens": [1]}])
def test_a_damaged_entry_is_recorded_again(run, wire, tmp_path, damage):
    file = tmp_path / "replies.json"
    run(ask, cassette=file, cache="off")
    content = json.loads(file.read_text(encoding="utf-8"))
    next(iter(content["replies"].values())).update(damage)
    file.write_text(json.dumps(content), encoding="utf-8")
    assert [run(ask, cassette=file, cache="off")[1].calls for _ in range(2)] == [1, 0]


def test_a_dry_run_estimates_each_distinct_miss_once(run, wire, monkeypatch):
    def work(gateway):
        return outcomes(ask(gateway, text * 2000) for text in ("old", "new", "new"))

    _, real = run(lambda gateway: ask(gateway, "old" * 2000))
    monkeypatch.delenv("OPENAI_API_KEY")
    (hit, *misses), usage = run(work, dry_run=True)
    assert (hit["verdict"], [miss.reason for miss in misses]) == ("yes", ["dry_run"] * 2)
    assert (usage.calls, usage.cached, len(wire.requests)) == (1, 2, 1)
    assert usage.cost_usd == pytest.approx(real.cost_usd, rel=0.15)
