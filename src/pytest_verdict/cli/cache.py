"""`verdict cache`: show or clear the replies that are kept."""

import argparse
import time

from pytest_verdict.cli.options import add_settings
from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("cache", help="show or clear the cached model replies")
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--model", metavar="NAME", help="only this model's replies")
    add_settings(parser, "store")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace, settings: Settings) -> int:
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
