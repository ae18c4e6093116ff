"""The commands that show or clear what is kept between runs: `budget`, `cache` and `batch`."""

import argparse
import math
import time
from typing import TYPE_CHECKING

from pytest_verdict.cli.options import Commands, add_settings
from pytest_verdict.core.errors import InputError, VerdictError, suggest
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable

if TYPE_CHECKING:
    from pytest_verdict.storage.batches import Batch, BatchBook


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("budget", help="show or reset the spend of all runs")
    parser.add_argument("action", nargs="?", choices=("show", "reset"), default="show")
    add_settings(parser, "store", "total_budget")
    parser.set_defaults(run=_run_budget)

    parser = commands.add_parser("cache", help="show or clear the cached model replies")
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--model", metavar="NAME", help="only this model's replies")
    add_settings(parser, "store")
    parser.set_defaults(run=_run_cache)

    parser = commands.add_parser("batch", help="show or cancel the batches that are under way")
    parser.add_argument("action", nargs="?", choices=("show", "cancel"), default="show")
    parser.add_argument("id", nargs="?", metavar="ID", help="only this batch")
    add_settings(parser, "store", "env_file")
    parser.set_defaults(run=_run_batch)


def _run_budget(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.storage.ledger import Ledger

    with Ledger(settings) as ledger:
        rows = ledger.reset() if args.action == "reset" else ledger.spending()
        held = ledger.held_by_batches()
    spent = sum(row.usd for row in rows)
    if args.action == "reset":
        print(f"Reset to $0 from ${spent:.4f}.")
        return 0
    if rows:
        width = max(len("Model"), *(len(row.model) for row in rows))
        print(f"{'Model':<{width}}  {'Calls':>8}  {'Tokens in':>12}  {'Tokens out':>12}  Cost")
        for row in rows:
            cost = "unknown" if row.unpriced_calls == row.calls else f"${row.usd:.4f}"
            tokens = f"{row.input_tokens:>12,}  {row.output_tokens:>12,}"
            print(f"{printable(row.model):<{width}}  {row.calls:>8,}  {tokens}  {cost}")
        since = time.strftime("%Y-%m-%d %H:%M", time.localtime(min(row.since for row in rows)))
        unpriced = sum(row.unpriced_calls for row in rows)
        more = f", and {count(unpriced, 'call')} of unknown cost" if unpriced else ""
        print(f"Spent ${spent:.4f} since {since}{more}.")
    else:
        print("Nothing has been spent.")
    if held:
        print(f"${held:.4f} is held for batches that are not yet collected: see `verdict batch`.")
    if (cap := settings.total_budget) is None:
        print("No cap is set. Set one with evals_total_budget or EVALS_TOTAL_BUDGET.")
    else:
        print(f"${max(0, cap - spent - held):.4f} of the total budget of ${cap:g} is left.")
    return 0


def _run_cache(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.storage.cache import Replies

    with Replies(settings) as cache:
        held = cache.holdings()
    if not held:
        print("The cache is empty.")
        return 0
    if args.model:
        names = [holding.model for holding in held]
        held = [one for one in held if args.model in (one.model, *one.model.split(":", 1))]
        if not held:
            raise InputError(
                f"Nothing from {args.model} is cached.", remedy=suggest(args.model, names)
            )
    total = count(sum(holding.replies for holding in held), "reply", "replies")
    if args.action == "clear":
        with cache:
            cache.clear([holding.model for holding in held])
        print(f"Cleared {total}.")
        return 0
    width = max(len("Model"), *(len(holding.model) for holding in held))
    print(f"{'Model':<{width}}  {'Replies':>9}  {'Size':>10}  Newest")
    for model, replies, characters, newest in held:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(newest))
        print(f"{printable(model):<{width}}  {replies:>9,}  {characters / 1e3:>7,.0f} kB  {when}")
    print(f"{total} cached.")
    return 0


def _run_batch(args: argparse.Namespace, settings: Settings) -> int:
    import asyncio

    from pytest_verdict.storage.batches import BatchBook
    from pytest_verdict.storage.store import shared_store

    cancel = args.action == "cancel"
    if cancel and not args.id and shared_store(settings):
        problem = "The store is shared, so some of its batches may be other people's."
        raise InputError(problem, remedy="Give the ID of one that `verdict batch` lists.")
    with BatchBook(settings) as book:
        batches = book.batches()
        if args.id and not (batches := [batch for batch in batches if batch.name == args.id]):
            raise InputError(
                f"No batch {args.id!r} is under way.",
                remedy="`verdict batch` lists those that are.",
            )
        if not batches:
            print("No batch is under way.")

        async def look_at_all() -> list[bool]:
            return await asyncio.gather(*(_look(each, settings, book, cancel) for each in batches))

        went_well = all(asyncio.run(look_at_all()))
        if cancel:
            still_out = {batch.job for batch in book.batches()}
            jobs = {batch.job for batch in batches}
            if not args.id:
                jobs |= book.jobs()
            for job in jobs - still_out:
                book.end_job(job)
        return 0 if went_well else 1


async def _look(batch: "Batch", settings: Settings, book: "BatchBook", cancel: bool) -> bool:
    from pytest_verdict.models.batch.client import BatchClient, BatchLost, describe

    def say(line: str) -> None:
        print(printable(line), flush=True)

    client = BatchClient(batch.spec, settings, book)
    try:
        if not await client.follow(batch.id, math.inf if cancel else 0, say, cancel=cancel):
            return not cancel
        if cancel:
            say(f"Cancelled batch {batch.name}. The replies that it had are kept.")
        else:
            say(f"Ended: {describe(batch._replace(usd=None))}. Collect it with --evals-batch.")
    except VerdictError as error:
        if not (cancel and isinstance(error, BatchLost)):
            say(f"Cannot look at {describe(batch)}. {error}")
            return False
        await client.write_off(batch)
        say(f"{error.problem} It is given up, and counts as spent at its worst case.")
    finally:
        await client.aclose()
    return True
