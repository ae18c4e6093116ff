import asyncio
from contextlib import closing

import pytest
from support.gateways import open_gateway, outcomes, say
from support.wire import Respond, Say, in_turn

from pytest_verdict.core.errors import BudgetExceeded, FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.usage import Cap, charging
from pytest_verdict.models.coordinator import RunCoordinator
from pytest_verdict.storage import ledger
from pytest_verdict.storage.ledger import Ledger

# A call of 10 output tokens costs a cent, and one of up to 50 reserves five.
PRICE = (("", 0, 1000),)


def many(gateway, count=40, tag=""):
    return outcomes(say(gateway, f"{tag}{n}", params={"max_tokens": 50}) for n in range(count))


def spending(root):
    with closing(Ledger(Settings(root=root))) as book:
        return book.spending()


@pytest.fixture
def wire(wire):
    wire.reply, wire.latency = lambda *_: Say("Ten tokens.", output_tokens=10), 0.005
    return wire


@pytest.mark.parametrize("cap", ["budget", "total_budget"])
def test_a_cap_is_used_up_to_its_last_reservation(run, wire, cap):
    results, usage = run(many, price=PRICE, **{cap: 0.20})
    assert (usage.calls, usage.cost_usd) == (16, pytest.approx(0.16))
    assert sum(isinstance(result, BudgetExceeded) for result in results) == 24
    assert wire.stats.peak_in_flight <= 4


def test_the_worst_case_is_never_passed(run, wire):
    # Every byte of input is a token, and the reply takes all of its limit.
    usage = {"prompt_tokens": 3000, "completion_tokens": 50}
    body = {"choices": [{"message": {"content": "Yes."}}], "usage": usage}
    wire.reply = lambda *_: Respond(200, body)

    def dense(gateway):
        params = {"max_tokens": 50}
        return outcomes(say(gateway, f"{n}" + "語" * 999, params=params) for n in range(30))

    assert 0.04 < run(dense, budget=0.05)[1].cost_usd <= 0.05


def test_a_server_that_bills_past_the_limit_is_reserved_for_accordingly(run, wire):
    wire.reply = lambda *_: Say("On and on.", output_tokens=100)
    assert run(many, price=PRICE, budget=0.37, concurrency=1)[1].cost_usd == pytest.approx(0.3)


def test_each_named_cap_holds_beside_the_others(run, wire):
    async def suite(gateway, name, usd):
        with charging(caps=(Cap(name, usd),)):
            return await many(gateway, 10, name)

    (small, large), _ = run(
        lambda gateway: outcomes([suite(gateway, "small", 0.07), suite(gateway, "large", 1)]),
        price=PRICE,
    )
    refused = [result for result in small + large if isinstance(result, BudgetExceeded)]
    assert len(refused) == 7
    assert "$0.07 for small" in str(refused[0])


@pytest.mark.slow
def test_failed_attempts_cost_nothing_but_a_silent_one_may_have(run, wire, tmp_path):
    async def slow(*_):
        await asyncio.sleep(30)

    script = in_turn(Respond(500), Respond(429), slow)
    wire.reply = lambda *asked: said() if callable(said := script(*asked)) else said
    wire.text = "four" * 10
    run(lambda gateway: many(gateway, 1), price=PRICE, budget=1, timeout=0.3)
    assert spending(tmp_path)[0].usd == pytest.approx(0.05 + 0.01)


def test_every_paid_call_reaches_the_ledger_without_a_cap(run, wire, tmp_path):
    run(lambda gateway: many(gateway, 3), price=(("GPT-4.1", 0, 1000), ("", 9, 9)))
    _, usage = run(lambda gateway: say(gateway, model="openai:not-listed"))
    assert usage.cost_usd is None
    priced, unpriced = spending(tmp_path)
    assert (priced.calls, priced.output_tokens, priced.usd) == (3, 30, pytest.approx(0.03))
    assert (unpriced.calls, unpriced.unpriced_calls) == (1, 1)


@pytest.mark.slow
def test_the_total_cap_holds_across_runs_at_once(wire, tmp_path):
    async def one(tag):
        async with open_gateway(tmp_path, price=PRICE, total_budget=0.25) as gateway:
            await many(gateway, 10, tag)

    async def main():
        await asyncio.gather(*map(one, "abcde"))

    asyncio.run(main())
    assert len(wire.requests) == 21
    assert spending(tmp_path)[0].usd == pytest.approx(0.21)


@pytest.mark.slow
def test_a_hold_lasts_while_its_run_lives_and_no_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "_LEASE_SECONDS", 0.6)
    monkeypatch.setattr(ledger, "_RENEW_SECONDS", 0.02)
    settings = Settings(root=tmp_path, total_budget=1)

    async def main(other, coordinator):
        assert other.hold("theirs", 1, cap=1)[0]
        mine = asyncio.create_task(coordinator.reserve("me", "mine", 1, []))
        assert not (await asyncio.wait([mine], timeout=1))[0]
        other._closing.set()  # It stops renewing, as a killed run would.
        await asyncio.wait_for(mine, 10)

    with closing(Ledger(settings)) as other, closing(RunCoordinator(settings)) as coordinator:
        asyncio.run(main(other, coordinator))


def test_a_crashed_workers_reservations_are_spent_and_its_waits_dropped(tmp_path):
    async def main(coordinator):
        await coordinator.reserve("gw0", "held", 0.6, [])
        dead = asyncio.create_task(coordinator.reserve("gw0", "waiting", 0.5, []))
        alive = asyncio.create_task(coordinator.reserve("gw1", "next", 0.5, []))
        await asyncio.sleep(0)
        await coordinator.abandon("gw0")
        await dead
        with pytest.raises(BudgetExceeded, match=r"\$0.4000 left"):
            await alive
        await coordinator.reserve("gw1", "smaller", 0.4, [])

    with closing(RunCoordinator(Settings(root=tmp_path, budget=1))) as coordinator:
        asyncio.run(asyncio.wait_for(main(coordinator), 10))


def test_a_ledger_that_cannot_be_read_stops_spending_only_under_its_cap(
    run, wire, tmp_path, caplog
):
    (tmp_path / ".evals").mkdir()
    (tmp_path / ".evals" / "ledger.db").write_text("damaged" * 99, encoding="utf-8")
    with pytest.raises(FatalError, match="total budget cannot be checked"):
        run(say, total_budget=5)
    assert not wire.requests
    assert run(say, budget=5)[1].calls == 1
    assert "Spending is not recorded" in caplog.text
    # What was set aside meanwhile is shown once the damaged file is deleted.
    (tmp_path / ".evals" / "ledger.db").unlink()
    with Ledger(Settings(root=tmp_path)) as ledger:
        assert [row.calls for row in ledger.spending()] == [1]


@pytest.mark.parametrize(("price", "usd"), [(PRICE, pytest.approx(3 * 0.05)), ((), None)])
def test_a_call_that_timed_out_is_not_reported_as_free(run, wire, price, usd):
    def one(gateway):
        return outcomes([say(gateway, model="openai:not-listed", params={"max_tokens": 50})])

    wire.latency = 30
    assert run(one, price=price, timeout=0.05)[1].cost_usd == usd


def test_a_cap_of_zero_needs_no_key_and_still_serves_the_cache(run, wire, monkeypatch):
    async def new_then_old(gateway):
        return await outcomes([say(gateway, "new")]), await say(gateway, "old")

    run(lambda gateway: say(gateway, "old"))
    monkeypatch.delenv("OPENAI_API_KEY")
    ((refused,), answer), _ = run(new_then_old, budget=0)
    assert (type(refused), answer.text) == (BudgetExceeded, "Ten tokens.")
