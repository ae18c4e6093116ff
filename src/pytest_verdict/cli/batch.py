"""The command that shows or cancels the batches of `--evals-batch`."""

import argparse
import math
from typing import TYPE_CHECKING

from pytest_verdict.cli.options import Commands, add_settings
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import printable

if TYPE_CHECKING:
    from pytest_verdict.models.batch.service import Store
    from pytest_verdict.storage.batches import Batch


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("batch", help="show or cancel the batches that are under way")
    parser.add_argument("action", nargs="?", choices=("show", "cancel"), default="show")
    parser.add_argument("id", nargs="?", metavar="ID", help="only this batch")
    add_settings(parser, "store", "env_file")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace, settings: Settings) -> int:
    import asyncio

    from pytest_verdict.models.batch.service import Store
    from pytest_verdict.storage.connect import shared_store

    store, cancel = Store(settings), args.action == "cancel"
    if cancel and not args.id and shared_store(settings):
        problem = "The store is shared, so some of its batches may be other people's."
        raise InputError(problem, remedy="Give the ID of one that `verdict batch` lists.")
    # Looking must not create the state folder.
    has_state = settings.store or settings.home.exists()
    try:
        batches = store.book.batches() if has_state else []
        if args.id and not (batches := [batch for batch in batches if batch.name == args.id]):
            raise InputError(
                f"No batch {args.id!r} is under way.",
                remedy="`verdict batch` lists those that are.",
            )
        if not batches:
            print("No batch is under way.")

        async def look_at_all() -> list[bool]:
            return await asyncio.gather(*(_look(each, settings, store, cancel) for each in batches))

        went_well = all(asyncio.run(look_at_all()))
        if cancel and has_state:
            store.finish()
            still_out = {batch.job for batch in store.book.batches()}
            jobs = {batch.job for batch in batches}
            if not args.id:
                jobs |= store.book.jobs()
            for job in jobs - still_out:
                store.book.end_job(job)
        return 0 if went_well else 1
    finally:
        store.finish()
        store.book.close()


async def _look(batch: "Batch", settings: Settings, store: "Store", cancel: bool) -> bool:
    from pytest_verdict.models.batch.service import BatchLost, BatchService, describe

    def say(line: str) -> None:
        print(printable(line), flush=True)

    service = BatchService(batch.spec, settings, store)
    try:
        if not await service.follow(batch.id, math.inf if cancel else 0, say, cancel=cancel):
            return not cancel
        if cancel:
            say(f"Cancelled batch {batch.name}. The replies that it had are kept.")
        else:
            say(f"Ended: {describe(batch._replace(usd=None))}. Collect it with --evals-batch.")
    except VerdictError as error:
        if not (cancel and isinstance(error, BatchLost)):
            say(f"Cannot look at {describe(batch)}. {error}")
            return False
        await service.write_off(batch)
        say(f"{error.problem} It is given up, and counts as spent at its worst case.")
    finally:
        await service.aclose()
    return True
