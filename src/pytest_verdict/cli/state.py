"""The commands that show or clear what is kept between runs: `budget`, `cache` and `batch`."""

import argparse
import time
from contextlib import closing

from pytest_verdict.cli import batch
from pytest_verdict.cli.options import Commands, add_settings
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable


def add_commands(commands: Commands) -> None:
    _add_budget(commands)
    _add_cache(commands)
    batch.add_commands(commands)


def _add_budget(commands: Commands) -> None:
    parser = commands.add_parser("budget", help="show or reset the spend of all runs")
    parser.add_argument("action", nargs="?", choices=("show", "reset"), default="show")
    add_settings(parser, "store", "total_budget")
    parser.set_defaults(run=_run_budget)


def _run_budget(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.storage.ledger import Ledger

    rows, held = [], 0.0
    # Looking must not create the state folder.
    if settings.store or settings.home.exists():
        with closing(Ledger(settings)) as ledger:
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


def _add_cache(commands: Commands) -> None:
    parser = commands.add_parser("cache", help="show or clear the cached model replies")
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--model", metavar="NAME", help="only this model's replies")
    add_settings(parser, "store")
    parser.set_defaults(run=_run_cache)


def _run_cache(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.storage.cache import clear, holdings

    # Looking must not create the state folder.
    held = holdings(settings) if settings.store or settings.home.exists() else []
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
        clear(settings, [holding.model for holding in held])
        print(f"Cleared {total}.")
        return 0
    width = max(len("Model"), *(len(holding.model) for holding in held))
    print(f"{'Model':<{width}}  {'Replies':>9}  {'Size':>10}  Newest")
    for model, replies, characters, newest in held:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(newest))
        print(f"{printable(model):<{width}}  {replies:>9,}  {characters / 1e3:>7,.0f} kB  {when}")
    print(f"{total} cached.")
    return 0
