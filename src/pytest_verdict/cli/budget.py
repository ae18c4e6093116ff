"""`verdict budget`: show or reset what all runs have spent."""

import argparse
import time
from contextlib import closing

from pytest_verdict.cli.options import add_settings
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("budget", help="show or reset the spend of all runs")
    parser.add_argument("action", nargs="?", choices=("show", "reset"), default="show")
    add_settings(parser, "store", "total_budget")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.storage.ledger import Ledger

    rows = []
    # Looking must not create the state folder.
    if settings.store or settings.home.exists():
        with closing(Ledger(settings)) as ledger:
            rows = ledger.reset() if args.action == "reset" else ledger.spending()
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
    if (cap := settings.total_budget) is None:
        print("No cap is set. Set one with evals_total_budget or EVALS_TOTAL_BUDGET.")
    else:
        print(f"${max(0, cap - spent):.4f} of the total budget of ${cap:g} is left.")
    return 0
