"""The command that makes a golden set of logs, traces and other tools' files: `import`."""

import argparse
import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_verdict.cli.options import Commands, whole_number
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.files import write_whole
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable

if TYPE_CHECKING:
    from pytest_verdict.datasets.importing.importer import Importer, Tally
    from pytest_verdict.datasets.importing.promptfoo import Config

_MOST_REASONS = 20


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("import", help="make cases of logs, traces or another tool's file")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-o", "--output", type=Path, default=Path("cases.jsonl"), metavar="PATH")
    parser.add_argument("--sample", type=whole_number(1), metavar="N", help="keep this many cases")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="decides the sample")
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="FIELD=PATH",
        help="where a field is, in a shape that is not known",
    )
    parser.add_argument(
        "--as-expected",
        action="store_true",
        help="keep the logged replies and tool calls as the right ones, for a regression suite",
    )
    parser.add_argument("--encoding", metavar="NAME", help="if the files are not UTF-8")
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.datasets.columns import Columns
    from pytest_verdict.datasets.importing.entries import entries
    from pytest_verdict.datasets.importing.importer import Importer
    from pytest_verdict.datasets.importing.promptfoo import read_config

    output: Path = args.output
    config = read_config(args.files[0]) if len(args.files) == 1 else None
    is_suite = config is not None and output.suffix.lower() in (".yaml", ".yml")
    if output.suffix.lower() != ".jsonl" and not is_suite:
        raise InputError(
            "The cases are written as JSON Lines.", remedy="Name it *.jsonl.", where=output
        )
    if output.resolve() in map(Path.resolve, args.files):
        raise InputError("This is a file to import.", remedy="Give -o another name.", where=output)
    if output.exists() and not args.overwrite:
        remedy = "Give -o another name, or add --overwrite."
        raise InputError("This file exists already.", remedy=remedy, where=output)
    if not all("=" in pair for pair in args.column):
        raise InputError("--column takes FIELD=PATH.", remedy="For example: input=request.text")
    columns = Columns(dict(pair.split("=", 1) for pair in args.column), judged=True)
    importer = Importer(
        columns, args.seed, is_mapped=bool(args.column), as_expected=args.as_expected
    )
    with closing(importer):
        for fields, place in config.rows() if config else ():
            importer.keep(fields, place)
        for path in () if config else args.files:
            for entry in entries(path, columns, args.encoding):
                importer.read(entry)
        importer.finish()
        _say(*_told("Skipped {}", importer.skipped), *_told("Check {}", importer.doubts))
        _say(*columns.notes)
        if not importer.distinct:
            raise InputError("No case was found, so nothing is written.", remedy=_remedy(importer))
        if not is_suite:
            importer.write(output, args.sample)
        kept = min(importer.distinct, args.sample or importer.distinct)
        of = f", drawn from {importer.distinct:,} with seed {args.seed}" * (
            kept < importer.distinct
        )
        _say(f"Wrote {count(kept, 'case')} to {output}{of}.")
        if config:
            rows = importer.lines(args.sample) if is_suite else None
            _write_suite(config, output, rows, overwrite=args.overwrite)
        else:
            _say("Logs may hold personal data and secrets. Read the cases before you commit them.")
            if not args.as_expected:
                _say("To hold your system to these replies instead, import with --as-expected.")
            _say("Next: verdict init")
    return 0


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def _told(verb: str, tally: "Tally") -> Iterator[str]:
    for what, number in tally.counts.most_common(_MOST_REASONS):
        places = tally.places[what]
        more = ", ..." if number > len(places) else ""
        yield f"{verb.format(f'{number:,}')}: {what} ({', '.join(places)}{more})"
    if rest := sum(number for _, number in tally.counts.most_common()[_MOST_REASONS:]):
        yield f"{verb.format(f'{rest:,}')} more, for other reasons."


def _remedy(importer: "Importer") -> str:
    from shlex import quote

    from pytest_verdict.datasets.names import guess_columns, listed
    from pytest_verdict.datasets.values import leaves

    if not (row := importer.unknown):
        return ""
    flags = " ".join(f"--column {quote(f'{f}={path}')}" for f, path in guess_columns(row).items())
    found = listed(path for path, _ in leaves(row))
    return f"Found: {found}. Name the fields, mending any wrong guess: {flags or '--column'}"


def _write_suite(
    config: "Config", output: Path, rows: Iterator[str] | None, *, overwrite: bool
) -> None:
    path = output if rows else output.with_name(f"{output.stem.removesuffix('.eval')}.eval.yaml")
    cases = "".join(f"\n  - {row.strip()}" for row in rows) if rows else json.dumps(output.name)
    text = config.suite(cases)
    if path.exists() and not overwrite:
        _say(f"Kept the suite {path}, which was there. Add --overwrite to replace it.")
    else:
        write_whole(path, text.encode("utf-8", "replace"))
        _say(f"Wrote the suite {path}. Run it: pytest --evals {path}")
    if config.left:
        _say("Not carried over:", *(f"  {each}" for each in dict.fromkeys(config.left)))
